"""Frames that are stored as independently compressed chunks, strips or tiles."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

from w2s.core.array_types import AnyArray
from w2s.core.errors import UnsupportedFileError
from w2s.io.lazy_pixels import FileFormatError, FrameRegion

MAX_CHUNK_BYTES = 2**30
_MAX_CACHE_BYTES = 96 * 2**20


def check_chunk_size(byte_count: int) -> None:
    """Reject a chunk above `MAX_CHUNK_BYTES`, since a chunk can only be decoded whole."""
    if byte_count > MAX_CHUNK_BYTES:
        raise FileFormatError(
            f"its header declares a compressed block of {byte_count:,} bytes, above the limit of "
            f"{MAX_CHUNK_BYTES:,}. Save the image as a tiled or uncompressed TIFF",
            UnsupportedFileError,
        )


def copy_overlap(
    out: AnyArray,
    region: FrameRegion,
    origin: Sequence[int],
    shape: Sequence[int],
    read_chunk: Callable[[FrameRegion], AnyArray],
) -> None:
    """Copy into `out`, which holds `region`, its overlap with a chunk of `shape` at `origin`."""
    overlap = [
        (max(span.start, start), min(span.stop, start + size))
        for span, start, size in zip(region, origin, shape, strict=True)
    ]
    if all(start < stop for start, stop in overlap):
        destination = (
            slice(a - p.start, b - p.start) for (a, b), p in zip(overlap, region, strict=True)
        )
        source = (slice(a - c, b - c) for (a, b), c in zip(overlap, origin, strict=True))
        out[tuple(destination)] = read_chunk(tuple(source))


class _ChunkCache:
    """An LRU cache of decoded chunks, which adjacent tiles read repeatedly."""

    def __init__(self) -> None:
        self._chunks: OrderedDict[Hashable, AnyArray] = OrderedDict()
        self._byte_count = 0
        # Also held during decoding, so that two threads never decode the same large chunk.
        self._lock = threading.Lock()

    def __call__(
        self, key: Hashable, decode: Callable[[], AnyArray], region: FrameRegion
    ) -> AnyArray:
        """Return `region` of a chunk. The chunk is cached only if `region` does not cover it."""
        with self._lock:
            if key in self._chunks:
                self._chunks.move_to_end(key)
                return self._chunks[key][region]
            while self._byte_count > _MAX_CACHE_BYTES:
                self._byte_count -= self._chunks.popitem(last=False)[1].nbytes
            chunk = decode()
            if chunk[region].size < chunk.size:
                chunk.flags.writeable = False  # makes `LazyPixels.read_ranges` copy it
                self._chunks[key] = chunk
                self._byte_count += chunk.nbytes
            return chunk[region]


read_cached_chunk = _ChunkCache()
