import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import w2s
from w2s.core.errors import InputError
from w2s.core.resampling import apply_radial_filter, bin_pixels, make_gaussian_transfer
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext
from w2s.method import Block, MethodSpec, run_method
from w2s.methods.cell_maps import dilate_cells, smooth_separably, upsample_cells
from w2s.methods.motion import estimate_shifts
from w2s.methods.plane_averaging import average_planes
from w2s.methods.temporal_fusion import TemporalFusion
from w2s.metrics import compute_fitted_psnr
from w2s.simulation.specimens import generate_specimen

CAMERA = w2s.Camera()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def simulate_drift(speed, frame_count=7, shape=(128, 128), photons=30):
    """Return the mean photon counts of each frame, and the middle frame's ground truth."""
    specimen = generate_specimen(
        "networks", (2 * shape[0], 2 * shape[1]), 0.032, np.random.default_rng(1)
    )
    photon_counts = w2s.Widefield().render_image(specimen, 2)
    steps = speed * (np.arange(frame_count) - frame_count // 2)
    series = np.array(
        [ndimage.shift(photon_counts, (0.6 * step, -0.8 * step), mode="reflect") for step in steps]
    )
    return series * photons / photon_counts.max(), apply_radial_filter(
        specimen, make_gaussian_transfer(1.23)
    )


def simulate_exposures(photon_counts):
    return CAMERA.simulate_exposure(photon_counts, np.random.default_rng(0))


@pytest.mark.parametrize("speed", [0, 0.3, 1])
def test_fusion_raises_psnr_of_a_slowly_drifting_series(speed):
    photon_counts, truth = simulate_drift(speed)
    for function, target, min_gain_db in (
        (w2s.denoise, photon_counts[3], 3),
        (w2s.restore, truth, 1),
    ):
        single, fused = (
            function(simulate_exposures(photon_counts), axes="TYX", neighbours=flag)[3]
            for flag in (False, True)
        )
        assert (
            compute_fitted_psnr(fused, target) - compute_fitted_psnr(single, target) > min_gain_db
        )


def test_fusion_preserves_psnr_of_unrelated_planes():
    photon_counts = simulate_drift(25, photons=200)[0]
    single, fused = (
        w2s.denoise(simulate_exposures(photon_counts), neighbours=flag)[3] for flag in (False, True)
    )
    assert (
        compute_fitted_psnr(fused, photon_counts[3])
        > compute_fitted_psnr(single, photon_counts[3]) - 0.1
    )


@pytest.mark.parametrize(("width", "photons"), [(1.5, 300), (1.5, 40), (6, 10)])
@pytest.mark.parametrize("frame", [0, 3])
def test_transient_signal_does_not_leak_into_other_frames(width, photons, frame):
    steady = simulate_exposures(simulate_drift(0.3)[0])
    radius = np.hypot(*np.indices((128, 128)) - 64)
    flash = np.zeros_like(steady)
    spot = photons * np.exp(-(radius**2) / (2 * width**2))
    flash[frame] = CAMERA.gain * np.random.default_rng(2).poisson(spot)
    added = w2s.denoise(steady + flash, neighbours=True) - w2s.denoise(steady, neighbours=True)
    flux_fractions = added[:, radius < 4 * width].sum(axis=1) / flash.sum()
    assert flux_fractions[frame] == pytest.approx(1, abs=0.1)
    assert np.abs(np.delete(flux_fractions, frame)).max() < 0.05


def test_flicker_and_bleaching_are_preserved():
    brightness = np.array([1, 0.97, 1.02, 0.9, 0.88, 0.8, 0.5])[:, None, None]
    frames = simulate_exposures(simulate_drift(0)[0] * brightness)
    means = [
        (series - 100).mean(axis=(1, 2))
        for series in (w2s.denoise(frames, neighbours=True), frames)
    ]
    np.testing.assert_allclose(*means, rtol=0.005)


@given(st.floats(-4, 4), st.floats(-4, 4))
def test_shift_estimate_has_subpixel_accuracy(shift_y, shift_x):
    plane = ndimage.gaussian_filter(np.random.default_rng(0).random((96, 96), np.float32), 1.5)
    planes = np.stack([plane, ndimage.shift(plane, (shift_y, shift_x))])
    smoothed = smooth_separably(planes, [1, 4, 6, 4, 1])
    squared_gradient = bin_pixels(np.square(np.gradient(smoothed, axis=(1, 2))).sum(axis=0), 2)
    (shifts,) = estimate_shifts(smoothed, squared_gradient, np.array([(0, 1)]))
    np.testing.assert_allclose(shifts[:, 6, 6], (shift_y, shift_x), atol=0.15)


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([2, 4, 8]))
def test_map_filters_equal_their_references(height, width, side):
    maps = np.random.default_rng(0).random((2, height, width), np.float32)
    weights = np.array([1, 2, 3, 4, 3, 2, 1]) / 16
    padded = np.pad(maps, [(0, 0), (3, 3), (3, 3)], "symmetric")
    smoothed = ndimage.correlate(padded, np.outer(weights, weights)[None])[:, 3:-3, 3:-3]
    np.testing.assert_allclose(smooth_separably(maps, weights), smoothed, atol=1e-6)
    upsampled = ndimage.zoom(maps, (1, side, side), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(upsample_cells(maps, side), upsampled, atol=1e-6)
    np.testing.assert_array_equal(dilate_cells(maps), ndimage.maximum_filter(maps, (1, 3, 3)))


@pytest.mark.parametrize("photons", [30, 300])
def test_brightness_step_of_one_frame_stays_on_the_structures(photons):
    photon_counts = simulate_drift(0, photons=photons)[0]
    steady = simulate_exposures(photon_counts)
    step = np.zeros(steady.shape)
    step[3] = CAMERA.gain * np.random.default_rng(2).poisson(0.1 * photon_counts[3])
    added = w2s.denoise(steady + step, neighbours=True) - w2s.denoise(steady, neighbours=True)
    is_bright = photon_counts[3] > np.quantile(photon_counts[3], 0.9)
    fractions = added[:, is_bright].sum(axis=1) / step[3, is_bright].sum()
    assert fractions[3] == pytest.approx(1, abs=0.1)
    assert np.abs(np.delete(fractions, 3)).max() < 0.05


def test_noise_alone_rarely_counts_as_a_change_even_at_the_edges():
    planes = np.random.default_rng(0).normal(0, 3, (100, 32, 32)).astype(np.float32)
    statistics = ChannelStatistics(w2s.NoiseModel(0, 9), background=0, peak=10)
    _, confidence = average_planes(planes, None, slice(0, 100), statistics)
    assert (confidence < 1).any(axis=(1, 2)).mean() < 0.15


def test_plane_is_processed_alone_only_around_its_changes():
    calls = []

    class VarianceMap:
        spec = MethodSpec.for_planes(halo=16)

        def process_block(self, block, statistics, context):
            calls.append((statistics.noise.variance, block.pixels.size))
            return {"result": np.full_like(block.pixels, statistics.noise.variance)}

    planes = np.zeros((3, 200, 400), np.float32)
    planes[1, 50:54, 60:64] = planes[1, 150:154, 300:304] = 30
    statistics = ChannelStatistics(w2s.NoiseModel(0, 6), background=0, peak=30)
    block = Block.from_pixels(planes).request_planes(slice(1, 2))
    fusion = TemporalFusion(VarianceMap(), "T")
    (result,) = run_method(fusion, block, statistics, ExecutionContext())["result"]
    assert [result[52, 62], result[152, 302], result[52, 302]] == [6, 6, 2]
    single_sizes = [size for variance, size in calls if variance == 6]
    assert len(single_sizes) == 2
    assert sum(single_sizes) < result.size / 3


def test_result_is_independent_of_tiles_chunks_and_axis_order():
    frames = simulate_exposures(simulate_drift(0.5, frame_count=5, shape=(43, 700))[0])
    expected = w2s.denoise(frames, axes="TYX", neighbours=True)
    results = [
        w2s.denoise(frames, axes="TYX", neighbours=True, tile=240),
        w2s.denoise(da.from_array(frames, chunks=(1, 20, 300)), neighbours=True).compute(),
        w2s.denoise(frames.transpose(1, 2, 0), axes="YXT", neighbours=True).transpose(2, 0, 1),
    ]
    for result in results:
        np.testing.assert_allclose(result, expected, atol=1e-4 * np.ptp(expected))


@pytest.mark.parametrize(("frame_count", "chunk_length"), [(11, 4), (2, 1)])
def test_result_is_independent_of_chunks_along_time(frame_count, chunk_length):
    frames = simulate_exposures(simulate_drift(0.2, frame_count=frame_count, shape=(32, 32))[0])
    options = {"neighbours": True, "uncertainty": True}
    lazy = w2s.restore(da.from_array(frames, chunks=(chunk_length, -1, -1)), **options)
    for chunked, expected in zip(lazy, w2s.restore(frames, **options), strict=True):
        np.testing.assert_allclose(chunked.compute(), expected, atol=1e-4 * np.ptp(expected))


def test_fusion_prefers_t_to_z_and_does_not_mix_channels():
    frames = simulate_exposures(simulate_drift(0.3, frame_count=4, shape=(48, 48))[0])
    options = {"noise": CAMERA.noise, "offset": 100, "neighbours": True}
    image = np.broadcast_to(frames[:, None, None], (4, 2, 2, 48, 48))
    result = w2s.denoise(image, axes="TZCYX", channels=1, **options)
    np.testing.assert_array_equal(result[:, :, 0], image[:, :, 0])
    np.testing.assert_allclose(result[:, 1, 1], w2s.denoise(frames, **options), atol=0.5)


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 5, 7), (2, 67, 43)])
def test_nonfinite_pixels_are_preserved_at_any_size(shape):
    frames = np.random.default_rng(0).normal(100, 5, shape)
    frames[1, 0, 0] = np.nan
    gaps = np.isnan(frames).repeat(2, axis=1).repeat(2, axis=2)
    np.testing.assert_array_equal(np.isnan(w2s.restore(frames, neighbours=True)), gaps)


