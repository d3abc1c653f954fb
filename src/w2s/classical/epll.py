"""EPLL: every patch is filtered by the Gaussian of a learned mixture with the highest likelihood.

Zoran and Weiss, ICCV 2011, doi:10.1109/ICCV.2011.6126278. As in Parameswaran and others' FEPLL
(doi:10.1109/TIP.2018.2866691), each round uses a differently shifted subset of the patches, and a
component retains only the eigenvectors whose variance is significant relative to the noise.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2s.classical.anscombe import AnscombeTransform
from w2s.classical.compilation import inline_kernel, kernel
from w2s.classical.denoiser import ClassicalDenoiser, MapFunction
from w2s.classical.lanes import (
    ACCUMULATOR_COUNT,
    BLOCK_SIDE_PX,
    LANE_COUNT,
    Vector,
    allocate_aligned_zeros,
    broadcast_scalar,
    compare_greater,
    load_block,
    load_vector,
    store_block,
    store_vector,
    sum_lanes,
)
from w2s.classical.mixture import load_mixture
from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics

Int64Array = NDArray[np.int64]

# Each round's beta, the stride between its patches, and the row and column of its first.
ROUNDS = ((1, 3, 0, 0), (4, 3, 1, 1), (8, 4, 2, 2), (16, 4, 0, 0), (32, 4, 1, 3))
MIN_VARIANCE_RATIO = 0.5  # relative to the noise; weaker eigenvectors are dropped
PATCH_ROWS_PER_TASK = 24
_TAPER = np.kaiser(BLOCK_SIDE_PX, 2).astype(np.float32)
_WINDOW = np.outer(_TAPER, _TAPER)


class MixtureFilters(NamedTuple):
    """The mixture at one noise variance s.

    Component k owns `rows[starts[k] : starts[k + 1]]`, an even number: its directions, each times
    sqrt(variance / (variance + s)). With R for those rows, the Wiener filter is RᵀR, and a patch p
    has the highest likelihood where |R p|² - `costs[k]` is largest.
    """

    rows: Float32Array
    starts: Int64Array
    costs: Float32Array


@cache
def _build_filters(beta: float) -> MixtureFilters:
    mixture = load_mixture()
    ratios = mixture.variances * beta
    ranks = (np.sum(ratios > MIN_VARIANCE_RATIO, axis=1) + 1) // 2 * 2
    is_retained = np.arange(LANE_COUNT) < ranks[:, None]
    rows = allocate_aligned_zeros(int(is_retained.sum()), LANE_COUNT)
    rows[:] = (mixture.directions * np.sqrt(ratios / (ratios + 1))[..., None])[is_retained]
    rows -= rows.mean(axis=1, keepdims=True)
    costs = (
        np.sum(np.log1p(ratios), axis=1, where=is_retained) - 2 * np.log(mixture.weights)
    ) / beta
    return MixtureFilters(rows, np.cumsum([0, *ranks]), costs)


class EPLL(ClassicalDenoiser):
    """EPLL with the shipped mixture, inside the Anscombe transform."""

    name = "epll"
    margin = grid = 48

    def denoise_plane(
        self, plane: Float32Array, channel: ChannelStatistics, parallel_map: MapFunction
    ) -> Float32Array:
        transform = AnscombeTransform.from_statistics(channel)
        padding = [(0, max(BLOCK_SIDE_PX - size, 0)) for size in plane.shape]
        estimate = noisy = np.pad(transform.apply_forward(plane), padding, "reflect")
        for beta, stride, *first in ROUNDS:
            tops, lefts = (
                _get_patch_starts(*axis, stride) for axis in zip(noisy.shape, first, strict=True)
            )
            mean = _average_patches(estimate, tops, lefts, _build_filters(beta), parallel_map)
            estimate = mean + (noisy - mean) / np.float32(1 + beta)
        return transform.apply_inverse(estimate[: plane.shape[0], : plane.shape[1]])


def _get_patch_starts(size: int, first: int, stride: int) -> Int64Array:
    """The patches' start indices along an axis. The outermost are clamped to its ends."""
    return np.unique(
        np.arange(first - stride, size - BLOCK_SIDE_PX + stride, stride).clip(
            0, size - BLOCK_SIDE_PX
        )
    )


