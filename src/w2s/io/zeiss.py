"""Zeiss CZI: one image per scene, whose planes are mosaics of subblocks."""

import math
import re
import xml.etree.ElementTree as xml
from collections import defaultdict
from functools import partial
from pathlib import Path

import czifile
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.blocks import get_region_shape
from w2s.core.errors import UnsupportedFileError
from w2s.core.image import Image
from w2s.io import chunk_cache, metadata
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import MetadataFields, convert_to_micrometres
from w2s.io.optics_metadata import get_immersion_index
from w2s.io.wells import number_fields, parse_well
from w2s.io.zeiss_subblocks import CziSubBlock, read_subblocks

# CZI dimensions and their w2s axes: block, view, illumination, rotation (angle), phase, time,
# channel and depth.
_AXES = dict(zip("BVIRHTCZ", "BVLAPTCZ", strict=True))
_IMAGE_XPATH = "./Metadata/Information/Image"
_CHANNEL_XPATH = f"{_IMAGE_XPATH}/Dimensions/Channels/Channel"
_COLOUR = re.compile(r"#(?:[0-9A-F]{2})?([0-9A-F]{6})", re.IGNORECASE)


def read_images(path: Path) -> list[Image]:
    with path.open("rb") as handle, czifile.CziFile(handle) as file:
        scenes = defaultdict(list)
        for subblock in read_subblocks(path, file):
            scenes[max(subblock.entry.scene_index, 0)].append(subblock)
        # Without a metadata position, `czifile` would scan every segment.
        text = file.metadata().rstrip("\0") if file.header.metadata_position else ""
        document = xml.fromstring(text or "<none/>")
        images = []
        for scene_index, subblocks in sorted(scenes.items()):
            _reject_raw_airyscan(document, subblocks)
            pixels = _open_pixels(subblocks)
            fields = {
                **_parse_calibration_fields(document),
                **_parse_channel_fields(document, _list_indices(subblocks, "C")),
                **_parse_display_fields(document, _list_indices(subblocks, "C"), pixels),
                **_parse_scene_fields(document, scene_index, include_name=len(scenes) > 1),
                "frame_interval_s": _read_frame_interval(
                    file, document, _list_indices(subblocks, "T")
                ),
                # Bgra32 is the only pixel type with four samples.
                "alpha_samples": (3,) if pixels.shape[-1] == 4 else (),
            }
            images.append(metadata.build_image(pixels, "".join(_AXES.values()) + "YXS", fields))
    return number_fields(images)


def _list_indices(subblocks: list[CziSubBlock], dimension: str) -> list[int]:
    return sorted({subblock.start.get(dimension, 0) for subblock in subblocks})


def _reject_raw_airyscan(document: xml.Element, subblocks: list[CziSubBlock]) -> None:
    """Raw Airyscan data has its detector elements along H, which otherwise holds SIM phases."""
    element_count = len(_list_indices(subblocks, "H"))
    channel_types = [e.text or "" for e in document.findall(f"{_CHANNEL_XPATH}/ChannelType")]
    if element_count > 1 and any(name.lower().startswith("airyscan") for name in channel_types):
        raise FileFormatError(
            f"it is raw Airyscan data, with {element_count} detector elements. Run Airyscan "
            "Processing in ZEN, and open the result",
            UnsupportedFileError,
        )


def _open_pixels(subblocks: list[CziSubBlock]) -> LazyPixels:
    axis_indices = [_list_indices(subblocks, dimension) for dimension in _AXES]
    planes = defaultdict(list)
    # Later tiles overwrite earlier ones: full resolution wins, then the higher mosaic index.
    for tile in sorted(subblocks, key=lambda s: (not s.entry.is_pyramid, s.entry.mosaic_index)):
        planes[tuple(tile.start.get(dimension, 0) for dimension in _AXES)].append(tile)
    top, left = (min(tile.start[axis] for tile in subblocks) for axis in "YX")
    height = max(tile.start["Y"] + tile.shape[0] for tile in subblocks) - top
    width = max(tile.start["X"] + tile.shape[1] for tile in subblocks) - left
    sample_count = max(tile.shape[2] for tile in subblocks)
    dtype = np.result_type(*{tile.entry.dtype for tile in subblocks})

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        out = np.zeros(get_region_shape(region), dtype)
        plane_key = tuple(indices[i] for indices, i in zip(axis_indices, index, strict=True))
        for tile in planes.get(plane_key, ()):
            origin = (tile.start["Y"] - top, tile.start["X"] - left)
            read_tile = partial(_read_samples, tile, region[2])
            chunk_cache.copy_overlap(out, region[:2], origin, tile.shape[:2], read_tile)
        return out

    return LazyPixels((*map(len, axis_indices), height, width, sample_count), dtype, 3, read_frame)


