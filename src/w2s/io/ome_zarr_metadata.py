"""The `Image` fields in the attributes of an OME-Zarr image, and in bioformats2raw's OME-XML."""

import re
import xml.etree.ElementTree as xml
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from w2s.io import metadata, ome_xml
from w2s.io.containers import ContainerLayout, list_series_paths
from w2s.io.metadata import MetadataFields, convert_to_micrometres
from w2s.io.placement import get_cumulative_scale

_LETTERS_BY_TYPE = {"time": "T", "channel": "C"}


def parse_axes(multiscale: MetadataFields) -> str:
    """Return a letter for each dimension of an entry of "multiscales"; Q for an unknown one."""
    letters = []
    for dimension in _list_dimensions(multiscale):
        name = str(dimension["name"]).upper()
        fallback = _LETTERS_BY_TYPE.get(dimension.get("type", ""), "Q")
        letters.append(name if name in tuple("TCZYX") else fallback)
    return "".join(letters)


def _list_dimensions(multiscale: MetadataFields) -> list[MetadataFields]:
    # Before 0.4, axes were bare names, or always these five.
    return [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]


def parse_fields(
    attributes: MetadataFields, shape: Sequence[int], record: MetadataFields
) -> MetadataFields:
    """Return the fields of an image whose finest array has `shape`. `record` is its w2s record."""
    multiscale = attributes["multiscales"][0]
    axes = parse_axes(multiscale)
    scale, translation = np.ones(len(axes)), np.zeros(len(axes))
    for element in (multiscale["datasets"][0], multiscale):  # in the order that they apply
        for transform in element.get("coordinateTransformations", ()):
            scale *= transform.get("scale", 1)
            translation = translation * transform.get("scale", 1) + transform.get("translation", 0)
    units = [dimension.get("unit") for dimension in _list_dimensions(multiscale)]
    steps = {axis: (step, unit) for axis, step, unit in zip(axes, scale, units, strict=True)}
    x, y, z, t = (steps.get(axis, (None, None)) for axis in "XYZT")
    fields: MetadataFields = {
        **metadata.build_pixel_size_fields(convert_to_micrometres(*x), convert_to_micrometres(*y)),
        "z_step_um": convert_to_micrometres(*z),
        "frame_interval_s": metadata.convert_to_seconds(*t),
        "name": str(multiscale.get("name") or "").strip("/"),
        **_parse_channels(attributes.get("omero", {}).get("channels", ()), bool(record)),
    }
    if "Z" in axes and (z_factor := convert_to_micrometres(1, units[axes.index("Z")])):
        fields["z_position_um"] = float(translation[axes.index("Z")]) * z_factor
    # A translation is the centre of the first pixel. Without one, an image starts half a pixel
    # before 0, and its upsampled results start at the same edge.
    lateral = [axes.index("X"), axes.index("Y")]
    edges_px = (translation / np.where(scale, scale, 1) - 0.5)[lateral]
    is_translated = not np.allclose(edges_px, -get_cumulative_scale(record.get("provenance")) / 2)
    if is_translated and all(
        unit_factors := [convert_to_micrometres(1, units[d]) for d in lateral]
    ):
        centre = (translation + scale * (np.array(shape) - 1) / 2)[lateral] * np.array(unit_factors)
        if not np.allclose(centre, record.get("position_um", np.nan), rtol=1e-12):
            fields["position_um"] = centre.tolist()
    return fields


def _parse_channels(channels: Sequence[MetadataFields], has_record: bool) -> MetadataFields:
    """Parse the "omero" channels. Where w2s wrote them, they may hold only its display defaults."""
    fields: MetadataFields = {"channel_names": [channel.get("label") for channel in channels]}
    if not has_record:
        fields["channel_colours"] = [_parse_colour(channel.get("color")) for channel in channels]
        fields["display_ranges"] = [_parse_window(channel.get("window")) for channel in channels]
    return fields


def _parse_colour(text: Any) -> tuple[int, ...] | None:
    match = re.fullmatch(r"#?([0-9a-fA-F]{6})", str(text))
    return tuple(bytes.fromhex(match[1])) if match else None


def _parse_window(window: MetadataFields | None) -> list[Any] | None:
    limits = [(window or {}).get(key) for key in ("start", "end")]
    return limits if all(isinstance(limit, int | float) for limit in limits) else None


def read_xml_fields(path: Path, layout: ContainerLayout) -> dict[str, MetadataFields]:
    """Return the fields in `OME/METADATA.ome.xml` by image path, or {} if there is no such file.

    The stage positions are omitted: only its translation places an image of an OME-Zarr.
    """
    xml_path = path / "OME" / "METADATA.ome.xml"
    if not xml_path.is_file():
        return {}
    root = xml.fromstring(xml_path.read_bytes())
    for pixels in root.findall("{*}Image/{*}Pixels"):
        # `read_fields` omits the images without this element, and here all are `MetadataOnly`.
        xml.SubElement(pixels, "TiffData")
    images = [
        {**fields, "position_um": None}
        for _, fields in ome_xml.read_fields(xml.tostring(root, encoding="unicode"))
    ]
    series_paths = list_series_paths(path, is_plate=layout.plate is not None)
    if layout.plate is not None and not series_paths:
        by_field = {(fields.get("well"), fields.get("field_index")): fields for fields in images}
        return {m.path: by_field.get((m.well, m.field_index), {}) for m in layout.members}
    return dict(zip(series_paths, images, strict=True)) if len(series_paths) == len(images) else {}
