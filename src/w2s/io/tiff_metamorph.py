"""MetaMorph's metadata: STK, and the MetaSeries TIFF that ImageXpress also writes."""

import re
from typing import Any

import numpy as np
import tifffile

from w2s.io.metadata import MetadataFields, build_pixel_size_fields, convert_to_micrometres
from w2s.io.pinholes import estimate_disk_pinhole_au
from w2s.io.wells import format_well

_SITE_LABEL = re.compile(r"([A-Z]{1,2})(\d{2})(?: : Site (\d+))?")


def read_stk_fields(info: MetadataFields) -> MetadataFields:
    unit = info.get("CalibrationUnits") if info.get("SpatialCalibration") else None
    x, y = (convert_to_micrometres(info.get(f"{axis}Calibration"), unit) for axis in "XY")
    times = np.asarray(info.get("TimeCreated", ()), float)
    position = np.ravel(info.get("StagePosition", ()))[:2]
    return {
        **build_pixel_size_fields(x, y),
        "z_step_um": abs(np.ravel(info.get("ZDistance", 0))[0]),
        "frame_interval_s": np.median(np.diff(times)) / 1000 if times.size > 1 else None,
        "wavelengths_nm": np.unique(info.get("Wavelengths", ())),
        "position_um": tuple(position) if position.any() and np.isfinite(position).all() else None,
        "display_ranges": [(info.get("MinScale", 0), info.get("MaxScale", 0))],
        "description": next(iter(info.get("PlaneDescriptions", ())), None),
    }


def read_metaseries_fields(document: MetadataFields, series: Any) -> MetadataFields:
    info = document.get("PlaneInfo", {})
    unit = info.get("spatial-calibration-units") if info.get("spatial-calibration-state") else None
    x, y = (convert_to_micrometres(info.get(f"spatial-calibration-{axis}"), unit) for axis in "xy")
    fields = {
        **build_pixel_size_fields(x, y),
        "z_step_um": _read_z_step(info, series),
        "na": info.get("_MagNA_"),
        "immersion_index": info.get("_MagRI_"),
        "channel_names": [info.get("_IllumSetting_")],
        "wavelengths_nm": [info.get("wavelength")],
        "pinholes_au": [_read_pinhole_au(info)],
        "display_ranges": [(info.get("scale-min", 0), info.get("scale-max", 0))],
        "position_um": (info.get("stage-position-x"), info.get("stage-position-y")),
        "description": document.get("Description"),
    }
    if site := _SITE_LABEL.fullmatch(str(info.get("stage-label")).strip()):
        field_index = max(int(site[3] or 1) - 1, 0)
        fields |= {"well": format_well(site[1], int(site[2])), "field_index": field_index}
    return fields


def _read_z_step(first_info: MetadataFields, series: Any) -> float | None:
    description = series[-1].aspage().description
    if len(series) < 2 or not description.startswith("<MetaData>"):
        return None
    last_info = tifffile.tifffile.metaseries_description_metadata(description).get("PlaneInfo", {})
    first_z, last_z = (float(info.get("z-position", "nan")) for info in (first_info, last_info))
    return abs(last_z - first_z) / (len(series) - 1)


def _read_pinhole_au(info: MetadataFields) -> float | None:
    """Read the disk of an ImageXpress Micro Confocal, such as "IN - 60 um pinhole - Running"."""
    disk = re.match(r"IN - (\d+) um", str(info.get("IXConfocal Module Disk")))
    if not disk:
        return None
    objective = re.match(r"(\d+)[xX]", str(info.get("_MagSetting_")))
    return estimate_disk_pinhole_au(
        disk[1], objective and objective[1], info.get("_MagNA_"), info.get("wavelength")
    )
