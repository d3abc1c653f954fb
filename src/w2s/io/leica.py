"""Leica LIF. Each series is one uncompressed block, whose XML gives the stride of every axis."""

import xml.etree.ElementTree as xml
from dataclasses import dataclass
from pathlib import Path

import liffile
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.image import Image
from w2s.io import leica_metadata, raw
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import (
    MetadataFields,
    build_image,
    build_pixel_size_fields,
    convert_to_micrometres,
    convert_to_seconds,
)
from w2s.io.skipped_series import report_skipped_series
from w2s.io.wells import number_fields

# By Leica's dimension number. The tiles of a mosaic are stage positions.
_AXIS_LETTERS = {1: "X", 2: "Y", 3: "Z", 4: "T", 5: "λ", 6: "A", 9: "Λ", 10: "R"}
_GRAY_TAG, _BLUE_TAG = "0", "3"


@dataclass(frozen=True)
class _LifAxis:
    letter: str
    size: int
    stride: int
    step: float = 0.0
    unit: str = ""


def read_images(path: Path) -> list[Image]:
    with liffile.LifFile(path) as file:
        images, skipped = [], {}
        for series in file.images:
            if not isinstance(series, liffile.LifImage):
                skipped[series.path] = "FLIM data"
                continue
            letters = "".join(axis.letter for axis in _parse_axes(series.xml_element))
            if "X" in letters and "Y" in letters:
                images.append(_build_series(path, series))
            else:
                skipped[series.path] = f"an {letters} scan, with no XY plane"
    report_skipped_series(path, skipped, remaining_count=len(images))
    return number_fields(images)


def _parse_axes(element: xml.Element) -> list[_LifAxis]:
    axes = []
    for dimension in element.findall("./Data/Image/ImageDescription/Dimensions/*"):
        values = dimension.attrib
        letter, size = _AXIS_LETTERS.get(int(values["DimID"]), "Q"), int(values["NumberOfElements"])
        step = abs(float(values["Length"])) / (size - 1) if size > 1 else 0.0
        axes.append(_LifAxis(letter, size, int(values["BytesInc"]), step, values["Unit"]))
    return axes


def _build_series(path: Path, series: liffile.LifImage) -> Image:
    element, dtype = series.xml_element, series.dtype
    channels = element.findall("./Data/Image/ImageDescription/Channels/*")
    channels.sort(key=lambda channel: int(channel.attrib["BytesInc"]))
    channel_offsets = [int(channel.attrib["BytesInc"]) for channel in channels]
    is_interleaved = channel_offsets[:3] == [
        channel_offsets[0] + n * dtype.itemsize for n in range(3)
    ]
    sample_count = (
        3 if is_interleaved and channels[0].get("ChannelTag", _GRAY_TAG) != _GRAY_TAG else 1
    )
    channel_offsets, is_bgr = (
        channel_offsets[::sample_count],
        channels[0].get("ChannelTag") == _BLUE_TAG and sample_count == 3,
    )

    stored_axes = _parse_axes(element)
    axes_by_letter = {axis.letter: axis for axis in stored_axes}
    frame_axes = [
        axes_by_letter["Y"],
        axes_by_letter["X"],
        _LifAxis("S", sample_count, dtype.itemsize),
    ]
    channel = _LifAxis(
        "C",
        len(channel_offsets),
        channel_offsets[1] - channel_offsets[0] if channel_offsets[1:] else 0,
    )
    leading_axes = [axis for axis in stored_axes if axis.letter not in "YX"]
    leading_axes = sorted([*leading_axes, channel], key=lambda axis: -axis.stride)
    single_channel_axes = [axis for axis in leading_axes + frame_axes if axis is not channel]
    channel_bytes = raw.compute_byte_span(
        [a.size for a in single_channel_axes],
        [a.stride for a in single_channel_axes],
        dtype.itemsize,
    )
    offset = _get_block_offset(path, series, channel_offsets[-1] + channel_bytes)

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        start = offset + sum(
            channel_offsets[i] if axis is channel else i * axis.stride
            for i, axis in zip(index, leading_axes, strict=True)
        )
        all_samples_region = (*region[:2], slice(0, sample_count))
        pixels = raw.read_region(
            path, start, [axis.stride for axis in frame_axes], dtype, all_samples_region
        )
        return (np.flip(pixels, -1) if is_bgr else pixels)[..., region[2]]

    pixels = LazyPixels(
        tuple(axis.size for axis in leading_axes + frame_axes), dtype, 3, read_frame
    )
    letters = "".join(axis.letter for axis in leading_axes + frame_axes)
    return build_image(
        pixels,
        letters,
        parse_calibration_fields(element),
        *leica_metadata.parse_fields(
            element, series.path, channels if sample_count == 1 else [], is_spectral="λ" in letters
        ),
    )


def _get_block_offset(path: Path, series: liffile.LifImage, required_bytes: int) -> int:
    try:
        block = series.memory_block
    except KeyError:
        raise FileFormatError(f"it is truncated: series {series.path!r} has no pixels") from None
    raw.check_file_length(path, block.offset + required_bytes)
    if required_bytes > block.size:
        raise FileFormatError(
            f"its header declares {required_bytes:,} bytes for series {series.path!r}, "
            f"which has {block.size:,}"
        )
    return block.offset


def parse_calibration_fields(element: xml.Element) -> MetadataFields:
    """Return the pixel size, z step and frame interval of the series `element`."""
    axes = {axis.letter: axis for axis in _parse_axes(element)}
    x, y, z, t = (axes.get(letter, _LifAxis(letter, 1, 0)) for letter in "XYZT")
    return {
        **build_pixel_size_fields(
            convert_to_micrometres(x.step, x.unit), convert_to_micrometres(y.step, y.unit)
        ),
        "z_step_um": convert_to_micrometres(z.step, z.unit),
        "frame_interval_s": convert_to_seconds(t.step, t.unit),
    }
