"""Reading parts of uncompressed arrays from files."""

import math
import operator
from collections.abc import Sequence
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.blocks import get_region_shape
from w2s.io.lazy_pixels import (
    FileFormatError,
    FrameIndex,
    FrameRegion,
    LazyPixels,
)


def compute_c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Return the strides, in bytes, of a C-contiguous array."""
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def check_file_length(path: Path, required_bytes: int) -> None:
    """Raise `FileFormatError` if `path` is shorter than `required_bytes`."""
    if (size := path.stat().st_size) < required_bytes:
        raise FileFormatError(
            f"it is truncated, or its header is invalid: the header requires {required_bytes:,} "
            f"bytes, but {path.name} has {size:,}"
        )


def read_bytes(path: Path, offset: int, count: int) -> bytes:
    check_file_length(path, offset + count)
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(count)


def open_raw_pixels(
    path: Path,
    offset: int,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    frame_ndim: int = 2,
    strides: Sequence[int] | None = None,
) -> LazyPixels:
    """Open the uncompressed array that starts at byte `offset` of `path`."""
    byte_strides = strides or compute_c_strides(shape, dtype.itemsize)
    check_file_length(path, offset + compute_byte_span(shape, byte_strides, dtype.itemsize))

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        start = offset + sum(map(operator.mul, index, byte_strides, strict=False))
        return read_region(path, start, byte_strides[-frame_ndim:], dtype, region)

    return LazyPixels(tuple(shape), dtype, frame_ndim, read_frame)


def read_region(
    path: Path, offset: int, strides: Sequence[int], dtype: np.dtype[Any], region: FrameRegion
) -> AnyArray:
    """Read `region` of an uncompressed array.

    A memory map would count towards the process's memory, and crash it if the file shrank.
    """
    out = np.empty(get_region_shape(region), dtype)
    region_offset = sum(part.start * stride for part, stride in zip(region, strides, strict=True))
    with path.open("rb") as file:
        _read_into_array(out, file, offset + region_offset, strides)
    return out


def compute_byte_span(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    """Return the number of bytes from the start of an array to the end of its last pixel."""
    return itemsize + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


def _read_into_array(
    out: AnyArray, file: BufferedReader, offset: int, strides: Sequence[int]
) -> None:
    """Read the byte range that spans `out`. A long or sparse range is split recursively."""
    length = compute_byte_span(out.shape, strides, out.itemsize)
    is_contiguous = out.flags.c_contiguous and out.strides == tuple(strides)
    if not is_contiguous and length > min(2**22, max(2**18, 4 * out.nbytes)):
        axis = max(range(out.ndim), key=lambda axis: strides[axis] * (out.shape[axis] > 1))
        half = out.shape[axis] // 2
        leading_slices = (slice(None),) * axis
        _read_into_array(out[(*leading_slices, slice(half))], file, offset, strides)
        _read_into_array(
            out[(*leading_slices, slice(half, None))], file, offset + half * strides[axis], strides
        )
        return
    file.seek(offset)
    buffer = out if is_contiguous else np.empty(length, np.uint8)
    if file.readinto(buffer.data) < length:
        raise FileFormatError("it is truncated: it ends within its pixels")
    if not is_contiguous:
        out[...] = np.ndarray(out.shape, out.dtype, buffer, strides=tuple(strides))
