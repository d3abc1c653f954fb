"""The optics, channels and stage positions in the XML element of a LIF series."""

import re
import xml.etree.ElementTree as xml
from typing import Any

from w2s.io.metadata import MetadataFields, parse_positive_number
from w2s.io.wells import format_well

_ATTACHMENT_XPATH = "./Data/Image/Attachment"
_LUT_COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
    "yellow": (255, 255, 0),
    "gray": (255, 255, 255),
}
# LAS X Navigator files the series of a plate under row and column, as in "Scan/B/3/R1".
_WELL_PATH = re.compile(r"(?:^|/)([A-P])/(\d{1,2})(?:/|$)")


def parse_fields(
    element: xml.Element, name: str, channels: list[xml.Element], *, is_spectral: bool
) -> list[MetadataFields]:
    """Return the fields of a series with `channels`, in increasing priority."""
    well = _WELL_PATH.search(name)
    tiles = element.findall(f"{_ATTACHMENT_XPATH}[@Name='TileScanInfo']/Tile")
    positions = [_convert_position(tile.get("PosX"), tile.get("PosY")) for tile in tiles]
    confocal_fields = _parse_confocal_channels(element)
    if is_spectral:  # The detection band is that of the last step only.
        confocal_fields["wavelengths_nm"] = None
    return [
        _parse_las_af_settings(element, len(channels)),
        _parse_las_x_settings(element),
        _parse_camera_channels(element),
        confocal_fields,
        _parse_display_fields(element, channels),
        {
            "name": name,
            "well": well and format_well(well[1], int(well[2])),
            "description": element.findall("./Data/Image")[0].get("TextDescription"),
            "stage_positions_um": positions if all(positions) else None,
        },
    ]


def _convert_position(x_m: str | None, y_m: str | None) -> tuple[float, float] | None:
    return (float(x_m) * 1e6, float(y_m) * 1e6) if x_m and y_m else None


def _parse_las_x_settings(element: xml.Element) -> MetadataFields:
    settings = element.find(f"{_ATTACHMENT_XPATH}//*[@NumericalAperture]")
    values = {} if settings is None else settings.attrib
    return {
        "na": values.get("NumericalAperture"),
        "immersion_index": values.get("RefractionIndex"),
        "position_um": _convert_position(values.get("StagePosX"), values.get("StagePosY")),
    }


def _parse_las_af_settings(element: xml.Element, channel_count: int) -> MetadataFields:
    """Read the flat records of LAS AF (SP5), in which detectors and bands share a number."""
    scanner = {r.get("Identifier"): r.get("Variant") for r in element.iter("ScannerSettingRecord")}
    records = [record.attrib for record in element.iter("FilterSettingRecord")]
    values = {record.get("Attribute"): record.get("Variant") for record in records}
    active_detectors = [
        record.get("ObjectName", "")
        for record in records
        if record.get("ClassName") == "CDetectionUnit" and record.get("Variant") == "Active"
    ]
    dyes = {
        record.get("ObjectName", "")[-1:]: record.get("Variant", "")
        for record in records
        if record.get("Attribute") == "Stain" and record.get("Variant") != "None"
    }
    transmitted = ["trans" in detector.lower() for detector in active_detectors]
    return {
        "na": values.get("NumericalAperture"),
        "immersion_index": values.get("RefractionIndex"),
        "channel_names": [_strip_library(dyes.get(name[-1:], "")) for name in active_detectors],
        "transmitted": transmitted,
        "pinholes_au": [scanner.get("dblPinholeAiry")] * channel_count,
    }


def _parse_camera_channels(element: xml.Element) -> MetadataFields:
    channels = element.findall(
        f"{_ATTACHMENT_XPATH}/ATLCameraSettingDefinition/*/WideFieldChannelInfo"
    )
    return {
        "channel_names": [c.get("UserDefName") or c.get("FluoCubeName") for c in channels],
        "wavelengths_nm": [c.get("EmissionWavelength") for c in channels],
        "transmitted": [c.get("ContrastingMethodName", "").startswith("TL") for c in channels],
    }


def _parse_confocal_channels(element: xml.Element) -> MetadataFields:
    """Describe a channel for each active detector of each scan of a sequential acquisition."""
    main = element.findall(f"{_ATTACHMENT_XPATH}/ATLConfocalSettingDefinition")
    scans = element.findall(".//LDM_Block_Sequential_List/ATLConfocalSettingDefinition") or main
    fields: dict[str, Any] = {
        key: [] for key in ("channel_names", "wavelengths_nm", "transmitted", "pinholes_au")
    }
    for scan in scans:
        # A scan inherits the settings that it lacks.
        bands = {
            band.get("Channel"): band.attrib
            for settings in (*main, scan)
            for band in settings.findall("./Spectro/MultiBand")
        }
        pinhole_au = scan.get("PinholeAiry") or (main[0].get("PinholeAiry") if main else None)
        for detector in scan.findall("./DetectorList/Detector[@IsActive='1']"):
            band = bands.get(detector.get("Channel"), {})
            left, right = (parse_positive_number(band.get(f"{s}World")) for s in ("Left", "Right"))
            is_transmitted = "trans" in detector.get("Name", "").lower()
            has_pinhole = not is_transmitted and detector.get("ScanType", "Internal") == "Internal"
            fields["channel_names"].append(_strip_library(band.get("DyeName", "")))
            fields["wavelengths_nm"].append((left + right) / 2 if left and right else None)
            fields["transmitted"].append(is_transmitted)
            fields["pinholes_au"].append(pinhole_au if has_pinhole else None)
    return fields


def _strip_library(dye: str) -> str:
    return dye.removeprefix("Leica/")


def _parse_display_fields(element: xml.Element, channels: list[xml.Element]) -> MetadataFields:
    """Read the LUTs, and the display ranges, which are fractions of the channel's bit range."""
    scalings = element.findall(f"{_ATTACHMENT_XPATH}/ChannelScalingInfo")
    return {
        "channel_colours": [_LUT_COLOURS.get(c.get("LUTName", "").lower()) for c in channels],
        "display_ranges": [
            [
                float(scaling.get(key, "nan")) * (2 ** int(channel.attrib["Resolution"]) - 1)
                for key in ("BlackValue", "WhiteValue")
            ]
            if channel.get("DataType") == "0"
            else None
            for channel, scaling in zip(channels, scalings, strict=False)
        ],
    }
