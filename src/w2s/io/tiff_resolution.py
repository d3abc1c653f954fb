"""The pixel size that the resolution tags of a TIFF page give."""

from typing import Any

from w2s.io.metadata import MetadataFields, build_pixel_size_fields, convert_to_micrometres

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


def get_resolution_unit(page: Any) -> str | None:
    return _RESOLUTION_UNITS.get(page.resolutionunit)


def read_resolution_fields(
    page: Any, unit: str | None, y_unit: str | None = None
) -> MetadataFields:
    if "XResolution" not in page.tags:
        return {}
    x, y = (1 / resolution if resolution else None for resolution in page.resolution)
    return build_pixel_size_fields(
        convert_to_micrometres(x, unit), convert_to_micrometres(y, y_unit or unit)
    )
