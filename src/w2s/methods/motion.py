"""Estimates the local motion between planes of a specimen, and registers one to another."""

import numpy as np

from w2s.classical.compilation import inline_kernel, kernel
from w2s.classical.lanes import (
    BLOCK_SIDE_PX,
    LANE_COUNT,
    Vector,
    broadcast_scalar,
    load_block,
    load_vector,
    store_vector,
    sum_lanes,
)
from w2s.core.array_types import Float32Array, IndexArray
from w2s.methods.cell_maps import CELL_SIDE_PX, mirror_index, pool_cells, smooth_separably

MAX_SHIFT_PX = 5
"""The search range along each axis."""
WARP_BORDER_PX = MAX_SHIFT_PX + 1
"""The padding that `subtract_warped` requires around each plane."""

_STRIDE_PX = 2  # smoothed planes are compared at every second pixel
_WINDOW_RADIUS_CELLS = 2
_SAMPLE_COUNT = ((2 * _WINDOW_RADIUS_CELLS + 1) * CELL_SIDE_PX // _STRIDE_PX) ** 2
# Noise alone lowers the mean squared difference by about this fraction at the best shift.
_RELATIVE_COST_TOLERANCE = 0.025
_SHIFT_PENALTY = 0.15  # per squared pixel of shift, in units of that tolerance
_NOISE_GRADIENT_RATIO = 0.2  # the squared gradient of smoothed noise, divided by the minimum cost

# The candidate shifts fill four vectors, each an 8x8 quadrant of a 16x16 square. Those beyond the
# search range get a prohibitive cost.
_QUADRANT_COUNT = 4
_SEARCH_SIDE_PX = 2 * BLOCK_SIDE_PX
_CANDIDATES = np.ascontiguousarray(
    np.indices((_SEARCH_SIDE_PX, _SEARCH_SIDE_PX))
    .reshape(2, 2, BLOCK_SIDE_PX, 2, BLOCK_SIDE_PX)
    .swapaxes(2, 3)
    .reshape(2, _QUADRANT_COUNT, LANE_COUNT)
    - MAX_SHIFT_PX,
    np.float32,
)
_IS_EXCLUDED = (_CANDIDATES.max(axis=0) > MAX_SHIFT_PX).astype(np.float32)
_CANDIDATE_TABLE = np.stack([*_CANDIDATES, np.square(_CANDIDATES).sum(axis=0), _IS_EXCLUDED])
_EXCLUDED_COST = 1e37

DEPENDENCY_RADIUS_PX = (_WINDOW_RADIUS_CELLS + 1) * CELL_SIDE_PX + MAX_SHIFT_PX
"""The largest distance at which an input pixel affects a shift."""


def estimate_shifts(
    smoothed: Float32Array, squared_gradient: Float32Array, pairs: IndexArray
) -> Float32Array:
    """Return the displacement in pixels of each cell, as (pair, Y or X, row, column).

    Each of `pairs` indexes a reference and a moving plane of `smoothed` (N, Y, X).
    `squared_gradient` belongs to `smoothed`, and has one value for each 2x2 block.
    """
    border = MAX_SHIFT_PX, _SEARCH_SIDE_PX - MAX_SHIFT_PX
    padded = np.pad(smoothed, [(0, 0), border, border], mode="edge")
    cell_means = pool_cells(squared_gradient, CELL_SIDE_PX // 2)
    cell_means /= (CELL_SIDE_PX // 2) ** 2
    energies = smooth_separably(cell_means, np.ones(2 * _WINDOW_RADIUS_CELLS + 1))
    shifts = np.empty((len(pairs), 2, *energies.shape[1:]), np.float32)
    costs = np.empty((*energies.shape[1:], _QUADRANT_COUNT, LANE_COUNT), np.float32)
    for (reference, moving), pair_shifts in zip(pairs.tolist(), shifts, strict=True):
        _compute_costs(padded[reference], padded[moving], costs)
        _select_shifts(costs, energies[reference], _CANDIDATE_TABLE, pair_shifts)
    return shifts


@kernel
def _compute_costs(reference: Float32Array, moving: Float32Array, costs: Float32Array) -> None:
    """Sum the squared differences of each cell, for each candidate shift."""
    for row in range(costs.shape[0]):
        for column in range(costs.shape[1]):
            for quadrant in range(_QUADRANT_COUNT):
                top, left = quadrant // 2 * BLOCK_SIDE_PX, quadrant % 2 * BLOCK_SIDE_PX
                sums = broadcast_scalar(0.0)
                for row_offset in range(0, CELL_SIDE_PX, _STRIDE_PX):
                    for column_offset in range(0, CELL_SIDE_PX, _STRIDE_PX):
                        y, x = (
                            CELL_SIDE_PX * row + row_offset,
                            CELL_SIDE_PX * column + column_offset,
                        )
                        value = reference[y + MAX_SHIFT_PX, x + MAX_SHIFT_PX]
                        difference = load_block(moving, (y + top, x + left)) - value
                        sums += difference * difference
                store_vector(costs, (row, column, quadrant), sums)


@kernel
def _select_shifts(
    costs: Float32Array, gradient_energy: Float32Array, table: Float32Array, shifts: Float32Array
) -> None:
    """Sum `costs` over a window of cells, and take the softmax mean of the candidates."""
    row_count, column_count = gradient_energy.shape
    band = np.empty((column_count, _QUADRANT_COUNT, LANE_COUNT), np.float32)
    window = np.empty((_QUADRANT_COUNT + 1, LANE_COUNT), np.float32)
    for row in range(row_count):
        for column in range(column_count):
            for quadrant in range(_QUADRANT_COUNT):
                sums = broadcast_scalar(0.0)
                for offset in range(-_WINDOW_RADIUS_CELLS, _WINDOW_RADIUS_CELLS + 1):
                    source_row = mirror_index(row + offset, row_count)
                    sums += load_vector(costs, (source_row, column, quadrant))
                store_vector(band, (column, quadrant), sums)
        for column in range(column_count):
            for quadrant in range(_QUADRANT_COUNT):
                sums = broadcast_scalar(0.0)
                for offset in range(-_WINDOW_RADIUS_CELLS, _WINDOW_RADIUS_CELLS + 1):
                    source_column = mirror_index(column + offset, column_count)
                    sums += load_vector(band, (source_column, quadrant))
                exclusion = load_vector(table, (3, quadrant)) * _EXCLUDED_COST
                store_vector(window, quadrant, sums * (1 / _SAMPLE_COUNT) + exclusion)
            shifts[0, row, column], shifts[1, row, column] = _average_candidates(
                window, gradient_energy[row, column], table
            )


@inline_kernel
def _average_candidates(
    costs: Float32Array, gradient_energy: float, table: Float32Array
) -> tuple[float, float]:
    min_cost = _find_minimum(costs)
    tolerance = _RELATIVE_COST_TOLERANCE * min_cost + 1e-18
    for quadrant in range(_QUADRANT_COUNT):
        penalty = load_vector(table, (2, quadrant)) * (_SHIFT_PENALTY * tolerance)
        store_vector(costs, quadrant, load_vector(costs, quadrant) + penalty)
    # The softmax spans about one pixel, so that its mean has subpixel resolution.
    temperature = tolerance + 0.4 * max(gradient_energy - _NOISE_GRADIENT_RATIO * min_cost, 0.0)
    min_cost = _find_minimum(costs)
    weight_sums = y_sums = x_sums = broadcast_scalar(0.0)
    for quadrant in range(_QUADRANT_COUNT):
        weights = _compute_decay(load_vector(costs, quadrant) - min_cost, temperature)
        weight_sums += weights
        y_sums += weights * load_vector(table, (0, quadrant))
        x_sums += weights * load_vector(table, (1, quadrant))
    weight_sum = sum_lanes(weight_sums)
    return sum_lanes(y_sums) / weight_sum, sum_lanes(x_sums) / weight_sum


@inline_kernel
def _find_minimum(costs: Float32Array) -> float:
    """Return the minimum of the quadrants. The last row of `costs` is overwritten."""
    minima = load_vector(costs, 0)
    for quadrant in range(1, _QUADRANT_COUNT):
        minima = min(minima, load_vector(costs, quadrant))
    store_vector(costs, _QUADRANT_COUNT, minima)
    minimum: float = costs[_QUADRANT_COUNT, 0]
    for lane in range(1, LANE_COUNT):
        minimum = min(minimum, costs[_QUADRANT_COUNT, lane])
    return minimum


@inline_kernel
def _compute_decay(costs: Vector, temperature: float) -> Vector:
    """Approximate exp(-x) as (1 - x / 64)^64, for x = `costs` / `temperature` up to 24."""
    decay = 1.0 - min(costs, 24 * temperature) * (1 / (64 * temperature))
    for _ in range(6):
        decay *= decay
    return decay


@kernel
def subtract_warped(
    reference: Float32Array, moving: Float32Array, shifts: Float32Array, difference: Float32Array
) -> None:
    """Set `difference` (Y, X) to the warped `moving` plane minus `reference`.

    Both planes are padded by `WARP_BORDER_PX`. `shifts` has one value for each 2x2 block. The
    nearest pixel gets a first-order correction, because interpolation would smooth its noise.
    """
    source, target, destination = moving.ravel(), reference.ravel(), difference.ravel()
    stride, width = np.uintp(moving.shape[1]), np.uintp(difference.shape[1])
    one = np.uintp(1)  # unsigned indices need no test for wraparound
    for row in range(shifts.shape[1]):
        for column in range(shifts.shape[2]):
            shift_y, shift_x = shifts[0, row, column], shifts[1, row, column]
            step_y, step_x = _round_shift(shift_y), _round_shift(shift_x)
            weight_y = np.float32(0.5) * (shift_y - np.float32(step_y))
            weight_x = np.float32(0.5) * (shift_x - np.float32(step_x))
            corner = (2 * row + WARP_BORDER_PX) * moving.shape[1] + 2 * column + WARP_BORDER_PX
            shifted = np.uintp(corner + step_y * moving.shape[1] + step_x)
            output = np.uintp(2 * row * difference.shape[1] + 2 * column)
            for pixel in range(4):
                y, x = np.uintp(pixel // 2), np.uintp(pixel % 2)
                index = shifted + y * stride + x
                destination[output + y * width + x] = (
                    (source[index] - target[np.uintp(corner) + y * stride + x])
                    + weight_y * (source[index + stride] - source[index - stride])
                    + weight_x * (source[index + one] - source[index - one])
                )


@kernel
def warp_map(values: Float32Array, shifts: Float32Array, warped: Float32Array) -> None:
    """Warp `values` (Y, X), on the grid of the pixels or of `shifts`, to the nearest value."""
    height, width = values.shape
    bits = height // shifts.shape[1] - 1
    step = np.float32(0.5 * (bits + 1))
    for y in range(height):
        for x in range(width):
            source_y = y + _round_shift(step * shifts[0, y >> bits, x >> bits])
            source_x = x + _round_shift(step * shifts[1, y >> bits, x >> bits])
            warped[y, x] = values[
                np.uintp(min(max(source_y, 0), height - 1)),
                np.uintp(min(max(source_x, 0), width - 1)),
            ]


@inline_kernel
def _round_shift(shift: np.float32) -> int:
    """Round `shift`, or return 0 if overflow has made it invalid, so that indices stay valid."""
    return int(np.rint(shift)) if abs(shift) < MAX_SHIFT_PX + 0.5 else 0
