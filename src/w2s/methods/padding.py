"""Replaces padding with mirrored data before a method runs, and restores it in the outputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import BoolArray, Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.padding import MAX_PADDING_SIDE_PX, dilate_mask

_MIRROR_DEPTH_PX = 32
_PARTIAL_Z_SCORE = 5.0  # a pixel this far below the background was interpolated with padding

DEPENDENCY_RADIUS_PX = MAX_PADDING_SIDE_PX**2 + 2 * _MIRROR_DEPTH_PX
"""The largest distance at which an input pixel affects a filled pixel."""


def find_padding(planes: Float32Array, statistics: ChannelStatistics) -> BoolArray:
    """Mark padding in planes (N, Y, X), with the partial pixels that resampling left at its rim."""
    if statistics.padding is None or not (mask := statistics.padding.find_mask(planes)).any():
        return np.zeros(planes.shape, bool)
    noise_std = statistics.noise.compute_variance(statistics.background) ** 0.5
    is_partial = planes < np.float32(statistics.background - _PARTIAL_Z_SCORE * noise_std)
    return mask | (dilate_mask(mask) & is_partial)


def fill_padding(planes: Float32Array, mask: BoolArray, background: float) -> Float32Array:
    """Mirror the data into `mask` across the nearest edge; use `background` far from any edge."""
    filled = planes.copy()
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        plane = np.where(mask[index], np.float32(np.nan), planes[index])
        along_x, distance_x = _mirror_rows(plane)
        along_y, distance_y = (array.T for array in _mirror_rows(plane.T))
        mirrored = np.where(distance_x < distance_y, along_x, along_y)
        if (is_corner := np.isnan(mirrored)).any():
            mirrored[is_corner] = _mirror_rows(along_x.T)[0].T[is_corner]
        np.copyto(filled[index], np.nan_to_num(mirrored, nan=background), where=mask[index])
    return filled


def restore_padding(
    outputs: Sequence[Float32Array], planes: Float32Array, mask: BoolArray, scale: int
) -> list[Float32Array]:
    """At `mask`, set the result `outputs[0]` to the input `planes`, and any uncertainty to 0."""
    result, *uncertainties = outputs
    output_mask = mask.repeat(scale, -2).repeat(scale, -1)
    return [
        np.where(output_mask, planes.repeat(scale, -2).repeat(scale, -1), result),
        *(np.where(output_mask, np.float32(0), uncertainty) for uncertainty in uncertainties),
    ]


def _mirror_rows(plane: Float32Array) -> tuple[Float32Array, NDArray[np.int32]]:
    """Fill non-finite pixels near finite ones in their row, and return the distances to those."""
    is_valid = np.isfinite(plane)
    width = plane.shape[1]
    positions = np.arange(width, dtype=np.int32)
    sentinel = np.int32(width + _MIRROR_DEPTH_PX + 1)
    previous_valid = np.maximum.accumulate(np.where(is_valid, positions, -sentinel), axis=1)
    next_valid = np.minimum.accumulate(np.where(is_valid, positions, sentinel)[:, ::-1], axis=1)[
        :, ::-1
    ]
    distances = np.minimum(
        np.minimum(positions - previous_valid, next_valid - positions), _MIRROR_DEPTH_PX + 1
    )

    rows, columns = np.nonzero(~is_valid & (distances <= _MIRROR_DEPTH_PX))
    distance = distances[rows, columns]
    direction = np.where(columns - previous_valid[rows, columns] == distance, -1, 1)
    edges = columns + direction * distance
    values = plane[rows, (edges + direction * (distance - 1)).clip(0, width - 1)]
    mirrored = np.where(is_valid, plane, np.float32(np.nan))
    mirrored[rows, columns] = np.where(np.isfinite(values), values, plane[rows, edges])
    return mirrored, distances
