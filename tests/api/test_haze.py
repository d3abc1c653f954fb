"""Light conservation by default, and the report of the light that haze removal subtracts."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import w2s
from w2s.execution_context import ExecutionContext
from w2s.jobs.builders import build_restore_job
from w2s.jobs.options import RestoreOptions


@pytest.fixture(scope="module")
def pixels(simulate_frames, make_filaments):
    """Two channels (C, Y, X), of which the second has much out-of-focus light."""
    photons = make_filaments((2, 96, 96))
    photons[1] += 4 * ndimage.gaussian_filter(photons[1], 8)
    return simulate_frames(photons)


def test_default_conserves_light_and_reports_no_fraction(pixels):
    result = w2s.restore(w2s.Image(pixels, "CYX"))
    expected = pixels.mean(axis=(1, 2)) - 100
    np.testing.assert_allclose(result.data.mean(axis=(1, 2)) - 100, expected, rtol=0.01)
    assert result.provenance["settings"] == {"keep_haze": True}
    assert not any("removed_light_fraction" in record for record in result.provenance["channels"])


def test_default_does_not_run_the_network_before_pixels_are_requested(pixels):
    session_paths = []

    class RecordingContext(ExecutionContext):
        def get_session(self, load_session, path):
            session_paths.append(path)
            return super().get_session(load_session, path)

    job = replace(build_restore_job(RestoreOptions()), context=RecordingContext())
    (result,) = job(w2s.Image(pixels, "CYX")).images
    assert (result.data.shape, session_paths) == ((2, 192, 192), [])
    assert np.isfinite(result.data[0]).all()
    assert session_paths


def test_reported_fraction_matches_the_result_of_each_channel(pixels):
    with pytest.warns(UserWarning, match="`keep_haze") as warnings:
        result = w2s.restore(w2s.Image(pixels, "CYX"), keep_haze=False)
    messages = [str(warning.message) for warning in warnings]
    for index, record in enumerate(result.provenance["channels"]):
        background, fraction = record["background"], record["removed_light_fraction"]
        kept = (result.data[index].mean() - background) / (pixels[index].mean() - background)
        assert fraction == pytest.approx(max(1 - kept, 0), abs=0.002)
        assert not record["removed_light_is_sampled"]
        assert any(f"Channel {index}" in text and f" {fraction:.0%}" in text for text in messages)
    assert result.provenance["channels"][1]["removed_light_fraction"] > 0.05


def test_fraction_of_a_huge_lazy_array_is_measured_on_a_bounded_sample(pixels):
    plane, read_sizes = pixels[1], []

    class HugeArray:
        shape, dtype, ndim = (1_000_000, *plane.shape), plane.dtype, 3

        def __getitem__(self, key):
            selection = np.broadcast_to(plane, self.shape)[key]
            read_sizes.append(selection.size)
            return selection

    with pytest.warns(UserWarning, match="`keep_haze"):
        result = w2s.restore(w2s.Image(HugeArray(), "TYX"), keep_haze=False)
    assert sum(read_sizes) < 300 * plane.size
    (record,) = result.provenance["channels"]
    kept = (result.data[7].mean() - record["background"]) / (plane.mean() - record["background"])
    assert record["removed_light_fraction"] == pytest.approx(1 - kept, abs=0.002)
    assert record["removed_light_is_sampled"]


def test_empty_channel_has_no_fraction(recwarn):
    result = w2s.restore(w2s.Image(np.full((20, 20), 100), "YX"), keep_haze=False)
    assert recwarn.pop(UserWarning)
    assert "removed_light_fraction" not in result.provenance["channels"][0]


def test_single_output_model_ignores_the_flag_with_a_warning(pixels):
    image, results = w2s.Image(pixels[0], "YX"), []
    for keep_haze in (True, False):
        with pytest.warns(UserWarning, match="`keep_haze"):
            results.append(w2s.restore(image, model="w2s-paper", keep_haze=keep_haze))
    np.testing.assert_array_equal(results[0].data, results[1].data)
    assert [result.provenance["settings"]["keep_haze"] for result in results] == [False, False]


def test_command_flags_select_the_output_and_print_the_fraction(pixels, run_command, tmp_path):
    source, output = tmp_path / "input.npy", tmp_path / "output.tif"
    np.save(source, pixels[1])
    for flags, keep_haze in ([], True), (["--keep-haze"], True), (["--remove-haze"], False):
        run = run_command("restore", source, "-o", output, "--overwrite", "--json", *flags)
        expected = w2s.restore(pixels[1], keep_haze=keep_haze)
        np.testing.assert_allclose(w2s.read(output).data, expected, atol=0.01)
        assert ("--keep-haze" in run.err) == (not keep_haze)
    (record,) = w2s.read(output).provenance["channels"]
    assert f" {record['removed_light_fraction']:.0%}" in run.err
    assert json.loads(run.out)["channels"] == [record]


def test_result_with_a_bleaching_record_of_0_3_2_opens(pixels, run_command, tmp_path):
    source, output, report = (tmp_path / name for name in ("a.npy", "b.ome.tif", "c.html"))
    np.save(source, pixels)
    result = w2s.restore(w2s.read(source))
    haze_left = {"axis": "T", "times": [0, 1], "shares": [0.0, 0.2]}
    provenance = result.provenance | {
        "version": "0.3.2",
        "settings": {"keep_haze": False},
        "channels": [record | {"haze_left": haze_left} for record in result.provenance["channels"]],
    }
    w2s.write(output, replace(result, provenance=provenance))
    assert w2s.read(output).provenance["channels"][0]["haze_left"] == haze_left
    assert run_command("info", output).status == 0
    assert run_command("check", source, output, "--report", report).status == 0
    assert "0.3.2" in report.read_text("utf-8")
