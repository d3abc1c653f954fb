"""Small versions of the measurements in `benchmarks/fidelity.py`, with the shipped weights."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, stats

import w2s

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "fidelity.py"))
MAX_ERRORS = {
    "Spots, 350 photons": 0.15,
    "Spots, 1,500 photons": 0.07,
    "Regional mean": 0.05,
    "Nucleus / cytoplasm": 0.04,
    "Bleaching curve": 0.02,
    "Spot trace": 0.1,
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("method", ["restore", "denoise"])
@pytest.mark.parametrize("measurement", BENCHMARK["MEASUREMENTS"])
def test_intensity_measurements_are_unbiased(method, measurement):
    measure_error = BENCHMARK["MEASUREMENTS"][measurement]
    error = measure_error(BENCHMARK["METHODS"][method], 192, np.random.default_rng(1))
    assert abs(error) < MAX_ERRORS[measurement]


@pytest.mark.parametrize("measurement", BENCHMARK["MEASUREMENTS"])
def test_each_measurement_detects_a_nonlinear_method(measurement):
    def apply_gamma(counts):
        return 100 + 100 * (np.maximum(counts - 100, 0) / 100) ** 0.6

    error = BENCHMARK["MEASUREMENTS"][measurement](apply_gamma, 96, np.random.default_rng(1))
    assert abs(error) > MAX_ERRORS[measurement]


@pytest.mark.parametrize("has_optics", [True, False])
def test_uncertainty_covers_the_error(has_optics):
    rng = np.random.default_rng(2)
    densities = [
        BENCHMARK["generate_specimen"](structure, (256, 256), 0.04, rng)
        for structure in ("diffuse", "speckle", "networks", "membranes")
    ]
    coverage = [
        BENCHMARK["measure_specimen"](density, 0.4, peak_photons, has_optics, rng)[1]
        for density in densities
        for peak_photons in (40, 400)
    ]
    assert 0.85 < np.mean(coverage) < 0.96


@pytest.mark.parametrize("sigma_px", [2, 5])
def test_a_gaussian_texture_gains_no_filaments_or_puncta(sigma_px):
    """Either would skew the distribution of the band-pass filtered result."""
    rng = np.random.default_rng(3)
    texture = ndimage.gaussian_filter(rng.standard_normal((384, 384)), sigma_px)
    density = np.pad(300 * (1 + 0.2 * texture / texture.std()), 32)
    result = w2s.restore(w2s.Camera().simulate_exposure(BENCHMARK["render_specimen"](density), rng))
    band = ndimage.gaussian_filter(result, 1) - ndimage.gaussian_filter(result, 2)
    assert abs(stats.skew(band[64:-64, 64:-64], axis=None)) < 0.35
