"""Nikon ND2. `nd2` reads only the metadata, since it memory-maps the whole file for pixels."""

import math
import re
import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.blocks import get_region_shape
from w2s.core.image import Image
from w2s.io import chunk_cache, lazy_pixels, raw
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import MetadataFields, build_image, build_pixel_size_fields, convert_to_seconds
from w2s.io.pinholes import estimate_disk_pinhole_au
from w2s.io.wells import number_fields, parse_wells

_MAGIC = b"\xda\xce\xbe\x0a"
_MAP_SIGNATURE = b"ND2 CHUNK MAP SIGNATURE 0000001!"
_FRAME_ENTRY = re.compile(rb"ImageDataSeq\|(\d+)!(.{8})", re.DOTALL)
_TIME_STAMP_BYTES = 8
_MAX_LISTED_FRAMES = 10**5  # For one frame's metadata, nd2 enumerates all planned frames.
_TRANSMITTED_MODALITIES = frozenset(
    {"brightfield", "phaseContrast", "diContrast", "transmitDetector"}
)


@dataclass(frozen=True)
class _FrameReader:
    """Reads frames of `shape` (C, Y, X, S) with interleaved channels."""

    path: Path
    frame_offsets: Mapping[int, int]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    def read_region(self, frame_number: int, region: FrameRegion) -> AnyArray:
        start = _locate_chunk(self.path, self.frame_offsets[frame_number])[0] + _TIME_STAMP_BYTES
        return raw.read_region(self.path, start, self.strides, self.dtype, region)

    def decompress_frame(self, frame_number: int) -> AnyArray:
        chunk = raw.read_bytes(
            self.path, *_locate_chunk(self.path, self.frame_offsets[frame_number])
        )
        max_bytes = self.shape[1] * self.strides[1]
        frame = zlib.decompressobj().decompress(chunk[_TIME_STAMP_BYTES:], max_bytes)
        return np.ndarray(self.shape, self.dtype, frame, strides=self.strides)

    def decode_legacy_frame(self, frame_number: int) -> AnyArray:
        with nd2.ND2File(self.path) as file:
            return np.array(file.read_frame(frame_number)).reshape(self.shape)


def read_images(path: Path) -> list[Image]:
    frame_offsets = _read_frame_offsets(path) if raw.read_bytes(path, 0, 4) == _MAGIC else None
    with path.open("rb") as handle, nd2.ND2File(handle) as file:
        loop_sizes = _get_loop_sizes(file)
        pixels = _open_pixels(path, file, frame_offsets, tuple(loop_sizes.values()))
        axes = "".join(loop_sizes).replace("U", "Q") + "CYXS"
        fields = _read_fields(file) | {
            "frame_interval_s": _measure_frame_interval(path, frame_offsets or {}, loop_sizes)
        }
        if "P" not in axes:
            return [build_image(pixels, axes, fields)]
        points = next(
            loop.parameters.points for loop in file.experiment if loop.type == "XYPosLoop"
        )
    axis = axes.index("P")
    wells = parse_wells([point.name for point in points])
    return number_fields(
        build_image(
            pixels.select_index(axis, p),
            axes.replace("P", ""),
            fields,
            {
                "name": points[p].name,
                "position_um": points[p].stagePositionUm[:2],
                "well": wells[p],
            },
        )
        for p in range(pixels.shape[axis])
    )


def _get_loop_sizes(file: nd2.ND2File) -> dict[str, int]:
    """Return the length of each acquisition loop, outermost first."""
    return {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}


def _locate_chunk(path: Path, offset: int) -> tuple[int, int]:
    """Return the offset and length of the content of the chunk at `offset`."""
    magic, name_length, length = struct.unpack("<4sIQ", raw.read_bytes(path, offset, 16))
    if magic != _MAGIC:
        raise FileFormatError(
            f"it is damaged: its index points to byte {offset:,}, where no chunk starts"
        )
    return offset + 16 + name_length, length


def _read_frame_offsets(path: Path) -> dict[int, int]:
    """Map frame numbers to chunk offsets, using the index at the end of the file."""
    trailer = raw.read_bytes(path, max(0, path.stat().st_size - 40), 40)
    if not trailer.startswith(_MAP_SIGNATURE):
        raise FileFormatError("it is truncated: the index at the end of the file is missing")
    index = raw.read_bytes(path, *_locate_chunk(path, int.from_bytes(trailer[32:], "little")))
    return {int(n): int.from_bytes(offset, "little") for n, offset in _FRAME_ENTRY.findall(index)}


