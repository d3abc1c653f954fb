"""Computes lazy images block by block, directly into their files or into memory."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from w2s import io
from w2s.core.array_types import Float32Array
from w2s.core.blocks import ComputedArray, Region, get_region_shape
from w2s.core.image import Image, PixelArray
from w2s.execution.workers import WorkerPool, WorkItem
from w2s.io.atomic import translate_output_errors
from w2s.io.journal import BlockJournal, BlockRecord

ProgressCallback = Callable[[float, float], None]
"""Called with (done, total) after each block. Raising from it cancels the work."""

_PIXELS_PER_WEIGHT = 1024 * 1024


@dataclass(frozen=True)
class OutputTarget:
    """An image to be saved, with its path and pixel type.

    If it has a `fingerprint`, which identifies its pixels, a rerun continues a killed run's output.
    """

    image: Image
    path: Path
    dtype: np.dtype[Any]
    overwrite: bool = False
    compression: str | None = None
    fingerprint: str | None = None

    @property
    def template(self) -> Image:
        return replace(
            self.image, data=io.make_placeholder_array(self.image.data.shape, self.dtype)
        )


@dataclass(frozen=True)
class BlockResult:
    """A finished block, with a record for each layer. `is_reused` if an earlier run computed it."""

    source_id: int
    block_index: int
    records: Sequence[BlockRecord]
    is_reused: bool


_Layer = tuple[ComputedArray, io.ImageWriter]


class OutputTransaction:
    """Open output files, which get their final names when `exit_stack` exits without error.

    Each work item reads, computes and writes one block. Pass its result to `record_block`.
    """

    def __init__(self, targets: Sequence[OutputTarget]) -> None:
        self._layers_by_source: dict[int, list[_Layer]] = {}
        self._journals_by_source: dict[int, list[BlockJournal | None]] = {}
        self.clipped_count = self.block_count = self.reused_block_count = 0
        with ExitStack() as stack:
            for target in targets:
                data = _convert_to_computed_array(target.image.data)
                journal = _create_journal(target, data)
                # Workers may have another working directory.
                path = target.path.absolute()
                writer = io.open_writer(
                    path,
                    target.template,
                    overwrite=target.overwrite,
                    compression=target.compression,
                    journal=journal,
                )
                layer, source_id = (data, stack.enter_context(writer)), id(data.compute_region)
                self._layers_by_source.setdefault(source_id, []).append(layer)
                self._journals_by_source.setdefault(source_id, []).append(journal)
            self.exit_stack = stack.pop_all()
        self.pixel_count = sum(layers[0][0].size for layers in self._layers_by_source.values())

    def iterate_block_calls(self) -> Iterator[WorkItem[int, BlockResult]]:
        """Yield a work item for each block, tagged with its pixel count."""
        for source_id, layers in self._layers_by_source.items():
            journals = self._journals_by_source[source_id]
            for index, region in enumerate(layers[0][0].iterate_regions()):
                records = [r for j in journals if j and (r := j.read_record(index))]
                function = partial(_write_block, source_id, index, layers, records, region)
                yield _create_work_item(region, function)

    def record_block(self, result: BlockResult) -> None:
        """Count a finished block, and add it to the journals."""
        self.block_count += 1
        self.reused_block_count += result.is_reused
        layers = self._layers_by_source[result.source_id]
        journals = self._journals_by_source[result.source_id]
        for (_, writer), journal, record in zip(layers, journals, result.records, strict=True):
            self.clipped_count += record.clipped_count
            if journal:
                with translate_output_errors(writer.paths[0]):
                    journal.write_record(result.block_index, record)


def _create_journal(target: OutputTarget, data: ComputedArray) -> BlockJournal | None:
    """Return a journal if `target` has a fingerprint, several blocks and a single file."""
    if not target.fingerprint or len(list(islice(data.iterate_regions(), 2))) < 2:
        return None
    if len(io.get_output_paths(target.path, target.template)) > 1:
        return None
    # A resumed TIFF keeps its header, so the metadata must be equal too.
    metadata = [getattr(target.image, f.name) for f in fields(Image) if f.name != "data"]
    layout = data.shape, data.block_shape, data.alignment, target.dtype, target.compression
    digest = hashlib.sha256(repr((target.fingerprint, layout, metadata)).encode())
    return BlockJournal(digest.hexdigest()[:32])


def compute_and_save(
    targets: Sequence[OutputTarget], workers: WorkerPool, progress: ProgressCallback | None = None
) -> int:
    """Compute and write `targets`, and return the number of pixels clipped to their `dtype`."""
    transaction = OutputTransaction(targets)
    with transaction.exit_stack:
        items, total = transaction.iterate_block_calls(), transaction.pixel_count
        _run_work_items(items, transaction.record_block, total, workers, progress)
    return transaction.clipped_count


def compute_array(
    data: ComputedArray, workers: WorkerPool, progress: ProgressCallback | None = None
) -> Float32Array:
    """Compute a whole array on local workers."""
    return compute_layers([data], workers, progress)[0]


def compute_layers(
    layers: Sequence[ComputedArray], workers: WorkerPool, progress: ProgressCallback | None = None
) -> list[Float32Array]:
    """Compute whole arrays that share one `compute_region`, in one pass."""
    results = [np.empty(data.shape, np.float32) for data in layers]

    def fill_region(region: Region) -> None:
        computed = layers[0].compute_region(region)
        for data, result in zip(layers, results, strict=True):
            result[region] = data.select_layer(computed)

    items = (_create_work_item(r, partial(fill_region, r)) for r in layers[0].iterate_regions())
    _run_work_items(items, lambda _: None, layers[0].size, workers, progress)
    return results


def _create_work_item[Value](region: Region, function: Callable[[], Value]) -> WorkItem[int, Value]:
    pixel_count = prod(get_region_shape(region))
    return WorkItem(pixel_count, function, max(pixel_count // _PIXELS_PER_WEIGHT, 1))


def _run_work_items[Value](
    items: Iterable[WorkItem[int, Value]],
    on_result: Callable[[Value], None],
    total: int,
    workers: WorkerPool,
    progress: ProgressCallback | None,
) -> None:
    done = 0
    with closing(workers.submit_in_order(items)) as futures:
        for pixel_count, future in futures:
            if future:
                on_result(future.result())
            done += pixel_count
            if progress:
                progress(done, total)


def _write_block(
    source_id: int,
    block_index: int,
    layers: Sequence[_Layer],
    records: Sequence[BlockRecord],
    region: Region,
) -> BlockResult:
    """Compute and write a block, unless all `layers` hold what the earlier `records` describe."""
    is_reused = len(records) == len(layers) and all(
        writer.verify_block(region, record)
        for (_, writer), record in zip(layers, records, strict=True)
    )
    if not is_reused:
        computed = layers[0][0].compute_region(region)
        records = [
            writer.write_recorded_block(region, data.select_layer(computed))
            for data, writer in layers
        ]
    return BlockResult(source_id, block_index, records, is_reused)


def _convert_to_computed_array(data: PixelArray) -> ComputedArray:
    if isinstance(data, ComputedArray):
        return data
    return ComputedArray(data.__getitem__, data.shape, data.shape, data.shape)
