"""ScanImage TIFF: https://docs.scanimage.org/Appendix/ScanImage+BigTiff+Specification.html.

Pages are in the order of acquisition: by channel, frame of a slice, slice and volume.
"""

import math
from typing import Any

import numpy as np
import tifffile

from w2s.io import lazy_pixels
from w2s.io.metadata import MetadataFields, build_pixel_size_fields, parse_positive_number


def read_series(tiff: Any) -> tuple[Any, MetadataFields]:
    """Return the series of the frames that the file holds, and its fields.

    tifffile's series has the planned number of frames, and takes repetitions for slices.
    """
    settings, pages = _read_settings(tiff), list(tiff.series[0])
    saved_channels: Any = settings.get("channelSave", settings.get("channelsSave", 1))
    channel_numbers = np.ravel(saved_channels)
    channel_count = channel_numbers.size or 1
    averaged_count = _get_count(settings, "logAverageFactor")
    is_fast = bool(settings.get("hFastZ.enable") or settings.get("fastZEnable"))
    is_stack = is_fast or settings.get("hStackManager.enable", True)
    slice_count = _get_count(settings, "actualNumSlices", "numSlices", "stackNumSlices")
    slice_count = slice_count if is_stack else 1
    repeat_count = max(1, _get_count(settings, "framesPerSlice", "acqNumFrames") // averaged_count)
    flyback_count = 0
    if is_fast:
        flyback_count = _get_count(settings, "numDiscardFlybackFrames", default=0)
        flyback_count *= bool(settings.get("discardFlybackFrames", True))
    if slice_count == 1:
        repeat_count = 1
    volume_frame_count = slice_count * repeat_count + flyback_count
    page_numbers = _arrange_pages(
        len(pages), volume_frame_count, (slice_count, repeat_count, channel_count)
    )
    frame_period = parse_positive_number(settings.get("scanFramePeriod")) or 1 / (
        parse_positive_number(settings.get("scanFrameRate", settings.get("frameRate"))) or math.inf
    )
    # Between the volumes of a slow stack the motor moves, for an unrecorded time.
    is_periodic = slice_count == 1 or (is_fast and repeat_count == 1)
    z_step = settings.get("actualStackZStepSize") or settings.get("stackZStepSize")
    fields = {
        **_read_pixel_size_fields(settings, tiff.pages.first),
        "frame_interval_s": is_periodic * frame_period * averaged_count * volume_frame_count,
        "z_step_um": abs(z_step) if isinstance(z_step, int | float) else None,
        "channel_names": _read_channel_names(settings, channel_numbers),
    }
    keyframe = tiff.pages.first
    series = tifffile.TiffPageSeries(
        [pages[number] if number < len(pages) else None for number in page_numbers.flat],
        (*(size for size in page_numbers.shape if size > 1), *keyframe.shape),
        keyframe.dtype,
        "".join(axis for axis, size in zip("TZC", page_numbers.shape, strict=True) if size > 1)
        + keyframe.axes,
        kind="scanimage",
    )
    return series, fields


def _arrange_pages(
    page_count: int, volume_frame_count: int, volume_shape: tuple[int, int, int]
) -> np.ndarray:
    """Return the page numbers by (T, Z, C), up to the last time point and slice acquired.

    `volume_shape` is (slices, frames of a slice, channels). Flyback frames end each volume.
    """
    slice_count, repeat_count, channel_count = volume_shape
    volume_page_count = volume_frame_count * channel_count
    lazy_pixels.check_size_limit(volume_page_count, lazy_pixels.MAX_PLANE_COUNT, "planes")
    starts = np.arange(0, page_count, volume_page_count)
    numbers = np.add.outer(starts, np.arange(math.prod(volume_shape)))
    numbers = numbers.reshape(-1, *volume_shape).swapaxes(1, 2)
    numbers = numbers.reshape(len(starts) * repeat_count, slice_count, channel_count)
    return numbers[numbers[:, 0, 0] < page_count][:, numbers[0, :, 0] < page_count]


def _read_settings(tiff: Any) -> MetadataFields:
    """Index the settings by their last name, and by their last two, which versions share."""
    page = tiff.pages.first
    text = page.software if page.software.startswith("SI.") else page.description
    settings = tiff.scanimage_metadata.get("FrameData") or tifffile.matlabstr2py(text + "\n")
    return {
        ".".join(key.split(".")[-depth:]): value
        for key, value in settings.items()
        for depth in (1, 2)
    }


def _get_count(settings: MetadataFields, *names: str, default: int = 1) -> int:
    """Return the first of `names` that is positive and finite."""
    numbers = (parse_positive_number(settings.get(name)) for name in names)
    return next((math.ceil(number) for number in numbers if number), default)


def _read_pixel_size_fields(settings: MetadataFields, page: Any) -> MetadataFields:
    corners = np.array(settings.get("imagingFovUm", ()), float)
    if corners.shape != (4, 2) or settings.get("mroiEnable"):
        return {}
    width_um, height_um = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1)
    return build_pixel_size_fields(width_um / page.imagewidth, height_um / page.imagelength)


def _read_channel_names(settings: MetadataFields, channel_numbers: np.ndarray) -> list[str | None]:
    names = dict(enumerate(np.ravel(settings.get("channelName", ())).tolist(), start=1))
    return [names.get(number) for number in channel_numbers.tolist()]
