import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from w2s.estimation.channel_statistics import measure_channel
from w2s.estimation.padding import Padding, dilate_mask


def find_mask(image):
    padding = measure_channel([image]).padding
    return padding.find_mask(np.float32(image)) if padding else np.zeros(image.shape, bool)


@given(st.integers(1, 4), st.integers(1, 30), st.integers(1, 30), st.integers(0, 99))
def test_masks_equal_scipy_morphology(side, rows, columns, seed):
    mask = np.random.default_rng(seed).random((rows, columns)) < 0.9
    shapes = (side, side), (1, side**2), (side**2, 1)
    expected = np.any([ndimage.binary_opening(mask, np.ones(shape)) for shape in shapes], axis=0)
    np.testing.assert_array_equal(Padding(0, side).find_mask(np.float32(~mask)), expected)
    expected = ndimage.binary_dilation(~mask, np.ones((3, 3)))
    np.testing.assert_array_equal(dilate_mask(~mask), expected)


@pytest.mark.parametrize("width", [8, 64])
def test_padding_does_not_change_the_statistics(width, simulate_frames, make_filaments):
    image = simulate_frames(make_filaments((96, 96)) + 10)
    expected, padded = measure_channel([image]), measure_channel([np.pad(image, width)])
    assert (padded.background, padded.peak) == pytest.approx((expected.background, expected.peak))
    assert padded.noise.gain == pytest.approx(expected.noise.gain, rel=1e-4)


def test_a_resampled_rim_does_not_lower_the_background(simulate_frames, make_filaments):
    image = simulate_frames(make_filaments((96, 96)) + 10)
    shifted = ndimage.shift(np.pad(np.float32(image), 20), 0.5, order=1)
    assert measure_channel([shifted]).background == pytest.approx(120, abs=1.5)


@pytest.mark.parametrize("background", [2, 50])
def test_padding_is_found_in_photon_counts(background, make_filaments):
    counts = np.random.default_rng(0).poisson(make_filaments((96, 96), 20) + background)
    mask = find_mask(np.pad(counts, 20))
    assert mask[np.pad(np.zeros(counts.shape, bool), 20, constant_values=True)].all()
    assert not mask[24:-24, 24:-24].any()


@pytest.mark.parametrize("background", [0, 0.02, 1, 5])
@pytest.mark.parametrize("peak", [3, 30, 1000])
def test_photon_counts_have_no_padding(background, peak, make_filaments):
    counts = np.random.default_rng(0).poisson(make_filaments((128, 128), peak) + background)
    assert not find_mask(counts).any()


@pytest.mark.parametrize("level", [100, 104, 110])
def test_a_clipped_background_is_not_padding(level, simulate_frames, make_filaments):
    image = (np.float32(simulate_frames(make_filaments((128, 128)))) - level).clip(min=0)
    assert not find_mask(image).any()


def test_a_small_dark_spot_in_photon_counts_is_not_padding():
    distances = np.hypot(*np.mgrid[-64:64, -64:64])
    counts = np.random.default_rng(0).poisson(80 * ((distances - 2) / 5).clip(0, 1) ** 2)
    assert (counts == 0).sum() > 10
    assert not find_mask(counts).any()


def test_noise_free_objects_on_zeros_are_data():
    bead = np.rint(1000 * np.exp(-(np.hypot(*np.mgrid[-32:32, -32:32]) ** 2) / 8))
    assert not find_mask(bead).any()
    assert not find_mask(np.pad(np.full((21, 21), 65535), 21)).any()
