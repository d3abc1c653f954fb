"""The metadata files that acquisition programs save beside a sequence."""

import itertools
import json
import math
import re
import warnings
import xml.etree.ElementTree as xml
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from w2s.io.formats import READERS
from w2s.io.lazy_pixels import FileFormatError, translate_input_errors
from w2s.io.metadata import MetadataFields, build_pixel_size_fields, convert_to_micrometres
from w2s.io.pinholes import NOMINAL_PINHOLE_AU
from w2s.io.sequences.grid import FileGrid
from w2s.io.sequences.names import ParsedName
from w2s.io.wells import parse_wells

_MAX_HEADER_CHARACTERS = 2**22
_MAX_HARMONY_RECORDS = 1000
_ND_ENTRY = re.compile(r'^[ \t]*"(\w+)"\s*,[ \t]*(.*?)\s*(?=^[ \t]*"\w+"|\Z)', re.M | re.S)


@dataclass(frozen=True)
class Sidecar:
    """`Image` fields for the whole sequence, and by the channel and site numbers in the names."""

    fields: MetadataFields = field(default_factory=dict)
    fields_by_channel: dict[int, MetadataFields] = field(default_factory=dict)
    wells_by_site: dict[int, str | None] = field(default_factory=dict)


def read_sidecar(name: str, members: Sequence[ParsedName]) -> Sidecar:
    """Read the metadata file of the sequence `name`, if it has one."""
    directory = members[0].path.parent
    readers = {
        directory / f"{name}.nd": _read_metamorph,
        directory / f"{name}.ND": _read_metamorph,
        directory / "MetaData" / f"{name.removesuffix('_RAW')}.xml": _read_leica,
        directory / "Index.idx.xml": _read_harmony,
        directory / "Index.xml": _read_harmony,
    }
    if members[0].path.name.startswith("img_"):
        readers[directory / "metadata.txt"] = _read_micro_manager
    for path, read in readers.items():
        if path.is_file():
            with translate_input_errors(path):
                return read(path, members)
    return Sidecar()


def read_metaseries_z_step(grid: FileGrid) -> float | None:
    """Return the distance between the first two planes of ImageXpress, whose TIFFs record z."""
    if len(grid.values.get("z", ())) < 2 or READERS[grid.paths[0].suffix.lower()] != "tiff":
        return None
    import tifffile

    heights_um = []
    stride = math.prod(grid.shape[list(grid.values).index("z") + 1 :])
    for path in (grid.paths[0], grid.paths[stride]):
        with translate_input_errors(path), tifffile.TiffFile(path) as tiff:
            plane = (tiff.metaseries_metadata or {}).get("PlaneInfo", {})
            heights_um.append(float(plane.get("z-position", "nan")))
    return abs(heights_um[1] - heights_um[0])


def _read_header(path: Path, encoding: str) -> str:
    with path.open(encoding=encoding, errors="replace") as file:
        return file.read(_MAX_HEADER_CHARACTERS)


def _read_metamorph(path: Path, members: Sequence[ParsedName]) -> Sidecar:
    text = _read_header(path, "cp1252")
    if '"NDInfoFile"' not in text:
        raise FileFormatError('it lacks the line "NDInfoFile" of a MetaMorph file in ANSI encoding')
    entries = {key: value.strip('"') for key, value in _ND_ENTRY.findall(text)}
    if entries.get("DoTimelapse", "").upper() == "TRUE":
        planned_count, last = int(entries["NTimePoints"]), max(m.t or 1 for m in members)
        if last < planned_count:
            message = f"{path.name} lists {planned_count} time points, but the files end at {last}."
            warnings.warn(message, stacklevel=1)

    def select_numbered(prefix: str) -> dict[int, str]:
        matches = filter(None, (re.fullmatch(rf"{prefix}(\d+)", key) for key in entries))
        return {int(match[1]): entries[match[0]] for match in matches}

    stages = select_numbered("Stage")
    return Sidecar(
        {
            # MetaMorph writes the decimal separator of the computer's locale.
            "z_step_um": abs(float(entries.get("ZStepSize", "0").replace(",", "."))),
            "description": entries.get("Description"),
        },
        {number: {"channel_names": name} for number, name in select_numbered("WaveName").items()},
        dict(zip(stages, parse_wells(list(stages.values())), strict=True)),
    )


def _read_micro_manager(path: Path, _: Sequence[ParsedName]) -> Sidecar:
    """Decode only the summary: the rest is large, and an interrupted run leaves it unclosed."""
    from w2s.io.tiff_micro_manager import parse_summary

    text = _read_header(path, "utf-8")
    start = re.search(r'"Summary"\s*:\s*', text)
    if start is None:
        return Sidecar()
    fields = parse_summary(json.JSONDecoder().raw_decode(text, start.end())[0], {})
    names = fields.pop("channel_names") or ()
    return Sidecar(fields, {number: {"channel_names": name} for number, name in enumerate(names)})


def _read_leica(path: Path, _: Sequence[ParsedName]) -> Sidecar:
    """An export of LAS X describes the series with the XML of a LIF file."""
    from w2s.io import leica

    element = xml.Element("Element")
    element.append(xml.parse(path).getroot())
    return Sidecar(leica.parse_calibration_fields(element))


def _read_harmony(path: Path, _: Sequence[ParsedName]) -> Sidecar:
    """Read the first records of an Opera's index. Harmony 6 has the optics in `Entry` elements."""
    channels: dict[int, dict[str, str | None]] = {}
    heights_m: dict[int, float] = {}
    with path.open("rb") as file:
        records = (
            element
            for _, element in xml.iterparse(file)
            if element.tag.rpartition("}")[2] in ("Image", "Entry") and len(element)
        )
        for record in itertools.islice(records, _MAX_HARMONY_RECORDS):
            values = {child.tag.rpartition("}")[2]: child.text for child in record}
            number = int(record.get("ChannelID") or values.get("ChannelID") or 0)
            channels[number] = values | channels.get(number, {})
            if number == 1 and (plane := values.get("PlaneID")):
                heights_m.setdefault(int(plane), float(values.get("PositionZ") or "nan"))
    first = channels.get(1, {})
    x, y = (convert_to_micrometres(first.get(f"ImageResolution{axis}"), "m") for axis in "XY")
    z_step_m = abs(heights_m[2] - heights_m[1]) if {1, 2} <= heights_m.keys() else None
    return Sidecar(
        {
            **build_pixel_size_fields(x, y),
            "z_step_um": convert_to_micrometres(z_step_m, "m"),
            "na": first.get("ObjectiveNA"),
        },
        {
            number: {
                "channel_names": values.get("ChannelName"),
                "wavelengths_nm": values.get("MainEmissionWavelength"),
                "pinholes_au": NOMINAL_PINHOLE_AU
                if values.get("AcquisitionType") == "NipkowConfocal"
                else None,
            }
            for number, values in channels.items()
        },
    )
