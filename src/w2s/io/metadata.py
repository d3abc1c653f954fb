"""Metadata shared by all formats: units, normalisation of recorded values, and the w2s record."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from w2s.core.errors import UnsupportedFileError
from w2s.core.image import PER_CHANNEL_FIELDS, Image, assign_axis_letters
from w2s.io.lazy_pixels import FileFormatError, LazyPixels

MetadataFields = dict[str, Any]

RECORD_VERSION = 1
_RECORD_FIELDS = (
    "name",
    "na",
    "position_um",
    *PER_CHANNEL_FIELDS,
    "plane_labels",
    "z_position_um",
    "description",
    "well",
    "field_index",
    "immersion_index",
    "provenance",
)

_MAX_TRAILING_CHANNELS = 8
_MIN_TRAILING_ASPECT = 4

_MICROMETRES_PER_UNIT = {
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("in", "inch", "inche"), 25400.0),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
}
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("ns", "nanosecond"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}
# The contrast methods of OME-XML and of CZI that use transmitted light.
TRANSMITTED_CONTRASTS = frozenset(
    {"Brightfield", "Darkfield", "DIC", "HoffmanModulation", "Phase", "PolarizedLight"}
)
# Words that also occur in the names of dyes and organelles must match the whole name.
_TRANSMITTED_NAME_PATTERN = re.compile(
    r"(?<![a-z])(dic|bf|t[- ]?pmt|esid|transmi(tted|ssion)|bright[ _-]?field|phase[ _-]?contrast)"
    r"(?![a-z])|^tl[ _-]|^(td|chd|tl|ph[1-4c]?|dia|trans|pmt trans|bright|phase)(-t\d)?$",
    re.IGNORECASE,
)


def parse_positive_number(value: Any) -> float | None:
    """Return `value` as a float, or None if it is not positive and finite (unknown)."""
    try:
        number = float(value)
    except TypeError, ValueError:
        return None
    return number if 0 < number < math.inf else None


def convert_to_micrometres(value: Any, unit: Any) -> float | None:
    return _convert_unit(value, unit, _MICROMETRES_PER_UNIT)


def convert_to_seconds(value: Any, unit: Any) -> float | None:
    return _convert_unit(value, unit, _SECONDS_PER_UNIT)


def _convert_unit(value: Any, unit: Any, factors: dict[str, float]) -> float | None:
    name = str(unit).strip().lower()
    factor = factors.get(name) or factors.get(name.removesuffix("s"))
    number = parse_positive_number(value)
    return number * factor if number and factor else None


def build_pixel_size_fields(width_um: float | None, height_um: float | None) -> MetadataFields:
    """Return `pixel_size_um` and `pixel_aspect`. An aspect within 0.01% of 1 becomes 1."""
    width_um, height_um = parse_positive_number(width_um), parse_positive_number(height_um)
    if width_um is None:
        return {}
    aspect = (height_um or width_um) / width_um
    return {"pixel_size_um": width_um, "pixel_aspect": 1.0 if abs(aspect - 1) < 1e-4 else aspect}


def has_trailing_channels(shape: tuple[int, ...]) -> bool:
    """Return whether the last axis is too short for X, so that `shape` is (..., Y, X, C)."""
    if len(shape) < 3:
        return False
    *plane_shape, channel_count = shape[-3:]
    is_narrow = min(plane_shape) > _MIN_TRAILING_ASPECT * channel_count
    return is_narrow and channel_count <= _MAX_TRAILING_CHANNELS


def infer_axes(shape: tuple[int, ...]) -> str:
    """Infer unlabelled axes: Y and X are last, unless colour samples or a few channels follow."""
    if len(shape) < 2:
        raise FileFormatError(
            f"an image requires rows and columns, but its shape is {shape}", UnsupportedFileError
        )
    if len(shape) > 2 and shape[-1] in (3, 4) and min(shape[-3:-1]) > 4:
        return "YXS".rjust(len(shape), "Q")
    return ("YXC" if has_trailing_channels(shape) else "YX").rjust(len(shape), "Q")


def build_image(
    data: LazyPixels, axes: str, *sources: MetadataFields, squeeze: bool = True
) -> Image:
    """Build an `Image` from recorded fields. Later `sources` win; invalid values are dropped."""
    if squeeze:
        for axis in reversed(range(len(axes))):
            if data.shape[axis] == 1 and axes[axis] not in "YX":
                data, axes = data.select_index(axis, 0), axes[:axis] + axes[axis + 1 :]
    axes = assign_axis_letters(axes)
    channel_count = data.shape[axes.index("C")] if "C" in axes else 1
    fields: MetadataFields = {}
    for source in sources:
        normalized_fields = {
            key: _normalize_field(key, value, channel_count) for key, value in source.items()
        }
        fields |= {key: value for key, value in normalized_fields.items() if _is_set(value)}
    if "Z" not in axes:
        fields.pop("z_step_um", None)
    positions = fields.pop("stage_positions_um", ())
    if "R" in axes and len(positions) >= data.shape[axes.index("R")]:
        fields["stage_positions_um"] = positions[: data.shape[axes.index("R")]]
    if "T" not in axes:
        fields.pop("frame_interval_s", None)
    transmitted_by_name = [
        bool(_TRANSMITTED_NAME_PATTERN.search(name)) for name in fields.get("channel_names", ())
    ]
    if any(transmitted_by_name):
        fields["transmitted"] = _combine_flags(
            transmitted_by_name, fields.get("transmitted", transmitted_by_name)
        )
    return Image(data, axes, **fields)


def _is_set(value: Any) -> bool:
    """Return whether a field has a value. Unlike other false values, the index 0 is one."""
    return bool(value) or type(value) is int


def _combine_flags(first: Iterable[bool], second: Iterable[bool]) -> tuple[bool, ...]:
    return tuple(a or b for a, b in zip(first, second, strict=True))


def _normalize_field(key: str, value: Any, channel_count: int) -> Any:
    if value is None:
        return None
    if key in PER_CHANNEL_FIELDS:
        values = tuple(_normalize_channel_value(key, entry) for entry in value)
        return values if len(values) == channel_count and any(values) else None
    if key in ("z_step_um", "frame_interval_s", "na", "immersion_index"):
        return parse_positive_number(value)
    if key == "plane_labels":
        return tuple(value)
    if key == "position_um":
        return None if None in value else tuple(map(float, value))
    if key == "stage_positions_um":
        return tuple(tuple(map(float, position)) for position in value)
    return value


def _normalize_channel_value(key: str, value: Any) -> Any:
    if key == "channel_names":
        return str(value or "")
    if key == "transmitted":
        return bool(value)
    if value is None:
        return None
    if key == "channel_colours":
        return tuple(map(int, value))
    if key == "display_ranges":
        low, high = map(float, value)
        return (low, high) if -math.inf < low < high < math.inf else None
    return parse_positive_number(value)


def build_record(image: Image) -> MetadataFields:
    """Return the provenance and the fields that some output format lacks, as JSON values."""
    fields = {key: value for key in _RECORD_FIELDS if _is_set(value := getattr(image, key))}
    text = json.dumps({"version": RECORD_VERSION, **fields}, default=_convert_to_json_value)
    record: MetadataFields = json.loads(text, parse_constant=lambda _: None)
    return record


def _convert_to_json_value(value: Any) -> Any:
    if hasattr(value, "keys"):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def parse_record(record: MetadataFields | str | None) -> MetadataFields:
    """Return the `Image` fields of `record`, which is a mapping or its JSON text."""
    if not record:
        return {}
    stored_fields: MetadataFields = json.loads(record) if isinstance(record, str) else record
    if stored_fields["version"] > RECORD_VERSION:
        raise FileFormatError(
            f"a newer w2s wrote it (record version {stored_fields['version']}; the limit is "
            f"{RECORD_VERSION}). Update w2s",
            UnsupportedFileError,
        )
    return {key: stored_fields[key] for key in _RECORD_FIELDS if key in stored_fields}
