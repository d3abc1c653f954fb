"""Scores one result by each protocol, and compares it with the target by spatial frequency."""

from dataclasses import dataclass

import numpy as np

from w2s.core.array_types import Float32Array, Float64Array
from w2s.diagnostics import spectrum
from w2s.metrics import compute_fitted_score, compute_paper_score, fit_intensity

MEASURES = (
    "png_psnr",
    "png_ssim",
    "z_rmse",
    "z_psnr",
    "z_ssim",
    "fitted_psnr",
    "fitted_ssim",
    "frc_cutoff",
)
CURVES = ("frc", "error", "power")
FREQUENCIES = spectrum.FREQUENCIES[spectrum.FREQUENCIES < 0.5]
"""The frequencies of the curves, in cycles per result pixel."""

# The correlation with a clean reference below which the error exceeds the signal.
FRC_THRESHOLD = 0.5
# Replaces an infinite PSNR, so that means stay finite.
_MAX_PSNR_DB = 200.0


@dataclass(frozen=True, eq=False)
class ScoringTarget:
    """A target, both as `stored` in the data set and `registered` to the input.

    Attributes
    ----------
    limits
        The intensities that map to 0 and 255.
    z_units
        The mean and standard deviation for z-scores.
    is_upscaled
        The paper's SSIM uses twice the data range for upscaled results, and the data range for
        denoised ones.
    """

    stored: Float32Array
    registered: Float32Array
    limits: tuple[float, float]
    z_units: tuple[float, float]
    is_upscaled: bool

    def compute_scores(self, result: Float32Array) -> tuple[Float64Array, Float64Array]:
        """Return the values of `MEASURES`, and the `CURVES` at `FREQUENCIES`."""
        pair = np.array([result, self.stored], np.float64)
        (low, high), (mean, std) = self.limits, self.z_units
        eight_bit = (pair - low) * (255 / (high - low))
        png = compute_paper_score(*eight_bit, ssim_peaks=2 if self.is_upscaled else 1)
        z = compute_paper_score(*(pair - mean) / std, peak=1, clip=False)
        fit = compute_fitted_score(result, self.registered)
        z_unit = np.float32(std)
        curves = compute_ring_curves(self.fit_result(result) / z_unit, self.registered / z_unit)
        values = [png.psnr, png.ssim, z.rmse, z.psnr, z.ssim, fit.psnr, fit.ssim]
        return np.nan_to_num([*values, compute_frc_cutoff(curves[0])], posinf=_MAX_PSNR_DB), curves

    def fit_result(self, result: Float32Array) -> Float32Array:
        gain, offset = fit_intensity(result, self.registered)
        return (gain * result.astype(np.float64) + offset).astype(np.float32)


def compute_ring_curves(result: Float32Array, target: Float32Array) -> Float64Array:
    """Return by ring: Fourier ring correlation, error power, and result power / target power."""
    result_power, target_power, error_power = (
        spectrum.RadialSpectrum.from_plane(plane).power[: len(FREQUENCIES)]
        for plane in (result, target, result - target)
    )
    # |a - b|^2 = |a|^2 + |b|^2 - 2 Re(a conj(b))
    cross_power, normalization = (
        (result_power + target_power - error_power) / 2,
        np.sqrt(result_power * target_power),
    )
    frc = np.divide(
        cross_power, normalization, out=np.zeros_like(normalization), where=normalization > 0
    ).clip(-1, 1)
    curves = np.array(
        [frc, error_power, result_power / np.where(target_power > 0, target_power, 1)]
    )
    # In a small plane, some rings contain no frequency sample.
    has_samples = target_power > 0
    return np.array(
        [np.interp(FREQUENCIES, FREQUENCIES[has_samples], curve[has_samples]) for curve in curves]
    )


def compute_frc_cutoff(frc: Float64Array) -> float:
    """Return the first frequency at which `frc` crosses `FRC_THRESHOLD` from above."""
    is_above = frc >= FRC_THRESHOLD
    crossings = np.flatnonzero(is_above[:-1] & ~is_above[1:])
    if not crossings.size:
        return float(FREQUENCIES[-1]) if is_above.any() else 0.0
    bracket = [crossings[0] + 1, crossings[0]]
    return float(np.interp(FRC_THRESHOLD, frc[bracket], FREQUENCIES[bracket]))
