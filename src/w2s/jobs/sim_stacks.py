"""One channel of raw SIM frames: its pattern is measured once and used for all its stacks."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.core.image import select_evenly_spaced_indices
from w2s.methods.nonfinite import fill_nonfinite, mask_nonfinite
from w2s.sim.calibration import measure_pattern, select_sharpest_planes
from w2s.sim.diagnosis import diagnose_frame_layout
from w2s.sim.layout import FrameLayout, StackIndex
from w2s.sim.measured_otf import MeasuredOtf
from w2s.sim.otf_model import VolumeOptics
from w2s.sim.pattern import Pattern
from w2s.sim.reconstructor import Reconstruction, Reconstructor
from w2s.sim.search import PatternNotFoundError
from w2s.sim.threads import limit_threads

_RANKED_STACK_COUNT = 24
_SEARCHED_STACK_COUNT = 3

StackKey = tuple[StackIndex, range]
"""The index of a stack, and the range of its planes that are reconstructed together."""


@dataclass(frozen=True, eq=False)
class ChannelFrames:
    """The stacks of one channel, and the known parameters of its optics."""

    layout: FrameLayout
    channel: int
    cutoff: float | None
    volume: VolumeOptics | None
    measured_otf: MeasuredOtf | None

    @property
    def stack_keys(self) -> list[StackKey]:
        layout = self.layout
        axis = layout.outer_axes.find("C")
        indices = [i for i in np.ndindex(layout.outer_shape) if axis < 0 or i[axis] == self.channel]
        return [(index, planes) for index in indices for planes in self.plane_groups]

    @property
    def plane_groups(self) -> list[range]:
        depth = self.layout.depth
        return [range(depth)] if self.volume else [range(z, z + 1) for z in range(depth)]

    def read_finite_stack(self, key: StackKey) -> tuple[Float32Array, NDArray[np.bool_] | None]:
        """Return finite frames (angle, phase, z, y, x), and any non-finite mask (z, y, x)."""
        stack = self.layout.read_stack(*key)
        if (
            self.layout.image.data.dtype.kind != "f"
            or not (nonfinite_mask := ~np.isfinite(stack)).any()
        ):
            return stack, None
        background = 0.0 if nonfinite_mask.all() else float(np.median(stack[~nonfinite_mask]))
        planes = (-1, *stack.shape[-2:])
        filled = fill_nonfinite(stack.reshape(planes), nonfinite_mask.reshape(planes), background)
        return filled.reshape(stack.shape), np.asarray(nonfinite_mask.any(axis=(0, 1)))

    def rank_stacks_by_contrast(self) -> list[StackKey]:
        """Return the keys with the highest contrast in an evenly spaced sample, best first."""
        keys = self.stack_keys
        if len(keys) == 1:
            return keys
        sample = select_evenly_spaced_indices(len(keys), _RANKED_STACK_COUNT)
        return sorted((keys[i] for i in sample), key=self._measure_contrast)[
            : -_SEARCHED_STACK_COUNT - 1 : -1
        ]

    def _measure_contrast(self, key: StackKey) -> float:
        """Return the covariance of adjacent gradients, which excludes noise and smooth haze."""
        index, planes = key
        plane = self.layout.read_frame(
            index, self.layout.frame_numbers[0, 0, planes[len(planes) // 2]]
        )
        plane = np.nan_to_num(plane[::4].astype(np.float64), posinf=0, neginf=0)
        gradients = plane[:, 6:] - plane[:, :-6]
        return float(np.mean(gradients[:, 1:] * gradients[:, :-1]))

    def find_pattern(self, keys: list[StackKey]) -> tuple[Pattern, StackKey]:
        """Return the pattern of the first of `keys` in which one is found, and that key."""
        errors = []
        for key in keys:
            try:
                return measure_pattern(
                    self.read_finite_stack(key)[0], self.cutoff, self.volume, self.measured_otf
                ), key
            except PatternNotFoundError as error:
                errors.append(error)
        cause = diagnose_frame_layout(self.layout, keys[0][0], self.cutoff) or errors[0].advice
        raise type(errors[0])(f"{errors[0]} {cause}".strip())

    def read_sharpest_plane(self, key: StackKey) -> Float32Array:
        """Read the frames (angle, phase, 1, y, x) of the plane with the highest contrast."""
        return select_sharpest_planes(self.read_finite_stack(key)[0], 0, 1)


@dataclass(frozen=True, eq=False)
class ChannelReconstructor:
    """Reconstructs one channel, whose pattern was measured or verified at `reference_key`."""

    frames: ChannelFrames
    reconstructor: Reconstructor
    reference_key: StackKey
    pixel_size_um: float | None
    threads: int | None

    def reconstruct_stack(self, key: StackKey) -> Reconstruction:
        stack, nonfinite_mask = self.frames.read_finite_stack(key)
        with limit_threads(stack[0, 0].size, self.threads):
            reconstruction = self.reconstructor(stack)
        reconstruction = replace(
            reconstruction,
            quality=replace(reconstruction.quality, pixel_size_um=self.pixel_size_um),
        )
        if nonfinite_mask is None:
            return reconstruction
        image = mask_nonfinite(
            reconstruction.image,
            nonfinite_mask,
            reconstruction.image.shape[-1] // nonfinite_mask.shape[-1],
        )
        return replace(reconstruction, image=image)
