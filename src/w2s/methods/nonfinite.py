"""Fills NaN and infinite pixels before a method runs, and sets them to NaN in its outputs."""

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import BoolArray, Float32Array, Float64Array

_FILL_RADII_PX = (1, 6)


def fill_nonfinite(planes: Float32Array, mask: BoolArray, background: float) -> Float32Array:
    """Fill `mask` with the local mean of the other pixels, or with `background` far from any."""
    filled = np.where(mask, np.float32(background), planes)
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        is_valid = ~mask[index]
        values = np.where(is_valid, planes[index], 0)
        for radius in reversed(_FILL_RADII_PX):
            counts = _compute_box_sums(is_valid, radius)
            is_fillable = mask[index] & (counts > 0)
            sums = _compute_box_sums(values, radius)
            filled[index][is_fillable] = sums[is_fillable] / counts[is_fillable]
    return filled


def mask_nonfinite(output: Float32Array, mask: BoolArray, scale: int) -> Float32Array:
    """Set `output` (N, Y, X) to NaN at `mask`, which is `scale` times coarser."""
    return np.where(mask.repeat(scale, 1).repeat(scale, 2), np.float32(np.nan), output)


def _compute_box_sums(plane: NDArray[np.generic], radius: int) -> Float64Array:
    sums = plane.astype(np.float64)
    for _ in range(2):
        cumulative = np.pad(sums, [(radius + 1, radius), (0, 0)]).cumsum(axis=0)
        sums = (cumulative[2 * radius + 1 :] - cumulative[: -2 * radius - 1]).T
    return sums
