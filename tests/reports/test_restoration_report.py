"""The report on a result, and a batch's index, in a real browser."""

import base64
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

import w2s
from w2s.api.demo import WIDEFIELD_PATH
from w2s.batch.tasks import TaskOutcome
from w2s.jobs.restoration import RestorationJob
from w2s.models import load_method
from w2s.reports.assessments import OutcomeAssessor
from w2s.reports.batch import write_batch_report
from w2s.reports.batch_files import BatchFiles

NAME = "<img src=x onerror=alert(1)> #1 100%"


@pytest.fixture(scope="module")
def noisy():
    return np.asarray(w2s.read(WIDEFIELD_PATH).data, np.float32)


@pytest.fixture
def page(browser):
    """A page that fails its test on any script error, dialog or request beyond the disk."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith("file:") or errors.append(request))
    yield page
    page.close()
    assert errors == []


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def measure_graininess(element):
    screenshot = np.asarray(PIL.Image.open(io.BytesIO(element.screenshot())).convert("L"), float)
    return np.abs(np.diff(screenshot, axis=0)).mean()


def test_the_page_is_self_contained_and_its_slider_moves(run_command, page, tmp_path):
    report = tmp_path / "report.html"
    run = run_command("restore", WIDEFIELD_PATH, "-o", tmp_path / "a.tif", "--report", report)
    assert run.status == 0
    (tmp_path / "alone").mkdir()
    page.goto(report.rename(tmp_path / "alone" / "moved.html").as_uri())

    assert "agrees with the data" in page.inner_text(".verdict.good")
    assert "nm before" in page.inner_text(".resolution")
    assert '"w2s-restore" (SHA-256' in page.inner_text("#methods")
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths[:4] == [512, 256, 256, 512]
    assert len(widths) == 6
    assert all(widths)

    slider = page.locator(".slider")
    slider.click(position={"x": 2, "y": 50})
    after = measure_graininess(slider)
    slider.click(position={"x": slider.bounding_box()["width"] - 2, "y": 50})
    assert measure_graininess(slider) > 1.5 * after


def test_the_index_is_worst_first_and_links_every_page(run_command, page, noisy, tmp_path):
    light = 10 * ndimage.gaussian_filter(noisy - noisy.min(), 6)
    inputs = {
        f"a {NAME}": noisy[:128, :128],
        "b blurred": w2s.Camera().simulate_exposure(light, np.random.default_rng(0)),
        "c saturated": noisy[:128, :128].clip(max=140),
    }
    for name, pixels in inputs.items():
        w2s.write(tmp_path / "in" / f"{name}.tif", pixels)
    arguments = ("restore", tmp_path / "in", "-o", tmp_path / "out")
    run_command(*arguments)  # what a rerun skips is reported too
    (tmp_path / "in" / "d broken.tif").write_text("no image")
    assert run_command(*arguments, "--report", tmp_path / "all.html").status == 1

    page.goto((tmp_path / "all.html").as_uri())
    names = [text.rpartition("/")[2] for text in page.locator("td:first-child").all_inner_texts()]
    assert names == ["d broken.tif", "b blurred.tif", "c saturated.tif", f"a {NAME}.tif"]
    page.click("tr:last-child a")
    assert NAME in page.inner_text("h1")
    page.go_back()
    page.click("text=b blurred")
    assert "out of focus" in page.inner_text(".verdict")


class DistortingJob(RestorationJob):
    """Adds an artifact to the result of each image that is named after one."""

    def __call__(self, image):
        y, x = np.indices((256, 256))
        artifacts = {
            "c_line": 50 * (abs(y - 100) < 2) * (abs(x - 80) < 30),
            "d_mesh": 25 * np.cos(x / 3 + y / 4),
        }
        job_result = super().__call__(image)
        result, *others = job_result.images
        pixels = np.asarray(result.data) + artifacts.get(image.name, 0)
        return replace(job_result, images=(replace(result, data=pixels), *others))


def test_distorted_results_rank_above_limited_inputs(page, noisy, tmp_path):
    optics, outcomes = {"na": 1.4, "wavelengths_nm": (525.0,)}, []
    for name in ("a_faithful", "b_interpolated", "c_line", "d_mesh"):
        pixel_size_um = 0.3 if name == "b_interpolated" else 0.0626
        image = w2s.Image(noisy[:128, :128], "YX", pixel_size_um, name=name, **optics)
        w2s.write(path := tmp_path / "in" / f"{name}.tif", image)
        outcomes.append(TaskOutcome(path, None, "done"))
    report, job = tmp_path / "all.html", DistortingJob("restore", load_method("restore"))
    write_batch_report(
        report, OutcomeAssessor(job), outcomes, BatchFiles(), lambda done, total: None
    )
    page.goto(report.as_uri())
    names = [Path(text).stem for text in page.locator("td:first-child").all_inner_texts()]
    assert names == ["d_mesh", "c_line", "b_interpolated", "a_faithful"]
    assert len(set(page.locator(".verdict b").all_inner_texts())) == 4
    assert "no sharpening measured" in page.inner_text("tbody tr:nth-child(3)")
    page.click("text=b_interpolated")
    assert "only denoised and interpolated" in page.inner_text(".verdict.warn")
    assert "interpolated" in page.inner_text("#methods")


def read_picture(page, selector):
    encoded = page.locator(selector).first.get_attribute("src").partition(",")[2]
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(encoded))), float)


@pytest.mark.parametrize(("gain", "offset", "expected_ratio"), [(0.5, 100, 0.5), (1e-3, 0, 1.0)])
def test_both_sides_share_a_display_range(
    page, make_filaments, simulate_frames, tmp_path, gain, offset, expected_ratio
):
    """A result with half the signal looks half as bright. One in other units is fitted first."""
    photons = make_filaments((96, 96), peak=5000)
    w2s.check(simulate_frames(photons), offset + gain * 2 * photons, report=tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    ratio = read_picture(page, ".after").mean() / read_picture(page, ".before").mean()
    assert ratio == pytest.approx(expected_ratio, abs=0.02)


def test_a_flagged_region_is_outlined_and_enlarged(page, simulate_frames, tmp_path):
    result = np.full((512, 512), 140.0)
    result[300:304, 370:430] += 60
    w2s.check(simulate_frames(np.full((256, 256), 20)), result, report=tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator(".region").count() == 1
    crop = read_picture(page, ".region img:last-child")
    assert crop.shape == (128, 128)
    assert abs(crop.mean(axis=1).argmax() - 64) <= 3

    slider, outline, enlarged = (
        page.locator(selector).first.bounding_box()
        for selector in (".slider", ".outline", ".region img")
    )
    centre = (outline["y"] + outline["height"] / 2 - slider["y"]) / slider["height"]
    assert centre == pytest.approx(302 / 512, abs=0.01)
    assert enlarged["width"] > 1.3 * outline["width"]


def test_removed_light_is_reported(run_command, page, noisy, tmp_path):
    for name in "ab":
        w2s.write(tmp_path / "in" / f"{name}.tif", noisy[:96, :96])
    report, output = tmp_path / "all.html", tmp_path / "out"
    run_command("restore", tmp_path / "in", "-o", output, "--remove-haze", "--report", report)
    (record,) = w2s.read(min(output.glob("*.tif"))).provenance["channels"]
    percentage = f"{record['removed_light_fraction']:.0%}"
    page.goto(report.as_uri())
    assert page.inner_text("tbody td:nth-child(4)").strip() == percentage
    page.click("tbody a")
    for selector in (".findings", "#methods"):
        assert f"subtracted {percentage} of the light" in page.inner_text(selector)


@pytest.mark.parametrize(
    "pixels", [np.zeros((1, 1)), np.full((60, 70), 7), np.full((9, 9), np.nan)]
)
def test_any_image_gets_a_page(pixels, tmp_path):
    result, std = w2s.denoise(pixels, uncertainty=True)
    w2s.check(pixels, result, uncertainty=std, report=tmp_path / "r.html")
    assert "not measurable" in (tmp_path / "r.html").read_text(encoding="utf-8")
