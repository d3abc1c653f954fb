"""PNG: https://www.w3.org/TR/png-3/. A plane can only be decoded whole."""

import json
import logging
import math
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.image import Image
from w2s.io import chunk_cache, metadata, raw
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.stores import OutputFormat, RawStore

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SAMPLE_COUNTS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type; a palette is expanded
_HEADER_END = 33
_RECORD_KEY = b"w2s\0"
_MAX_DEFLATE_RATIO = 1032
_MAX_PRINT_RESOLUTION = 25_000  # dots per metre; most programs default to 72-600 dpi

# Suppress libpng's warnings, such as those about colour profiles. Corrupt data still raises.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def read_images(path: Path) -> list[Image]:
    chunks = list(_read_metadata_chunks(path))
    chunks_by_type = dict(chunks)
    width, height, bit_depth, colour_type = struct.unpack_from(">IIBB", chunks_by_type[b"IHDR"])
    sample_count = _SAMPLE_COUNTS[colour_type] + (b"tRNS" in chunks_by_type and colour_type < 4)
    dtype = np.dtype(np.uint16 if bit_depth == 16 else np.uint8)
    if width * height * bit_depth // 8 > path.stat().st_size * _MAX_DEFLATE_RATIO:
        raise FileFormatError(
            f"its header declares {width:,} x {height:,} pixels, too many for the file size"
        )
    chunk_cache.check_chunk_size(height * width * sample_count * dtype.itemsize)
    shape, cache_key = (height, width, sample_count), object()

    def decode_plane() -> AnyArray:
        return imagecodecs.png_decode(path.read_bytes()).reshape(shape)

    def read_frame(_: FrameIndex, region: FrameRegion) -> AnyArray:
        return chunk_cache.read_cached_chunk(cache_key, decode_plane, region)

    x, y, in_metres = struct.unpack(">IIB", chunks_by_type.get(b"pHYs", bytes(9)))
    texts = [
        text
        for chunk_type, text in chunks
        if chunk_type == b"tEXt" and text.startswith(_RECORD_KEY)
    ]
    record = metadata.parse_record(texts[0].removeprefix(_RECORD_KEY).decode() if texts else None)
    is_calibrated = in_metres and x and y and (x > _MAX_PRINT_RESOLUTION or texts)
    size_fields = metadata.build_pixel_size_fields(1e6 / x, 1e6 / y) if is_calibrated else {}
    alpha_fields = {"alpha_samples": (sample_count - 1,)} if sample_count in (2, 4) else {}
    return [
        metadata.build_image(
            LazyPixels(shape, dtype, 3, read_frame), "YXS", size_fields, record, alpha_fields
        )
    ]


def _read_metadata_chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Yield (type, content) for each chunk other than IDAT, up to IEND."""
    size, chunk_type = path.stat().st_size, b""
    with path.open("rb") as file:
        if file.read(8) != _SIGNATURE:
            raise FileFormatError("it is not a PNG file")
        while chunk_type != b"IEND":
            length, chunk_type = struct.unpack(">I4s", file.read(8).ljust(8, b"\0"))
            end = file.tell() + length + 4
            if end > size:
                raw.check_file_length(path, end)
            if chunk_type != b"IDAT":
                yield chunk_type, file.read(length)
            file.seek(end)


def _create_store(path: Path, image: Image, _: str) -> RawStore:
    path.touch()
    os.truncate(path, math.prod(image.data.shape) * image.data.dtype.itemsize)
    return RawStore(path, 0, image.data.shape, image.data.dtype, image.axes)


def _finalize_store(store: RawStore, image: Image, compression: str) -> None:
    """Replace the raw pixels in `store.path` with their PNG encoding."""
    store.interleave_samples()
    pixels = np.fromfile(store.path, store.dtype).reshape(store.shape)
    encoded = imagecodecs.png_encode(pixels, level=0 if compression == "none" else None)
    metadata_chunks = _encode_chunk(
        b"tEXt", _RECORD_KEY + json.dumps(metadata.build_record(image)).encode()
    )
    if image.pixel_size_um:
        resolution = [round(1e6 / image.pixel_size_um / side) for side in (1, image.pixel_aspect)]
        metadata_chunks += (
            _encode_chunk(b"pHYs", struct.pack(">IIB", *resolution, 1))
            if max(resolution) < 2**31
            else b""
        )
    store.path.write_bytes(bytes(encoded[:_HEADER_END]) + metadata_chunks + encoded[_HEADER_END:])


def _encode_chunk(chunk_type: bytes, content: bytes) -> bytes:
    body = chunk_type + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))


PNG = OutputFormat(
    name="PNG",
    get_axis_order=lambda image: "YXS" if image.sizes.get("S") in (2, 3, 4) else "YX",
    dtypes=("uint8", "uint16"),
    compressions=("zlib", "none"),
    max_plane_bytes=chunk_cache.MAX_CHUNK_BYTES,
    create_store=_create_store,
    finalize_store=_finalize_store,
)
