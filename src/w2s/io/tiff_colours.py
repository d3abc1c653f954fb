"""The photometric interpretation of a TIFF page (TIFF 6.0, sections 3 to 6)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from tifffile import COMPRESSION, PHOTOMETRIC

from w2s.core.array_types import AnyArray
from w2s.core.errors import UnsupportedFileError
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels

_UNSUPPORTED_COLOUR_SPACES = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    **dict.fromkeys((PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB), "L*a*b*"),
}
_JPEG_COMPRESSIONS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG2000)
_RAMP_TOLERANCE = 2 / 255
_MAX_LOOKUP_TABLE_STEP = 16 / 255


def find_ramp_colour(table: AnyArray | None) -> tuple[int, ...] | None:
    """Return the 8-bit colour of a (3, n) table that rises linearly from black, or else None."""
    if table is None or not table.any():
        return None
    levels = _normalize_table(table)
    ramp = np.outer(levels[:, -1], np.linspace(0, 1, levels.shape[1]))
    if np.abs(levels - ramp).max() > _RAMP_TOLERANCE:
        return None
    return tuple(np.rint(255 * levels[:, -1]).astype(int).tolist())


def _normalize_table(table: AnyArray) -> AnyArray:
    table = _convert_to_narrowest_type(table)
    return table / np.iinfo(table.dtype).max


def _convert_to_narrowest_type(table: AnyArray) -> AnyArray:
    """Return uint8 for 8-bit colours, which writers store times 1, 256 or 257."""
    if table.max() < 256:
        return table.astype(np.uint8)
    is_8_bit = not (table % 256).any() or not (table % 257).any()
    return (table >> 8).astype(np.uint8) if is_8_bit else table


def apply_photometric(pixels: LazyPixels, axes: str, series: Any) -> tuple[LazyPixels, str]:
    """Return the intensities that `series` displays, with their axes.

    Microscopy software stores intensities, and uses a palette only as a lookup table. ImageJ does
    the same with MinIsWhite.
    """
    page = series.keyframe
    is_decoded_to_rgb = page.compression in _JPEG_COMPRESSIONS and page.samplesperpixel == 3
    if page.photometric in _UNSUPPORTED_COLOUR_SPACES and not is_decoded_to_rgb:
        raise FileFormatError(
            f"its colour space is {_UNSUPPORTED_COLOUR_SPACES[page.photometric]}. Convert it to "
            "greyscale or RGB",
            UnsupportedFileError,
        )
    # tifffile gives the value of MinIsWhite to a page without the tag.
    if page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE:
        return (pixels if series.kind == "imagej" else _invert_pixels(pixels, page)), axes
    if page.photometric == PHOTOMETRIC.PALETTE and not _is_lookup_table(series):
        return _expand_palette(pixels, axes, _convert_to_narrowest_type(page.colormap))
    return pixels, axes


def _is_lookup_table(series: Any) -> bool:
    """Return whether the palette colours intensities: a ramp, or in ImageJ any smooth table."""
    page = series.keyframe
    if series.kind in ("lsm", "ome", "stk", "mmstack") or page.is_metaseries:
        return True
    if page.colormap is None or page.samplesperpixel > 1 or find_ramp_colour(page.colormap):
        return True
    steps = np.abs(np.diff(_normalize_table(page.colormap))).max(axis=0)
    is_smooth = not steps.any() or np.median(steps[steps > 0]) <= _MAX_LOOKUP_TABLE_STEP
    return bool(series.kind == "imagej" and is_smooth)


def _invert_pixels(pixels: LazyPixels, page: Any) -> LazyPixels:
    if pixels.dtype.kind not in "biu" or page.samplesperpixel > 1:
        raise FileFormatError(
            "it is stored as MinIsWhite, which is supported only for one integer sample per pixel",
            UnsupportedFileError,
        )
    if pixels.dtype.kind != "u":
        return map_pixels(pixels, np.invert, pixels.dtype)
    white = pixels.dtype.type(2**page.bitspersample - 1)
    return map_pixels(pixels, lambda values: white - values, pixels.dtype)


def _expand_palette(pixels: LazyPixels, axes: str, table: AnyArray) -> tuple[LazyPixels, str]:
    if (table == table[0]).all():
        return map_pixels(pixels, table[0].take, table.dtype), axes

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        return table.T[:, region[-1]].take(pixels.read_frame(index, region[:-1]), axis=0)

    rgb_pixels = replace(
        pixels,
        stored_shape=(*pixels.stored_shape, 3),
        stored_dtype=table.dtype,
        frame_ndim=pixels.frame_ndim + 1,
        read_frame=read_frame,
    )
    return rgb_pixels, axes + "S"


def map_pixels(
    pixels: LazyPixels, function: Callable[[AnyArray], AnyArray], dtype: DTypeLike
) -> LazyPixels:
    """Apply an elementwise `function`, which returns `dtype`, to each region that is read."""
    return replace(
        pixels,
        stored_dtype=np.dtype(dtype),
        read_frame=lambda index, region: function(pixels.read_frame(index, region)),
    )
