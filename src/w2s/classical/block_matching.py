"""BM3D's search for similar blocks, for a whole row of reference blocks at once.

Each vector lane processes one reference block, so the search is branch-free. The references are
`REFERENCE_STRIDE_PX` pixels apart; to make their pixels contiguous in memory, every row of the
guide image is deinterleaved into `REFERENCE_STRIDE_PX` phases.
"""

import numpy as np
from numpy.typing import NDArray

from w2s.classical.compilation import inline_kernel
from w2s.classical.lanes import (
    BLOCK_SIDE_PX,
    LANE_COUNT,
    Vector,
    broadcast_scalar,
    load_vector,
    shift_lanes,
    store_vector,
    tag_lanes,
)
from w2s.core.array_types import Float32Array

OffsetArray = NDArray[np.int64]

REFERENCE_STRIDE_PX = 3
SEARCH_RADIUS_PX = 19
# A block spans three lanes, so the last two lanes only supply columns.
REFERENCES_PER_ROW = LANE_COUNT - 2
# The width that one row of references reads.
TILE_WIDTH_PX = REFERENCE_STRIDE_PX * (LANE_COUNT + 2 * SEARCH_RADIUS_PX // REFERENCE_STRIDE_PX + 2)
_PHASE_WIDTH = TILE_WIDTH_PX // REFERENCE_STRIDE_PX


def build_search_offsets() -> OffsetArray:
    """The candidates' (row, column) offsets from the search window's corner, nearest first."""
    offsets = np.indices((2 * SEARCH_RADIUS_PX + 1,) * 2).reshape(2, -1).T
    distances = np.square(offsets - SEARCH_RADIUS_PX).sum(axis=1)
    return offsets[np.argsort(distances, kind="stable")]


def deinterleave_columns(tile: Float32Array) -> Float32Array:
    """Reorder each row of `TILE_WIDTH_PX` pixels into columns 0, 3, 6..., 1, 4, 7..., 2, 5, 8..."""
    return (
        tile.reshape(-1, _PHASE_WIDTH, REFERENCE_STRIDE_PX)
        .transpose(0, 2, 1)
        .reshape(-1, TILE_WIDTH_PX)
    )


@inline_kernel
def find_matches(
    deinterleaved: Float32Array, top: int, offsets: OffsetArray, ranked_distances: Float32Array
) -> None:
    """Rank the candidates of the references whose search windows start at row `top`.

    `ranked_distances[k, j]` is set to the k-th smallest squared distance of reference j, tagged
    with its index in `offsets`. The reference itself has rank 0.
    """
    for rank in range(len(ranked_distances)):
        store_vector(ranked_distances, rank, broadcast_scalar(np.inf))
    for index in range(len(offsets)):
        key = tag_lanes(
            _compute_block_distances(deinterleaved, top, offsets[index, 0], offsets[index, 1]),
            index,
        )
        for rank in range(len(ranked_distances)):
            current = load_vector(ranked_distances, rank)
            store_vector(ranked_distances, rank, min(current, key))
            key = max(current, key)


@inline_kernel
def _compute_block_distances(
    deinterleaved: Float32Array, top: int, row_offset: int, column_offset: int
) -> Vector:
    """Sum eight columns as groups of three, three and two, which adjacent lanes share."""
    two_column_sum = _compute_column_distances(
        deinterleaved, top, row_offset, column_offset, 0
    ) + _compute_column_distances(deinterleaved, top, row_offset, column_offset, 1)
    three_column_sum = two_column_sum + _compute_column_distances(
        deinterleaved, top, row_offset, column_offset, 2
    )
    return three_column_sum + shift_lanes(three_column_sum, 1) + shift_lanes(two_column_sum, 2)


@inline_kernel
def _compute_column_distances(
    deinterleaved: Float32Array, top: int, row_offset: int, column_offset: int, column: int
) -> Vector:
    reference_index, candidate_index = (
        _get_deinterleaved_index(SEARCH_RADIUS_PX + column),
        _get_deinterleaved_index(column_offset + column),
    )
    sums = broadcast_scalar(1e-20)  # a tagged 0 would be subnormal
    for row in range(top, top + BLOCK_SIDE_PX):
        difference = load_vector(
            deinterleaved, (row + SEARCH_RADIUS_PX, reference_index)
        ) - load_vector(deinterleaved, (row + row_offset, candidate_index))
        sums += difference * difference
    return sums


@inline_kernel
def _get_deinterleaved_index(column: int) -> int:
    return column % REFERENCE_STRIDE_PX * _PHASE_WIDTH + column // REFERENCE_STRIDE_PX
