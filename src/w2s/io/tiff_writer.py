"""Writing OME-TIFF and ImageJ TIFF.

Pixels are stored uncompressed, so that their offsets are known in advance and blocks can be
written concurrently. Compression is a last pass over the complete image.
"""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import tifffile

from w2s.core.errors import InputError, SettingError
from w2s.core.image import Image
from w2s.io import ome_xml_writer, raw, tiff_checks, tiff_compression, tiff_imagej_writer
from w2s.io.lazy_pixels import translate_input_errors
from w2s.io.stores import OutputFormat, RawStore

type _OptionBuilder = Callable[[Image, str], dict[str, Any]]

_MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**25
_PAGE_HEADER_BYTES = 512
_STRIP_BYTES = 2**22


def _create_store(
    build_options: _OptionBuilder, path: Path, image: Image, compression: str
) -> RawStore:
    shape, dtype = image.data.shape, image.data.dtype
    options = build_options(image, compression)
    if compression != "none":
        path.touch()
        os.truncate(path, math.prod(shape) * dtype.itemsize)
        return RawStore(path, 0, shape, dtype, image.axes)
    if path.exists() and (offset := _find_pixel_offset(path, image)):
        return RawStore(path, offset, shape, dtype, image.axes)
    row_bytes = image.sizes["X"] * image.sizes.get("S", 1) * dtype.itemsize
    data_location = tifffile.imwrite(
        path, rowsperstrip=max(1, _STRIP_BYTES // row_bytes), returnoffset=True, **options
    )
    assert data_location is not None
    return RawStore(path, data_location[0], shape, dtype, image.axes)


def _find_pixel_offset(path: Path, image: Image) -> int | None:
    """Return the offset of the pixels in an interrupted run's file, or None if it is damaged."""
    with (
        suppress(InputError),
        translate_input_errors(path),
        tiff_checks.suppress_tifffile_logs(),
        tifffile.TiffFile(path) as tiff,
    ):
        tiff_checks.check_directories(tiff)
        series = tiff.series[0]
        if series.dataoffset and series.size == math.prod(image.data.shape):
            raw.check_file_length(path, series.dataoffset + series.nbytes)
            return int(series.dataoffset)
    return None


def _finalize_store(
    build_options: _OptionBuilder, store: RawStore, image: Image, compression: str
) -> None:
    store.interleave_samples()
    if compression != "none":
        options = build_options(image, compression)
        # ImageJ 1.53 applies the predictor only after LZW.
        use_predictor = store.dtype.kind in "iu" and (
            compression == "lzw" or "imagej" not in options
        )
        tiff_compression.compress_store(store, compression, use_predictor, options)


def _build_common_options(image: Image, axes: str) -> dict[str, Any]:
    """Return tifffile's options for `axes`, with a length of 1 for each that `image` lacks."""
    sample_count = image.sizes.get("S", 1)
    is_rgb = sample_count in (3, 4)
    extra_samples = [
        "unassalpha" if index in image.alpha_samples else "unspecified"
        for index in range(3 if is_rgb else 1, sample_count)
    ]
    return {
        "shape": tuple(image.sizes.get(axis, 1) for axis in axes),
        "dtype": image.data.dtype,
        "photometric": "rgb" if is_rgb else "minisblack",
        "extrasamples": extra_samples or None,
        "planarconfig": "contig" if sample_count > 1 else None,
        "software": "w2s",
    }


def _exceeds_classic_tiff(image: Image, compression: str) -> bool:
    """Return whether the file can be too large for the 32-bit offsets of classic TIFF."""
    page_count = math.prod(size for axis, size in image.sizes.items() if axis not in "YXS")
    pixel_bytes = math.prod(image.data.shape) * image.data.dtype.itemsize
    max_pixel_bytes = pixel_bytes * tiff_compression.MAX_EXPANSION[compression]
    return max_pixel_bytes + page_count * _PAGE_HEADER_BYTES > _MAX_CLASSIC_TIFF_BYTES


def _compute_resolution(unit_um: float, image: Image) -> tuple[float, float] | None:
    """Return pixels per `unit_um`, or None if unknown or too large for a TIFF rational."""
    if not image.pixel_size_um or unit_um / image.pixel_size_um > 2**30:
        return None
    return unit_um / image.pixel_size_um, unit_um / image.pixel_size_um / image.pixel_aspect


def _build_ome_options(image: Image, compression: str) -> dict[str, Any]:
    resolution = _compute_resolution(1e4, image)
    return _build_common_options(image, image.axes) | {
        "ome": False,
        "bigtiff": _exceeds_classic_tiff(image, compression),
        "description": ome_xml_writer.build_xml(image),
        "metadata": None,
        "resolution": resolution,
        "resolutionunit": "CENTIMETER" if resolution else None,
    }


def _get_ome_axis_order(image: Image) -> str:
    leading = "".join(axis for axis in image.axes if axis in "TZC")
    return leading + ("YXS" if image.sizes.get("S", 1) > 1 else "YX")


def _build_imagej_options(image: Image, compression: str) -> dict[str, Any]:
    is_large = _exceeds_classic_tiff(image, compression)
    if is_large and compression != "none":
        raise SettingError(
            f"`compression` is {compression!r}, but a compressed ImageJ TIFF must stay below 4 GB, "
            f"and an image of shape {image.data.shape} may exceed that. Use the suffix .ome.tif."
        )
    # All six axes, or tifffile interprets an X of length 1 as the samples.
    return _build_common_options(image, "TZCYXS") | {
        "imagej": True,
        "bigtiff": False,
        "truncate": is_large,  # Past 4 GB, ImageJ itself keeps only the first page's header.
        "metadata": tiff_imagej_writer.build_metadata(image),
        "extratags": tiff_imagej_writer.build_extra_tags(image),
        "resolution": _compute_resolution(1, image),
    }


def _get_imagej_axis_order(image: Image) -> str:
    return "TZCYXS" if image.sizes.get("S") == 3 and image.data.dtype == "uint8" else "TZCYX"


OME_TIFF = OutputFormat(
    name="OME-TIFF",
    get_axis_order=_get_ome_axis_order,
    dtypes=tuple(ome_xml_writer.PIXEL_TYPES),
    compressions=("none", "zlib", "lzw", "zstd"),
    create_store=partial(_create_store, _build_ome_options),
    finalize_store=partial(_finalize_store, _build_ome_options),
)
IMAGEJ = OutputFormat(
    name="ImageJ TIFF",
    get_axis_order=_get_imagej_axis_order,
    dtypes=("uint8", "uint16", "int16", "float32"),
    compressions=("none", "zlib", "lzw"),
    create_store=partial(_create_store, _build_imagej_options),
    finalize_store=partial(_finalize_store, _build_imagej_options),
    max_plane_bytes=_MAX_CLASSIC_TIFF_BYTES,
)
