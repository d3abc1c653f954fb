from functools import cache

import numpy as np
import pytest

import w2s
from w2s.simulation.specimens import generate_specimen


@pytest.fixture(scope="session")
def specimen():
    """Filaments on a grid of 512x512, twice as fine as the camera's."""
    return generate_specimen("filaments", (512, 512), 0.032, np.random.default_rng(3))


@pytest.fixture(scope="session")
def render_image(specimen):
    """The specimen's image, with a peak of 1, for the given `Widefield` settings."""

    @cache
    def render(pixel_size_um=0.064, **settings):
        image = w2s.Widefield(w2s.Optics(pixel_size_um), **settings).render_image(specimen, 2)
        return image / image.max()

    return render


@pytest.fixture
def simulate_counts():
    rng = np.random.default_rng(0)
    return lambda photons, **camera: w2s.Camera(**camera).simulate_exposure(
        np.float32(photons), rng
    )
