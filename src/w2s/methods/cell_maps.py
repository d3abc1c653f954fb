"""Smoothing and resampling of maps (N, Y, X), which have one value per square cell of pixels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2s.classical.compilation import inline_kernel, kernel
from w2s.core.array_types import Float32Array

CELL_SIDE_PX = 8


def upsample_cells(cells: Float32Array, side_px: int) -> Float32Array:
    """Upsample by `side_px`, with linear interpolation between the cell centres."""
    count, height, width = cells.shape
    upsampled = np.empty((count, side_px * height, side_px * width), np.float32)
    _upsample_maps(np.ascontiguousarray(cells), upsampled, side_px)
    return upsampled


def smooth_separably(maps: Float32Array, weights: ArrayLike) -> Float32Array:
    """Filter Y and X with the normalised `weights`. Mirrored edges conserve the sum."""
    smoothed = np.empty(maps.shape, np.float32)
    normalised = np.divide(weights, np.sum(np.asarray(weights)), dtype=np.float32)
    _correlate_maps(np.ascontiguousarray(maps), normalised, smoothed)
    return smoothed


def pool_cells(maps: Float32Array, factor: int, operation: np.ufunc = np.add) -> Float32Array:
    """Reduce squares of side `factor`, a power of two, with a binary `operation`."""
    for _ in range(factor.bit_length() - 1):
        rows = operation(maps[:, ::2], maps[:, 1::2])
        maps = operation(rows[..., ::2], rows[..., 1::2])
    return maps


def dilate_cells[T: np.generic](maps: NDArray[T]) -> NDArray[T]:
    """Apply a 3x3 maximum filter."""
    for _ in range(2):
        dilated = maps.copy(order="K")
        np.maximum(dilated[:, 1:], maps[:, :-1], out=dilated[:, 1:])
        np.maximum(dilated[:, :-1], maps[:, 1:], out=dilated[:, :-1])
        maps = dilated.swapaxes(1, 2)
    return maps


@inline_kernel
def mirror_index(index: int, size: int) -> int:
    """Reflect `index` into [0, `size`), repeating the edge."""
    if 0 <= index < size:
        return index
    index %= 2 * size
    return min(index, 2 * size - 1 - index)


@kernel
def _correlate_maps(maps: Float32Array, weights: Float32Array, smoothed: Float32Array) -> None:
    count, height, width = maps.shape
    radius = len(weights) // 2
    line = np.empty(width + 2 * radius, np.float32)
    interior = line[radius:]
    for index in range(count):
        for y in range(height):
            destination = smoothed[index, y]
            for x in range(width):
                interior[x] = destination[x] = 0
            for tap in range(len(weights)):
                weight, source = weights[tap], maps[index, mirror_index(y + tap - radius, height)]
                for x in range(width):
                    interior[x] += weight * source[x]
            for x in range(radius):
                line[x] = interior[mirror_index(x - radius, width)]
                interior[width + x] = interior[mirror_index(width + x, width)]
            for tap in range(len(weights)):
                weight, source = weights[tap], line[tap:]
                for x in range(width):
                    destination[x] += weight * source[x]


@kernel
def _upsample_maps(cells: Float32Array, upsampled: Float32Array, side_px: int) -> None:
    count, height, width = cells.shape
    wide = np.empty((height, side_px * width), np.float32)
    neighbours, fractions = np.empty((2, wide.shape[1]), np.uintp), np.empty_like(wide[0])
    for x in range(side_px * width):
        neighbours[0, x], neighbours[1, x], fractions[x] = _locate_pixel(x, side_px, width)
    for index in range(count):
        for y in range(height):
            source, destination = cells[index, y], wide[y]
            for x in range(side_px * width):
                left, right = source[neighbours[0, x]], source[neighbours[1, x]]
                destination[x] = left + fractions[x] * (right - left)
        for y in range(side_px * height):
            top, bottom, fraction = _locate_pixel(y, side_px, height)
            upper, lower, destination = wide[top], wide[bottom], upsampled[index, y]
            for x in range(side_px * width):
                destination[x] = upper[x] + fraction * (lower[x] - upper[x])


@inline_kernel
def _locate_pixel(pixel: int, side_px: int, size: int) -> tuple[int, int, np.float32]:
    """Return the two cells whose centres enclose `pixel`, and its distance from the first."""
    position = max((pixel + 0.5) / side_px - 0.5, 0.0)
    first = int(position)
    return first, min(first + 1, size - 1), np.float32(position - first)
