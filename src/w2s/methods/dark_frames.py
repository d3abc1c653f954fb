"""Measures a camera's fixed pattern on dark frames, and subtracts it before a method runs."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.core.image import Image, convert_to_float32, read_plane
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.sampling import subtract_fixed_pattern
from w2s.execution_context import ExecutionContext
from w2s.method import Block, ChannelIndex, Outputs, run_method
from w2s.methods.wrapper import MethodWrapper


@dataclass(frozen=True, eq=False)
class DarkFrames:
    """The mean dark frames, as (C, S, Y, X)."""

    means: Float32Array

    @classmethod
    def from_frames(cls, frames: Image) -> DarkFrames:
        """Average all frames of each channel, reading one at a time."""
        sizes = frames.sizes
        plane_axes = [axis for axis in frames.axes if axis not in "YX"]
        sums = np.zeros([sizes.get(axis, 1) for axis in "CSYX"])
        for index in np.ndindex(*(sizes[axis] for axis in plane_axes)):
            position = dict(zip(plane_axes, index, strict=True))
            sums[position.get("C", 0), position.get("S", 0)] += read_plane(frames, position)
        if not np.isfinite(sums).all():
            raise InputError("`dark` contains NaN or infinite pixels. Use raw camera frames.")
        return cls(convert_to_float32(sums * (sums.size / np.prod(frames.data.shape))))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.means.tobytes()).hexdigest()

    @cached_property
    def _patterns(self) -> Float32Array:
        # The camera offset is not subtracted, so that results remain in the input's units.
        patterns: Float32Array = self.means - np.median(self.means, axis=(2, 3), keepdims=True)
        return patterns

    def get_fixed_pattern(self, image: Image, channel_index: ChannelIndex) -> Float32Array:
        """Return each pixel's dark level minus the camera offset, for a channel of `image`."""
        expected = tuple(image.sizes.get(axis, 1) for axis in "CSYX")
        actual = self.means.shape
        if actual[2:] != expected[2:] or any(actual[i] not in (1, expected[i]) for i in range(2)):
            raise InputError(
                f"`dark` has {_describe_shape(actual)}, but the image has "
                f"{_describe_shape(expected)}. Acquire the dark frames with the same camera region "
                "and binning."
            )
        pattern: Float32Array = np.broadcast_to(self._patterns, expected)[channel_index]
        return pattern


@dataclass(frozen=True, eq=False)
class DarkSubtraction(MethodWrapper):
    """Subtracts `fixed_pattern` (Y, X), which covers the whole image, before `method` runs."""

    fixed_pattern: Float32Array

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        (_, top, left), (_, height, width) = block.origin, block.pixels.shape
        pattern = self.fixed_pattern[top : top + height, left : left + width]
        corrected = replace(block, pixels=subtract_fixed_pattern(block.pixels, pattern))
        return run_method(self.method, corrected, statistics, context)


def _describe_shape(shape: tuple[int, ...]) -> str:
    channel_count = shape[0] * shape[1]
    return f"{channel_count} channel{'s' * (channel_count != 1)} of {shape[2]}x{shape[3]} pixels"
