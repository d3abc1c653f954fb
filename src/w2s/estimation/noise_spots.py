"""Finds sparse undersampled spots, whose flat spectrum the noise fit would take for a high gain.

Single photons on an EMCCD look similar, but add nothing to the adjacent pixels.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from w2s.core.array_types import BoolArray, Float32Array
from w2s.estimation.padding import dilate_mask

_PEAK_Z_SCORE = 8.0
_FLANK_Z_SCORE = 2.5
_MAX_RING_FRACTION = 0.2  # of a spot's height, at a distance of 2 pixels
_MIN_PEAK_FRACTION = 0.36  # of the light in 3x3 pixels; it is lower at a cut-off under 0.7
_MIN_FLANK_FRACTION = 0.02  # of the height, along each axis
_MIN_SPOT_FRACTION = 0.5  # of all peaks, that are compact and have a flank
_IS_RING = np.pad(np.zeros((3, 3), bool), 1, constant_values=True)


def exclude_undersampled_spots(
    planes: Sequence[Float32Array], background: float, noise_std: float
) -> list[Float32Array] | None:
    """Replace the spots by NaN if most peaks in `planes` are undersampled spots; else None.

    `noise_std` is the noise at the `background`.
    """
    planes = [plane for plane in planes if min(plane.shape) >= len(_IS_RING)]
    if not planes or not noise_std:
        return None
    masks = [_find_peaks(plane, background + _PEAK_Z_SCORE * noise_std) for plane in planes]
    windows = np.concatenate(
        [
            sliding_window_view(plane, _IS_RING.shape)[mask[2:-2, 2:-2]]
            for plane, mask in zip(planes, masks, strict=True)
        ],
        dtype=np.float64,
    )
    windows = windows[np.isfinite(windows).all(axis=(1, 2))]
    if not windows.size:
        return None
    windows -= np.median(windows[:, _IS_RING], axis=1)[:, None, None]
    is_compact = windows[:, _IS_RING].max(axis=1) < _MAX_RING_FRACTION * windows[:, 2, 2]
    has_flank = windows[:, [1, 3, 2, 2], [2, 2, 1, 3]].max(axis=1) > _FLANK_Z_SCORE * noise_std
    if np.mean(is_compact & has_flank) < _MIN_SPOT_FRACTION:
        return None
    spot = windows[is_compact, 1:-1, 1:-1].sum(axis=0)
    flank = min(spot[::2, 1].sum(), spot[1, ::2].sum())
    if spot[1, 1] < _MIN_PEAK_FRACTION * spot.sum() or flank < _MIN_FLANK_FRACTION * spot[1, 1]:
        return None
    pairs = zip(planes, map(dilate_mask, masks), strict=True)
    return [np.where(mask, np.float32(np.nan), plane) for plane, mask in pairs]


def _find_peaks(plane: Float32Array, threshold: float) -> BoolArray:
    """Mark the maxima of 3x3 neighbourhoods that exceed `threshold`."""
    maxima = plane.copy()
    for view in (maxima, maxima.T):
        np.maximum(view[1:], view[:-1], out=view[1:])
        np.maximum(view[:-1], view[1:], out=view[:-1])
    is_peak: BoolArray = (plane == maxima) & (plane > np.float64(threshold))
    return is_peak
