"""Bicubic interpolation, for the channels that are unselected or undersampled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import get_full_region
from w2s.core.resampling import resize_plane
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext
from w2s.method import RESULT, Block, MethodProvenance, MethodSpec, Outputs, run_method
from w2s.methods.wrapper import MethodWrapper

_HALO_PX = 16
_MEMORY_FACTOR = 0.25


def interpolate_planes(planes: Float32Array, scale: int) -> Float32Array:
    """Resample `planes` (N, Y, X) onto a grid `scale` times finer."""
    shape = (planes.shape[1] * scale, planes.shape[2] * scale)
    return np.stack([resize_plane(plane, shape) for plane in planes])


@dataclass(frozen=True)
class Interpolation:
    """`interpolate_planes` as a method. Any of `outputs` other than the result is NaN."""

    scale: int
    outputs: tuple[str, ...] = (RESULT,)

    @cached_property
    def spec(self) -> MethodSpec:
        return MethodSpec.for_planes(
            scale=self.scale, halo=_HALO_PX, outputs=self.outputs, memory_factor=_MEMORY_FACTOR
        )

    @property
    def provenance(self) -> MethodProvenance:
        return {"method": "bicubic"}

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        result = interpolate_planes(block.pixels, self.scale)
        return {
            name: result if name == RESULT else np.full_like(result, np.nan)
            for name in block.outputs
        }


@dataclass(frozen=True, eq=False)
class OutputInterpolation(MethodWrapper):
    """Interpolates the outputs of a "YX" denoiser by `scale`."""

    scale: int

    @cached_property
    def spec(self) -> MethodSpec:
        spec = self.method.spec
        halo = {axis: spec.get_halo(axis) + _HALO_PX for axis in "YX"}
        return replace(spec, scale=dict.fromkeys("YX", self.scale), halo=halo)

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        whole_block = replace(block, requested=get_full_region(block.pixels.shape))
        outputs = {}
        for name, planes in run_method(self.method, whole_block, statistics, context).items():
            interpolated = interpolate_planes(planes, self.scale)
            # The bicubic kernel has negative lobes, but an uncertainty must not be negative.
            outputs[name] = interpolated if name == RESULT else np.abs(interpolated)
        return outputs
