import numpy as np
import pytest

from w2s.core.resampling import apply_radial_filter
from w2s.diagnostics.resolution import measure_resolution


@pytest.mark.parametrize("period", [3, 5, 10])
@pytest.mark.parametrize("shape", [(256, 256), (201, 340)])
def test_resolution_is_the_band_limit_of_the_signal(period, shape):
    specimen, noise = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    plane = (
        100 + 10 * apply_radial_filter(specimen, lambda frequency: frequency < 1 / period) + noise
    )
    assert measure_resolution(plane) == pytest.approx(period, rel=0.06)


def test_resolution_improves_with_exposure_up_to_the_cutoff(render_image, simulate_counts):
    dim, bright = (
        measure_resolution(simulate_counts(photons * render_image())) for photons in (40, 10_000)
    )
    assert dim > bright > 1 / 0.342


def test_noise_constant_and_tiny_planes_have_no_resolution():
    noise = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    assert (
        measure_resolution(noise)
        is measure_resolution(0 * noise)
        is measure_resolution(noise[:5])
        is None
    )
