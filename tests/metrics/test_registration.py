import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from w2s.core.errors import InputError
from w2s.core.resampling import bin_pixels
from w2s.metrics import measure_registration, register_target


def generate_texture(size, scale, seed=0):
    noise = np.random.default_rng(seed).random((size * scale, size * scale))
    return ndimage.gaussian_filter(noise, 1.2 * scale)


@given(scale=st.integers(1, 4), row_shift=st.floats(-2, 2), column_shift=st.floats(-2, 2))
def test_a_known_shift_is_recovered_at_any_scale(scale, row_shift, column_shift):
    truth = generate_texture(64, scale)
    widefield = bin_pixels(ndimage.gaussian_filter(truth, scale), scale)
    target = (
        40 * ndimage.shift(truth, (-row_shift * scale, -column_shift * scale), mode="reflect") + 7
    )
    registration = measure_registration(target, widefield)
    assert registration.scale == scale
    assert registration.shift == pytest.approx((row_shift, column_shift), abs=0.1)
    assert registration.correlation > 0.8


def test_registered_target_matches_the_ground_truth():
    truth = generate_texture(64, 2)
    registered = register_target(np.roll(truth, (3, -1), axis=(0, 1)), bin_pixels(truth, 2))
    assert np.abs(registered - truth)[8:-8, 8:-8].max() < 0.1 * truth.std()


def test_other_fields_and_flat_planes_do_not_correlate():
    widefield = bin_pixels(generate_texture(128, 2), 2)
    assert measure_registration(generate_texture(128, 2, seed=1), widefield).correlation < 0.3
    assert measure_registration(np.full((256, 256), 9.0), widefield).correlation == 0


@pytest.mark.parametrize("shape", [(100, 128), (128, 64), (32, 32)])
def test_non_integer_scale_is_rejected(shape):
    with pytest.raises(InputError, match=f"{shape[0]}x{shape[1]}"):
        measure_registration(np.ones(shape), np.ones((64, 64)))


def test_correlation_is_corrected_for_noise():
    truth = generate_texture(256, 2)
    widefield = bin_pixels(truth, 2) + np.random.default_rng(1).normal(
        0, 5 * truth.std(), (256, 256)
    )
    assert measure_registration(truth, widefield).correlation == pytest.approx(1, abs=0.15)
    assert measure_registration(generate_texture(256, 2, seed=2), widefield).correlation < 0.3
