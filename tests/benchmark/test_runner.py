import csv
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio

from w2s.benchmark import read_results, runner
from w2s.core.errors import InputError, OutputError, SettingError

LEVELS = "avg1", "sim"


# The report's charts take most of a small run's time, and test_report.py covers them.
run_benchmark = partial(runner.run, write_report=lambda *arguments: None)


def upsample_nearest(image):
    return np.kron(image, np.ones((2, 2)))


def test_scores_equal_an_independent_computation(w2s_download_directory, baseline_preset, tmp_path):
    results = run_benchmark(
        w2s_download_directory, tmp_path, baseline_preset, sr=[upsample_nearest]
    )
    row = results.row("avg1", "none + upsample_nearest")
    assert row.images == ["081_0", "082_0", "083_0", "084_0"]
    for index, name in enumerate(row.images):
        image, sim = (
            np.float64(Image.open(w2s_download_directory / f"test/{level}/{name}.png"))
            for level in LEVELS
        )
        psnr = peak_signal_noise_ratio(sim, upsample_nearest(image), data_range=255)
        assert row.by_image["png_psnr"][index] == pytest.approx(psnr, abs=1e-6)
        result, target = (
            plane[16:-16, 16:-16].ravel()
            for plane in (upsample_nearest(image), np.roll(sim, -1, 1))
        )
        residual = target - np.polyval(np.polyfit(result, target, 1), result)
        fitted = 20 * np.log10(np.ptp(target) / residual.std())
        assert row.by_image["fitted_psnr"][index] == pytest.approx(fitted, abs=0.05)
    assert read_results(tmp_path / "results.json") == results


def test_interrupted_run_resumes_and_denoises_each_image_once(
    dataset, baseline_preset, smoothing_denoiser, tmp_path
):
    received_images, interrupt_indices = [], [4]

    def record_and_denoise(image):
        if len(received_images) in interrupt_indices:
            raise KeyboardInterrupt
        received_images.append(image.tobytes())
        return smoothing_denoiser(image)

    options = {"denoisers": [record_and_denoise], "sr": ["bicubic", upsample_nearest], "threads": 1}
    with pytest.raises(KeyboardInterrupt):
        run_benchmark(dataset.folder, tmp_path, baseline_preset, **options)
    assert not (tmp_path / "results.json").exists()
    interrupt_indices.clear()

    first_results = run_benchmark(dataset.folder, tmp_path, baseline_preset, **options)
    score_files = {path: path.stat().st_mtime_ns for path in (tmp_path / "work/scores").iterdir()}
    assert len(score_files) == 3
    assert run_benchmark(dataset.folder, tmp_path, baseline_preset, **options) == first_results
    assert {path: path.stat().st_mtime_ns for path in score_files} == score_files
    test_images = [
        dataset.read_plane(item, "avg1").tobytes() for item in dataset.select_items("test")
    ]
    assert [received_images.count(image) for image in test_images] == [1, 1, 1, 1]


def test_changed_function_invalidates_cached_scores(dataset, baseline_preset, tmp_path):
    width = [1]

    def blur_image(image):
        return ndimage.gaussian_filter(image, width[0])

    before = run_benchmark(dataset.folder, tmp_path, baseline_preset, denoisers=[blur_image]).row(
        "avg1", "blur_image + bicubic"
    )
    width[0] = 4
    after = run_benchmark(dataset.folder, tmp_path, baseline_preset, denoisers=[blur_image]).row(
        "avg1", "blur_image + bicubic"
    )
    assert after.scores["fitted_psnr"].mean < before.scores["fitted_psnr"].mean - 1


def test_method_failure_affects_only_its_own_cells(
    dataset, baseline_preset, smoothing_denoiser, tmp_path
):
    last_image = dataset.read_plane(dataset.select_items("test")[-1], "avg1")

    def return_nan_for_last_image(image):
        return image * np.nan if np.array_equal(image, last_image) else image

    def exit_after_mutation(image):
        image[:] = 0
        raise SystemExit("no licence")

    denoisers = [exit_after_mutation, return_nan_for_last_image, smoothing_denoiser]
    results = run_benchmark(
        dataset.folder,
        tmp_path,
        baseline_preset,
        denoisers=denoisers,
        sr=[upsample_nearest, ("same", abs)],
    )
    errors = {row.name: row.error for row in results.rows}
    assert [name for name, error in errors.items() if not error] == [
        "smooth_image",
        "smooth_image + upsample_nearest",
    ]
    assert "no licence" in errors["exit_after_mutation + upsample_nearest"]
    assert "NaN" in errors["return_nan_for_last_image"]
    assert "(128, 128)" in errors["smooth_image + same"]
    assert results.row("avg1", "smooth_image").scores["png_psnr"].mean > 30


