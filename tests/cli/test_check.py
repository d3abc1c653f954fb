"""`w2s check`, and the options of `restore` for its report and uncertainty."""

import json

import numpy as np
import pytest

import w2s
from w2s.api.demo import WIDEFIELD_PATH


@pytest.fixture(scope="module")
def altered_result(tmp_path_factory):
    """A result that is rescaled to 16 bits, with an added filament."""
    result = np.asarray(w2s.restore(w2s.read(WIDEFIELD_PATH)).data)
    result[300:304, 40:120] += 40
    path = tmp_path_factory.mktemp("results") / "other.tif"
    w2s.write(path, np.uint16(65535 * (result - result.min()) / np.ptp(result)))
    return path


def test_check_locates_the_mismatch_and_writes_the_map(run_command, altered_result, tmp_path):
    run = run_command("check", WIDEFIELD_PATH, altered_result, "-o", tmp_path / "map.tif", "--json")
    document = json.loads(run.out)
    first = document["channels"][0]["mismatches"][0]
    assert (run.status, document["grade"], first["kind"]) == (0, "warn", "invented")
    assert first["at"]["Y"] in (150, 151)
    saved = w2s.read(tmp_path / "map.tif")
    assert saved.data[first["at"]["Y"], first["at"]["X"]] == pytest.approx(first["score"])
    assert f"Y {first['at']['Y']}" in run_command("check", WIDEFIELD_PATH, altered_result).out


def test_keep_haze_requests_the_comparison_of_regional_means(run_command, tmp_path):
    pixels = np.asarray(w2s.read(WIDEFIELD_PATH).data, np.float32)
    w2s.write(tmp_path / "dim.tif", 100 + 0.7 * (pixels - 100))
    for options, expected in [((), "good"), (("--keep-haze",), "bad")]:
        run = run_command("check", WIDEFIELD_PATH, tmp_path / "dim.tif", "--json", *options)
        assert json.loads(run.out)["grade"] == expected


def test_check_never_overwrites_its_inputs(run_command, altered_result):
    before = altered_result.read_bytes()
    assert (
        run_command(
            "check", WIDEFIELD_PATH, altered_result, "-o", altered_result, "--overwrite"
        ).status
        == 1
    )
    assert (
        run_command(
            "check", WIDEFIELD_PATH, altered_result, "--report", altered_result, "--overwrite"
        ).status
        == 2
    )
    assert altered_result.read_bytes() == before


def test_check_rejects_swapped_arguments(run_command, altered_result):
    run = run_command("check", altered_result, WIDEFIELD_PATH)
    assert run.status == 1
    assert len(run.err.splitlines()) == 1


def test_check_subtracts_dark_frames_like_the_python_call(run_command, tmp_path):
    pixels = np.asarray(w2s.read(WIDEFIELD_PATH).data, np.float32)[:128, :128]
    dark = np.zeros_like(pixels)
    dark[:, ::16] = 60
    result = w2s.denoise(pixels)
    for name, array in {"raw": pixels + dark, "result": result, "dark": dark}.items():
        w2s.write(tmp_path / f"{name}.tif", array)
    arguments = "check", tmp_path / "raw.tif", tmp_path / "result.tif"
    arguments += "--dark", tmp_path / "dark.tif"
    assert run_command(*arguments, "-o", tmp_path / "map.tif").status == 0
    z_scores = np.asarray(w2s.read(tmp_path / "map.tif").data)
    expected = w2s.disagreement(pixels + dark, result, dark=dark)
    np.testing.assert_allclose(z_scores, expected, atol=1e-4)
    assert not np.allclose(z_scores, w2s.disagreement(pixels + dark, result), atol=1)
    assert run_command(*arguments, "-o", tmp_path / "dark.tif", "--overwrite").status == 1


def test_check_adds_the_uncertainty_to_the_report(run_command, tmp_path):
    result, std = tmp_path / "result.tif", tmp_path / "std.tif"
    run_command("denoise", WIDEFIELD_PATH, "-o", result, "--uncertainty", std)
    figure_counts = []
    for name, options in {"without": [], "with": ["--uncertainty", std]}.items():
        report = tmp_path / f"{name}.html"
        assert (
            run_command("check", WIDEFIELD_PATH, result, "--report", report, *options).status == 0
        )
        figure_counts.append(report.read_text("utf-8").count("data:image/"))
    assert figure_counts[1] > figure_counts[0]


def test_uncertainty_is_written_as_float32_for_any_dtype(run_command, tmp_path):
    result, std = tmp_path / "a.tif", tmp_path / "std.ome.tif"
    run = run_command(
        "restore", WIDEFIELD_PATH, "-o", result, "--uncertainty", std, "--dtype", "uint16"
    )
    assert run.status == 0
    assert w2s.read(result).data.dtype == np.uint16
    _, expected = w2s.restore(w2s.read(WIDEFIELD_PATH), uncertainty=True)
    np.testing.assert_allclose(w2s.read(std).data, expected.data, atol=1e-3)
    assert w2s.read(std).pixel_size_um == pytest.approx(expected.pixel_size_um)


def test_existing_report_is_rejected_before_processing(run_command, tmp_path):
    (tmp_path / "r.html").write_text("mine")
    run = run_command(
        "restore", WIDEFIELD_PATH, "-o", tmp_path / "a.tif", "--report", tmp_path / "r.html"
    )
    assert run.status == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_report_never_replaces_a_directory_of_other_files(run_command, tmp_path):
    (tmp_path / "r_pages").mkdir()
    (tmp_path / "r_pages" / "notes.txt").write_text("mine")
    report = ("--report", tmp_path / "r.html", "--overwrite")
    assert run_command("restore", WIDEFIELD_PATH, "-o", tmp_path / "a.tif", *report).status == 1
    assert (tmp_path / "r_pages" / "notes.txt").exists()


def test_info_estimates_the_cutoff(run_command):
    (series,) = json.loads(run_command("info", WIDEFIELD_PATH, "--json").out)["series"]
    assert series["channels"][0]["estimated_cutoff"] == pytest.approx(0.31, rel=0.25)
    assert "cycles/pixel (from the image)" in run_command("info", WIDEFIELD_PATH).out
