"""Runs a method on one plane whose statistics are known."""

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution.executor import BlockExecutor
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.method import Method
from w2s.methods.pipeline import build_pipeline


def process_plane(
    method: Method,
    plane: Float32Array,
    statistics: ChannelStatistics,
    context: ExecutionContext = DEFAULT_CONTEXT,
) -> Float32Array:
    """Compute the result for `plane` (Y, X) in tiles, with the defect corrections of a job."""
    pipeline = build_pipeline(method)
    executor = BlockExecutor(plane.shape, "YX", pipeline, {(0, 0): statistics}, context)
    return np.asarray(executor.build_lazy_outputs(plane)[0])
