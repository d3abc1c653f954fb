"""Writing OME-Zarr 0.4 with a pyramid: https://ngff.openmicroscopy.org/0.4/.

Chunks are uncompressed until the image is complete, so that several writers can each fill their
part of one chunk.
"""

import errno
import json
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.blocks import get_full_region, get_region_shape
from w2s.core.image import Image
from w2s.io import chunk_cache, ome_xml_writer
from w2s.io.dtypes import convert_dtype
from w2s.io.lazy_pixels import FrameRegion
from w2s.io.metadata import MetadataFields
from w2s.io.ome_zarr_attributes import build_attributes
from w2s.io.stores import ENCODER_THREAD_COUNT, OutputFormat, write_rows

_CHUNK_SIDE = 1024
_MAX_COARSEST_SIDE = 256
# Zstandard is wrapped in Blosc, which more readers support than the plain codec.
_COMPRESSORS: dict[str, dict[str, Any]] = {
    "zstd": {"id": "blosc", "cname": "zstd", "clevel": 2, "shuffle": 1, "blocksize": 0},
    "zlib": {"id": "zlib", "level": 6},
}


@dataclass(frozen=True)
class _PyramidLevel:
    """One array of the pyramid. `size` and `chunk_shape` are (Y, X)."""

    directory: Path
    size: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        """An even split of the plane, since an edge chunk takes its full size on disk."""
        return tuple(math.ceil(side / math.ceil(side / _CHUNK_SIDE)) for side in self.size)

    @property
    def full_region(self) -> FrameRegion:
        return get_full_region(self.size)

    def iterate_chunks(
        self, index: Sequence[int], region: FrameRegion
    ) -> Iterator[tuple[Path, int, int]]:
        """Yield (path, top, left) for each chunk of plane `index` that `region` intersects."""
        height, width = self.chunk_shape
        plane_directory = self.directory.joinpath(*map(str, index))
        for row in range(region[0].start // height, math.ceil(region[0].stop / height)):
            for column in range(region[1].start // width, math.ceil(region[1].stop / width)):
                yield plane_directory / f"{row}/{column}", row * height, column * width

    def write_tile(self, index: Sequence[int], y: int, x: int, tile: AnyArray) -> None:
        (height, width), itemsize = self.chunk_shape, self.dtype.itemsize
        region = (slice(y, y + tile.shape[0]), slice(x, x + tile.shape[1]))
        for chunk_path, top, left in self.iterate_chunks(index, region):
            chunk_path.parent.mkdir(parents=True, exist_ok=True)
            chunk_path.touch()
            overlap = tile[max(top - y, 0) : top - y + height, max(left - x, 0) : left - x + width]
            start = max(y - top, 0) * width + max(x - left, 0)
            write_rows(chunk_path, start * itemsize, width * itemsize, overlap)

    def read_region(self, index: Sequence[int], region: FrameRegion) -> AnyArray:
        out = np.zeros(get_region_shape(region), self.dtype)
        for chunk_path, *origin in self.iterate_chunks(index, region):
            if chunk_path.exists():
                chunk = self._read_chunk(chunk_path)
                chunk_cache.copy_overlap(out, region, origin, self.chunk_shape, chunk.__getitem__)
        return out

    def finalize_chunk(self, chunk_path: Path, compression: str) -> None:
        """Extend a chunk to its full size, and compress it."""
        if not chunk_path.exists():
            return
        if compression == "none":
            os.truncate(chunk_path, math.prod(self.chunk_shape) * self.dtype.itemsize)
        else:
            chunk_path.write_bytes(_encode_chunk(self._read_chunk(chunk_path), compression))

    def _read_chunk(self, chunk_path: Path) -> AnyArray:
        """Read an uncompressed chunk, whose file ends at the last pixel written."""
        chunk = np.zeros(self.chunk_shape, self.dtype)
        with chunk_path.open("rb") as file:
            file.readinto(chunk.data)
        return chunk


def _encode_chunk(chunk: AnyArray, compression: str) -> bytes:
    if compression == "zlib":
        return bytes(imagecodecs.deflate_encode(chunk, _COMPRESSORS["zlib"]["level"]))
    level = _COMPRESSORS["zstd"]["clevel"]
    return bytes(
        imagecodecs.blosc_encode(
            chunk, level, compressor="zstd", shuffle=1, typesize=chunk.itemsize, numthreads=1
        )
    )


@dataclass(frozen=True)
class _PyramidStore:
    """Builds the coarser levels at once for a whole plane, and on finalisation for tiles."""

    directory: Path
    levels: tuple[_PyramidLevel, ...]

    def write_tile(self, index: Sequence[int], y: int, x: int, tile: AnyArray) -> None:
        self.check_directory_exists()
        self.levels[0].write_tile(index, y, x, tile)
        if tile.shape != self.levels[0].size:
            self._get_coarsest_chunk_path(index).unlink(missing_ok=True)
            return
        for level in self.levels[1:]:
            tile = _downsample_plane(tile)
            level.write_tile(index, 0, 0, tile)

    def recover_tile(self, index: Sequence[int], region: FrameRegion) -> AnyArray:
        """The coarser levels of the plane are unverified, so they are marked as missing."""
        self._get_coarsest_chunk_path(index).unlink(missing_ok=True)
        return self.levels[0].read_region(index, region)

    def build_missing_levels(self, index: Sequence[int]) -> None:
        if self._get_coarsest_chunk_path(index).exists():
            return
        for finer_level, level in zip(self.levels, self.levels[1:], strict=False):
            for _, y, x in level.iterate_chunks(index, level.full_region):
                sides = zip((y, x), level.chunk_shape, finer_level.size, strict=True)
                region = tuple(
                    slice(2 * start, min(2 * (start + n), end)) for start, n, end in sides
                )
                level.write_tile(
                    index, y, x, _downsample_plane(finer_level.read_region(index, region))
                )

    def check_directory_exists(self) -> None:
        """Raise if a later run removed `directory`, which chunk writes would recreate."""
        if not (self.directory / ".zgroup").exists():
            raise OSError(
                errno.ENOENT, "its temporary directory was removed, perhaps by another run"
            )

    def _get_coarsest_chunk_path(self, index: Sequence[int]) -> Path:
        """Return the path of the single chunk of the coarsest level, which is written last."""
        return next(self.levels[-1].iterate_chunks(index, self.levels[-1].full_region))[0]


def _downsample_plane(plane: AnyArray) -> AnyArray:
    """Average 2x2 blocks. An odd last row or column is duplicated first."""
    if plane.shape[0] % 2 or plane.shape[1] % 2:
        plane = np.pad(plane, [(0, side % 2) for side in plane.shape], mode="edge")
    with np.errstate(invalid="ignore", over="ignore"):
        rows = np.add(plane[::2], plane[1::2], dtype=np.result_type(plane, np.float32))
        return convert_dtype((rows[:, ::2] + rows[:, 1::2]) / 4, plane.dtype)[0]


def _create_store(path: Path, image: Image, compression: str) -> _PyramidStore:
    leading_shape, dtype = image.data.shape[:-2], image.data.dtype
    levels = [_PyramidLevel(path / "0", image.data.shape[-2:], dtype)]
    while len(levels) < 2 or max(levels[-1].size) > _MAX_COARSEST_SIDE:
        size = tuple(math.ceil(side / 2) for side in levels[-1].size)
        levels.append(_PyramidLevel(path / str(len(levels)), size, dtype))
    for level in levels:
        level.directory.mkdir(parents=True, exist_ok=True)
        array = {
            "zarr_format": 2,
            "shape": [*leading_shape, *level.size],
            "chunks": [*(1 for _ in leading_shape), *level.chunk_shape],
            "dtype": dtype.str,
            "compressor": _COMPRESSORS.get(compression),
            "filters": None,
            "fill_value": 0,
            "order": "C",
            "dimension_separator": "/",
        }
        _write_json(level.directory / ".zarray", array)
    _write_json(path / ".zgroup", {"zarr_format": 2})
    return _PyramidStore(path, tuple(levels))


def _finalize_store(pyramid: _PyramidStore, image: Image, compression: str) -> None:
    leading_shape = image.data.shape[:-2]
    for index in np.ndindex(leading_shape):
        pyramid.build_missing_levels(index)
    middle_planes = [_read_middle_plane(pyramid, image, c) for c in range(image.sizes.get("C", 1))]
    chunks = (
        (level, chunk_path)
        for index in np.ndindex(leading_shape)
        for level in pyramid.levels
        for chunk_path, _, _ in level.iterate_chunks(index, level.full_region)
    )
    with ThreadPoolExecutor(ENCODER_THREAD_COUNT) as pool:
        for _ in pool.map(
            lambda chunk: chunk[0].finalize_chunk(chunk[1], compression),
            chunks,
            buffersize=2 * ENCODER_THREAD_COUNT,
        ):
            pass
    attributes = build_attributes(image, len(pyramid.levels), middle_planes)
    _write_json(pyramid.directory / ".zattrs", attributes)
    pyramid.check_directory_exists()


def _read_middle_plane(pyramid: _PyramidStore, image: Image, channel: int) -> AnyArray:
    """Read the middle plane of `channel` from the coarsest level."""
    index = [channel if axis == "C" else image.sizes[axis] // 2 for axis in image.axes[:-2]]
    return pyramid.levels[-1].read_region(index, pyramid.levels[-1].full_region)


def _write_json(path: Path, document: MetadataFields) -> None:
    path.write_text(json.dumps(document, indent=2), encoding="ascii")


OME_ZARR = OutputFormat(
    "OME-Zarr",
    lambda _: "TCZYX",
    tuple(ome_xml_writer.PIXEL_TYPES),
    ("zstd", "zlib", "none"),
    _create_store,
    _finalize_store,
)
