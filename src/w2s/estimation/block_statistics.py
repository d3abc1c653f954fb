"""The statistics of 8x8 blocks from which the noise is estimated.

In a block's DCT, a microscope's signal decays towards the high frequencies while white noise is
constant. Only the lowest band includes the DCT's first row or column, which contain camera stripes
and intensity gradients.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from w2s.core.array_types import BoolArray, Float32Array, Float64Array

BLOCK_SIDE_PX = 8
MIN_DISJOINT_BLOCK_COUNT = 2048  # a smaller sample is read in overlapping blocks
SPIKE_ENERGY_FRACTION = 0.35  # of a block's variance in one pixel; noise gives about 0.1
NO_DATA_THRESHOLD = 1e37  # some programs mark missing pixels with the largest float, not with NaN
BLAS_BATCH_SIZE = 64  # larger products wake BLAS threads, which then spin and slow what runs next


class BlockStatistics(NamedTuple):
    """One entry per block, in the image's units or their square.

    Attributes
    ----------
    level
        The mean, weighted as `high_band_energy` weights the pixels' variances.
    lowest_band_energy, low_band_energy, middle_band_energy, high_band_energy
        The mean energy in four bands. In a well-sampled image the high band is only noise.
    checkerboard_means
        The means of the two colours of a chequerboard, (2, N), whose noise is independent.
    has_spike
        Whether one pixel dominates the variance, as a hot pixel does.
    """

    level: Float64Array
    lowest_band_energy: Float64Array
    low_band_energy: Float64Array
    middle_band_energy: Float64Array
    high_band_energy: Float64Array
    checkerboard_means: Float64Array
    has_spike: BoolArray

    def select_by_mask(self, mask: BoolArray) -> BlockStatistics:
        return BlockStatistics._make(column[..., mask] for column in self)


def compute_quantile(values: Float64Array, fraction: float) -> float:
    """The value of nearest rank, many times faster than `numpy.quantile`."""
    rank = int(fraction * (len(values) - 1) + 0.5)
    return float(np.partition(values, rank)[rank])


def build_dct_matrix(size: int) -> Float64Array:
    """The orthonormal DCT-II, a frequency per row."""
    frequency, position = np.ogrid[:size, :size]
    rows: Float64Array = np.cos(np.pi * frequency * (position + 0.5) / size)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows


def build_band_projections() -> list[Float64Array]:
    """The rows that give a block's level and checkerboard means, then each band's rows."""
    u, v = np.indices((BLOCK_SIDE_PX, BLOCK_SIDE_PX)).reshape(2, -1)
    basis: Float64Array = np.kron(
        build_dct_matrix(BLOCK_SIDE_PX), build_dct_matrix(BLOCK_SIDE_PX)
    ).astype(float)
    lowest = basis[(u + v >= 1) & (u + v <= 2)]
    low = basis[(np.minimum(u, v) >= 1) & (u + v >= 3) & (u + v <= 6)]
    middle = basis[(np.minimum(u, v) >= 2) & (u + v >= 7) & (u + v <= 9)]
    high = basis[u + v >= 10]
    means = np.stack([np.sum(high**2, axis=0), (u + v) % 2 == 0, (u + v) % 2 == 1])
    return [means / means.sum(axis=1, keepdims=True), lowest, low, middle, high]


_PROJECTIONS = np.vstack(build_band_projections(), dtype=np.float32)
_BAND_STARTS = np.cumsum([len(rows) for rows in build_band_projections()[:-1]])


def measure_blocks(planes: Sequence[Float32Array]) -> BlockStatistics | None:
    """The statistics of the valid blocks of `planes`, or None if there are none."""
    planes = [plane for plane in planes if min(plane.shape) >= BLOCK_SIDE_PX]
    area = sum(plane.size - np.count_nonzero(np.isnan(plane)) for plane in planes)
    step = (
        BLOCK_SIDE_PX if area >= MIN_DISJOINT_BLOCK_COUNT * BLOCK_SIDE_PX**2 else BLOCK_SIDE_PX // 2
    )
    grids = (extract_blocks(plane, step) for plane in planes)
    columns = [select_blocks(grid, find_valid_blocks(grid, step)) for grid in grids]
    if not any(column.size for column in columns):
        return None
    return BlockStatistics._make(
        map(np.hstack, zip(*map(compute_block_statistics, columns), strict=True))
    )


def extract_blocks(plane: Float32Array, step: int = BLOCK_SIDE_PX) -> Float32Array:
    """The blocks that start every `step` pixels, as (64 pixels, row, column)."""
    windows = sliding_window_view(plane, (BLOCK_SIDE_PX, BLOCK_SIDE_PX))[::step, ::step]
    grid: Float32Array = windows.transpose(2, 3, 0, 1).reshape(
        BLOCK_SIDE_PX * BLOCK_SIDE_PX, *windows.shape[:2]
    )
    return grid


def select_blocks(grid: Float32Array, mask: BoolArray) -> Float32Array:
    """The blocks that `mask` selects, as (64 pixels, block)."""
    pixels = grid.reshape(len(grid), -1)
    return pixels if mask.all() else pixels.compress(mask, axis=1)


def find_valid_blocks(grid: Float32Array, step: int = BLOCK_SIDE_PX) -> BoolArray:
    """Which blocks, row by row, are free of NaN, padding and saturation."""
    pixels = grid.reshape(len(grid), -1)
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    mask: BoolArray = (low > -NO_DATA_THRESHOLD) & (high < NO_DATA_THRESHOLD)
    if mask.any():
        is_constant = low == high
        darkest = _find_repeated_extremes(pixels, low, low[mask].min())
        saturated = _find_repeated_extremes(pixels, high, high[mask].max())
        is_border = _find_border_blocks(
            is_constant.reshape(grid.shape[1:]), BLOCK_SIDE_PX // step
        ).ravel()
        padded = darkest & (is_border | _is_minimum_isolated(low[mask], high[mask]))
        is_varying = mask & ~is_constant
        # If most blocks match, they are single photons on a dark field, and stay valid.
        if 2 * np.count_nonzero(is_varying & padded) < np.count_nonzero(is_varying):
            mask &= ~padded & ~is_constant
        if 2 * np.count_nonzero(is_varying & saturated) < np.count_nonzero(is_varying):
            mask &= ~saturated
    return mask


def _find_repeated_extremes(
    pixels: Float32Array, extremes: Float32Array, value: np.float32
) -> BoolArray:
    """Which blocks have `value` as their extreme, more than once."""
    matches: BoolArray = extremes == value
    matches[matches] = (pixels.compress(matches, axis=1) == value).sum(axis=0) > 1
    return matches


def _is_minimum_isolated(low: Float32Array, high: Float32Array) -> bool:
    """Whether the lowest value lies far below the next darkest block, given its range."""
    lowest = low.min()
    darkest = np.argmin(np.where(low > lowest, low, np.inf))
    return bool(low[darkest] - lowest > 2.5 * (high[darkest] - low[darkest]))


def _find_border_blocks(is_constant: BoolArray, radius: int) -> BoolArray:
    """Which blocks lie within `radius` of a constant block or of the plane's edge."""
    dilated = np.pad(is_constant, radius, constant_values=True)
    for _ in range(2 * radius):
        dilated = dilated[1:] | dilated[:-1]
        dilated = dilated[:, 1:] | dilated[:, :-1]
    return dilated


