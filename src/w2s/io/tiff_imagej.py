"""The metadata and value calibration of an ImageJ TIFF, as `ij.io.FileOpener` applies them."""

import math
from typing import Any

import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.image import PER_CHANNEL_FIELDS
from w2s.io import metadata
from w2s.io.lazy_pixels import LazyPixels
from w2s.io.metadata import MetadataFields, convert_to_micrometres, convert_to_seconds
from w2s.io.tiff_colours import find_ramp_colour, map_pixels
from w2s.io.tiff_resolution import get_resolution_unit, read_resolution_fields

RECORD_PREFIX = "w2s = "
# ImageJ holds signed 16-bit values, and their display range, as unsigned ones with this offset.
INT16_OFFSET = 2**15
_MAX_POLYNOMIAL_FUNCTION = 3  # The calibration functions `cf` 0 to 3 have degree `cf` + 1.


def apply_calibration(pixels: LazyPixels, info: MetadataFields) -> LazyPixels:
    """Return the calibrated values: int16 for ImageJ's signed type, and otherwise float32."""
    coefficients = _get_coefficients(info, pixels.dtype)
    if coefficients == [0, 1]:
        return pixels
    is_signed = coefficients == [-INT16_OFFSET, 1] and pixels.dtype == np.uint16
    stored_values = np.arange(np.iinfo(pixels.dtype).max + 1)
    table = np.polyval(coefficients[::-1], stored_values).astype("i2" if is_signed else "f4")
    return map_pixels(pixels, table.take, table.dtype)


def _get_coefficients(info: MetadataFields, dtype: np.dtype[Any]) -> list[float]:
    """Return the calibration polynomial of unsigned pixels, from the constant term upwards."""
    function = info.get("cf", -1)
    if dtype.name not in ("uint8", "uint16") or function not in range(_MAX_POLYNOMIAL_FUNCTION + 1):
        return [0, 1]
    return [float(info.get(f"c{power}", power == 1)) for power in range(function + 2)]


def read_fields(info: MetadataFields, series: Any) -> list[MetadataFields]:
    """Return the fields of the w2s record and of ImageJ, in increasing priority."""
    page = series.keyframe
    record, description = _split_info(str(info.get("Info", "")))
    is_unedited_result = page.software == "w2s"
    default_unit = None if page.resolution == (1, 1) else get_resolution_unit(page)
    unit = info.get("unit", default_unit)
    # ImageJ omits a `spacing` of 1. w2s omits an unknown one.
    spacing = info.get("spacing", None if is_unedited_result or "unit" not in info else 1)
    size_fields = read_resolution_fields(page, unit, info.get("yunit"))
    fields = {
        **size_fields,
        **read_display_fields(info, series),
        **_read_label_fields(info, series, record),
        "z_step_um": convert_to_micrometres(spacing and abs(spacing), info.get("zunit", unit)),
        "frame_interval_s": convert_to_seconds(info.get("finterval"), info.get("tunit", "s")),
        "position_um": _read_position(info, page, size_fields),
        "description": description,
    }
    if is_unedited_result:
        return [fields, record]
    # When ImageJ reorders channels, it reorders the labels but leaves the record unchanged.
    labels = fields.get("channel_names")
    if labels and sorted(labels) == sorted(record.get("channel_names", ())):
        order = [record["channel_names"].index(label) for label in labels]
        if len(set(order)) == len(order):
            record |= {k: [record[k][c] for c in order] for k in PER_CHANNEL_FIELDS if k in record}
    return [record, fields]


def _split_info(text: str) -> tuple[MetadataFields, str]:
    """Return the fields of the w2s record in `text`, and the remaining lines."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if line.startswith(RECORD_PREFIX):
            record = metadata.parse_record(line.removeprefix(RECORD_PREFIX))
            return record, "\n".join(lines[:index] + lines[index + 1 :])
    return {}, text


def read_display_fields(info: MetadataFields, series: Any) -> MetadataFields:
    """Return the channel colours, and the display ranges in calibrated values."""
    page = series.keyframe
    if page.samplesperpixel > 1:
        return {}
    tables = np.reshape(info["LUTs"], (-1, 3, 256)) if "LUTs" in info else [page.colormap]
    limits: AnyArray = np.array(info.get("Ranges", (info.get("min"), info.get("max"))), float)
    if page.dtype.name == "int16":
        limits = limits - INT16_OFFSET
    limits = np.polyval(_get_coefficients(info, page.dtype)[::-1], limits)
    return {
        "channel_colours": [find_ramp_colour(table) for table in tables],
        "display_ranges": np.sort(limits.reshape(-1, 2)),
    }


def _read_label_fields(info: MetadataFields, series: Any, record: MetadataFields) -> MetadataFields:
    """Return the slice labels: as channel names if they depend only on the channel."""
    labels = info.get("Labels", [])
    labels = [labels] if isinstance(labels, str) else labels
    plane_count = math.prod(series.shape) // series.keyframe.size
    if len(labels) != plane_count or not any(labels):
        return {}
    channel_count = info.get("channels", 1) if "C" in series.axes else 1
    repeat_count = plane_count // channel_count
    if labels == list(record.get("channel_names", ())) * repeat_count:
        return {"channel_names": record["channel_names"]}
    names = [label.partition("\n")[0] for label in labels]
    is_periodic = "C" in series.axes and names == names[:channel_count] * repeat_count
    if is_periodic and series.keyframe.software != "w2s":
        return {"channel_names": names[:channel_count]}
    return {"plane_labels": tuple(labels)}


def _read_position(
    info: MetadataFields, page: Any, size_fields: MetadataFields
) -> tuple[float, float] | None:
    """Return the centre of the field. `xorigin` and `yorigin` are in pixels from its corner."""
    if not size_fields or not ("xorigin" in info or "yorigin" in info):
        return None
    width_um = size_fields["pixel_size_um"]
    return (
        (page.imagewidth / 2 - info.get("xorigin", 0)) * width_um,
        (page.imagelength / 2 - info.get("yorigin", 0)) * width_um * size_fields["pixel_aspect"],
    )
