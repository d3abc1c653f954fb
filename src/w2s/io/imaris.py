"""Imaris 5.5 and later: an HDF5 file with a padded ZYX dataset per time point and channel."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py

from w2s.core.array_types import AnyArray
from w2s.core.image import Image
from w2s.io import hdf5_datasets
from w2s.io.hdf5_datasets import get_member, read_text_attribute
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import (
    MetadataFields,
    build_image,
    build_pixel_size_fields,
    convert_to_micrometres,
)
from w2s.io.pinholes import NOMINAL_PINHOLE_AU

_NUMBER = re.compile(r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?")
_PLACEHOLDER = re.compile(r"\(\w+ not specified\)")


def read_images(path: Path) -> list[Image]:
    with h5py.File(path, "r") as file:
        # Further images are in DataSet1 and DataSetInfo1, and so on.
        matches = filter(None, (re.fullmatch(r"DataSet(\d*)", name) for name in file))
        suffixes = sorted((match[1] for match in matches), key=lambda suffix: int(suffix or 0))
        if not suffixes:
            raise FileFormatError("it is an HDF5 file without the group DataSet of Imaris")
        return [_open_image(path, file, suffix) for suffix in suffixes]


def _open_image(path: Path, file: Any, suffix: str) -> Image:
    level_name = f"DataSet{suffix}/ResolutionLevel 0"
    time_count = _count_members(get_member(file, level_name), "TimePoint ")
    channel_count = _count_members(get_member(file, f"{level_name}/TimePoint 0"), "Channel ")
    first_name = f"{level_name}/TimePoint 0/Channel 0"
    dataset = get_member(file, f"{first_name}/Data")
    hdf5_datasets.check_storage(dataset)
    info = get_member(file, f"DataSetInfo{suffix}")
    image_info, first_channel = _get_section(info, "Image"), get_member(file, first_name)
    shape = tuple(
        int(
            read_text_attribute(first_channel, f"ImageSize{axis}")
            or read_text_attribute(image_info, axis)
        )
        for axis in "ZYX"
    )
    if any(size > stored_size for size, stored_size in zip(shape, dataset.shape, strict=True)):
        raise FileFormatError(f"its header declares the shape {shape}, but it has {dataset.shape}")
    cache_key = object()

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        t, c, z = index
        name = f"{level_name}/TimePoint {t}/Channel {c}/Data"
        pixels = hdf5_datasets.read_region(path, name, (slice(z, z + 1), *region), cache_key)
        return pixels.reshape(pixels.shape[1:])

    channels = [_get_section(info, f"Channel {index}") for index in range(channel_count)]
    is_confocal = "confocal" in read_text_attribute(image_info, "MicroscopeMode").lower()
    fields = {
        **_read_geometry(image_info, shape),
        **_read_channel_fields(channels),
        "na": _read_number(image_info, "NumericalAperture"),
        "pinholes_au": [
            NOMINAL_PINHOLE_AU if is_confocal or _read_number(channel, "LSMPinhole") else None
            for channel in channels
        ],
        "description": _read_text(image_info, "Description"),
        "frame_interval_s": _read_frame_interval(_get_section(info, "TimeInfo"), time_count),
    }
    pixels = LazyPixels((time_count, channel_count, *shape), dataset.dtype, 2, read_frame)
    return build_image(pixels, "TCZYX", fields)


def _count_members(group: Any, prefix: str) -> int:
    return sum(name.startswith(prefix) for name in group)


def _get_section(info: Any, name: str) -> Any:
    return None if info is None else get_member(info, name)


def _read_text(section: Any, name: str) -> str:
    return _PLACEHOLDER.sub("", read_text_attribute(section, name))


def _read_numbers(section: Any, name: str) -> list[float]:
    return list(map(float, _NUMBER.findall(read_text_attribute(section, name))))


def _read_number(section: Any, name: str) -> float | None:
    return next(iter(_read_numbers(section, name)), None)


def _read_geometry(section: Any, shape: tuple[int, ...]) -> MetadataFields:
    """Derive the voxel size and the centre from the extents, which are the outer voxel edges."""
    unit_um = convert_to_micrometres(1, read_text_attribute(section, "Unit") or "um")
    lows, highs = (
        [value for axis in range(3) for value in _read_numbers(section, f"{name}{axis}")]
        for name in ("ExtMin", "ExtMax")
    )
    if not unit_um or len(lows) != 3 or len(highs) != 3:
        return {}
    x, y, z = (
        abs(high - low) * unit_um / size
        for low, high, size in zip(lows, highs, shape[::-1], strict=True)
    )
    # Extents that start within a pixel of 0 carry no stage position.
    has_position = abs(lows[0]) * unit_um > x or abs(lows[1]) * unit_um > y
    centre_um = [(lows[axis] + highs[axis]) / 2 * unit_um for axis in range(2)]
    return {
        **build_pixel_size_fields(x, y),
        "z_step_um": z,
        "position_um": centre_um if has_position else None,
    }


def _read_channel_fields(channels: list[Any]) -> MetadataFields:
    colours, ranges = (
        [_read_numbers(c, name) for c in channels] for name in ("Color", "ColorRange")
    )
    # The emission is one wavelength or a band, such as "500-550 nm".
    bands = [[abs(n) for n in _read_numbers(c, "LSMEmissionWavelength")] for c in channels]
    return {
        "channel_names": [_read_text(channel, "Name") for channel in channels],
        "wavelengths_nm": [sum(band) / len(band) if band else None for band in bands],
        "channel_colours": [
            [round(255 * value) for value in colour] if len(colour) == 3 else None
            for colour in colours
        ],
        "display_ranges": [limits if len(limits) == 2 else None for limits in ranges],
        "immersion_index": _read_number(channels[0], "RefractionIndexImmersion"),
    }


def _read_frame_interval(section: Any, time_count: int) -> float | None:
    try:
        start, end = (
            datetime.fromisoformat(read_text_attribute(section, f"TimePoint{number}"))
            for number in (1, time_count)
        )
    except ValueError:
        return None
    return (end - start).total_seconds() / max(time_count - 1, 1)
