import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from w2s.benchmark import run

MARKUP_NAME = '<img src=x onerror="document.title=1">$\\x$'


def test_published_scores_are_inline_only_for_uncropped_images(dataset, baseline_preset, tmp_path):
    published_markup = '<span class="published">25.11</span>'
    run(dataset.folder, tmp_path / "whole", baseline_preset)
    assert (tmp_path / "whole/report.html").read_text("utf-8").count(published_markup) == 1
    run(dataset.folder, tmp_path / "crops", replace(baseline_preset, crop=48))
    assert published_markup not in (tmp_path / "crops/report.html").read_text("utf-8")


def test_report_works_in_a_browser(dataset, baseline_preset, smoothing_denoiser, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    denoisers = ["none", (MARKUP_NAME, smoothing_denoiser), ("failing", lambda image: 1 / 0)]
    results = run(
        dataset.folder, tmp_path, baseline_preset, denoisers=denoisers, levels=["avg1", "avg4"]
    )
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page_errors, requests = [], []
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.title().startswith("Benchmark")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        for key, measure, digits in (("png", "png_psnr", 2), ("z", "z_rmse", 3)):
            table_row = page.locator("table.chains:visible tbody tr").nth(1)
            page.check(f"#by-{key}")
            mean = results.row("avg1", f"{MARKUP_NAME} + bicubic").scores[measure].mean
            assert table_row.locator("th").inner_text() == MARKUP_NAME
            assert table_row.locator("td").inner_text().startswith(f"{mean:.{digits}f} / ")
        assert page.locator("table.chains:visible td.failed").count() == 2

        figure = page.locator(".compare").first

        def measure_roughness(position):
            figure.locator("input").fill(position)
            screenshot = Image.open(io.BytesIO(figure.locator(".stage").screenshot())).convert("L")
            return np.abs(np.diff(np.float32(screenshot)[:, 9:-9])).mean()

        assert measure_roughness("100") > 1.2 * measure_roughness(
            "0"
        )  # the noisy input, then the best result
        figure.get_by_label("Right").select_option("input")
        assert measure_roughness("0") == pytest.approx(measure_roughness("100"), rel=0.05)
    assert not page_errors
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
