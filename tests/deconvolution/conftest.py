"""Stacks from a scalar pupil model, which shares no code with the product's PSF."""

from functools import cache

import numpy as np
import pytest
from scipy import fft

import w2s

OFFSET, GAIN = 100.0, 2.0
PIXEL_SIZE_UM, Z_STEP_UM, NA, INDEX = 0.08, 0.2, 1.3, 1.515


@cache
def compute_bead_planes(shape, position, wavelength_um):
    """The light of a bead at `position` (Z, Y, X). A plane of twice the width would sum to 1."""
    rows, columns = np.meshgrid(*(fft.fftfreq(2 * size) for size in shape[1:]), indexing="ij")
    frequency = np.hypot(rows, columns) / PIXEL_SIZE_UM
    axial = np.sqrt(np.maximum((INDEX / wavelength_um) ** 2 - frequency**2, 0))
    z_um = (np.arange(shape[0]) - position[0])[:, None, None] * Z_STEP_UM
    waves = z_um * axial - rows * position[1] - columns * position[2]
    power = np.abs(fft.ifft2((frequency < NA / wavelength_um) * np.exp(2j * np.pi * waves))) ** 2
    return (power / power[0].sum())[:, : shape[1], : shape[2]]


@pytest.fixture(scope="session")
def simulate_beads():
    """A function from {position: photons per plane} to a calibrated `Image` in counts."""

    def simulate_stack(photons_by_position, shape=(20, 48, 48), wavelength_nm=550.0, seed=0):
        light = np.zeros(shape)
        for position, photons in photons_by_position.items():
            light += photons * compute_bead_planes(shape, position, wavelength_nm / 1000)
        rng = np.random.default_rng(seed)
        counts = GAIN * rng.poisson(light) + rng.normal(OFFSET, 3, shape)
        return w2s.Image(
            counts.astype(np.float32),
            "ZYX",
            pixel_size_um=PIXEL_SIZE_UM,
            z_step_um=Z_STEP_UM,
            na=NA,
            wavelengths_nm=(wavelength_nm,),
            immersion_index=INDEX,
        )

    return simulate_stack


@pytest.fixture(scope="session")
def bead_stack(simulate_beads):
    return simulate_beads({(10, 24, 24): 20_000})