@pytest.mark.parametrize("level", [0, 100])
def test_constant_planes_are_unchanged(level):
    assert (w2s.denoise(np.full((3, 40, 40), level), neighbours=True) == level).all()


def test_result_scales_with_the_input_intensity():
    frames = simulate_exposures(simulate_drift(0.5, frame_count=3)[0])
    result = w2s.denoise(frames, neighbours=True)
    for factor in (16, 2.0**-16):
        scaled = w2s.denoise(frames * factor, neighbours=True) / factor
        np.testing.assert_allclose(scaled, result, atol=1e-3 * np.ptp(result))


def test_single_plane_is_rejected():
    with pytest.raises(InputError) as error:
        w2s.denoise(np.ones((2, 9, 9)), axes="CYX", neighbours=True)
    assert error.value.parameters == ("neighbours", "axes")


def test_command_equals_the_python_call_and_records_the_option(run_command, tmp_path):
    frames = simulate_exposures(simulate_drift(0.3, frame_count=3, shape=(48, 48))[0])
    tifffile.imwrite(tmp_path / "in.tif", frames, imagej=True, metadata={"axes": "TYX"})
    run_command("denoise", tmp_path / "in.tif", "-o", tmp_path / "out.ome.tif", "--neighbours")
    saved = w2s.read(tmp_path / "out.ome.tif")
    assert saved.provenance["settings"]["neighbours"]
    np.testing.assert_allclose(saved.data, w2s.denoise(frames, neighbours=True), atol=1e-3)
