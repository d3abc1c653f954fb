"""The invariants of every classical method, tested through `w2s.denoise`."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

import w2s
from w2s.estimation.channel_statistics import measure_channel
from w2s.execution_context import ExecutionContext
from w2s.method import Block
from w2s.methods.registry import CLASSICAL_METHODS, load_denoiser

pytestmark = [
    pytest.mark.parametrize("name", CLASSICAL_METHODS),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def draw_beads(shape, count):
    field = np.zeros(shape)
    field[*np.random.default_rng(0).integers(shape, size=(count, 2)).T] = 2 * np.pi * 1.5**2
    return ndimage.gaussian_filter(field, 1.5)


def draw_cells(shape=(128, 128)):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 5)
    return np.maximum(field, 0) / np.abs(field).max()


def simulate_counts(photons, read_noise=2):
    rng = np.random.default_rng(1)
    return np.round(2 * rng.poisson(photons) + rng.normal(100, read_noise, photons.shape))


def assert_close(result, expected, tolerance):
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * np.ptp(expected))


@pytest.mark.parametrize(("peak", "max_noise_fraction"), [(2, 0.25), (30, 0.4), (1000, 0.55)])
def test_noise_is_reduced(name, peak, max_noise_fraction):
    clean, noisy = 100 + 2 * peak * draw_cells(), simulate_counts(peak * draw_cells())
    error = w2s.denoise(noisy, method=name) - clean
    assert np.std(error) < max_noise_fraction * np.std(noisy - clean)


def test_given_gaussian_noise_model_is_used(name):
    clean = 200 * draw_cells()
    noisy = clean + np.random.default_rng(2).normal(0, 25, clean.shape)
    result = w2s.denoise(noisy, method=name, noise=w2s.NoiseModel(gain=0, variance=625))
    assert np.std(result - clean) < 7


@pytest.mark.parametrize("read_noise", [0, 2])
@pytest.mark.parametrize("peak", [2, 30, 1000])
def test_total_flux_is_conserved(name, peak, read_noise):
    noisy = simulate_counts(peak * draw_beads((101, 130), 20), read_noise)
    result = w2s.denoise(noisy, method=name)
    assert result.mean(dtype=float) - 100 == pytest.approx(noisy.mean() - 100, rel=1e-3)


def test_flux_of_a_single_bead_is_conserved(name):
    photons = 100 * draw_beads((64, 64), 1)
    aperture = ndimage.binary_dilation(photons > 1, iterations=2)
    noisy = simulate_counts(photons)
    result = w2s.denoise(noisy, method=name)
    assert np.sum(result[aperture] - 100) == pytest.approx(np.sum(noisy[aperture] - 100), rel=0.05)


def test_empty_planes_stay_empty(name):
    photons = np.zeros((5, 64, 64))
    photons[2] = 100 * draw_cells((64, 64))
    empty = np.delete(w2s.denoise(simulate_counts(photons), method=name), 2, axis=0)
    assert np.abs(empty.mean(axis=(1, 2)) - 100).max() < 0.1
    assert empty.std() < 0.5


def test_no_structure_appears_in_noise(name):
    photons = 200 * draw_beads((96, 192), 150) * (np.arange(192) < 96)
    right = w2s.denoise(simulate_counts(photons), method=name)[:, 106:]
    assert np.abs(right - 100).max() < 5  # the noise reaches 8, and a bead 400
    assert right.std() < 0.5


@pytest.mark.parametrize(("factor", "shift"), [(16, 0), (1, 1000), (1 / 255, 0), (1e-9, -100)])
def test_result_is_equivariant_to_gain_and_offset(name, factor, shift):
    noisy = simulate_counts(100 * draw_cells())
    rescaled = w2s.denoise(factor * (noisy + shift), method=name)
    assert_close(rescaled / factor - shift, w2s.denoise(noisy, method=name), 1e-3)


@pytest.mark.parametrize("noise", [None, w2s.NoiseModel(2, 4)])
@pytest.mark.parametrize("level", [0, 100])
def test_constant_image_is_unchanged(name, level, noise):
    result = w2s.denoise(np.full((40, 50), level), method=name, noise=noise)
    np.testing.assert_allclose(result, level, atol=1e-3)


def test_zero_padding_and_saturation_are_preserved(name):
    noisy = np.pad(simulate_counts(100 * draw_cells()), 24)
    noisy[60:100, 60:100] = 65535
    result = w2s.denoise(noisy, method=name)
    assert np.abs(result[:16]).max() < 5
    np.testing.assert_allclose(result[60:100, 60:100], 65535, rtol=0.01)
    assert np.std((result[24:-24, 24:-24] - 100 - 200 * draw_cells())[85:]) < 4


def test_tiles_equal_the_whole(name):
    photons = np.add.outer(np.linspace(0, 5, 230), np.linspace(0, 5, 301))
    photons[:60, :60] += 1000 * draw_cells((60, 60))
    run = partial(w2s.denoise, simulate_counts(photons), method=name)
    assert_close(run(tile=96), run(), 1e-3)


def test_nonfinite_pixels_become_nan(name):
    noisy = simulate_counts(100 * draw_cells())
    noisy[:9], noisy[50, 50] = np.nan, np.inf
    np.testing.assert_array_equal(np.isnan(w2s.denoise(noisy, method=name)), ~np.isfinite(noisy))


@given(
    plane=arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=70),
        elements=st.floats(-(2.0**60), 2.0**60, width=32),
    ),
    noise=st.sampled_from([None, w2s.NoiseModel(0, 1), w2s.NoiseModel(3, -500)]),
)
def test_result_is_finite_and_has_the_input_shape(name, plane, noise):
    original = plane.copy()
    result = w2s.denoise(plane, method=name, noise=noise)
    assert result.shape == plane.shape
    assert np.isfinite(result).all()
    np.testing.assert_array_equal(plane, original)


def test_result_is_independent_of_threads_and_batches(name):
    planes = simulate_counts(np.broadcast_to(50 * draw_cells((60, 210)), (6, 60, 210))).astype(
        np.float32
    )
    channel = measure_channel(planes)
    method = pickle.loads(pickle.dumps(load_denoiser(name)))

    def denoise_planes(pixels, threads=3):
        context = ExecutionContext(threads=threads)
        return method.process_block(Block.from_pixels(pixels), channel, context)["result"]

    expected = denoise_planes(planes, threads=1)
    np.testing.assert_array_equal(denoise_planes(planes), expected)
    with ThreadPoolExecutor(3) as pool:
        individual_results = list(pool.map(lambda plane: denoise_planes(plane[None])[0], planes))
    np.testing.assert_array_equal(individual_results, expected)


def test_command_equals_the_python_call(name, tmp_path, run_command):
    noisy = simulate_counts(50 * draw_cells()).astype(np.uint16)
    tifffile.imwrite(tmp_path / "noisy.tif", noisy)
    run = run_command("denoise", tmp_path / "noisy.tif", "-o", tmp_path / "a.tif", "--method", name)
    assert run.status == 0
    saved = w2s.read(tmp_path / "a.tif")
    assert saved.provenance["method"] == name
    np.testing.assert_array_equal(np.asarray(saved.data), w2s.denoise(noisy, method=name))


def test_noise_of_a_real_image_is_reduced(name, real_data_directory):
    noisy, clean = (
        np.asarray(w2s.read(real_data_directory / "w2s/train" / level / "001_0.png").data, float)
        for level in ("avg1", "avg400")
    )
    assert np.std(w2s.denoise(noisy, method=name) - clean) < 0.3 * np.std(noisy - clean)
