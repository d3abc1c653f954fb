"""TIFF integrity checks. tifffile only logs corruption, and returns the readable part."""

import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import tifffile

from w2s.io import chunk_cache, raw
from w2s.io.lazy_pixels import MAX_PLANE_COUNT, FileFormatError, check_size_limit

GENERIC_SERIES_KINDS = ("generic", "uniform")
_SPARSE_SERIES_KINDS = ("mmstack", "ndtiff", "scanimage")

_logs_suppressed = ContextVar("logs_suppressed", default=False)
logging.getLogger("tifffile").addFilter(lambda _: not _logs_suppressed.get())


@contextmanager
def suppress_tifffile_logs() -> Iterator[None]:
    """Suppress tifffile's log in this context, since these checks report the failure."""
    token = _logs_suppressed.set(True)
    try:
        yield
    finally:
        _logs_suppressed.reset(token)


def get_page_path(page: Any) -> Path:
    return Path(page.parent.filehandle.path)


def check_directories(tiff: Any) -> None:
    """Reject a file whose first page's tags or whose IFD chain point past its end."""
    if not tiff.pages:
        raise FileFormatError("it is truncated, or contains no image")
    layout, file = tiff.tiff, tiff.filehandle
    file.seek(tiff.pages.first.offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    tag_format = layout.byteorder + ("2xHQQ" if tiff.is_bigtiff else "2xHII")
    for data_type, length, offset in struct.iter_unpack(
        tag_format, file.read(tag_count * layout.tagsize)
    ):
        size = length * struct.calcsize(tifffile.TIFF.DATA_FORMATS.get(data_type, ""))
        if size > layout.offsetsize and offset + size > file.size:
            raw.check_file_length(Path(file.path), offset + size)
    if tiff.is_ome:
        _check_ome_plane_count(tiff)
    if tiff.is_scanimage:  # tifffile computes its page offsets without following the chain.
        return
    last_link_offset = tiff.pages.next_page_offset
    file.seek(last_link_offset or file.size)
    if file.read(layout.offsetsize) != bytes(layout.offsetsize):
        raise FileFormatError(f"it is truncated or damaged after page {len(tiff.pages):,}")


def _check_ome_plane_count(tiff: Any) -> None:
    """Reject more than `MAX_PLANE_COUNT` planes before tifffile allocates a list of them."""
    for element in re.findall(r"<(?:\w+:)?(?:Pixels|TiffData)\s[^>]*>", tiff.ome_metadata):
        sizes = re.findall(r"\b(?:Size[ZCTXY]|PlaneCount|NumPlanes)=[\"'](\d+)", element)
        pixels_per_page = tiff.pages.first.size if "SizeX" in element else 1
        check_size_limit(
            math.prod(map(int, sizes)) // max(pixels_per_page, 1), MAX_PLANE_COUNT, "planes"
        )


def check_pages(pages: list[Any], series: Any) -> None:
    """Reject a series with missing pages or missing pixel data."""
    present_pages = [page for page in pages if page is not None]
    expected_count = series.size // series.keyframe.size
    # Acquisition programs leave gaps where a channel skips planes, or a run was stopped.
    if len(present_pages) < expected_count and series.kind not in _SPARSE_SERIES_KINDS:
        raise FileFormatError(
            f"it has {len(present_pages):,} of the {expected_count:,} planes in its header: "
            "it is truncated, or another file of its set is missing or was renamed"
        )
    for page in present_pages:
        keyframe = page.keyframe
        if series.kind == "mmstack" and not page.offset:
            raise FileFormatError("it is truncated: its index lists planes beyond its end")
        if keyframe.is_final:
            end = page.dataoffsets[0] + keyframe.nbytes
        elif len(page.dataoffsets) < math.prod(keyframe.chunked):
            raise FileFormatError(
                f"it is truncated, or its header declares too large a shape, {keyframe.shape}"
            )
        else:
            chunk_cache.check_chunk_size(math.prod(keyframe.chunks) * keyframe.dtype.itemsize)
            end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
        if end > page.parent.filehandle.size:
            raw.check_file_length(get_page_path(page), end)
