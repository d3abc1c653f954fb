"""Olympus (Evident) OIR. A plane is a list of uncompressed blocks, in one or several files.

`oirfile` parses the index and the metadata. It only reads whole images, so planes are read here
from its private block map, which the tests compare with its `asarray`.
"""

import struct
import xml.etree.ElementTree as xml
from pathlib import Path
from typing import Any

import numpy as np
import oirfile

from w2s.core.array_types import AnyArray
from w2s.core.errors import UnsupportedFileError
from w2s.core.image import Image
from w2s.io import raw
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import (
    MetadataFields,
    build_image,
    build_pixel_size_fields,
    parse_positive_number,
)
from w2s.io.optics_metadata import get_immersion_index
from w2s.io.pinholes import NOMINAL_PINHOLE_AU

_MAGIC = b"OLYMPUSRAWFORMAT"


def read_images(path: Path) -> list[Image]:
    for part_path in (path, *_list_continuation_files(path)):
        magic, declared_size = struct.unpack("<16s16xQ", raw.read_bytes(part_path, 0, 40))
        if magic != _MAGIC:
            raise FileFormatError(f"{part_path.name} does not have the header of an OIR file")
        raw.check_file_length(part_path, declared_size)
    with oirfile.OirFile(path, squeeze=False) as file:
        if not file.sizes:
            return []
        if file.is_linescan:
            raise FileFormatError("it is a line scan, with no Y axis", UnsupportedFileError)
        channel_ids = file._get_ordered_channel_guids()
        axes = "TλZSYX" if "S" in file.sizes else "TλZCYX"
        pixels = _open_pixels([path, *map(Path, file.companion_files)], file, channel_ids)
        return [build_image(pixels, axes, _read_fields(file, channel_ids))]


def _list_continuation_files(path: Path) -> list[Path]:
    """List `NAME_00001`, `NAME_00002` and so on, which hold the rest of a large acquisition."""
    paths: list[Path] = []
    while (candidate := path.with_name(f"{path.stem}_{len(paths) + 1:05d}")).is_file():
        paths.append(candidate)
    return paths


def _open_pixels(paths: list[Path], file: Any, channel_ids: tuple[str, ...]) -> LazyPixels:
    planes, extents, dtype = file._pixel_map, file._axis_extents, file.dtype
    height, width = file.sizes["Y"], file.sizes["X"]
    row_bytes = width * dtype.itemsize
    file_sizes = [path.stat().st_size for path in paths]
    for blocks in planes.values():
        for file_index, offset, length in blocks:
            if offset + length > file_sizes[file_index]:
                raw.check_file_length(paths[file_index], offset + length)
    if max(sum(block[2] for block in blocks) for blocks in planes.values()) < height * row_bytes:
        raise FileFormatError(
            f"its header declares planes of {height} x {width}, but none is whole"
        )

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        key = (
            *(i + base for i, (base, _) in zip(index, extents, strict=False)),
            channel_ids[index[3]],
        )
        start, stop = region[0].start * row_bytes, region[0].stop * row_bytes
        content, block_start = bytearray(stop - start), 0
        for file_index, offset, length in planes.get(key, ()):
            first, last = max(start, block_start), min(stop, block_start + length)
            if first < last:
                content[first - start : last - start] = raw.read_bytes(
                    paths[file_index], offset + first - block_start, last - first
                )
            block_start += length
        return np.frombuffer(content, dtype).reshape(-1, width)[:, region[1]]

    shape = (*(size for _, size in extents), len(channel_ids), height, width)
    return LazyPixels(shape, dtype, 2, read_frame, files=frozenset(paths))


def _read_fields(file: oirfile.OirFile, channel_ids: tuple[str, ...]) -> MetadataFields:
    scales = file.coord_scales
    document = xml.fromstring(file.xml_metadata.get(oirfile.METADATA.LSMIMAGE, ["<none/>"])[0])
    channels_by_id = {channel.id: channel for channel in file.channels}
    channels = [channels_by_id[key] for key in channel_ids if key in channels_by_id]
    confocal_ids = {
        channel.get("id")
        for channel in document.iterfind(".//{*}channel")
        if parse_positive_number(channel.findtext(".//{*}pinholeDiameter"))
    }
    return {
        **build_pixel_size_fields(scales.get("X"), scales.get("Y")),
        "z_step_um": abs(scales.get("Z", 0)),
        "frame_interval_s": scales.get("T"),
        "channel_names": [channel.name for channel in channels],
        "wavelengths_nm": [
            (c.start_wavelength + c.end_wavelength) / 2
            if c.start_wavelength and c.end_wavelength and file.sizes.get("L", 1) == 1
            else None
            for c in channels
        ],
        "pinholes_au": [NOMINAL_PINHOLE_AU if key in confocal_ids else None for key in channel_ids],
        "na": document.findtext(".//{*}objectiveLens/{*}naValue"),
        "immersion_index": get_immersion_index(
            document.findtext(".//{*}objectiveLens/{*}immersion")
        ),
    }
