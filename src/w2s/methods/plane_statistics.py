"""Processes a plane with its own statistics if those of its channel do not describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.plane_statistics import PlaneEstimator, group_planes
from w2s.estimation.sampling import select_plane_spans, subtract_fixed_pattern
from w2s.execution_context import ExecutionContext
from w2s.method import Block, ChannelIndex, Outputs, run_method
from w2s.methods.wrapper import MethodWrapper, concatenate_outputs


@dataclass(frozen=True, eq=False)
class PlaneStatisticsSampler:
    """A `w2s.method.PlaneSampler` that applies `estimator`.

    `fixed_patterns` has a key for each channel to measure. Its value, unless it is None, is the
    camera's fixed pattern (Y, X), which is subtracted first.
    """

    estimator: PlaneEstimator
    fixed_patterns: Mapping[ChannelIndex, Float32Array | None]

    def select_spans(self, size: int) -> list[slice]:
        return select_plane_spans(size)

    def measure_planes(
        self, sample: Float32Array, channel_index: ChannelIndex, statistics: ChannelStatistics
    ) -> Sequence[ChannelStatistics]:
        if channel_index not in self.fixed_patterns:
            return [statistics] * len(sample)
        if (pattern := self.fixed_patterns[channel_index]) is not None:
            rows, columns = (np.r_[*self.select_spans(size)] for size in pattern.shape)
            sample = subtract_fixed_pattern(sample, pattern[np.ix_(rows, columns)])
        return self.estimator.measure_planes(sample, statistics)


class PerPlaneStatistics(MethodWrapper):
    """Calls `method` once for each run of planes with equal `Block.plane_statistics`."""

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        groups = group_planes(
            block.plane_statistics or [statistics] * len(block.pixels), block.requested[0]
        )
        return concatenate_outputs(
            [
                run_method(self.method, block.request_planes(span), measured or statistics, context)
                for span, measured in groups
            ]
        )
