"""Computes any region of a method's outputs: reads its window, calls the method and crops."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from uuid import UUID, uuid4

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import ComputedArray, Region, get_region_shape
from w2s.core.image import PixelArray, convert_to_float32
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution.layout import BlockLayout
from w2s.execution.plane_samples import PlaneSampleReader, StatisticsArray
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.method import RESULT, Block, ChannelIndex, Method, run_method, shift_slice


@dataclass(frozen=True, eq=False)
class BlockExecutor:
    """Runs `method` on an image with this `shape` and these `axes`, in tiles without seams.

    Attributes
    ----------
    statistics
        The statistics of every channel.
    outputs
        The names of the outputs to compute, which share one pass of `method`.
    """

    shape: tuple[int, ...]
    axes: str
    method: Method
    statistics: Mapping[ChannelIndex, ChannelStatistics]
    context: ExecutionContext = DEFAULT_CONTEXT
    outputs: tuple[str, ...] = (RESULT,)

    @cached_property
    def layout(self) -> BlockLayout:
        return BlockLayout(self.shape, self.axes, self.method.spec)

    @cached_property
    def sample_reader(self) -> PlaneSampleReader | None:
        sampler = self.method.spec.plane_sampler
        return PlaneSampleReader(self.layout, sampler, self.statistics) if sampler else None

    def build_lazy_outputs(
        self, source: PixelArray, tile: int | None = None
    ) -> list[ComputedArray]:
        """Return an array for each output. `tile` limits a tile's side, in input pixels."""
        array = ComputedArray(
            partial(self._read_and_process, source, uuid4()),
            self.layout.output_shape,
            self.layout.choose_block_shape(self.context.memory_budget, tile),
            self.layout.output_alignment,
        )
        return [replace(array, layer=index) for index in range(len(self.outputs))]

    def process_region(
        self, pixels: PixelArray, region: Region, plane_statistics: StatisticsArray | None = None
    ) -> Float32Array:
        """Compute `region` from the `pixels` of its window, with the outputs along a first axis.

        If the method has a sampler, `plane_statistics` is required unless `pixels` is the sample.
        """
        pixels = convert_to_float32(pixels)
        if self.sample_reader and plane_statistics is None:
            plane_statistics = self.sample_reader.measure_sample(pixels, region)
        blocks = list(self._iterate_blocks(pixels, region, plane_statistics))
        results = (
            run_method(self.method, block, self.statistics[block.channel_index], self.context)
            for block in blocks
        )
        shape = get_region_shape(region)
        if len(blocks) == len(self.outputs) == 1:  # no copy is needed
            return self.layout.merge_stacks(convert_to_float32(*next(results).values()), shape)
        stacks = np.empty((len(self.outputs), len(blocks), prod(shape) // len(blocks)), np.float32)
        for index, outputs in enumerate(results):
            for destination, output in zip(stacks[:, index], outputs.values(), strict=True):
                destination.reshape(output.shape)[...] = output
        return self.layout.merge_stacks(stacks, shape)

    def _read_and_process(
        self, source: PixelArray, source_id: UUID, region: Region
    ) -> Float32Array:
        window = self.layout.get_input_window(region)
        plane_statistics = None
        if self.sample_reader and not self.sample_reader.is_sample(window):
            plane_statistics = self.sample_reader.measure_window(source, source_id, window)
        return self.process_region(source[window], region, plane_statistics)

    def _iterate_blocks(
        self, pixels: Float32Array, region: Region, plane_statistics: StatisticsArray | None
    ) -> Iterator[Block]:
        """Yield a block for each stack of each channel in the window of `region`."""
        layout = self.layout
        stacks = layout.split_stacks(pixels)
        statistics = None if plane_statistics is None else layout.split_stacks(plane_statistics)
        spans, window = (
            dict(zip(self.axes, axis_spans, strict=True))
            for axis_spans in (layout.get_input_region(region), layout.get_input_window(region))
        )
        block_axes, all_planes = (layout.spec.stack_axis, "Y", "X"), slice(0, stacks.shape[2])
        origin = tuple(window.get(axis, all_planes).start for axis in block_axes)
        requested = tuple(
            shift_slice(spans.get(axis, all_planes), start)
            for axis, start in zip(block_axes, origin, strict=True)
        )
        channel_indices = layout.list_channels(region)
        for index in np.ndindex(stacks.shape[:2]):
            yield Block(
                stacks[index],
                requested,
                origin,
                channel_indices[index[0]],
                self.outputs,
                None if statistics is None else statistics[index].ravel().tolist(),
            )
