"""Averages each plane with its registered neighbours, except where they differ beyond noise."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from w2s.core.array_types import BoolArray, Float32Array, IndexArray
from w2s.core.blocks import split_slice
from w2s.core.image import convert_to_float32
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.methods import motion
from w2s.methods.cell_maps import (
    CELL_SIDE_PX,
    dilate_cells,
    pool_cells,
    smooth_separably,
    upsample_cells,
)

TEMPORAL_RADIUS = 3
"""The number of neighbours on each side of a plane."""
DEPENDENCY_RADIUS_PX = motion.DEPENDENCY_RADIUS_PX + 11 * CELL_SIDE_PX
"""The largest distance at which an input pixel affects the average."""

_PSF_KERNEL = (1, 4, 6, 4, 1)  # about as wide as a well-sampled PSF
# After the full resolution, changes are detected with these kernels at a binning of 2, 4 and 8.
_COARSE_KERNELS = _PSF_KERNEL, _PSF_KERNEL, (1, 2, 3, 2, 1)
# A neighbour's weight falls from 1 to 0 between these z-scores of its difference.
_NOISE_Z_SCORE, _CHANGE_Z_SCORE = 3.0, 4.5
_REGISTRATION_ERROR_PX = 0.25
_FLUX_KERNEL = (1, 2, 3, 4, 3, 2, 1)  # in cells: the scale at which flux is conserved
# The fit of a plane's brightness is damped where the specimen's variance is below these fractions
# of the noise variance, and of its squared mean, which bounds the rounding error.
_NOISE_DAMPING, _ROUNDING_DAMPING = 0.005, 1e-4
_MAX_BRIGHTNESS_CHANGE = 0.5
_BATCH_PIXEL_COUNT = 256 * 256  # keeps the temporary arrays in the processor's cache


def average_planes(
    planes: Float32Array, is_missing: BoolArray | None, span: slice, statistics: ChannelStatistics
) -> tuple[Float32Array, Float32Array]:
    """Return the averages for the planes in `span`, and a confidence for each 2x2 block.

    The confidence is 1 where the average has about the noise of an unweighted mean of all
    neighbours, and falls to 0. The pixels in `is_missing` do not contribute to other planes.
    """
    series = _Series.from_planes(planes, is_missing, span, statistics)
    batches = [
        _average_batch(series, batch)
        for batch in split_slice(span, _BATCH_PIXEL_COUNT // planes[0].size)
    ]
    averages, confidences = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    averages += np.float32(statistics.background)
    return averages[:, : planes.shape[1], : planes.shape[2]], confidences


def list_neighbours(index: int, plane_count: int) -> list[int]:
    indices = range(max(index - TEMPORAL_RADIUS, 0), min(index + TEMPORAL_RADIUS + 1, plane_count))
    return [other for other in indices if other != index]


@dataclass(frozen=True, eq=False)
class _Series:
    """Planes minus their background, padded to whole cells, with their noise and motion.

    Attributes
    ----------
    bordered
        `planes`, with the border that warping requires.
    variance, squared_gradient
        Those of the noise and of the smoothed plane, for each 2x2 block.
    validity
        0 at missing pixels, and 1 elsewhere.
    shifts
        The cell shifts for each pair of indices, the lower index first.
    """

    planes: Float32Array
    bordered: Float32Array
    variance: Float32Array
    squared_gradient: Float32Array
    validity: Float32Array | None
    shifts: dict[tuple[int, int], Float32Array]

    @classmethod
    def from_planes(
        cls,
        planes: Float32Array,
        is_missing: BoolArray | None,
        span: slice,
        statistics: ChannelStatistics,
    ) -> Self:
        padding = [(0, 0), *((0, -size % CELL_SIDE_PX) for size in planes.shape[1:])]
        planes = np.ascontiguousarray(np.pad(planes, padding, mode="symmetric"))
        planes -= np.float32(statistics.background)
        smoothed = smooth_separably(planes, _PSF_KERNEL)
        # In a noise-free image, this floor keeps rounding errors from counting as changes.
        min_variance = (1e-6 * (statistics.peak - statistics.background)) ** 2 + 1e-30
        variance = pool_cells(smoothed, 2).clip(min=0) * np.float32(statistics.noise.gain / 4)
        variance += np.float32(
            statistics.noise.compute_variance(statistics.background) + min_variance
        )
        # The diagonal differences of a 2x2 block are its gradient, rotated and times sqrt(2).
        squared_gradient = np.square(smoothed[:, ::2, ::2] - smoothed[:, 1::2, 1::2])
        squared_gradient += np.square(smoothed[:, ::2, 1::2] - smoothed[:, 1::2, ::2])
        squared_gradient /= 2
        pairs = sorted(
            {
                (min(index, other), max(index, other))
                for index in range(span.start, span.stop)
                for other in list_neighbours(index, len(planes))
            }
        )
        shifts = motion.estimate_shifts(smoothed, squared_gradient, np.array(pairs))
        validity = None
        if is_missing is not None:
            validity = np.ascontiguousarray(np.pad(~is_missing, padding, "symmetric"), np.float32)
        border = motion.WARP_BORDER_PX
        bordered = np.pad(planes, [(0, 0), (border, border), (border, border)], mode="edge")
        return cls(
            bordered[:, border:-border, border:-border],
            bordered,
            variance,
            squared_gradient,
            validity,
            dict(zip(pairs, shifts, strict=True)),
        )

    def compare_neighbours(
        self, indices: IndexArray, offset: int
    ) -> tuple[Float32Array, Float32Array]:
        """Return the difference and the weight of the registered planes at `indices` + `offset`."""
        pairs = [(index, index + offset) for index in indices.tolist()]
        cell_shifts = np.concatenate([self.shifts[min(pair), max(pair)] for pair in pairs])
        shifts = upsample_cells(cell_shifts if offset > 0 else -cell_shifts, CELL_SIDE_PX // 2)
        shifts = shifts.reshape(len(pairs), 2, *shifts.shape[1:])

        def warp_maps(maps: Float32Array) -> Float32Array:
            warped = np.empty((len(pairs), *maps.shape[1:]), np.float32)
            for position, (_, other) in enumerate(pairs):
                motion.warp_map(maps[other], shifts[position], warped[position])
            return warped

        difference = np.empty((len(pairs), *self.planes.shape[1:]), np.float32)
        for position, (index, other) in enumerate(pairs):
            motion.subtract_warped(
                self.bordered[index], self.bordered[other], shifts[position], difference[position]
            )
        # Use the smaller squared gradient: misregistration cannot explain an edge in one plane.
        registration_variance = np.float32(_REGISTRATION_ERROR_PX**2) * np.minimum(
            self.squared_gradient[indices], warp_maps(self.squared_gradient)
        )
        noise_variance = self.variance[indices] + warp_maps(self.variance)
        agreement = _compute_agreement(difference, noise_variance, registration_variance)
        weight = upsample_cells(agreement, 2)
        if self.validity is not None:
            weight *= warp_maps(self.validity)
        return difference, weight


def _average_batch(series: _Series, span: slice) -> tuple[Float32Array, Float32Array]:
    planes, plane_count = series.planes[span], len(series.planes)
    update, weight_sum = np.zeros((2, *planes.shape), np.float32)
    neighbour_counts = np.zeros((len(planes), 1, 1), np.float32)
    for offset in range(-TEMPORAL_RADIUS, TEMPORAL_RADIUS + 1):
        start, stop = max(span.start, -offset), min(span.stop, plane_count - offset)
        if offset and start < stop:
            difference, weight = series.compare_neighbours(np.arange(start, stop), offset)
            positions = slice(start - span.start, stop - span.start)
            difference *= weight
            update[positions] += difference
            weight_sum[positions] += weight
            neighbour_counts[positions] += 1
    mean_agreement = pool_cells(weight_sum, 2) / (4 * neighbour_counts)
    own_fraction = 1 / (1 + weight_sum)
    update *= own_fraction
    average = planes + update
    contribution = average * (1 - own_fraction)
    average += _fit_brightness_loss(-update, contribution, series.variance[span])
    return average, ((mean_agreement - 0.2) / 0.5).clip(0, 1)


def _fit_brightness_loss(
    residual: Float32Array, contribution: Float32Array, noise_variance: Float32Array
) -> Float32Array:
    """Fit `residual`, a plane minus its average, locally as gain x `contribution` + offset.

    `contribution` is the neighbours' part of the average. The offset conserves the plane's flux,
    and the gain keeps a change of brightness on the structures. The smoothed `contribution` is the
    instrumental variable, so that its noise hardly biases the gain.
    """

    def compute_local_mean(maps: Float32Array, side: int = CELL_SIDE_PX) -> Float32Array:
        return smooth_separably(pool_cells(maps, side), _FLUX_KERNEL) / np.float32(side**2)

    instrument = smooth_separably(contribution, _PSF_KERNEL)
    mean_residual, mean_contribution, mean_instrument = map(
        compute_local_mean, (residual, contribution, instrument)
    )
    covariance = compute_local_mean(residual * instrument) - mean_residual * mean_instrument
    variance = compute_local_mean(contribution * instrument) - mean_contribution * mean_instrument
    damping = _NOISE_DAMPING * compute_local_mean(noise_variance, CELL_SIDE_PX // 2)
    damping += _ROUNDING_DAMPING * mean_contribution**2
    gain = covariance / (variance.clip(min=0) + damping)
    gain = gain.clip(-_MAX_BRIGHTNESS_CHANGE, _MAX_BRIGHTNESS_CHANGE)
    loss = upsample_cells(gain, CELL_SIDE_PX)
    loss *= contribution
    loss += upsample_cells(mean_residual - compute_local_mean(loss), CELL_SIDE_PX)
    return loss


def _compute_agreement(
    difference: Float32Array, noise_variance: Float32Array, registration_variance: Float32Array
) -> Float32Array:
    """Return, for each 2x2 block, 1 if `difference` is noise at every scale, falling to 0.

    The squared z-scores are dilated, because the rim of a change is below the threshold.
    """
    variance = _compute_noise_gain_map(_PSF_KERNEL, difference, 2) * noise_variance
    variance += registration_variance
    smoothed = smooth_separably(difference, _PSF_KERNEL)
    maximum = pool_cells(np.square(smoothed, out=smoothed), 2, np.maximum) / variance
    coarse_scores = []
    for level, weights in enumerate(_COARSE_KERNELS):
        difference = pool_cells(difference, 2)
        if level:
            noise_variance = pool_cells(noise_variance, 2)
            registration_variance = pool_cells(registration_variance, 2)
        # `difference` sums four times as many values as the variances do.
        variance = smooth_separably(noise_variance, weights)
        variance *= _compute_noise_gain_map(weights, difference)
        variance += smooth_separably(registration_variance, weights)
        scores = np.square(smooth_separably(difference, weights))
        scores /= 4 * variance
        coarse_scores.append(scores)
    maximum = dilate_cells(np.maximum(maximum, coarse_scores[0]))
    for level, scores in enumerate(coarse_scores[1:], start=1):
        np.maximum(maximum, upsample_cells(dilate_cells(scores), 2**level), out=maximum)
    agreement: Float32Array = (
        (_CHANGE_Z_SCORE - np.sqrt(maximum)) / (_CHANGE_Z_SCORE - _NOISE_Z_SCORE)
    ).clip(0, 1)
    return agreement


@lru_cache(maxsize=16)
def _compute_noise_gains(weights: tuple[int, ...], size: int) -> Float32Array:
    """Return the fraction of white noise's variance that smoothing passes, along one axis.

    It is higher near the ends, where mirroring counts a pixel twice.
    """
    sources = sliding_window_view(
        np.pad(np.arange(size), len(weights) // 2, "symmetric"), len(weights)
    )
    is_same_source = sources[:, :, None] == sources[:, None, :]
    normalised = np.divide(weights, sum(weights))
    return convert_to_float32(is_same_source @ normalised @ normalised)


def _compute_noise_gain_map(
    weights: tuple[int, ...], maps: Float32Array, step: int = 1
) -> Float32Array:
    """Return the noise gain of `smooth_separably` on `maps`, as its maximum over `step` pixels."""
    rows, columns = (
        _compute_noise_gains(weights, size).reshape(-1, step).max(axis=1) for size in maps.shape[1:]
    )
    return convert_to_float32(np.outer(rows, columns))