def compute_block_statistics(pixels: Float32Array) -> BlockStatistics:
    """Compute the statistics of finite blocks, given as (64 pixels, block)."""
    base = pixels.min(axis=0)
    normalised = pixels - base  # first, so that an offset costs no precision
    span = normalised.max(axis=0)
    normalised /= np.where(span > 0, span, 1)
    projected = np.empty((len(_PROJECTIONS), len(base)), np.float32)
    for start in range(0, len(base), BLAS_BATCH_SIZE):
        batch = np.s_[:, start : start + BLAS_BATCH_SIZE]
        np.matmul(_PROJECTIONS, normalised[batch], out=projected[batch])
    scale = span.astype(np.float64)
    means, *bands = np.split(projected, _BAND_STARTS)
    energies = (_compute_sum_of_squares(band) / len(band) * scale**2 for band in bands)
    mean = (means[1] + means[2]) / 2
    deviations = _compute_sum_of_squares(normalised) - len(normalised) * mean**2
    spike = np.maximum(mean, 1 - mean) ** 2 > SPIKE_ENERGY_FRACTION * deviations
    levels = means * scale + base
    return BlockStatistics._make([levels[0], *energies, levels[1:], spike])


def _compute_sum_of_squares(rows: Float32Array) -> Float32Array:
    sums: Float32Array = np.einsum("ij,ij->j", rows, rows)
    return sums