def _average_patches(
    image: Float32Array,
    tops: Int64Array,
    lefts: Int64Array,
    filters: MixtureFilters,
    parallel_map: MapFunction,
) -> Float32Array:
    def filter_band(start: int) -> tuple[slice, Float32Array]:
        band = tops[start : start + PATCH_ROWS_PER_TASK]
        rows = slice(band[0], band[-1] + BLOCK_SIDE_PX)
        sums = np.zeros_like(image[rows])
        workspace = allocate_aligned_zeros(LANE_COUNT + 1, LANE_COUNT)
        _filter_patches(image[rows], band - band[0], lefts, filters, workspace, sums)
        return rows, sums

    mean = np.zeros_like(image)
    for rows, sums in parallel_map(filter_band, range(0, len(tops), PATCH_ROWS_PER_TASK)):
        mean[rows] += sums
    mean /= _compute_window_sums(tops)[:, None]
    mean /= _compute_window_sums(lefts)
    return mean


def _compute_window_sums(starts: Int64Array) -> Float32Array:
    return np.convolve(np.bincount(starts), _TAPER).astype(np.float32)


@kernel
def _filter_patches(
    image: Float32Array,
    tops: Int64Array,
    lefts: Int64Array,
    filters: MixtureFilters,
    workspace: Float32Array,
    sums: Float32Array,
) -> None:
    """Add every filtered patch to `sums`, weighted by the window.

    Patches are scored 64 at a time, as the columns of `workspace`. Its last row holds one vector.
    """
    count = len(tops) * len(lefts)
    for first in range(0, count, LANE_COUNT):
        batch = range(first, min(first + LANE_COUNT, count))
        for n in batch:
            y, x = tops[n // len(lefts)], lefts[n % len(lefts)]
            patch = load_block(image, (y, x))
            store_vector(workspace, LANE_COUNT, patch - sum_lanes(patch) / LANE_COUNT)
            for pixel in range(LANE_COUNT):
                workspace[pixel, n - first] = workspace[LANE_COUNT, pixel]
        store_vector(workspace, LANE_COUNT, _select_components(workspace, filters))
        for n in batch:
            y, x = tops[n // len(lefts)], lefts[n % len(lefts)]
            patch = _filter_patch(
                load_block(image, (y, x)), filters, int(workspace[LANE_COUNT, n - first])
            )
            store_block(sums, (y, x), load_block(sums, (y, x)) + patch * load_vector(_WINDOW, 0))


@inline_kernel
def _select_components(pixels: Float32Array, filters: MixtureFilters) -> Vector:
    """For the patch in each lane of `pixels` (pixel, lane), the most likely component."""
    best_score, selected = broadcast_scalar(-np.inf), broadcast_scalar(0)
    for component in range(len(filters.costs)):
        score = broadcast_scalar(-filters.costs[component])
        for row in range(
            filters.starts[component], filters.starts[component + 1], ACCUMULATOR_COUNT
        ):
            first, second = broadcast_scalar(0), broadcast_scalar(0)
            for pixel in range(LANE_COUNT):
                values = load_vector(pixels, pixel)
                first += values * filters.rows[row, pixel]
                if ACCUMULATOR_COUNT > 1:
                    second += values * filters.rows[row + 1, pixel]
            score += first * first + second * second
        selected += compare_greater(score, best_score) * (component - selected)
        best_score = max(score, best_score)
    return selected


@inline_kernel
def _filter_patch(patch: Vector, filters: MixtureFilters, component: int) -> Vector:
    result = broadcast_scalar(sum_lanes(patch) / LANE_COUNT)
    centred = patch - result
    for row in range(filters.starts[component], filters.starts[component + 1]):
        direction = load_vector(filters.rows, row)
        result += direction * sum_lanes(direction * centred)
    return result
