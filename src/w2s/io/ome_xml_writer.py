"""Writing OME-XML: https://www.openmicroscopy.org/Schemas/OME/2016-06/."""

import json
import re
import xml.etree.ElementTree as xml
from typing import Any

from w2s.core.image import Image
from w2s.io import metadata
from w2s.io.ome_xml import RECORD_NAMESPACE, sanitize_lines, sanitize_text

_WELL_NAME = re.compile(r"([A-Z]{1,2})(\d{1,3})")
PIXEL_TYPES = {
    **{name: name for name in ("int8", "int16", "int32", "uint8", "uint16", "uint32")},
    **{"float32": "float", "float64": "double"},
}
_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"


def build_xml(image: Image) -> bytes:
    """Build the UTF-8 XML for an image whose planes are the pages of one file, in order.

    It has no numeric character references. Bio-Formats replaces the "&" of each with a space, so
    `&#181;m` becomes an invalid unit and the file opens as a plain TIFF.
    """
    root = xml.Element("OME", xmlns=_SCHEMA, Creator="w2s")
    _add_plate(root, image)
    has_objective = image.na or image.immersion_index
    if has_objective:
        instrument = _add_element(root, "Instrument", ID="Instrument:0")
        _add_element(instrument, "Objective", ID="Objective:0", LensNA=image.na)
    element = _add_element(root, "Image", ID="Image:0", Name=image.name)
    if image.description:
        _add_element(element, "Description").text = sanitize_lines(image.description)
    if has_objective:
        _add_element(element, "InstrumentRef", ID="Instrument:0")
        _add_element(
            element, "ObjectiveSettings", ID="Objective:0", RefractiveIndex=image.immersion_index
        )
    if image.position_um:
        x, y = image.position_um
        _add_element(element, "StageLabel", Name="stage", X=x, XUnit="µm", Y=y, YUnit="µm")
    _add_pixels(element, image)
    _add_element(element, "AnnotationRef", ID="Annotation:0")
    annotations = _add_element(root, "StructuredAnnotations")
    comment = _add_element(
        annotations, "CommentAnnotation", ID="Annotation:0", Namespace=RECORD_NAMESPACE
    )
    _add_element(comment, "Value").text = json.dumps(metadata.build_record(image))
    return b'<?xml version="1.0" encoding="UTF-8"?>' + xml.tostring(root, "unicode").encode()


def _add_plate(root: xml.Element, image: Image) -> None:
    if not (match := _WELL_NAME.fullmatch(image.well or "")) or not int(match[2]):
        return
    row = sum(26**i * (ord(letter) - ord("A") + 1) for i, letter in enumerate(match[1][::-1]))
    plate = _add_element(
        root, "Plate", ID="Plate:0", RowNamingConvention="letter", ColumnNamingConvention="number"
    )
    well = _add_element(plate, "Well", ID="Well:0", Row=row - 1, Column=int(match[2]) - 1)
    sample = _add_element(well, "WellSample", ID="WellSample:0", Index=image.field_index or 0)
    _add_element(sample, "ImageRef", ID="Image:0")


def _pack_colour(colour: tuple[int, int, int] | None) -> int | None:
    """Return a `Color`, which is opaque RGBA as a signed 32-bit integer."""
    return int.from_bytes((*colour, 255), signed=True) if colour else None


def _add_pixels(parent: xml.Element, image: Image) -> None:
    sizes = dict.fromkeys("TZCS", 1) | image.sizes
    order = [axis for axis in reversed(image.axes) if axis in "TZC"]
    pixels = _add_element(
        parent,
        "Pixels",
        ID="Pixels:0",
        DimensionOrder="XY" + "".join(dict.fromkeys([*order, *"CZT"])),
        Type=PIXEL_TYPES[image.data.dtype.name],
        **{f"Size{axis}": sizes[axis] for axis in "XYZT"},
        SizeC=sizes["C"] * sizes["S"],
        Interleaved="true" if sizes["S"] > 1 else None,
        PhysicalSizeX=image.pixel_size_um,
        PhysicalSizeY=image.pixel_size_um and image.pixel_size_um * image.pixel_aspect,
        PhysicalSizeZ=image.z_step_um,
        TimeIncrement=image.frame_interval_s,
        **{f"PhysicalSize{axis}Unit": "µm" for axis in "XY" if image.pixel_size_um},
        PhysicalSizeZUnit="µm" if image.z_step_um else None,
        TimeIncrementUnit="s" if image.frame_interval_s else None,
    )
    for c in range(sizes["C"]):
        _add_element(
            pixels,
            "Channel",
            ID=f"Channel:0:{c}",
            SamplesPerPixel=sizes["S"],
            Name=image.channel_names and image.channel_names[c],
            Color=_pack_colour(image.channel_colours[c] if image.channel_colours else None),
            EmissionWavelength=image.wavelengths_nm and image.wavelengths_nm[c],
            IlluminationType="Transmitted" if image.transmitted and image.transmitted[c] else None,
        )
    _add_element(pixels, "TiffData", IFD=0, PlaneCount=sizes["T"] * sizes["Z"] * sizes["C"])
    if image.position_um:  # Stitching programs read this position, not the `StageLabel`.
        x, y = image.position_um
        position = {"PositionX": x, "PositionXUnit": "µm", "PositionY": y, "PositionYUnit": "µm"}
        _add_element(pixels, "Plane", TheZ=0, TheT=0, TheC=0, **position)


def _add_element(parent: xml.Element, tag: str, **values: Any) -> xml.Element:
    attributes = {k: sanitize_text(v) for k, v in values.items() if v is not None}
    return xml.SubElement(parent, tag, attributes)
