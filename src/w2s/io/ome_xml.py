"""Reading OME-XML, the metadata of OME-TIFF: https://ome-model.readthedocs.io/en/stable/ome-tiff/."""

import math
import re
import xml.etree.ElementTree as xml
from pathlib import PureWindowsPath

from w2s.io import metadata
from w2s.io.metadata import MetadataFields, convert_to_micrometres
from w2s.io.optics_metadata import get_immersion_index
from w2s.io.pinholes import NOMINAL_PINHOLE_AU, estimate_disk_pinhole_au
from w2s.io.wells import format_well

_CONFOCAL_MODES = ("LaserScanningConfocalMicroscopy", "SlitScanConfocal", "SweptFieldConfocal")
RECORD_NAMESPACE = "w2s/record"
# Characters that XML forbids, or that an attribute can hold only as a character reference.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def read_fields(text: str) -> list[list[MetadataFields]]:
    """Return [w2s record fields, OME fields] for each image that has a `TiffData` element."""
    root = xml.fromstring(text)
    images = root.findall("{*}Image")
    elements_by_id = {
        e.get("ID"): e
        for tag in ("Instrument", "CommentAnnotation")
        for e in _find_descendants(root, tag)
    }
    wells = _parse_wells(root)
    return [
        _parse_image_fields(image, elements_by_id, wells.get(image.get("ID"), {}))
        for image in images
        if _find_descendants(image, "TiffData")
    ]


def get_metadata_file_name(text: str) -> str:
    """Return the name of the file with the full XML, or "" if `text` is the full XML."""
    binary_only_elements = _find_descendants(xml.fromstring(text), "BinaryOnly")
    return (
        PureWindowsPath(binary_only_elements[0].get("MetadataFile", "")).name
        if binary_only_elements
        else ""
    )


def remove_file_name(text: str) -> str | None:
    """Return the XML without its file name, for a renamed file; None for a multi-file set."""
    root = xml.fromstring(text)
    if len({uuid.get("FileName") for uuid in _find_descendants(root, "UUID")}) != 1:
        return None
    for data in _find_descendants(root, "TiffData"):
        del data[:]
    return xml.tostring(root, encoding="unicode")


def _find_descendants(element: xml.Element, tag: str) -> list[xml.Element]:
    return element.findall(f".//{{*}}{tag}")


def _parse_image_fields(
    image: xml.Element, elements_by_id: dict[str | None, xml.Element], well_fields: MetadataFields
) -> list[MetadataFields]:
    pixels, channels = _find_descendants(image, "Pixels")[0], _find_descendants(image, "Channel")
    references = _find_descendants(image, "InstrumentRef") + _find_descendants(
        image, "AnnotationRef"
    )
    linked_elements = [
        elements_by_id[ref.get("ID")] for ref in references if ref.get("ID") in elements_by_id
    ]
    records = [
        e.findtext("{*}Value") for e in linked_elements if e.get("Namespace") == RECORD_NAMESPACE
    ]
    wavelengths = [_parse_length_um(channel, "EmissionWavelength", "nm") for channel in channels]
    settings = next(image.iterfind("{*}ObjectiveSettings"), xml.Element("ObjectiveSettings"))
    objective = _find_objective(settings, linked_elements)
    ome_fields = {
        **well_fields,
        **metadata.build_pixel_size_fields(
            _parse_length_um(pixels, "PhysicalSizeX"), _parse_length_um(pixels, "PhysicalSizeY")
        ),
        "z_step_um": _parse_length_um(pixels, "PhysicalSizeZ"),
        "frame_interval_s": _parse_frame_interval(pixels),
        "name": image.get("Name"),
        "channel_names": [channel.get("Name") or channel.get("Fluor") for channel in channels],
        "wavelengths_nm": [um and round(um * 1000, 6) for um in wavelengths],
        "transmitted": [
            channel.get("IlluminationType") == "Transmitted"
            or channel.get("ContrastMethod") in metadata.TRANSMITTED_CONTRASTS
            for channel in channels
        ],
        "channel_colours": [_parse_colour(channel.get("Color")) for channel in channels],
        "pinholes_au": [_parse_pinhole_au(channel, objective) for channel in channels],
        "na": objective.get("LensNA"),
        "immersion_index": metadata.parse_positive_number(settings.get("RefractiveIndex"))
        or get_immersion_index(settings.get("Medium"))
        or get_immersion_index(objective.get("Immersion")),
        "description": image.findtext("{*}Description"),
        "position_um": _parse_stage_position(image),
    }
    record = metadata.parse_record(records[0] if records else None)
    # The record holds the exact names. They apply unless other software has edited the XML.
    if "name" in record and ome_fields["name"] == sanitize_text(record["name"]):
        del ome_fields["name"]
    if ome_fields["channel_names"] == list(map(sanitize_text, record.get("channel_names", ()))):
        del ome_fields["channel_names"]
    if ome_fields["description"] == sanitize_lines(record.get("description", "")):
        del ome_fields["description"]
    if "well" in record:  # The file holds one field of its well, so its index is always 0.
        ome_fields.pop("field_index", None)
    return [record, ome_fields]


