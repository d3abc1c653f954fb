"""Sub-pixel registration of a target to its widefield image, at any integer scale.

After registration, each widefield pixel covers exactly one `scale` x `scale` block of the target.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import difference_of_gaussians
from skimage.registration import phase_cross_correlation

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.core.resampling import bin_pixels

# The Gaussian sigmas of the band-pass, in widefield pixels. Finer detail is noise. Coarser
# structure is out-of-focus light, which the widefield image has and SIM lacks.
_BAND_PASS_SIGMAS_PX = (1.0, 6.0)
_UPSAMPLE_FACTOR = 50
# The fraction of the variance of white noise that passes that band-pass.
_IN_BAND_NOISE_FRACTION = 0.073
_MIN_SIGNAL_FRACTION = 0.1


@dataclass(frozen=True)
class Registration:
    """The scale and translation of a target relative to its widefield image.

    Attributes
    ----------
    shift
        The translation (rows, columns) to apply to the target, in widefield pixels.
    correlation
        The correlation of the band-passed images after the shift, corrected for the widefield
        noise: near 1 for the same field of view, near 0 for different ones.
    """

    scale: int
    shift: tuple[float, float]
    correlation: float


def compute_scale_factor(widefield_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
    """Return the integer number of target pixels per widefield pixel along each axis."""
    (rows, columns), (target_rows, target_columns) = widefield_shape[-2:], target_shape[-2:]
    scale = target_rows // rows
    if (target_rows, target_columns) != (scale * rows, scale * columns):
        raise InputError(
            f"The target has {target_rows}x{target_columns} pixels, which is not an integer "
            f"multiple of its {rows}x{columns} input. Crop both to the same field of view."
        )
    return scale


def measure_registration(target: NDArray[Any], widefield: NDArray[Any]) -> Registration:
    """Measure the translation between two planes of one field, from their band-passed images."""
    scale = compute_scale_factor(widefield.shape, target.shape)
    fixed, moving = (
        _apply_band_pass(widefield),
        _apply_band_pass(bin_pixels(target.astype(np.float32), scale)),
    )
    if not (fixed.any() and moving.any()):
        return Registration(scale, (0.0, 0.0), 0.0)
    (row_shift, column_shift), rms_error, _ = phase_cross_correlation(
        fixed, moving, upsample_factor=_UPSAMPLE_FACTOR, normalization=None
    )
    correlation = np.sqrt(
        np.clip((1 - rms_error**2) / _estimate_signal_fraction(widefield, fixed), 0, 1)
    )
    return Registration(scale, (float(row_shift), float(column_shift)), float(correlation))


def apply_registration(target: NDArray[Any], registration: Registration) -> Float32Array:
    """Shift `target` with cubic splines. The edges are extended with the nearest pixel."""
    shift = [registration.scale * distance for distance in registration.shift]
    return ndimage.shift(np.asarray(target, np.float32), shift, order=3, mode="nearest")


def register_target(target: NDArray[Any], widefield: NDArray[Any]) -> Float32Array:
    """Return `target`, shifted onto the grid of `widefield`."""
    return apply_registration(target, measure_registration(target, widefield))


def _apply_band_pass(plane: NDArray[Any]) -> NDArray[np.float64]:
    """Band-pass `plane`, and taper its borders so that they do not bias the shift towards 0."""
    values = np.asarray(plane, np.float64)
    band: NDArray[np.float64] = difference_of_gaussians(
        values - np.median(values), *_BAND_PASS_SIGMAS_PX, mode="reflect"
    )
    return _taper_borders(band)


def _taper_borders(plane: NDArray[np.float64]) -> NDArray[np.float64]:
    taper_y, taper_x = (np.sqrt(np.sin(np.linspace(0, np.pi, length))) for length in plane.shape)
    return plane * taper_y[:, None] * taper_x


def _estimate_signal_fraction(plane: NDArray[Any], detail: NDArray[np.float64]) -> float:
    """Return the fraction of the energy of `detail` that is signal.

    The noise is estimated from the second differences of `plane`.
    """
    noise = np.diff(np.diff(np.asarray(plane, np.float64), 2, axis=0), 2, axis=1) / 6
    fraction = 1 - _IN_BAND_NOISE_FRACTION * np.sum(_taper_borders(noise) ** 2) / np.sum(detail**2)
    return max(float(fraction), _MIN_SIGNAL_FRACTION)
