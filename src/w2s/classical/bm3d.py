"""BM3D: similar blocks are stacked, filtered together in a 3D transform, and averaged back.

Dabov, Foi, Katkovnik and Egiazarian, IEEE Transactions on Image Processing 16, 2007,
doi:10.1109/TIP.2007.901238.

A block belongs to many groups, so its 2D transform is computed once, and its filtered versions are
summed before a single inverse transform. A ring buffer holds only the rows of the search windows.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from w2s.classical.anscombe import AnscombeTransform
from w2s.classical.block_matching import (
    REFERENCE_STRIDE_PX,
    REFERENCES_PER_ROW,
    SEARCH_RADIUS_PX,
    TILE_WIDTH_PX,
    OffsetArray,
    build_search_offsets,
    deinterleave_columns,
    find_matches,
)
from w2s.classical.block_transforms import accumulate_inverse_row, transform_row
from w2s.classical.collaborative_filters import apply_hard_threshold, apply_wiener_shrinkage
from w2s.classical.compilation import inline_kernel, kernel
from w2s.classical.denoiser import ClassicalDenoiser, MapFunction
from w2s.classical.lanes import (
    BLOCK_SIDE_PX,
    LANE_COUNT,
    TAG_BITS,
    allocate_aligned_zeros,
    broadcast_scalar,
    load_vector,
    store_vector,
)
from w2s.core.array_types import Float32Array, Float64Array
from w2s.estimation.block_statistics import build_dct_matrix
from w2s.estimation.channel_statistics import ChannelStatistics

MAX_REFERENCE_ROWS_PER_TILE = 48
_PADDING_VALUE = 1e17  # so that no block beyond the plane's edge matches
_RING_BUFFER_ROWS = 2 * SEARCH_RADIUS_PX + 1  # rows of spectra
_WINDOW = np.kaiser(BLOCK_SIDE_PX, 2).astype(np.float32)
_OFFSETS = build_search_offsets()


class Stage(NamedTuple):
    """One pass over the plane. `threshold` is in standard deviations of the noise."""

    has_pilot: bool
    group_size: int
    threshold: float
    forward: Float32Array
    inverse: Float32Array

    @classmethod
    def from_basis(
        cls, has_pilot: bool, group_size: int, threshold: float, rows: Float64Array
    ) -> Stage:
        """The inverse transform also applies the window with which blocks are averaged."""
        inverse = _WINDOW[:, None] * np.linalg.inv(rows)
        matrices = (np.ascontiguousarray(matrix, np.float32) for matrix in (rows, inverse))
        return cls(has_pilot, group_size, threshold, *matrices)


def _build_wavelet_matrix() -> Float64Array:
    """The bior1.5 transform of 8 pixels, with rows of unit length."""
    coarse = np.array([0.2194, 0.4493, 0.4493, 0.2194])
    middle = np.array([0.5694, 0.4023, -0.4023, -0.5694, -0.0835, 0.0835, -0.0835, 0.0835])
    fine = np.kron(np.eye(4), [1, -1])
    rows = np.vstack(
        [np.ones(BLOCK_SIDE_PX), np.kron([1, -1], coarse), middle, np.roll(middle, 4), fine]
    )
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows


THRESHOLDING = Stage.from_basis(False, 16, 2.7, _build_wavelet_matrix())
WIENER = Stage.from_basis(True, 32, 1.0, build_dct_matrix(BLOCK_SIDE_PX))


class BM3D(ClassicalDenoiser):
    """Both stages of BM3D, inside the Anscombe transform."""

    name = "bm3d"
    margin = grid = 48

    def denoise_plane(
        self, plane: Float32Array, channel: ChannelStatistics, parallel_map: MapFunction
    ) -> Float32Array:
        transform = AnscombeTransform.from_statistics(channel)
        noisy = _pad_plane(transform.apply_forward(plane))
        pilot = _run_stage(THRESHOLDING, noisy, noisy, plane.shape, parallel_map)
        return transform.apply_inverse(
            _run_stage(WIENER, noisy, _pad_plane(pilot), plane.shape, parallel_map)
        )


def _pad_plane(plane: Float32Array) -> Float32Array:
    """Mirror the plane under the last reference blocks, then pad it for the search windows."""
    overhang = [
        (0, REFERENCE_STRIDE_PX * (_count_references(size) - 1) + BLOCK_SIDE_PX - size)
        for size in plane.shape
    ]
    mirrored = np.pad(plane, overhang, "reflect")
    return np.pad(
        mirrored,
        ((SEARCH_RADIUS_PX, SEARCH_RADIUS_PX), (SEARCH_RADIUS_PX, TILE_WIDTH_PX)),
        constant_values=_PADDING_VALUE,
    )


def _count_references(size: int) -> int:
    """The number of reference blocks that cover `size` pixels."""
    return -(-max(size - BLOCK_SIDE_PX, 0) // REFERENCE_STRIDE_PX) + 1


def _split_references(size: int, max_length: int) -> list[tuple[int, int]]:
    """Split an axis's references into even chunks, as (first pixel, reference count)."""
    count = _count_references(size)
    chunks = np.array_split(np.arange(count), -(-count // max_length))
    return [(REFERENCE_STRIDE_PX * int(chunk[0]), len(chunk)) for chunk in chunks]


def _run_stage(
    stage: Stage,
    noisy: Float32Array,
    guide: Float32Array,
    shape: tuple[int, ...],
    parallel_map: MapFunction,
) -> Float32Array:
    """Filter the padded plane `noisy` in groups matched on `guide`, and crop it to `shape`."""

    def filter_tile(tile: tuple[tuple[int, int], ...]) -> tuple[tuple[slice, slice], Float32Array]:
        (top, rows), (left, columns) = tile
        area = np.s_[
            top : top + _count_candidate_positions(rows) + BLOCK_SIDE_PX - 1,
            left : left + TILE_WIDTH_PX,
        ]
        pixels = np.stack([noisy[area], guide[area], deinterleave_columns(guide[area])])
        sums = allocate_aligned_zeros(
            2, pixels.shape[1], -(-TILE_WIDTH_PX // LANE_COUNT) * LANE_COUNT
        )
        _filter_tile(stage, pixels, columns, _OFFSETS, _Workspace.allocate(stage, columns), sums)
        return area, sums[..., :TILE_WIDTH_PX]

    tiles = product(
        _split_references(shape[0], min(MAX_REFERENCE_ROWS_PER_TILE, shape[0] // 6 + 8)),
        _split_references(shape[1], REFERENCES_PER_ROW),
    )
    sums, weights = np.zeros((2, *noisy.shape), np.float32)
    for area, (tile_sums, tile_weights) in parallel_map(filter_tile, tiles):
        sums[area] += tile_sums
        weights[area] += tile_weights
    crop = np.s_[
        SEARCH_RADIUS_PX : SEARCH_RADIUS_PX + shape[0],
        SEARCH_RADIUS_PX : SEARCH_RADIUS_PX + shape[1],
    ]
    estimate: Float32Array = sums[crop] / weights[crop]
    return estimate


def _count_candidate_positions(reference_count: int) -> int:
    """The number of candidate positions along an axis for `reference_count` references."""
    return REFERENCE_STRIDE_PX * (reference_count - 1) + 2 * SEARCH_RADIUS_PX + 1


class _Workspace(NamedTuple):
    """A tile's working memory. Row y of the tile is stored at y % `_RING_BUFFER_ROWS`."""

    noisy: Float32Array  # (row, column, 64) spectra
    pilot: Float32Array
    filtered: Float32Array  # the weighted sum of each block's filtered spectra
    weights: Float32Array  # (row, BLOCK_SIDE_PX + column)
    ranked_distances: Float32Array  # (rank, reference)
    positions: OffsetArray  # (member, 2)
    group: Float32Array  # (member, 64)
    pilot_group: Float32Array
    columns: Float32Array

    @classmethod
    def allocate(cls, stage: Stage, reference_count: int) -> _Workspace:
        noisy, pilot, filtered = allocate_aligned_zeros(
            3, _RING_BUFFER_ROWS, _count_candidate_positions(reference_count), LANE_COUNT
        )
        ranked_distances, group, pilot_group = allocate_aligned_zeros(
            3, stage.group_size, LANE_COUNT
        )
        weights = allocate_aligned_zeros(
            _RING_BUFFER_ROWS, TILE_WIDTH_PX + LANE_COUNT + BLOCK_SIDE_PX
        )
        positions = np.empty((stage.group_size, 2), np.int64)
        columns = allocate_aligned_zeros(TILE_WIDTH_PX + 2 * BLOCK_SIDE_PX, BLOCK_SIDE_PX)
        return cls(
            noisy,
            pilot,
            filtered,
            weights,
            ranked_distances,
            positions,
            group,
            pilot_group,
            columns,
        )


@kernel
def _filter_tile(
    stage: Stage,
    pixels: Float32Array,
    reference_count: int,
    offsets: OffsetArray,
    workspace: _Workspace,
    sums: Float32Array,
) -> None:
    """Add a tile's filtered blocks to `sums[0]`, and their weights to `sums[1]`."""
    block_rows = pixels.shape[1] - BLOCK_SIDE_PX + 1
    for top in range(1 - _RING_BUFFER_ROWS, block_rows):
        y = top + _RING_BUFFER_ROWS - 1
        if y < block_rows:
            transform_row(
                pixels[0],
                y,
                stage.forward,
                workspace.columns,
                workspace.noisy[y % _RING_BUFFER_ROWS],
            )
            if stage.has_pilot:
                transform_row(
                    pixels[1],
                    y,
                    stage.forward,
                    workspace.columns,
                    workspace.pilot[y % _RING_BUFFER_ROWS],
                )
            if top >= 0 and top % REFERENCE_STRIDE_PX == 0:
                find_matches(pixels[2], top, offsets, workspace.ranked_distances)
                _filter_groups(stage, top, reference_count, offsets, workspace)
        if top >= 0:
            accumulate_inverse_row(
                workspace.filtered[top % _RING_BUFFER_ROWS],
                stage.inverse,
                workspace.columns,
                sums[0],
                top,
            )
            _add_weights(workspace.weights[top % _RING_BUFFER_ROWS], sums[1], top)


@inline_kernel
def _filter_groups(
    stage: Stage, top: int, reference_count: int, offsets: OffsetArray, workspace: _Workspace
) -> None:
    tags, positions = workspace.ranked_distances.view(np.int32), workspace.positions
    for reference in range(reference_count):
        count = stage.group_size
        while (
            workspace.ranked_distances[count - 1, reference] > _PADDING_VALUE**2 / 2
        ):  # a tiny plane has few blocks
            count //= 2
        for member in range(count):
            index = tags[member, reference] & (1 << TAG_BITS) - 1
            positions[member, 0] = (top + offsets[index, 0]) % _RING_BUFFER_ROWS
            positions[member, 1] = REFERENCE_STRIDE_PX * reference + offsets[index, 1]
        _gather_group(workspace.noisy, positions, count, workspace.group)
        if stage.has_pilot:
            _gather_group(workspace.pilot, positions, count, workspace.pilot_group)
            weight = apply_wiener_shrinkage(
                workspace.group, workspace.pilot_group, count, stage.threshold
            )
        else:
            weight = apply_hard_threshold(workspace.group, count, stage.threshold)
        for member in range(count):
            y, x = positions[member, 0], positions[member, 1]
            store_vector(
                workspace.filtered,
                (y, x),
                load_vector(workspace.filtered, (y, x))
                + load_vector(workspace.group, member) * weight,
            )
            workspace.weights[y, BLOCK_SIDE_PX + x] += weight


@inline_kernel
def _gather_group(
    spectra: Float32Array, positions: OffsetArray, count: int, group: Float32Array
) -> None:
    for member in range(count):
        store_vector(
            group, member, load_vector(spectra, (positions[member, 0], positions[member, 1]))
        )


@inline_kernel
def _add_weights(weights: Float32Array, tile: Float32Array, y: int) -> None:
    """Add each of `weights`, times the window, to its block in `tile`, and clear `weights`."""
    for x in range(0, TILE_WIDTH_PX, LANE_COUNT):
        line = broadcast_scalar(0)
        for i in range(BLOCK_SIDE_PX):
            line += load_vector(weights, BLOCK_SIDE_PX + x - i) * _WINDOW[i]
        for i in range(BLOCK_SIDE_PX):
            store_vector(tile, (y + i, x), load_vector(tile, (y + i, x)) + line * _WINDOW[i])
    weights[:] = 0
