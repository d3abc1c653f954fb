from types import SimpleNamespace

import numpy as np
import pytest

import w2s

OPTICS = w2s.Optics()


@pytest.fixture(scope="session")
def beads():
    """Return a factory of bead specimens, on a grid twice as fine as frames of `shape`."""

    def generate_beads(shape=(96, 96), count=150, seed=0):
        rng = np.random.default_rng(seed)
        plane = np.zeros((2 * shape[0], 2 * shape[1]), np.float32)
        plane[*(rng.integers(0, n, count) for n in plane.shape)] = rng.uniform(0.5, 1, count)
        return plane

    return generate_beads


@pytest.fixture(scope="session")
def acquire(beads):
    """Return a simulator of raw SIM acquisitions.

    Each has `frames`, `clean`, `image`, `truth` and `measure_vector_error(result)`.
    """

    def simulate_frames(
        specimen=None,
        photons=500,
        seed=0,
        optics=OPTICS,
        haze=0,
        z_step_um=None,
        **illumination_options,
    ):
        illumination = w2s.Illumination(**illumination_options)
        simulation = w2s.simulate(
            beads(seed=seed) if specimen is None else specimen,
            microscope=w2s.Widefield(optics, haze=haze),
            illumination=illumination,
            photons=photons,
            z_step_um=z_step_um,
            seed=seed,
        )
        vectors = illumination.compute_wave_vectors(optics)

        def measure_vector_error(result):
            measured = np.asarray(getattr(result, "wave_vectors", result))
            return np.minimum(*(np.hypot(*(measured + sign * vectors).T) for sign in (1, -1))).max()

        return SimpleNamespace(
            frames=simulation.noisy.data,
            clean=simulation.clean.data,
            image=simulation.noisy,
            truth=simulation.truth.data,
            measure_vector_error=measure_vector_error,
        )

    return simulate_frames


@pytest.fixture(scope="session")
def raw(acquire):
    return acquire()


@pytest.fixture(scope="session")
def result(raw):
    return w2s.reconstruct_sim(raw.frames)


@pytest.fixture(scope="session")
def correlation():
    return lambda first, second: np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]
