"""The subblocks of a CZI file. `czifile` parses the container and decodes compressed pixels.

`czifile.CziImage` is not used, because it needs an open file and loads whole subblocks, while an
uncompressed subblock may exceed the memory of a run.
"""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import czifile
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.errors import UnsupportedFileError
from w2s.io import chunk_cache, raw
from w2s.io.lazy_pixels import FileFormatError, FrameRegion

# Suppress czifile's warnings. The checks here report those that affect the pixels.
logging.getLogger("czifile").addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False, slots=True)
class CziSubBlock:
    """One tile of one plane. Shapes are (Y, X, S), and `start` is keyed by CZI dimension.

    `stored_shape` is smaller than the logical `shape` in Fast Airyscan data, and larger in PALM.
    """

    path: Path
    entry: czifile.CziDirectoryEntryDV
    start: dict[str, int]
    shape: tuple[int, ...]
    stored_shape: tuple[int, ...]

    @property
    def stored_bytes(self) -> int:
        """The size of the stored pixels after decompression."""
        return math.prod(self.stored_shape) * self.entry.dtype.itemsize

    def read_region(self, region: FrameRegion) -> AnyArray:
        """Read a (Y, X) `region` in logical coordinates, with samples in RGB order.

        Stored pixels are repeated or skipped to fit `shape`, as in `czifile`.
        """
        if self.shape == self.stored_shape:
            return self._read_stored_region(region)
        rows, columns = (
            np.arange(span.start, span.stop) * self.stored_shape[axis] // self.shape[axis]
            for axis, span in enumerate(region)
        )
        stored_region = tuple(slice(int(i[0]), int(i[-1]) + 1) for i in (rows, columns))
        return self._read_stored_region(stored_region)[np.ix_(rows - rows[0], columns - columns[0])]

    def read_segment(self, file: czifile.CziFile) -> czifile.CziSubBlockSegmentData:
        """Read the segment header, and check that `file` contains all of the pixel data."""
        segment = self.entry.read_segment_data(file)
        if not isinstance(segment, czifile.CziSubBlockSegmentData):
            raise FileFormatError(
                f"it is damaged: there is no subblock at byte {self.entry.file_position:,}"
            )
        if self.entry.decode is None and segment.data_size < self.stored_bytes:
            raise FileFormatError(
                f"its header declares a tile of shape {self.stored_shape} in only "
                f"{segment.data_size:,} bytes"
            )
        raw.check_file_length(self.path, segment.data_offset + segment.data_size)
        return segment

    def _read_stored_region(self, region: FrameRegion) -> AnyArray:
        sample_count, dtype = self.shape[2], self.entry.dtype
        region = (*region, slice(0, sample_count))
        with self.path.open("rb") as handle, czifile.CziFile(handle) as file:
            segment = self.read_segment(file)
            # Some writers mark a subblock as compressed, but store it uncompressed.
            if self.entry.decode is not None and segment.data_size != self.stored_bytes:
                return chunk_cache.read_cached_chunk(
                    self, lambda: segment.data().reshape(self.stored_shape), region
                )
        strides = raw.compute_c_strides(self.stored_shape, dtype.itemsize)
        pixels = raw.read_region(self.path, segment.data_offset, strides, dtype, region)
        return pixels if sample_count == 1 else pixels[..., [2, 1, 0, 3][:sample_count]]


def read_subblocks(path: Path, file: czifile.CziFile) -> list[CziSubBlock]:
    """Validate `file`, and list its subblocks other than pyramid levels."""
    _check_segments(path, file)
    # `czifile` omits the entries of other file parts, so compare with the stored entry count.
    directory = czifile.CziSegment(file, file.header.directory_position)
    entry_count = int.from_bytes(raw.read_bytes(path, directory.data_offset, 4), "little")
    if file.header.file_part or entry_count != len(file.subblock_directory):
        raise FileFormatError(
            "it is one part of a multi-part CZI file. Save it as a single file in ZEN",
            UnsupportedFileError,
        )
    subblocks = [
        _build_subblock(path, entry)
        for entry in file.filtered_subblock_directory
        if entry.pyramid_type == czifile.CziPyramidType.NONE
    ]
    if subblocks:
        max(subblocks, key=lambda subblock: subblock.entry.file_position).read_segment(file)
        max(subblocks, key=lambda subblock: subblock.stored_bytes).read_segment(file)
    return subblocks


def _check_segments(path: Path, file: czifile.CziFile) -> None:
    """Reject missing or truncated index segments: `czifile` would scan for what remains."""
    header = file.header
    if not header.directory_position:
        raise FileFormatError("it is truncated: it has no subblock directory")
    for segment_id, position in (
        ("ZISRAWDIRECTORY", header.directory_position),
        ("ZISRAWMETADATA", header.metadata_position),
        ("ZISRAWATTDIR", header.attachment_directory_position),
    ):
        if position:
            raw.check_file_length(path, position + 1)
            segment = czifile.CziSegment(file, position)
            if segment.sid != segment_id:
                raise FileFormatError(
                    f"it is damaged: there is no {segment_id} segment at byte {position:,}"
                )
            raw.check_file_length(path, segment.data_offset + segment.used_size)


def _build_subblock(path: Path, entry: czifile.CziDirectoryEntryDV) -> CziSubBlock:
    is_compressed = entry.compression != czifile.CziCompressionType.UNCOMPRESSED
    if entry.pixel_type.name == "UNKNOWN" or (is_compressed and entry.decode is None):
        raise FileFormatError(
            f"its pixel type ({entry.pixel_type.value}) or compression "
            f"({entry.compression.value}) is not supported",
            UnsupportedFileError,
        )
    sizes = dict(zip(entry.dims, entry.shape, strict=True))
    if "Y" not in sizes or any(size > 1 for axis, size in sizes.items() if axis not in "YXS"):
        raise FileFormatError(
            "line scans and subblocks with several planes are not supported", UnsupportedFileError
        )
    subblock = CziSubBlock(
        path,
        entry,
        start=dict(zip(entry.dims, entry.start, strict=True)),
        shape=tuple(sizes[axis] for axis in "YXS"),
        stored_shape=tuple(entry.stored_shape[entry.dims.index(axis)] for axis in "YXS"),
    )
    if is_compressed:
        chunk_cache.check_chunk_size(subblock.stored_bytes)
    return subblock