def _open_pixels(
    path: Path, file: nd2.ND2File, frame_offsets: dict[int, int] | None, loop_sizes: tuple[int, ...]
) -> LazyPixels:
    channel_count, height, width, sample_count = shape = tuple(
        file.sizes.get(axis, 1) for axis in "CYXS"
    )
    dtype, itemsize = file.dtype, file.dtype.itemsize
    row_bytes = file.attributes.widthBytes or width * channel_count * sample_count * itemsize
    strides = (
        sample_count * itemsize,
        row_bytes,
        channel_count * sample_count * itemsize,
        itemsize,
    )
    frame_reader = _FrameReader(path, frame_offsets or {}, shape, strides, dtype)
    planned_count = math.prod(loop_sizes)
    lazy_pixels.check_size_limit(planned_count, lazy_pixels.MAX_PLANE_COUNT, "planes")
    acquired_frames = (
        range(planned_count)
        if frame_offsets is None
        else [n for n in frame_offsets if n < planned_count]
    )
    if not acquired_frames:
        raise FileFormatError("it contains no frames")
    decode: Callable[[int], AnyArray] | None = None
    if frame_offsets is None or file.attributes.compressionType == "lossless":
        chunk_cache.check_chunk_size(math.prod(shape) * itemsize)
        decode = (
            frame_reader.decompress_frame if frame_offsets else frame_reader.decode_legacy_frame
        )
    else:
        raw.check_file_length(
            path, max(frame_offsets.values()) + raw.compute_byte_span(shape, strides, itemsize)
        )
    cache_key = object()

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        if sample_count != 3 or frame_offsets is None:
            return read_stored_frame(index, region)
        # Colour cameras store blue, green, red.
        return read_stored_frame(index, (*region[:3], slice(0, 3)))[..., ::-1][..., region[3]]

    def read_stored_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        frame_number = lazy_pixels.get_frame_number(index, loop_sizes)
        if frame_offsets and frame_number not in frame_offsets:
            return np.zeros(get_region_shape(region), dtype)
        if decode is None:
            return frame_reader.read_region(frame_number, region)
        return chunk_cache.read_cached_chunk(
            (cache_key, frame_number), partial(decode, frame_number), region
        )

    leading_shape = (
        loop_sizes
        if frame_offsets is None
        else lazy_pixels.get_acquired_shape(acquired_frames, loop_sizes)
    )
    return LazyPixels(
        (*leading_shape, channel_count, height, width, sample_count), dtype, 4, read_frame
    )


def _read_fields(file: nd2.ND2File) -> MetadataFields:
    channels = file.metadata.channels
    if not channels:
        return {}
    volume = channels[0].volume
    x, y, z = (
        size if is_calibrated else None
        for size, is_calibrated in zip(volume.axesCalibration, volume.axesCalibrated, strict=True)
    )
    flags = [set(channel.microscope.modalityFlags) for channel in channels]
    return {
        **build_pixel_size_fields(x, y),
        "z_step_um": z,
        "channel_names": [channel.channel.name for channel in channels],
        "wavelengths_nm": [channel.channel.emissionLambdaNm for channel in channels],
        "transmitted": [f & _TRANSMITTED_MODALITIES and "fluorescence" not in f for f in flags],
        "na": channels[0].microscope.objectiveNumericalAperture,
        "immersion_index": channels[0].microscope.immersionRefractiveIndex,
        "pinholes_au": list(map(_compute_pinhole_au, channels)),
        "position_um": _read_stage_position(file),
        "description": file.text_info.get("description", "").replace("\r\n", "\n").strip(),
        "channel_colours": None if file.is_rgb else [c.channel.color[:3] for c in channels],
        "display_ranges": None if file.is_rgb else _read_display_ranges(file, len(channels)),
    }


def _compute_pinhole_au(channel: Any) -> float | None:
    """The zoom of a spinning disk is optical and lies before its pinholes; a scanner's does not."""
    microscope = channel.microscope
    if not any("confocal" in flag.lower() for flag in microscope.modalityFlags):
        return None
    is_spinning_disk = "spinningDiskConfocal" in microscope.modalityFlags
    zoom = (microscope.zoomMagnification or 1) if is_spinning_disk else 1
    return estimate_disk_pinhole_au(
        microscope.pinholeDiameterUm,
        (microscope.objectiveMagnification or 0) * zoom,
        microscope.objectiveNumericalAperture,
        channel.channel.emissionLambdaNm,
    )


def _read_display_ranges(file: nd2.ND2File, channel_count: int) -> list[tuple[Any, Any] | None]:
    """Read each channel's LUT limits. `nd2` numbers the elements whose names it cannot parse."""
    luts = file.custom_data.get("LUTDataV1_0", {}).get("LutParam", {}).get("CompLutParam", {})
    return [
        (lut.get("MinSrc", lut.get("i0000000000", 0)), high)
        if (high := lut.get("MaxSrc", lut.get("i0000000001")))
        else None
        for lut in (luts.get(f"{index:02d}", {}) for index in range(channel_count))
    ]


def _read_stage_position(file: Any) -> tuple[float, ...] | None:
    if file.is_legacy or math.prod(_get_loop_sizes(file).values()) > _MAX_LISTED_FRAMES:
        return None
    return tuple(file.frame_metadata(0).channels[0].position.stagePositionUm[:2])


def _measure_frame_interval(
    path: Path, frame_offsets: dict[int, int], loop_sizes: dict[str, int]
) -> float | None:
    """Return the mean measured interval in seconds. The planned one is often 'no delay'."""
    if "T" not in loop_sizes or 0 not in frame_offsets:
        return None
    frames_per_time_point = math.prod(list(loop_sizes.values())[list(loop_sizes).index("T") + 1 :])
    last_frame = max(
        n
        for n in frame_offsets
        if n % frames_per_time_point == 0 and n < frames_per_time_point * loop_sizes["T"]
    )
    start, end = (
        struct.unpack(
            "<d", raw.read_bytes(path, _locate_chunk(path, frame_offsets[n])[0], _TIME_STAMP_BYTES)
        )[0]
        for n in (0, last_frame)
    )
    return (
        convert_to_seconds((end - start) * frames_per_time_point / last_frame, "ms")
        if last_frame
        else None
    )
