import json

import numpy as np
import pytest

import w2s


@pytest.fixture
def raw_path(raw, tmp_path):
    w2s.write(tmp_path / "raw.ome.tif", raw.image, dtype="uint16")
    return tmp_path / "raw.ome.tif"


def test_command_writes_result_widefield_and_pattern(run_command, raw, raw_path, tmp_path):
    output_path, widefield_path, pattern = (
        tmp_path / "sim.tif",
        tmp_path / "wide.tif",
        tmp_path / "pattern.json",
    )
    run = run_command(
        "sim",
        raw_path,
        "-o",
        output_path,
        "--widefield",
        widefield_path,
        "--save-pattern",
        pattern,
        "--json",
    )
    document = json.loads(run.out)
    assert run.status == 0
    assert raw.measure_vector_error(document["wave_vectors"]) < 0.0005
    assert document["quality"]["verdict"] == "good"
    assert w2s.reconstruct_sim(raw.image).quality.describe_resolution() in run.err
    assert w2s.read(output_path).pixel_size_um == pytest.approx(0.032)
    assert np.array_equal(w2s.read(output_path).data, w2s.reconstruct_sim(raw.image).image.data)
    assert np.allclose(w2s.read(widefield_path).data, raw.frames.mean(axis=0))

    assert (
        run_command("sim", raw_path, "-o", tmp_path / "again.tif", "--pattern", pattern).status == 0
    )
    assert np.array_equal(w2s.read(tmp_path / "again.tif").data, w2s.read(output_path).data)


def test_report_shows_both_resolutions_and_escapes_names(run_command, raw, raw_path, tmp_path):
    run = run_command("sim", raw_path, "-o", tmp_path / "a&b.tif", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert run.status == 0
    assert "a&amp;b.tif" in page
    quality = w2s.reconstruct_sim(raw.image).quality
    assert 'class="verdict good"' in page
    for resolution_nm in (quality.resolution_nm, quality.widefield_resolution_nm):
        assert f"<td>{resolution_nm:.0f} nm</td>" in page
    assert page.count("data:image/png") == 4


def test_rejected_input_writes_no_output_and_the_batch_continues(run_command, raw_path, tmp_path):
    w2s.write(tmp_path / "plain.tif", w2s.simulate("networks", size=64, repeats=9).noisy)
    run = run_command("sim", tmp_path, "-o", tmp_path / "out")
    assert run.status == 1
    assert "plain.tif" in run.err
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["raw.ome.tif"]


def test_time_series_reports_the_quality_of_each_stack(run_command, acquire, raw, tmp_path):
    series = np.array([raw.frames, raw.frames, acquire(photons=1.5).frames])
    w2s.write(tmp_path / "series.tif", series, axes="TZYX")
    run = run_command("sim", tmp_path / "series.tif", "-o", tmp_path / "out.ome.zarr", "--json")
    assert w2s.read(tmp_path / "out.ome.zarr").sizes == {"T": 3, "Y": 192, "X": 192}
    assert [stack["verdict"] for stack in json.loads(run.out)["stacks"]] == ["good", "good", "poor"]


@pytest.mark.parametrize("option", ["--report", "--save-pattern"])
def test_auxiliary_outputs_never_overwrite_an_input(run_command, raw_path, tmp_path, option):
    before = raw_path.read_bytes()
    run = run_command("sim", raw_path, "-o", tmp_path / "out.tif", option, raw_path, "--overwrite")
    assert run.status == 2
    assert raw_path.read_bytes() == before


@pytest.mark.parametrize(
    ("kind", "settings", "shape"),
    [
        ("2-beam", ["--angles", 2, "--phases", 4, "--frame-order", "pa"], (192, 192)),
        ("3-beam", ["--frame-order", "mosaic"], (192, 192)),
        ("nonlinear", [], (288, 288)),
    ],
)
def test_simulated_files_reconstruct(run_command, beads, tmp_path, kind, settings, shape):
    truth, frames, output_path = (
        tmp_path / f"{name}.ome.tif" for name in ("truth", "frames", "out")
    )
    w2s.write(truth, beads())
    simulation_run = run_command(
        "simulate", truth, "-o", frames, "--sim", kind, "--json", *settings
    )
    reconstruction_run = run_command("sim", frames, "-o", output_path, "--json", *settings)
    expected, measured = (
        np.abs(json.loads(run.out)["wave_vectors"]) for run in (simulation_run, reconstruction_run)
    )
    assert measured == pytest.approx(expected, abs=0.001)
    assert w2s.read(output_path).data.shape == shape


def test_simulate_writes_a_sim_volume(run_command, tmp_path):
    volume_path = tmp_path / "volume.ome.tif"
    run_command("simulate", "-o", volume_path, "--sim", "3-beam", "--planes", 4, "--size", 32)
    assert (w2s.read(volume_path).data.shape, w2s.read(volume_path).z_step_um) == (
        (60, 32, 32),
        0.125,
    )
    assert run_command("simulate", "-o", tmp_path / "x.tif", "--angles", 3).status == 2


def test_rerun_updates_the_report_and_pattern_with_skipped_results(run_command, raw_path, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.ome.tif").write_bytes(raw_path.read_bytes())
    pattern, report, summary = (tmp_path / name for name in ("p.json", "r.html", "s.csv"))
    arguments = "sim", tmp_path / "in", "-o", tmp_path / "out", "--save-pattern", pattern
    run_command(*arguments)
    expected = pattern.read_text()
    run = run_command(*arguments, "--report", report, "--summary", summary, "--json")
    assert (run.status, json.loads(run.out)["skipped"]) == (0, 1)
    assert pattern.read_text() == expected
    assert "a.ome.tif" in report.read_text()
    assert ",good," in summary.read_text()
