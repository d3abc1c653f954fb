"""Selects a method for each channel."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import lcm

from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext
from w2s.method import Block, ChannelIndex, Method, MethodSpec, Outputs, PlaneSampler, run_method
from w2s.methods.wrapper import MethodWrapper


@dataclass(frozen=True, eq=False)
class ChannelRouter(MethodWrapper):
    """Runs a channel's entry in `channel_methods`, or `method` if it has none.

    All methods have the same scale, and at most one core axis besides Y and X among them.
    """

    channel_methods: Mapping[ChannelIndex, Method]
    plane_sampler: PlaneSampler | None = None

    @cached_property
    def spec(self) -> MethodSpec:
        """The spec that meets the requirements of every method."""
        specs = [method.spec for method in (self.method, *self.channel_methods.values())]
        core_axes = max((spec.core_axes for spec in specs), key=len)
        return MethodSpec(
            core_axes,
            self.method.spec.scale,
            {axis: max(spec.get_halo(axis) for spec in specs) for axis in core_axes},
            {axis: lcm(*(spec.get_alignment(axis) for spec in specs)) for axis in core_axes},
            self.method.spec.outputs,
            max(spec.memory_factor for spec in specs),
            max(spec.preprocessing_halo_px for spec in specs),
            self.plane_sampler,
        )

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        method = self.channel_methods.get(block.channel_index, self.method)
        return run_method(method, block, statistics, context)
