import numpy as np
import pytest
from scipy import ndimage

from w2s.core.resampling import bin_pixels
from w2s.metrics.blur import KERNEL_SIDE_PX, estimate_blur_kernel, measure_kernel_width


def test_a_known_blur_and_shift_are_recovered():
    sim = np.float32(np.random.default_rng(0).random((256, 256)) > 0.9)
    blurred = ndimage.gaussian_filter(np.roll(sim, 3, axis=1), 3, mode="wrap")
    kernel = estimate_blur_kernel(sim, bin_pixels(blurred, 2))
    assert kernel.sum() == pytest.approx(1)
    centre = KERNEL_SIDE_PX // 2
    assert np.unravel_index(kernel.argmax(), kernel.shape) == (centre, centre + 3)
    # Binning adds a variance of 1/4, and bilinear enlargement one of 3/4.
    assert measure_kernel_width(kernel) == pytest.approx(2.355 * (9 + 1) ** 0.5, rel=0.03)
