"""The forward and inverse 2D transforms of every 8x8 block along a row of a tile.

The blocks of a row share their columns, so each column is transformed only once. A spectrum is
stored transposed, which does not affect the filters.
"""

from w2s.classical.compilation import inline_kernel
from w2s.classical.lanes import (
    BLOCK_SIDE_PX,
    broadcast_scalar,
    load_block,
    load_vector,
    shift_lanes,
    store_block,
    store_vector,
    transpose_block,
)
from w2s.core.array_types import Float32Array


@inline_kernel
def transform_row(
    tile: Float32Array, y: int, matrix: Float32Array, scratch: Float32Array, spectra: Float32Array
) -> None:
    """Set `spectra[x]` to the spectrum of the block at (`y`, x)."""
    forward = load_vector(matrix, 0)
    for x in range(0, len(spectra) + BLOCK_SIDE_PX - 1, BLOCK_SIDE_PX):
        store_vector(scratch, x, transpose_block(forward @ load_block(tile, (y, x))))
    for x in range(len(spectra)):
        store_vector(spectra, x, forward @ load_vector(scratch, x))


@inline_kernel
def accumulate_inverse_row(
    spectra: Float32Array, matrix: Float32Array, scratch: Float32Array, tile: Float32Array, y: int
) -> None:
    """Add the block of each `spectra[x]` to the tile at (y, x), and clear the spectra."""
    inverse = load_vector(matrix, 0)
    pending = broadcast_scalar(0)
    for x in range(len(spectra)):
        pending = shift_lanes(pending, BLOCK_SIDE_PX) + inverse @ load_vector(spectra, x)
        store_vector(scratch, x, pending)
        store_vector(spectra, x, broadcast_scalar(0))
    store_vector(scratch, len(spectra), shift_lanes(pending, BLOCK_SIDE_PX))
    store_vector(scratch, len(spectra) + BLOCK_SIDE_PX, broadcast_scalar(0))
    for x in range(0, len(spectra) + BLOCK_SIDE_PX - 1, BLOCK_SIDE_PX):
        block = inverse @ transpose_block(load_vector(scratch, x))
        store_block(tile, (y, x), load_block(tile, (y, x)) + block)
