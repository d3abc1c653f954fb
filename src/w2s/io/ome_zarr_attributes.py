"""The attributes of a written OME-Zarr 0.4 image: https://ngff.openmicroscopy.org/0.4/."""

from collections.abc import Sequence

import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.image import Image
from w2s.io import metadata
from w2s.io.metadata import MetadataFields
from w2s.io.placement import compute_edge_px, get_cumulative_scale

_AXIS_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")
_NAMED_COLOURS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


def build_attributes(
    image: Image, level_count: int, sample_planes: Sequence[AnyArray]
) -> MetadataFields:
    """Build `.zattrs`. A plane per channel gives the display range where `image` has none."""
    channels = [
        {
            "label": image.channel_names[channel] if image.channel_names else "",
            "color": _select_colour(image, channel),
            "active": True,
            "window": _build_window(image, channel, plane),
        }
        for channel, plane in enumerate(sample_planes)
    ]
    return {
        "multiscales": [_build_multiscale(image, level_count)],
        "omero": {"version": "0.4", "channels": channels},
        "w2s": metadata.build_record(image),
    }


def _build_multiscale(image: Image, level_count: int) -> MetadataFields:
    """Place the pyramid so that it overlays the image that it was computed from.

    Coordinates are those of pixel centres. Without a position, the first pixel of the original
    image is at 0; without a pixel size, the pixels of that image are the unit.
    """
    upsampling = get_cumulative_scale(image.provenance)
    width = image.pixel_size_um or 1 / upsampling
    steps = {"T": image.frame_interval_s, "Z": image.z_step_um}
    steps |= {"Y": width * image.pixel_aspect, "X": width}
    has_unit = steps | dict.fromkeys("YX", image.pixel_size_um)
    axes = [
        {"name": axis.lower(), "type": _AXIS_TYPES[axis]}
        | ({"unit": "second" if axis == "T" else "micrometer"} if has_unit.get(axis) else {})
        for axis in image.axes
    ]
    edges_px = dict(zip("XY", compute_edge_px(image) or [-upsampling / 2] * 2, strict=True))
    if image.z_position_um and image.z_step_um:
        edges_px["Z"] = image.z_position_um / image.z_step_um - 0.5
    finest_scale = np.array([steps.get(axis) or 1.0 for axis in image.axes])
    edge = finest_scale * [edges_px.get(axis, -0.5) for axis in image.axes]
    datasets = []
    for level in range(level_count):
        scale = finest_scale * [2**level if axis in "YX" else 1 for axis in image.axes]
        transforms = [
            {"type": "scale", "scale": scale.tolist()},
            {"type": "translation", "translation": (edge + scale / 2).tolist()},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    name = image.name or ""
    return {"version": "0.4", "name": name, "axes": axes, "datasets": datasets, "type": "mean"}


def _select_colour(image: Image, channel: int) -> str:
    if colour := image.channel_colours and image.channel_colours[channel]:
        return bytes(colour).hex().upper()
    if image.sizes.get("C", 1) == 1 or (image.transmitted and image.transmitted[channel]):
        return "FFFFFF"
    name = image.channel_names[channel] if image.channel_names else ""
    return _NAMED_COLOURS.get(name, _COLOURS[channel % len(_COLOURS)])


def _build_window(image: Image, channel: int, plane: AnyArray) -> dict[str, float]:
    finite = plane[np.isfinite(plane)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    start, end = map(float, (image.display_ranges and image.display_ranges[channel]) or (low, high))
    return {
        "min": min(low, start, 0.0),
        "max": max(high, 2 * high, end),
        "start": start,
        "end": end,
    }
