"""BM3D's collaborative filters, on a group of spectra (member, 64) whose noise has variance 1.

Each filters the group in place and returns its aggregation weight. The group's mean is not
modified, so adding a constant to the image adds it to the result.
"""

import numpy as np

from w2s.classical.compilation import inline_kernel
from w2s.classical.lanes import (
    LANE_COUNT,
    broadcast_scalar,
    compare_greater,
    load_vector,
    store_vector,
    sum_lanes,
)
from w2s.core.array_types import Float32Array

_SQRT_HALF = 0.5**0.5
_MEAN_LANE = np.eye(1, LANE_COUNT, dtype=np.float32)


@inline_kernel
def apply_hard_threshold(group: Float32Array, member_count: int, threshold: float) -> float:
    """Zero the coefficients whose magnitude is below `threshold`."""
    _apply_haar(group, member_count)
    retained_count, is_mean = broadcast_scalar(0), load_vector(_MEAN_LANE, 0)
    for member in range(member_count):
        values = load_vector(group, member)
        mask = max(compare_greater(values * values, threshold * threshold), is_mean)
        store_vector(group, member, values * mask)
        retained_count, is_mean = retained_count + mask, broadcast_scalar(0)
    _apply_inverse_haar(group, member_count)
    return float(1 / sum_lanes(retained_count))


@inline_kernel
def apply_wiener_shrinkage(
    group: Float32Array, pilot: Float32Array, member_count: int, threshold: float
) -> float:
    """Scale each coefficient by its Wiener gain, which is 1/2 where `pilot` is `threshold`."""
    _apply_haar(group, member_count)
    _apply_haar(pilot, member_count)
    squared_gain_sum, is_mean = broadcast_scalar(0), load_vector(_MEAN_LANE, 0)
    for member in range(member_count):
        power = load_vector(pilot, member) * load_vector(pilot, member)
        factor = max(power / (power + threshold * threshold), is_mean)
        store_vector(group, member, load_vector(group, member) * factor)
        squared_gain_sum, is_mean = squared_gain_sum + factor * factor, broadcast_scalar(0)
    _apply_inverse_haar(group, member_count)
    return float(1 / sum_lanes(squared_gain_sum))


@inline_kernel
def _apply_haar(group: Float32Array, member_count: int) -> None:
    stride = 1
    while stride < member_count:
        _apply_butterflies(group, member_count, stride)
        stride *= 2


@inline_kernel
def _apply_inverse_haar(group: Float32Array, member_count: int) -> None:
    stride = member_count // 2
    while stride:
        _apply_butterflies(group, member_count, stride)
        stride //= 2


@inline_kernel
def _apply_butterflies(group: Float32Array, member_count: int, stride: int) -> None:
    first = 0
    while first < member_count:
        a, b = (
            load_vector(group, first) * _SQRT_HALF,
            load_vector(group, first + stride) * _SQRT_HALF,
        )
        store_vector(group, first, a + b)
        store_vector(group, first + stride, a - b)
        first += 2 * stride
