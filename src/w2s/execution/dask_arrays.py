"""Builds a method's outputs on a Dask array as Dask arrays."""

from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import Region, get_full_region, split_slice
from w2s.core.image import PixelArray
from w2s.execution.executor import BlockExecutor
from w2s.execution.plane_samples import PlaneSampleReader, StatisticsArray

Chunks = tuple[tuple[int, ...], ...]


def is_dask_array(pixels: object) -> bool:
    """Test for a Dask array without importing Dask."""
    return type(pixels).__module__.startswith("dask.")


def build_dask_outputs(executor: BlockExecutor, source: Any, tile: int | None) -> list[PixelArray]:
    """Return a Dask array for each output, with a chunk for each tile of each chunk of planes."""
    import dask.array as da

    layout, output_count = executor.layout, len(executor.outputs)
    y, x = layout.axes.index("Y"), layout.axes.index("X")
    overlap_depths = {}
    if (dimension := layout.stack_dimension) is not None:
        axis = layout.spec.stack_axis
        depth = layout.align_length(axis, layout.spec.get_halo(axis))
        lengths = _merge_chunks(source.chunks[dimension], depth, layout.spec.get_alignment(axis))
        source = source.rechunk({dimension: lengths})
        if depth and len(lengths) > 1:
            overlap_depths[dimension] = depth

    def add_stack_halo(array: Any) -> Any:
        array = array.rechunk({y: -1, x: -1})
        if not overlap_depths:
            return array
        return da.overlap.overlap(array, overlap_depths, boundary="none", allow_rechunk=False)

    @cache
    def build_plane_statistics(reader: PlaneSampleReader) -> Any:
        sample = add_stack_halo(reader.read_sample(source, get_full_region(source.shape)))
        chunks = [(1,) if index in (y, x) else sizes for index, sizes in enumerate(sample.chunks)]
        measure = partial(_measure_chunk, reader, source.chunks)
        meta = np.empty((0,) * source.ndim, object)
        return sample.map_blocks(measure, chunks=chunks, meta=meta, token="w2s-statistics")

    def build_tile(rows: slice, columns: slice) -> Any:
        region = list(get_full_region(layout.output_shape))
        region[y], region[x] = rows, columns
        window = layout.get_input_window(tuple(region))
        arrays = [add_stack_halo(source[window])]
        if executor.sample_reader and not executor.sample_reader.is_sample(window):
            arrays.append(build_plane_statistics(executor.sample_reader))
        chunks = list(source.chunks)
        chunks[y], chunks[x] = (rows.stop - rows.start,), (columns.stop - columns.start,)
        process = partial(_process_chunk, executor, source.chunks, {y: rows, x: columns})
        meta = np.empty((0,) * (source.ndim + 1), np.float32)
        return da.map_blocks(
            process, *arrays, chunks=[(output_count,), *chunks], new_axis=0, meta=meta, token="w2s"
        )

    block_shape = layout.choose_block_shape(executor.context.memory_budget, tile)
    row_spans, column_spans = (
        split_slice(
            slice(0, layout.output_shape[index]), block_shape[index], layout.output_alignment[index]
        )
        for index in (y, x)
    )
    bands = [
        da.concatenate([build_tile(rows, columns) for columns in column_spans], x + 1)
        for rows in row_spans
    ]
    outputs = da.concatenate(bands, y + 1)
    return [outputs[index] for index in range(output_count)]


def _merge_chunks(lengths: tuple[int, ...], min_length: int, alignment: int) -> tuple[int, ...]:
    """Align the chunk boundaries, and merge chunks until each holds its neighbour's halo."""
    size, min_length = sum(lengths), max(min_length, 1)
    boundaries = [0]
    for stop in accumulate(lengths[:-1]):
        boundary = stop // alignment * alignment
        if boundaries[-1] + min_length <= boundary <= size - min_length:
            boundaries.append(boundary)
    return tuple(stop - start for start, stop in pairwise([*boundaries, size]))


def _measure_chunk(
    reader: PlaneSampleReader, chunks: Chunks, sample: PixelArray, block_info: Any = None
) -> StatisticsArray:
    return reader.measure_sample(sample, _get_chunk_region(chunks, {}, block_info))


def _process_chunk(
    executor: BlockExecutor,
    chunks: Chunks,
    tile_spans: dict[int, slice],
    pixels: PixelArray,
    plane_statistics: StatisticsArray | None = None,
    block_info: Any = None,
) -> Float32Array:
    region = _get_chunk_region(chunks, tile_spans, block_info)
    return executor.process_region(pixels, region, plane_statistics)


def _get_chunk_region(chunks: Chunks, tile_spans: dict[int, slice], block_info: Any) -> Region:
    return tuple(
        tile_spans.get(dimension, slice(sum(lengths[:index]), sum(lengths[: index + 1])))
        for dimension, (lengths, index) in enumerate(
            zip(chunks, block_info[0]["chunk-location"], strict=True)
        )
    )
