"""Keeps a method's calls within the memory budget."""

from w2s.core.blocks import split_slice
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext
from w2s.method import Block, Outputs, run_method
from w2s.methods.wrapper import MethodWrapper, concatenate_outputs


class Batching(MethodWrapper):
    """Reserves memory for each call of `method`, and splits independent planes into batches."""

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        if self.spec.stack_axis:
            with context.reserve_memory(block.pixels.size) as call_context:
                return run_method(self.method, block, statistics, call_context)
        plane_size = block.pixels[0].size
        batch_length = context.memory_budget.batch_pixel_count // plane_size
        parts = []
        for span in split_slice(block.requested[0], batch_length):
            batch = block.request_planes(span)
            with context.reserve_memory((span.stop - span.start) * plane_size) as call_context:
                parts.append(run_method(self.method, batch, statistics, call_context))
        return concatenate_outputs(parts)