def test_winner_requires_a_significant_paired_test(
    dataset, baseline_preset, smoothing_denoiser, tmp_path
):
    def make_jittered_denoiser(seed):
        return lambda image: (
            smoothing_denoiser(image) + np.random.default_rng(seed).normal(0, 0.1, image.shape)
        )

    def find_winners(directory, preset, *denoisers):
        rankings = run_benchmark(
            dataset.folder, tmp_path / directory, preset, denoisers=denoisers, sr=[]
        ).rankings
        return {ranking.winner for ranking in rankings}

    assert find_winners("a", baseline_preset, "none", smoothing_denoiser) == {"smooth_image"}
    assert find_winners(
        "b",
        baseline_preset,
        "none",
        ("x", make_jittered_denoiser(1)),
        ("y", make_jittered_denoiser(2)),
    ) == {None}
    assert find_winners("c", replace(baseline_preset, images=1), "none", smoothing_denoiser) == {
        None
    }


def test_csv_escapes_method_names_that_look_like_formulas(
    dataset, baseline_preset, smoothing_denoiser, tmp_path
):
    names = ['=HYPERLINK("x")', "@a,\nb", "-1"]
    run_benchmark(
        dataset.folder,
        tmp_path,
        baseline_preset,
        denoisers=[(name, smoothing_denoiser) for name in names],
        sr=[],
    )
    for file, rows_per_method in (("results.csv", 1), ("images.csv", 4)):
        with (tmp_path / file).open(newline="", encoding="utf-8") as text:
            records = list(csv.DictReader(text))
        assert [record["denoiser"] for record in records[::rows_per_method]] == [
            f"'{name}" for name in names
        ]
        assert all(float(record["png_psnr"]) > 30 for record in records)


def test_results_with_other_settings_require_overwrite(dataset, baseline_preset, tmp_path):
    run_benchmark(dataset.folder, tmp_path, baseline_preset, sr=[])
    with pytest.raises(OutputError) as caught:
        run_benchmark(dataset.folder, tmp_path, baseline_preset, sr=[], levels=["avg4"])
    assert "overwrite" in caught.value.parameters
    results = run_benchmark(
        dataset.folder, tmp_path, baseline_preset, sr=[], levels=["avg4"], overwrite=True
    )
    assert [row.level for row in results.rows] == ["avg4"]


def test_small_user_dataset_is_scored_on_validation_fields(
    dataset, baseline_preset, smoothing_denoiser, tmp_path
):
    for directory, level in (("wf", "avg4"), ("sim", "sim")):
        (tmp_path / directory).mkdir()
        for item in dataset.items[:3]:
            tifffile.imwrite(
                tmp_path / directory / f"{item.name}.tif", 7 * dataset.read_plane(item, level)
            )
    results = run_benchmark(
        tmp_path / "wf",
        tmp_path / "out",
        baseline_preset,
        targets=tmp_path / "sim",
        denoisers=["none", smoothing_denoiser],
    )
    assert results.data["split"] == "validation"
    assert not results.row("avg1", "smooth_image").scores
    assert results.row("avg1", "smooth_image + bicubic").scores["fitted_psnr"].mean > 15


@pytest.mark.parametrize(
    ("options", "offending_value"),
    [
        ({"sr": ["missing.onnx"]}, "missing.onnx"),
        ({"sr": ["missing.py:f"]}, "missing.py"),
        ({"sr": [upsample_nearest, upsample_nearest]}, "upsample_nearest"),
    ],
)
def test_invalid_method_is_rejected(dataset, baseline_preset, tmp_path, options, offending_value):
    with pytest.raises(SettingError) as caught:
        run_benchmark(dataset.folder, tmp_path, baseline_preset, **options)
    assert offending_value in str(caught.value)


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ({"denoisers": ["bicubic"]}, ("sr",)),
        ({"sr": ["bm3d"]}, ("denoisers",)),
        ({"levels": ["avg1", "avg8"]}, ("levels",)),
        ({"denoisers": [], "sr": []}, ("denoisers", "sr", "joint")),
    ],
)
def test_invalid_list_error_names_its_parameters(
    dataset, baseline_preset, tmp_path, options, parameters
):
    with pytest.raises(SettingError) as caught:
        run_benchmark(dataset.folder, tmp_path, baseline_preset, **options)
    assert caught.value.parameters == parameters


def test_version_1_results_open_and_newer_versions_are_rejected(tmp_path):
    stored_path = Path(__file__).parent / "samples" / "results-1.json"
    assert read_results(stored_path).row("avg1", "none + bicubic").scores["png_psnr"].mean > 10
    (tmp_path / "new.json").write_text(json.dumps({"version": 987654}))
    with pytest.raises(InputError, match="987654"):
        read_results(tmp_path / "new.json")


def test_cluster_scores_equal_local_scores(dataset, baseline_preset, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {
        "denoisers": ["none", ("half", lambda image: image / 2), ("bad", lambda image: 1 / 0)]
    }
    local = run_benchmark(dataset.folder, tmp_path / "local", baseline_preset, **options)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = run_benchmark(
            dataset.folder,
            tmp_path / "remote",
            baseline_preset,
            **options,
            scheduler=cluster.scheduler_address,
        )
        assert cluster.workers[0].state.executed_count >= 4 + 3 + 2
    assert [(row.scores, row.error) for row in remote.rows] == [
        (row.scores, row.error) for row in local.rows
    ]
