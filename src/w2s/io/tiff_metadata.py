"""Selects the metadata sources of each TIFF dialect."""

import re
from typing import Any

import numpy as np

from w2s.io import tiff_imagej, tiff_metamorph, tiff_micro_manager
from w2s.io.lazy_pixels import FileFormatError
from w2s.io.metadata import MetadataFields, build_pixel_size_fields, convert_to_micrometres
from w2s.io.optics_metadata import get_immersion_index
from w2s.io.pinholes import NOMINAL_PINHOLE_AU
from w2s.io.tiff_checks import GENERIC_SERIES_KINDS
from w2s.io.tiff_colours import find_ramp_colour
from w2s.io.tiff_resolution import get_resolution_unit, read_resolution_fields


def read_fields(tiff: Any, all_series: list[Any]) -> list[list[MetadataFields]]:
    """Return, for each series, the fields of each metadata source in increasing priority."""
    ome_fields: list[list[MetadataFields]] = []
    if tiff.is_ome:
        from w2s.io import ome_xml

        ome_fields = ome_xml.read_fields(tiff.ome_metadata)
    kind = all_series[0].kind
    if kind == "mmstack":
        fields, positions = tiff_micro_manager.read_stack_fields(tiff, all_series[0])
        return [[*(ome_fields[0] if ome_fields else ()), fields, _merge_positions(positions)]]
    if kind == "ndtiff":
        fields, positions = tiff_micro_manager.read_ndtiff_fields(tiff)
        return [[fields, _merge_positions(positions)]]
    if kind == "ome" and len(ome_fields) == len(all_series):
        return ome_fields
    if kind in GENERIC_SERIES_KINDS and (ome_fields or tiff.is_imagej):
        raise FileFormatError("it is truncated, or its header does not match its page sizes")
    return [_read_dialect_fields(tiff, series) for series in all_series]


def _merge_positions(positions: list[MetadataFields]) -> MetadataFields:
    """Return the fields of a single stage position, or the coordinates and wells of several."""
    if len(positions) == 1:
        return positions[0]
    coordinates = [position["position_um"] for position in positions]
    wells = tuple(position.get("well") for position in positions)
    return {
        "stage_positions_um": None if None in coordinates else coordinates,
        "stage_wells": None if None in wells else wells,
    }


def _read_dialect_fields(tiff: Any, series: Any) -> list[MetadataFields]:
    if tiff.is_lsm:
        return [_read_lsm_fields(tiff.lsm_metadata)]
    if tiff.is_imagej:
        return tiff_imagej.read_fields(tiff.imagej_metadata, series)
    page = series.keyframe
    unit = get_resolution_unit(page)
    # The dpi of a colour image is a print resolution, and a resolution of 1 means 'not set'.
    is_uncalibrated = page.resolution == (1, 1) or (unit == "inch" and page.photometric in (2, 6))
    sources = [
        {} if is_uncalibrated else read_resolution_fields(page, unit),
        {"channel_colours": [find_ramp_colour(page.colormap)]},
    ]
    if tiff.is_stk:
        sources.append(tiff_metamorph.read_stk_fields(tiff.stk_metadata))
    elif tiff.is_metaseries:
        sources.append(tiff_metamorph.read_metaseries_fields(tiff.metaseries_metadata, series))
    elif series.kind in GENERIC_SERIES_KINDS:
        sources.append({"description": None if page.is_shaped else page.description})
    return sources


def _read_lsm_fields(info: MetadataFields) -> MetadataFields:
    scan, colours = info.get("ScanInformation", {}), info.get("ChannelColors", {})
    objective = scan.get("Objective", "")
    na = re.search(r"x/\s*(\d\.\d+)\s*(\w*)", objective)  # as in "40x/1.30 Oil" or "63x/1.2 W"
    bands = np.asarray(info.get("ChannelWavelength", ())).reshape(-1, 2)
    fields = {
        **build_pixel_size_fields(
            convert_to_micrometres(info["VoxelSizeX"], "m"),
            convert_to_micrometres(info["VoxelSizeY"], "m"),
        ),
        "z_step_um": convert_to_micrometres(info["VoxelSizeZ"], "m"),
        "frame_interval_s": info.get("TimeIntervall"),
        "channel_names": colours.get("ColorNames"),
        "channel_colours": [rgba[:3] for rgba in colours.get("Colors", ())],
        "wavelengths_nm": (bands.mean(axis=1) * 1e9).round(1),
        "na": na and na[1],
        "immersion_index": na and get_immersion_index("water" if na[2] == "W" else na[2]),
        "pinholes_au": [NOMINAL_PINHOLE_AU] * info["DimensionChannels"],
        "description": "\n".join(filter(None, (scan.get("Description"), scan.get("Notes")))),
    }
    positions_um = np.reshape(info.get("Positions", ()), (-1, 3))[:, :2] * 1e6
    positions = [{"position_um": tuple(xy)} for xy in positions_um.tolist()]
    return fields | (_merge_positions(positions) if positions_um.any() else {})
