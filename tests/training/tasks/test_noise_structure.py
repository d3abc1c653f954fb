import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from w2s.training.tasks.noise_structure import extract_noise, find_independent_axes, remove_stripes

RNG = np.random.default_rng(0)
SPECIMEN = 300 * ndimage.gaussian_filter(RNG.random((256, 256)) ** 20, 2)
NOISE = RNG.normal(0, 3, SPECIMEN.shape)


@pytest.mark.parametrize(
    ("blur", "axes"), [(0, (0, 1)), ((0, 0.5), (0,)), ((0.8, 0), (1,)), (0.5, ())]
)
def test_axes_with_independent_noise_are_detected(blur, axes):
    assert find_independent_axes([SPECIMEN + ndimage.gaussian_filter(NOISE, blur)]) == axes


@given(noise_scale=st.floats(0.5, 20), is_heavy_tailed=st.booleans())
def test_noise_variance_is_measured_despite_the_specimen(noise_scale, is_heavy_tailed):
    noise = noise_scale * (NOISE**3 if is_heavy_tailed else NOISE)
    assert extract_noise(SPECIMEN + noise, (0, 1)).var() == pytest.approx(noise.var(), rel=0.05)


def test_stripes_are_removed_and_a_stripe_free_plane_is_unchanged():
    plane = SPECIMEN + NOISE
    np.testing.assert_array_equal(remove_stripes(plane), plane)
    stripes = NOISE[0][:, None] + NOISE[1]
    assert (remove_stripes(plane + stripes) - plane).var() < stripes.var() / 5
