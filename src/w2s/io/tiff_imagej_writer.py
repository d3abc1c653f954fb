"""The metadata of a written ImageJ TIFF, in the form that tifffile takes."""

import json
import math
from typing import Any

import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.image import Image
from w2s.io import metadata
from w2s.io.metadata import MetadataFields
from w2s.io.placement import compute_edge_px
from w2s.io.tiff_imagej import INT16_OFFSET, RECORD_PREFIX

_MAX_COMPOSITE_CHANNELS = 7
_WHITE = (255, 255, 255)
_COLOR_MAP_TAG = 320


def build_metadata(image: Image) -> MetadataFields:
    """Build the entries of the image description and of the IJMetadata tag."""
    channel_count = image.sizes.get("C", 1)
    is_composite = 1 < channel_count <= _MAX_COMPOSITE_CHANNELS and "S" not in image.axes
    plane_count = math.prod(size for axis, size in image.sizes.items() if axis in "TZ")
    labels = image.plane_labels or tuple(image.channel_names or ()) * plane_count
    info = RECORD_PREFIX + json.dumps(metadata.build_record(image))
    edge_x, edge_y = compute_edge_px(image) or (0, 0)
    fields = {
        "axes": "TZCYXS",
        "unit": "um" if image.pixel_size_um else None,
        "spacing": image.z_step_um,
        "zunit": "um" if image.z_step_um and not image.pixel_size_um else None,
        "finterval": image.frame_interval_s,
        "xorigin": -edge_x,
        "yorigin": -edge_y,
        "mode": "composite" if is_composite else None,
        "Labels": list(map(_replace_surrogates, labels)),
        "Info": _replace_surrogates("\n".join(filter(None, (info, image.description)))),
    }
    display_fields = {} if "S" in image.axes else _build_display_fields(image)
    return {key: value for key, value in fields.items() if value} | display_fields


def _replace_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()


def _build_display_fields(image: Image) -> MetadataFields:
    fields: MetadataFields = {}
    has_channels = image.sizes.get("C", 1) > 1
    if image.display_ranges and all(image.display_ranges):
        offset = INT16_OFFSET if image.data.dtype == np.int16 else 0
        limits = (np.array(image.display_ranges, float).ravel() + offset).tolist()
        fields |= {"min": limits[0], "max": limits[1]} | (
            {"Ranges": limits} if has_channels else {}
        )
    if image.channel_colours and has_channels:
        fields["LUTs"] = [_build_ramp(colour or _WHITE) for colour in image.channel_colours]
    return fields


def build_extra_tags(image: Image) -> list[tuple[Any, ...]]:
    """Build the ColorMap tag, from which ImageJ takes the colour of a single channel."""
    colours = image.channel_colours or ()
    if len(colours) != 1 or colours[0] in (None, _WHITE) or "S" in image.axes:
        return []
    table = _build_ramp(colours[0] or _WHITE).astype(np.uint16) * 257
    return [(_COLOR_MAP_TAG, "H", table.size, table.ravel().tolist(), False)]


def _build_ramp(colour: tuple[int, int, int]) -> AnyArray:
    return np.rint(np.outer(colour, np.linspace(0, 1, 256))).astype(np.uint8)
