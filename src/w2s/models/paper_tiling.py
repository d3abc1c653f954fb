"""The W2S paper's tiling, for networks whose result depends on their whole input."""

from collections.abc import Callable
from itertools import product

import numpy as np

from w2s.core.array_types import Float32Array

TILE_STRIDE_PX = 64


def run_in_paper_tiles(
    run_tile: Callable[[Float32Array], Float32Array], planes: Float32Array, scale: int
) -> Float32Array:
    """Apply `run_tile` to overlapping tiles that are two strides wide.

    Each tile overwrites the earlier ones, except in its first half stride. The last two lengths of
    `planes` must be multiples of `TILE_STRIDE_PX`.
    """
    *leading_shape, height, width = planes.shape
    result = np.empty((*leading_shape, scale * height, scale * width), np.float32)
    starts = (range(0, max(size - TILE_STRIDE_PX, 1), TILE_STRIDE_PX) for size in (height, width))
    for top, left in product(*starts):
        tile = planes[..., top : top + 2 * TILE_STRIDE_PX, left : left + 2 * TILE_STRIDE_PX]
        trim_y, trim_x = (scale * min(start, TILE_STRIDE_PX // 2) for start in (top, left))
        trimmed = run_tile(np.ascontiguousarray(tile))[..., trim_y:, trim_x:]
        y, x = scale * top + trim_y, scale * left + trim_x
        result[..., y : y + trimmed.shape[-2], x : x + trimmed.shape[-1]] = trimmed
    return result
