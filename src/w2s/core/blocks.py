"""Arrays that are computed on demand, block by block."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.lazy_array import LazyArray

Region = tuple[slice, ...]
"""One slice per axis, each with an explicit start and stop and no step."""


def get_full_region(shape: tuple[int, ...]) -> Region:
    return tuple(slice(0, size) for size in shape)


def get_region_shape(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def expand_slice(span: slice, step: int, size: int, margin: int = 0) -> slice:
    """Pad `span` by `margin`, align it outwards to `step`, and clip it to [0, `size`]."""
    start = (span.start - margin) // step * step
    stop = -(-(span.stop + margin) // step) * step
    return slice(max(start, 0), min(stop, size))


def split_slice(span: slice, max_length: int, step: int = 1) -> list[slice]:
    """Split `span` evenly into the fewest `step`-aligned slices of at most `max_length`."""
    step_count = -(-(span.stop - span.start) // step)
    part_count = -(-step_count // max(max_length // step, 1))
    starts = [
        span.start + step_count * part_index // part_count * step
        for part_index in range(part_count)
    ]
    return [slice(*bounds) for bounds in pairwise([*starts, span.stop])]


@dataclass(frozen=True, eq=False)
class ComputedArray(LazyArray):
    """A float32 array whose pixels are computed when it is indexed.

    Attributes
    ----------
    compute_region
        Returns the pixels of a region, with every axis kept. It is picklable and thread-safe.
    block_shape
        The shape of the largest region that is passed to `compute_region`.
    alignment
        Regions start and stop at multiples of this, or at the end of the array. Set it equal to
        `block_shape` along an axis that cannot be split.
    layer
        The index of this array if `compute_region` stacks several results along an extra first
        axis. Layers that are saved together are computed once.
    """

    compute_region: Callable[[Region], Float32Array]
    shape: tuple[int, ...]
    block_shape: tuple[int, ...]
    alignment: tuple[int, ...]
    layer: int | None = None

    @property
    def dtype(self) -> np.dtype[np.float32]:
        return np.dtype(np.float32)

    def __repr__(self) -> str:
        return f"<float32 pixels of shape {self.shape}, computed on demand>"

    def iterate_regions(self) -> Iterator[Region]:
        """Iterate over the blocks that cover the array, in C order."""
        return product(
            *map(
                split_slice,
                get_full_region(self.shape),
                self.block_shape,
                self.alignment,
                strict=True,
            )
        )

    def select_layer(self, pixels: Float32Array) -> Float32Array:
        return pixels if self.layer is None else pixels[self.layer]

    def read_ranges(self, ranges: Sequence[range]) -> Float32Array:
        result = np.empty([len(indices) for indices in ranges], np.float32)
        for axis_reads in product(
            *map(
                _plan_axis_reads, ranges, self.shape, self.block_shape, self.alignment, strict=True
            )
        ):
            region, source, destination = zip(*axis_reads, strict=True)
            result[destination] = self.select_layer(self.compute_region(region))[source]
        return result


def _plan_axis_reads(
    indices: range, size: int, block_size: int, step: int
) -> list[tuple[slice, slice, slice]]:
    """List (span to compute, slice of that span, slice of the output) along one axis."""
    ascending = indices if indices.step > 0 else indices[::-1]
    reads = []
    for span in split_slice(
        expand_slice(slice(ascending[0], ascending[-1] + 1), step, size), block_size, step
    ):
        first, stop = bisect_left(ascending, span.start), bisect_left(ascending, span.stop)
        if selected := ascending[first:stop]:
            aligned_span = expand_slice(slice(selected[0], selected[-1] + 1), step, size)
            source = slice(
                selected[0] - aligned_span.start,
                selected[-1] + 1 - aligned_span.start,
                selected.step,
            )
            reversed_destination = slice(-first - 1, -stop - 1, -1)
            reads.append(
                (
                    aligned_span,
                    source,
                    slice(first, stop) if indices.step > 0 else reversed_destination,
                )
            )
    return reads
