"""Hot pixels, cosmic rays, padding and atypical planes, in every method."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import w2s
from w2s.core.resampling import bin_pixels

METHODS = {
    "restore": w2s.restore,
    "remove-haze": partial(w2s.restore, keep_haze=False),
    "denoise": w2s.denoise,
    **{name: partial(w2s.denoise, method=name) for name in ("bm3d", "epll", "purelet")},
}
DENOISERS = ["denoise", "bm3d", "epll", "purelet"]
NOISE_STD = 9  # on a background of 20 photons

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run_method(name, image, **options):
    """Return the result on the input's grid."""
    result = np.asarray(METHODS[name](image, **options))
    return bin_pixels(result, result.shape[-1] // image.shape[-1])


def compute_error_db(result, expected):
    return 10 * np.log10(np.mean((result - expected) ** 2))


@pytest.mark.parametrize("value", [1500, 65535])
@pytest.mark.parametrize("name", METHODS)
def test_outliers_do_not_spread(name, value, simulate_frames, make_filaments):
    photons = make_filaments((96, 96), 40) + 20
    image = simulate_frames(photons)
    mask = np.zeros(image.shape, bool)
    mask[0, 0] = mask[-1, 40] = mask[20, 70:72] = mask[60:62, 10:12] = mask[80, 60:68] = True
    mask[30 + np.arange(8) // 2, 20 + np.arange(1, 9) // 2] = True
    mask.flat[photons.argmax()] = True
    change = run_method(name, np.where(mask, value, image)) - run_method(name, image)
    distances = ndimage.distance_transform_edt(~mask)
    assert np.abs(change[(distances > 3) & (distances < 10)]).mean() < 0.05 * NOISE_STD
    assert np.abs(change[distances > 3]).max() < NOISE_STD
    if value == 65535:
        assert np.abs(change).max() < 5 * NOISE_STD


@pytest.mark.parametrize("sigma_px", [0.15, 0.3, 0.4])
@pytest.mark.parametrize("name", ["restore", *DENOISERS])
def test_undersampled_spots_keep_their_flux(name, sigma_px, simulate_frames):
    specimen = np.zeros((256, 256))
    specimen[32::65, 32::65] = 16 * 800
    image = simulate_frames(bin_pixels(ndimage.gaussian_filter(specimen, 4 * sigma_px), 4) + 5)
    cells = (run_method(name, image) - 110).reshape(4, 16, 4, 16)[:, 6:12, :, 6:12]
    np.testing.assert_allclose(cells.sum(axis=(1, 3)), 1600, rtol=0.2)


def make_padding_mask(shape_name):
    y, x = np.indices((96, 96))
    return {
        "border": (y < 24) | (x >= 70),
        "deskewed": (x < y / 2) | (x > 60 + y / 2),
        "seams": (y == 40) | (x == 1) | (x == 50),
        "disc": np.hypot(y - 48, x - 48) > 40,
    }[shape_name]


@pytest.mark.parametrize("shape_name", ["border", "deskewed", "seams", "disc"])
@pytest.mark.parametrize("name", METHODS)
def test_padding_stays_zero_and_does_not_darken_the_specimen(name, shape_name, simulate_frames):
    image, mask = simulate_frames(np.full((96, 96), 20)), make_padding_mask(shape_name)
    result = run_method(name, np.where(mask, 0, image))
    assert not result[mask].any()
    errors = result[ndimage.binary_dilation(mask, iterations=2) & ~mask] - 140
    assert abs(errors.mean()) < 0.15 * NOISE_STD
    assert errors.std() < 0.5 * NOISE_STD


@pytest.mark.parametrize("name", DENOISERS)
def test_pixels_next_to_padding_equal_those_at_an_image_border(
    name, simulate_frames, make_filaments
):
    image = simulate_frames(make_filaments((96, 96), 40) + 20)
    change = run_method(name, np.pad(image, 48))[48:-48, 48:-48] - run_method(name, image)
    assert np.sqrt(np.mean(change[:4] ** 2)) < 0.3 * NOISE_STD


def test_padding_follows_an_offset(simulate_frames, make_filaments):
    image = np.pad(simulate_frames(make_filaments() + 20), 16)
    np.testing.assert_allclose(w2s.denoise(image + 1000), w2s.denoise(image) + 1000, atol=0.3)


def test_padding_in_planes_outside_the_sample(simulate_frames):
    stack = simulate_frames(np.full((200, 32, 32), 20))
    stack[7, :12], stack[8] = 0, 0
    result = w2s.denoise(stack, method="purelet")
    assert not result[stack == 0].any()
    assert result[7, 12:14].mean() == pytest.approx(140, abs=0.3 * NOISE_STD)


def test_a_dark_frame_of_photon_counts_is_not_padding():
    photons = np.full((200, 32, 32), 80.0)
    photons[7] = 0.3
    result = w2s.denoise(np.random.default_rng(0).poisson(photons), method="purelet")
    assert result[7].mean() == pytest.approx(0.3, abs=0.05)
    assert result[7].std() < 0.2


def test_padded_neighbours_contribute_nothing(simulate_frames, make_filaments):
    stack = simulate_frames(np.stack([make_filaments(peak=3) + 1] * 3))
    stack[[0, 2]] = 0
    expected = w2s.denoise(stack, axes="TYX")
    np.testing.assert_allclose(w2s.denoise(stack, axes="TYX", neighbours=True), expected, atol=1e-3)


def test_a_cosmic_ray_does_not_reach_neighbouring_planes(simulate_frames, make_filaments):
    stack = simulate_frames(np.stack([make_filaments(peak=40) + 20] * 3))
    expected = w2s.denoise(stack, axes="TYX", neighbours=True)
    stack[1, 30, 30:33] = 65535
    change = w2s.denoise(stack, axes="TYX", neighbours=True) - expected
    change[1, 27:34, 27:36] = 0
    assert np.abs(change).max() < 0.5 * NOISE_STD


@pytest.mark.parametrize("name", ["restore", "denoise"])
def test_uncertainty_is_zero_in_padding_and_covers_a_kept_outlier(name, simulate_frames):
    image = np.pad(simulate_frames(np.full((48, 48), 20)), 16)
    image[40, 40] = 1100
    _, uncertainty = METHODS[name](image, uncertainty=True)
    uncertainty = bin_pixels(uncertainty, len(uncertainty) // len(image))
    assert not uncertainty[image == 0].any()
    assert uncertainty[40, 40] > 0.8 * NOISE_STD


@pytest.mark.parametrize("name", DENOISERS)
def test_only_bright_frame_of_a_stack_is_denoised_as_well_as_separately(
    name, simulate_frames, make_filaments
):
    photons = np.zeros((300, 64, 64))
    photons[7] = make_filaments() + 20
    stack, expected = simulate_frames(photons), 100 + 2 * photons[7]
    result = METHODS[name](da.from_array(stack, chunks=(1, -1, -1)))[7].compute()
    separate_result = METHODS[name](stack[7])
    assert compute_error_db(result, expected) < compute_error_db(separate_result, expected) + 1


@pytest.mark.parametrize("name", DENOISERS)
def test_planes_of_different_gain_are_denoised_as_well_as_separately(
    name, simulate_frames, make_filaments
):
    photons, factors = make_filaments((3, 64, 64)) + 5, np.float32([1, 100, 1])[:, None, None]
    stack, truth = factors * simulate_frames(photons), factors * (100 + 2 * photons)
    for plane, result, expected in zip(stack, METHODS[name](stack), truth, strict=True):
        separate_result = METHODS[name](plane)
        assert compute_error_db(result, expected) < compute_error_db(separate_result, expected) + 1


def test_a_real_mosaic_keeps_its_gaps(real_data_directory):
    image = w2s.read(real_data_directory / "failures/zeiss_mosaic_gaps.czi", series=2)
    pixels = np.asarray(image.data)
    plane = pixels.reshape(-1, *pixels.shape[-2:])[0]
    result = w2s.denoise(plane, method="purelet")
    mask = plane == 0
    border = ndimage.binary_dilation(mask) & ~mask
    assert mask.any()
    assert not result[mask].any()
    assert result[border].mean() == pytest.approx(plane[border].mean(), rel=0.01)
