"""The interface of output formats, and the uncompressed store that most of them use."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.blocks import Region
from w2s.core.image import Image
from w2s.io.raw import compute_c_strides, read_region

ENCODER_THREAD_COUNT = min(os.process_cpu_count() or 1, 8)


class PixelStore(Protocol):
    """Storage for the pixels of one file. Threads and processes may write concurrently."""

    def write_tile(self, index: Sequence[int], y: int, x: int, tile: AnyArray) -> None:
        """Write `tile` at (`y`, `x`) of the plane at `index` along the other axes."""

    def recover_tile(self, index: Sequence[int], region: Region) -> AnyArray:
        """Return what an interrupted run stored in `region` (Y, X), which may be arbitrary."""


@dataclass(frozen=True)
class OutputFormat[S: PixelStore]:
    """An output format.

    Attributes
    ----------
    get_axis_order
        Returns the axes that the format supports for an image, in storage order.
    compressions
        The supported members of `COMPRESSIONS`. The first is the default.
    create_store
        Allocates the pixels of an image whose axes are in that order, for a compression. It keeps
        the pixels that an interrupted run stored at the path.
    finalize_store
        Completes and compresses the file once every pixel is in the store.
    """

    name: str
    get_axis_order: Callable[[Image], str]
    dtypes: tuple[str, ...]
    compressions: tuple[str, ...]
    create_store: Callable[[Path, Image, str], S]
    finalize_store: Callable[[S, Image, str], None]
    max_plane_bytes: float = math.inf


@dataclass(frozen=True)
class RawStore:
    """Consecutive uncompressed planes in a file. `axes` ends in YX or YXS.

    Colour samples are planar within each row, so that writers of different samples never touch
    the same bytes. `interleave_samples` converts the rows to their final order.
    """

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axes: str

    def write_tile(self, index: Sequence[int], y: int, x: int, tile: AnyArray) -> None:
        start, row_stride = self._locate_plane(index)
        write_rows(self.path, start + y * row_stride + x * self.dtype.itemsize, row_stride, tile)

    def recover_tile(self, index: Sequence[int], region: Region) -> AnyArray:
        start, row_stride = self._locate_plane(index)
        return read_region(self.path, start, (row_stride, self.dtype.itemsize), self.dtype, region)

    def _locate_plane(self, index: Sequence[int]) -> tuple[int, int]:
        """Return the byte offset and the row stride of the plane at `index`."""
        shape, origin = self.shape, (*index, 0, 0)
        if self.axes.endswith("S"):
            shape, origin = (*shape[:-2], shape[-1], shape[-2]), (*index[:-1], 0, index[-1], 0)
        strides = compute_c_strides(shape, self.dtype.itemsize)
        start = self.offset + sum(i * n for i, n in zip(origin, strides, strict=True))
        return start, strides[self.axes.index("Y")]

    def interleave_samples(self) -> None:
        if not self.axes.endswith("S"):
            return
        *_, width, sample_count = self.shape
        row_bytes = width * sample_count * self.dtype.itemsize
        total_bytes, step_bytes = (
            math.prod(self.shape[:-2]) * row_bytes,
            max(1, 2**22 // row_bytes) * row_bytes,
        )
        with self.path.open("r+b") as file:
            for start in range(0, total_bytes, step_bytes):
                file.seek(self.offset + start)
                rows = np.frombuffer(file.read(min(step_bytes, total_bytes - start)), self.dtype)
                file.seek(self.offset + start)
                file.write(rows.reshape(-1, sample_count, width).swapaxes(1, 2).tobytes())


def write_rows(path: Path, offset: int, row_stride: int, tile: AnyArray) -> None:
    """Write the rows of a tile, `row_stride` bytes apart, into a file that exists.

    Only the writes extend the file: on Windows, concurrent calls of `truncate` each append zeros.
    """
    tile = np.ascontiguousarray(tile)
    byte_runs = tile.reshape(1, -1) if tile[0].nbytes == row_stride else tile
    with open(path, "wb", opener=_open_without_truncating) as file:
        for run_index, byte_run in enumerate(byte_runs):
            file.seek(offset + run_index * row_stride)
            file.write(byte_run.data)


def _open_without_truncating(path: str, flags: int) -> int:
    """Open write-only: with read access, NFS rewrites whole pages over other writers' bytes."""
    return os.open(path, flags & ~(os.O_TRUNC | os.O_CREAT))
