"""The geometry of an image's blocks: their shapes, input windows and axis order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from w2s.core.blocks import Region
from w2s.execution_context import MemoryBudget
from w2s.method import ChannelIndex, MethodSpec


@dataclass(frozen=True, eq=False)
class BlockLayout:
    """Divides an image with this `shape` and these `axes` according to a method's `spec`.

    A region is in output pixels, and its window in input pixels. Both have all the image's axes.
    """

    shape: tuple[int, ...]
    axes: str
    spec: MethodSpec

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self._scale_lengths(self.shape)

    @property
    def output_alignment(self) -> tuple[int, ...]:
        return self._scale_lengths([self.spec.get_alignment(axis) for axis in self.axes])

    @property
    def stack_dimension(self) -> int | None:
        """The position of the method's Z or T axis in `axes`, if both have one."""
        stack_axis = self.spec.stack_axis
        return self.axes.index(stack_axis) if stack_axis in set(self.axes) else None

    def choose_block_shape(self, budget: MemoryBudget, tile: int | None) -> tuple[int, ...]:
        """Return the largest region's shape. `tile` overrides `budget` along Y and X."""
        sizes = dict(zip(self.axes, self.shape, strict=True))
        lengths = {}
        window_side = max(int((budget.window_pixel_count / self.spec.memory_factor) ** 0.5), 1)
        for axis in "YX":
            size, halo = sizes[axis], self.spec.get_halo(axis)
            max_length = size if size <= window_side else max(window_side - 2 * halo, halo)
            lengths[axis] = self.align_length(axis, min(tile or max_length, size))
        plane_count = max(budget.batch_pixel_count // (sizes["Y"] * sizes["X"]), 1)
        for axis in reversed(self.axes.replace("Y", "").replace("X", "")):
            lengths[axis] = sizes[axis] if axis == "S" else min(sizes[axis], plane_count)
            plane_count = max(plane_count // sizes[axis], 1)
        if (axis := self.spec.stack_axis) in sizes:
            plane_count = budget.stack_pixel_count // (lengths["Y"] * lengths["X"])
            length = min(sizes[axis], max(lengths[axis], plane_count, self.spec.get_halo(axis)))
            lengths[axis] = self.align_length(axis, length)
        return self._scale_lengths([lengths[axis] for axis in self.axes])

    def align_length(self, axis: str, length: int) -> int:
        """Round `length` up to a multiple of the alignment of `axis`."""
        alignment = self.spec.get_alignment(axis)
        return -(-length // alignment) * alignment

    def get_input_region(self, region: Region) -> Region:
        """Convert `region` to input pixels, without a halo."""
        scales = map(self.spec.get_scale, self.axes)
        return tuple(
            slice(span.start // scale, span.stop // scale)
            for span, scale in zip(region, scales, strict=True)
        )

    def get_input_window(self, region: Region) -> Region:
        """Return the part of the image that the outputs in `region` depend on."""
        spans = self.get_input_region(region)
        return tuple(map(self.spec.add_halo, self.axes, spans, self.shape, strict=True))

    def list_channels(self, region: Region) -> list[ChannelIndex]:
        """List the channels of `region`, in the order of `split_stacks`."""
        spans = dict(zip(self.axes, region, strict=True))
        channels, samples = (spans.get(axis, slice(0, 1)) for axis in "CS")
        return list(
            product(range(channels.start, channels.stop), range(samples.start, samples.stop))
        )

    def split_stacks[T: np.generic](self, array: NDArray[T]) -> NDArray[T]:
        """Rearrange `array` from the image's axes to (channel, stack, plane, Y, X).

        For a "YX" method, all planes of a channel form one stack.
        """
        sizes = dict(zip(self.axes, array.shape, strict=True))
        channel_count = sizes.get("C", 1) * sizes.get("S", 1)
        plane_count = prod(size for axis, size in sizes.items() if axis not in "CSYX")
        if self.spec.stack_axis:
            plane_count = sizes.get(self.spec.stack_axis, 1)
        ordered = array.transpose(self._dimension_order)
        return ordered.reshape(channel_count, -1, plane_count, sizes["Y"], sizes["X"])

    def merge_stacks[T: np.generic](self, stacks: NDArray[T], shape: Sequence[int]) -> NDArray[T]:
        """Invert `split_stacks` for each index of the first axis, to get (-1, *`shape`)."""
        order = self._dimension_order
        ordered = stacks.reshape(-1, *(shape[dimension] for dimension in order))
        return ordered.transpose(0, *np.argsort(order) + 1)

    @cached_property
    def _dimension_order(self) -> list[int]:
        ranks = {"C": -2, "S": -1, self.spec.stack_axis: 1, "Y": 2, "X": 3}
        return sorted(range(len(self.axes)), key=lambda index: ranks.get(self.axes[index], 0))

    def _scale_lengths(self, lengths: Sequence[int]) -> tuple[int, ...]:
        return tuple(
            length * self.spec.get_scale(axis)
            for axis, length in zip(self.axes, lengths, strict=True)
        )
