"""The metadata of Micro-Manager's formats: image stack files and NDTiff."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from w2s.io import raw, tiff_imagej
from w2s.io.metadata import (
    MetadataFields,
    build_pixel_size_fields,
    convert_to_seconds,
    parse_positive_number,
)
from w2s.io.tiff_checks import get_page_path
from w2s.io.wells import format_well

# The labels of the HCS Site Generator, such as "B3-Site_0".
_SITE_LABEL = re.compile(r"([A-Z]{1,2})(\d{1,2})-Site_(\d+)")


def read_stack_fields(tiff: Any, series: Any) -> tuple[MetadataFields, list[MetadataFields]]:
    """Return the fields of an image stack, and those of each stage position."""
    header = tiff.micromanager_metadata
    summary, comments = header.get("Summary", {}), header.get("Comments") or {}
    fields = tiff_imagej.read_display_fields(tiff.imagej_metadata or {}, series)
    if "ChColors" in summary:
        fields["channel_colours"] = list(map(_unpack_colour, summary["ChColors"]))
    fields["description"] = comments.get("Summary") or summary.get("Comment")
    leading_shape = series.shape[: series.axes.index("Y")]
    page_numbers = np.arange(len(series)).reshape(leading_shape)
    first_planes = tuple(
        slice(None) if axis == "R" else 0 for axis in series.axes[: len(leading_shape)]
    )
    planes = [
        _read_page_tags(series[number]) for number in np.ravel(page_numbers[first_planes]).tolist()
    ]
    return fields | parse_summary(summary, planes[0]), list(map(_parse_position, planes))


def _read_page_tags(page: Any) -> MetadataFields:
    if page is None or not page.offset:
        return {}
    with tifffile.TiffFile(get_page_path(page)) as tiff:  # `page.parent` may be closed.
        tiff.filehandle.seek(page.offset)
        return tifffile.TiffPage(tiff, 0).tags.valueof("MicroManagerMetadata") or {}


def read_ndtiff_fields(tiff: Any) -> tuple[MetadataFields, list[MetadataFields]]:
    """Return the fields of an NDTiff data set, and those of each stage position."""
    directory = Path(tiff.filehandle.dirname)
    # An index that is listed again replaces the earlier entry.
    index = tifffile.read_ndtiff_index(directory / "NDTiff.index")
    entries = list({frozenset(entry[0].items()): entry for entry in index}.values())

    def select_entries(axis: str) -> list[Any]:
        """Return the entries that differ from the first only along `axis`, in series order."""
        first_index = entries[0][0]
        selected = [e for e in entries if e[0] | {axis: None} == first_index | {axis: None}]
        is_numbered = isinstance(first_index.get(axis), int)
        return sorted(selected, key=lambda entry: entry[0][axis]) if is_numbered else selected

    def read_plane(entry: Any) -> MetadataFields:
        _, name, *_, offset, byte_count, _ = entry
        plane: MetadataFields = json.loads(
            raw.read_bytes(directory / Path(name).name, offset, byte_count)
        )
        return plane

    def measure_step(axis: str, *keys: str) -> float | None:
        selected = select_entries(axis)
        first, last = selected[0], selected[-1]
        start, end = (_get_first_value(read_plane(entry), *keys) for entry in (first, last))
        if first is last or None in (start, end) or not isinstance(first[0].get(axis), int):
            return None
        return abs(float(end) - float(start)) / float(last[0][axis] - first[0][axis])

    fields = parse_summary(tiff.micromanager_metadata.get("Summary", {}), read_plane(entries[0]))
    indices = (entry[0].get("channel") for entry in entries)
    names = [name for name in dict.fromkeys(indices) if isinstance(name, str)]
    fields["channel_names"] = names or fields["channel_names"]
    fields["z_step_um"] = fields["z_step_um"] or measure_step(
        "z", "ZPosition_um_Intended", "ZPositionUm"
    )
    fields["frame_interval_s"] = fields["frame_interval_s"] or convert_to_seconds(
        measure_step("time", "ElapsedTime-ms"), "ms"
    )
    positions = [_parse_position(read_plane(entry)) for entry in select_entries("position")]
    return fields | _read_display_settings(directory, names), positions


def _read_display_settings(directory: Path, channel_names: list[str]) -> MetadataFields:
    """Read the optional file of NDViewer, which an interrupted run leaves empty."""
    try:
        settings = json.loads((directory / "display_settings.txt").read_bytes())
    except OSError, ValueError:
        return {}
    channels = [settings.get(name, {}) for name in channel_names]
    return {
        "channel_colours": [_unpack_colour(c["Color"]) if "Color" in c else None for c in channels],
        "display_ranges": [(c["Min"], c["Max"]) if "Max" in c else None for c in channels],
    }


def parse_summary(summary: MetadataFields, plane: MetadataFields) -> MetadataFields:
    """Return the `Image` fields in an acquisition's `summary` and in one `plane`'s metadata."""
    size = parse_positive_number(plane.get("PixelSizeUm")) or summary.get("PixelSize_um")
    return {
        **build_pixel_size_fields(size, size),
        "z_step_um": abs(float(summary.get("z-step_um") or 0)),
        "frame_interval_s": convert_to_seconds(
            _get_first_value(summary, "Interval_ms", "WaitInterval"), "ms"
        ),
        "channel_names": summary.get("ChNames"),
    }


def _parse_position(plane: MetadataFields) -> MetadataFields:
    x, y = (
        _get_first_value(plane, f"{axis}PositionUm", f"{axis}Position_um_Intended") for axis in "XY"
    )
    fields: MetadataFields = {"position_um": None if None in (x, y) else (float(x), float(y))}
    if site := _SITE_LABEL.fullmatch(str(_get_first_value(plane, "PositionName", "Position"))):
        fields |= {"well": format_well(site[1], int(site[2])), "field_index": int(site[3])}
    return fields


def _get_first_value(document: MetadataFields, *keys: str) -> Any:
    return next((document[key] for key in keys if document.get(key) is not None), None)


def _unpack_colour(argb: int) -> tuple[int, ...]:
    """Return the red, green and blue of a `java.awt.Color`."""
    return tuple((int(argb) & 0xFFFFFF).to_bytes(3))
