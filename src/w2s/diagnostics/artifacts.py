"""Detects artifacts of a camera or of earlier processing. NumPy only."""

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.diagnostics.detail import compute_nyquist_excess
from w2s.diagnostics.spectrum import RadialSpectrum
from w2s.estimation.block_statistics import measure_blocks
from w2s.estimation.noise_fit import EPSILON

_JPEG_BLOCK_SIDE_PX = 8
_MAD_TO_STD = 1.4826


def measure_saturated_fraction(plane: Float32Array) -> float:
    """The fraction of pixels at the maximum value, or 0 if fewer than 16 are."""
    maximum_count = np.count_nonzero(plane == plane.max())
    return maximum_count / plane.size if maximum_count >= 16 else 0.0


def measure_stripe_strength(plane: Float32Array, spectrum: RadialSpectrum) -> float:
    """The standard deviation of the row or column offsets, relative to the pixel noise."""
    noise = max(spectrum.compute_band_power(0.35, 0.5)[0], (0.005 * float(np.ptp(plane))) ** 2)
    variances = [0.0]
    for axis, length in enumerate(plane.shape):
        # Fourth differences suppress the specimen and multiply the noise variance by 70.
        differences = np.sort(np.abs(np.diff(plane.mean(axis=axis), 4)))
        variances.append(
            (_MAD_TO_STD * differences[len(differences) // 2]) ** 2 / 70 - 3 * noise / length
        )
    return float(np.sqrt(max(variances) / noise)) if noise else 0.0


def has_jpeg_blocks(plane: Float32Array) -> bool:
    """Whether every eighth pixel difference is larger than the others, along both axes."""
    for lines in (plane[::3], plane[:, ::3].T):
        differences = np.abs(np.diff(lines)).mean(axis=0)
        by_phase = differences[
            : len(differences) // _JPEG_BLOCK_SIDE_PX * _JPEG_BLOCK_SIDE_PX
        ].reshape(-1, _JPEG_BLOCK_SIDE_PX)
        excess = by_phase - by_phase.mean(axis=1, keepdims=True)
        boundary_excess = excess[:, excess.mean(axis=0).argmax()]
        if not boundary_excess.mean() > max(
            0.04 * differences.mean(), 6 * boundary_excess.std() / len(boundary_excess) ** 0.5
        ):
            return False
    return True


def has_smoothed_noise(plane: Float32Array, spectrum: RadialSpectrum) -> bool:
    """Whether even the low-energy blocks decay towards high frequencies, unlike camera noise.

    A dense, undersampled specimen decays too, but more in its high-energy blocks. `plane` may
    contain NaN.
    """
    blocks = measure_blocks([plane]) if compute_nyquist_excess(spectrum) > 4 else None
    if blocks is None or len(blocks.level) < 100:
        return False
    is_low_energy = blocks.low_band_energy <= np.quantile(blocks.low_band_energy, 0.25)
    background_decay, overall_decay = (
        blocks.middle_band_energy[selection].mean()
        / (blocks.high_band_energy[selection].mean() + EPSILON)
        for selection in (is_low_energy, ...)
    )
    if background_decay < 1.2 or overall_decay > 1.3 * background_decay:
        return False
    by_level = np.argsort(blocks.level)[: len(blocks.level) // 10 * 10].reshape(10, -1)
    coarse, fine = (
        np.log(band[by_level] + EPSILON)
        for band in (blocks.low_band_energy, blocks.high_band_energy)
    )
    coarse, fine = (band - band.mean(axis=1, keepdims=True) for band in (coarse, fine))
    return bool(np.sum(coarse * fine) < 0.42 * np.sqrt(np.sum(coarse**2) * np.sum(fine**2)))
