"""Lazy array views that convert between the axes of an image and those of its layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2s.core.image import Image, PixelArray
from w2s.core.lazy_array import LazyArray, convert_range_to_slice


@dataclass(frozen=True, eq=False)
class AxisView(LazyArray):
    """The pixels of `image` in the order `axes`. An axis that `image` lacks has length 1.

    An axis of `image` that is not in `axes` is indexed by `fixed_indices`, or by 0.
    """

    image: Image
    axes: str
    fixed_indices: Mapping[str, int] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = self.image.sizes
        return tuple(sizes.get(axis, 1) for axis in self.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.image.data.dtype

    def read_ranges(self, ranges: Sequence[range]) -> NDArray[Any]:
        slices = dict(zip(self.axes, map(convert_range_to_slice, ranges), strict=True))
        image_axes = self.image.axes
        key = tuple(slices.get(axis, self.fixed_indices.get(axis, 0)) for axis in image_axes)
        sliced_axes = [axis for axis in image_axes if axis in slices]
        permutation = [sliced_axes.index(axis) for axis in self.axes if axis in image_axes]
        pixels = np.asarray(self.image.data[key]).transpose(permutation)
        return pixels[tuple(slice(None) if axis in image_axes else None for axis in self.axes)]


@dataclass(frozen=True, eq=False)
class StackedArray(LazyArray):
    """`arrays` of equal shape, stacked along a new first axis."""

    arrays: Sequence[PixelArray]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.arrays), *self.arrays[0].shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{array.dtype for array in self.arrays})

    def read_ranges(self, ranges: Sequence[range]) -> NDArray[Any]:
        stack_slice, *slices = map(convert_range_to_slice, ranges)
        blocks = [np.asarray(array[tuple(slices)]) for array in self.arrays[stack_slice]]
        return np.stack(blocks, dtype=self.dtype)