def _parse_length_um(element: xml.Element, name: str, unit: str = "µm") -> float | None:
    return convert_to_micrometres(element.get(name), element.get(f"{name}Unit", unit))


def _parse_frame_interval(pixels: xml.Element) -> float | None:
    time_increment = metadata.convert_to_seconds(
        pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    )
    planes = [
        plane
        for plane in _find_descendants(pixels, "Plane")
        if plane.get("TheC") == plane.get("TheZ") == "0" and plane.get("DeltaT")
    ]
    if time_increment or len(planes) < 2:
        return time_increment
    first, last = planes[0], planes[-1]
    interval_count = int(last.get("TheT", 0)) - int(first.get("TheT", 0))
    elapsed = float(last.attrib["DeltaT"]) - float(first.attrib["DeltaT"])
    return metadata.convert_to_seconds(
        elapsed / (interval_count or math.inf), last.get("DeltaTUnit", "s")
    )


def _find_objective(settings: xml.Element, linked_elements: list[xml.Element]) -> xml.Element:
    """Return the objective that `settings` names, or the only one, or an empty element."""
    objectives = [
        objective
        for element in linked_elements
        for objective in _find_descendants(element, "Objective")
    ]
    if "ID" in settings.attrib:
        objectives = [o for o in objectives if o.get("ID") == settings.get("ID")]
    return objectives[0] if len(objectives) == 1 else xml.Element("Objective")


def _parse_stage_position(image: xml.Element) -> tuple[float, float] | None:
    for tag, prefix in (("StageLabel", ""), ("Plane", "Position")):
        for element in _find_descendants(image, tag)[:1]:
            x, y = element.get(f"{prefix}X"), element.get(f"{prefix}Y")
            if x and y and (unit := convert_to_micrometres(1, element.get(f"{prefix}XUnit"))):
                return float(x) * unit, float(y) * unit
    return None


def _parse_colour(text: str | None) -> tuple[int, ...] | None:
    """Return the red, green and blue of a `Color`, which is RGBA as a signed 32-bit integer."""
    return tuple((int(text) % 2**32).to_bytes(4)[:3]) if text else None


def _parse_pinhole_au(channel: xml.Element, objective: xml.Element) -> float | None:
    mode = channel.get("AcquisitionMode", "")
    if mode == "SpinningDiskConfocal":
        wavelength_um = _parse_length_um(channel, "EmissionWavelength", "nm")
        return estimate_disk_pinhole_au(
            _parse_length_um(channel, "PinholeSize"),
            objective.get("NominalMagnification"),
            objective.get("LensNA"),
            wavelength_um and wavelength_um * 1000,
        )
    is_scanned = mode in _CONFOCAL_MODES or (not mode and _parse_length_um(channel, "PinholeSize"))
    return NOMINAL_PINHOLE_AU if is_scanned else None


def _parse_wells(root: xml.Element) -> dict[str | None, MetadataFields]:
    """Map the ID of each image of a plate to its `well` and `field_index`."""
    return {
        reference.get("ID"): {
            "well": format_well(int(well.attrib["Row"]) + 1, int(well.attrib["Column"]) + 1),
            "field_index": field_index,
        }
        for well in root.iterfind("{*}Plate/{*}Well[@Row][@Column]")
        for field_index, sample in enumerate(well.iterfind("{*}WellSample"))
        for reference in sample.iterfind("{*}ImageRef")
    }


def sanitize_text(value: object) -> str:
    """Replace the characters that an attribute cannot hold with spaces."""
    return _UNSAFE_CHARACTERS.sub(" ", str(value))


def sanitize_lines(text: str) -> str:
    """Like `sanitize_text`, for the text of an element, which can hold line breaks."""
    return "\n".join(map(sanitize_text, text.splitlines()))