def _read_samples(subblock: CziSubBlock, samples: slice, region: FrameRegion) -> AnyArray:
    """Read `samples` of `region`. A greyscale subblock is broadcast to every sample."""
    pixels = subblock.read_region(region)
    return pixels[..., samples] if subblock.shape[2] > 1 else pixels


def _parse_calibration_fields(document: xml.Element) -> MetadataFields:
    x, y, z = (
        convert_to_micrometres(
            document.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value"), "m"
        )
        for axis in "XYZ"
    )
    objective = _find_objective(document)
    notes = (
        document.findtext(f"./Metadata/Information/Document/{tag}", "").strip()
        for tag in ("Description", "Comment")
    )
    return {
        **metadata.build_pixel_size_fields(x, y),
        "z_step_um": z,
        "na": objective.findtext("LensNA"),
        "immersion_index": document.findtext(f"{_IMAGE_XPATH}/ObjectiveSettings/RefractiveIndex")
        or objective.findtext("ImmersionRefractiveIndex")
        or get_immersion_index(objective.findtext("Immersion")),
        "description": "\n".join(filter(None, notes)),
    }


def _find_objective(document: xml.Element) -> xml.Element:
    """Return the only objective, the one that `ObjectiveRef` selects, or an empty element."""
    objectives = document.findall("./Metadata/Information/Instrument/Objectives/Objective")
    reference = document.find(f"{_IMAGE_XPATH}/ObjectiveSettings/ObjectiveRef")
    if len(objectives) > 1 and reference is not None:
        objectives = [element for element in objectives if element.get("Id") == reference.get("Id")]
    return objectives[0] if len(objectives) == 1 else xml.Element("Objective")


def _parse_channel_fields(document: xml.Element, channel_indices: list[int]) -> MetadataFields:
    channels = _select_elements(document, _CHANNEL_XPATH, channel_indices)
    return {
        "channel_names": [channel.get("Name") for channel in channels],
        "wavelengths_nm": [channel.findtext("EmissionWavelength") for channel in channels],
        "transmitted": [
            channel.findtext("IlluminationType") == "Transmitted"
            or channel.findtext("ContrastMethod") in metadata.TRANSMITTED_CONTRASTS
            for channel in channels
        ],
        "pinholes_au": [channel.findtext("PinholeSizeAiry") for channel in channels],
    }


def _select_elements(document: xml.Element, xpath: str, indices: list[int]) -> list[xml.Element]:
    elements = document.findall(xpath)
    return [elements[index] for index in indices if 0 <= index < len(elements)]


def _parse_display_fields(
    document: xml.Element, channel_indices: list[int], pixels: LazyPixels
) -> MetadataFields:
    """Read colours (#RRGGBB or #AARRGGBB) and ranges, which are fractions of the type's range."""
    xpath = "./Metadata/DisplaySetting/Channels/Channel"
    channels = _select_elements(document, xpath, channel_indices)
    colours = [_COLOUR.fullmatch(channel.findtext("Color", "")) for channel in channels]
    max_value = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else math.nan
    return {
        "channel_colours": [
            bytes.fromhex(colour[1]) if colour and pixels.shape[-1] == 1 else None
            for colour in colours
        ],
        "display_ranges": [
            [float(channel.findtext(tag) or 0) * max_value for tag in ("Low", "High")]
            for channel in channels
        ],
    }


def _read_frame_interval(
    file: czifile.CziFile, document: xml.Element, time_indices: list[int]
) -> float | None:
    """Return seconds per frame: the stated increment, else the mean of offsets or timestamps."""
    if len(time_indices) < 2:
        return None
    positions_xpath = f"{_IMAGE_XPATH}/Dimensions/T/Positions"
    increment = document.findtext(f"{positions_xpath}/Interval/Increment")
    if interval_s := metadata.parse_positive_number(increment):
        return interval_s
    first, last = time_indices[0], time_indices[-1]
    times_s: list[str] | AnyArray = document.findtext(f"{positions_xpath}/List/Offsets", "").split()
    if len(times_s) <= last and file.header.attachment_directory_position:
        times_s = [] if file.timestamps is None else file.timestamps
    if first < 0 or len(times_s) <= last:
        return None
    return (float(times_s[last]) - float(times_s[first])) / (len(time_indices) - 1)


def _parse_scene_fields(
    document: xml.Element, scene_index: int, *, include_name: bool
) -> MetadataFields:
    matches = document.findall(f"{_IMAGE_XPATH}//Scenes/Scene[@Index='{scene_index}']")
    scene = matches[0] if matches else xml.Element("Scene")
    centre = scene.findtext("CenterPosition", "").split(",")
    positions = [(p.get("X"), p.get("Y")) for p in scene.findall("./Positions/Position")]
    shape = scene.find("Shape")
    return {
        "well": parse_well(scene.findtext("ArrayName") if shape is None else shape.get("Name")),
        "name": scene.get("Name", f"scene {scene_index}") if include_name else None,
        "position_um": centre if len(centre) == 2 else next(iter(positions), None),
    }
