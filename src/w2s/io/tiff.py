"""Reading the pixels of TIFF and its dialects: ImageJ, OME, Micro-Manager, LSM, STK, BigTIFF."""

import itertools
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from w2s.core.array_types import AnyArray
from w2s.core.blocks import get_region_shape
from w2s.core.errors import UnsupportedFileError
from w2s.core.image import Image
from w2s.io import (
    chunk_cache,
    lazy_pixels,
    raw,
    tiff_checks,
    tiff_imagej,
    tiff_metadata,
    tiff_scanimage,
)
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import MetadataFields, build_image, has_trailing_channels
from w2s.io.tiff_checks import GENERIC_SERIES_KINDS, get_page_path
from w2s.io.tiff_colours import apply_photometric


def read_images(path: Path, **options: Any) -> list[Image]:
    with tiff_checks.suppress_tifffile_logs(), tifffile.TiffFile(path, **options) as tiff:
        tiff_checks.check_directories(tiff)
        if tiff.is_ome and not options and (images := _read_with_substitute_xml(path, tiff)):
            return images
        all_series = [series for series in tiff.series if not _is_thumbnail(series, tiff)]
        if _is_appended_stack(all_series):
            return read_images(path, is_shaped=False)
        all_sources = tiff_metadata.read_fields(tiff, all_series)
        if all_series[0].kind == "scanimage":
            series, fields = tiff_scanimage.read_series(tiff)
            return [_build_image(series, [*all_sources[0], fields])]
        return list(map(_build_image, all_series, all_sources, strict=True))


def _build_image(series: Any, sources: list[MetadataFields]) -> Image:
    axes = _get_axes(series)
    pixels, axes = apply_photometric(_open_pixels(series, axes), axes, series)
    if series.kind == "imagej":
        pixels = tiff_imagej.apply_calibration(pixels, series.keyframe.parent.imagej_metadata)
    return build_image(pixels, axes, *sources, _read_alpha(series), squeeze=False)


def _read_with_substitute_xml(path: Path, tiff: Any) -> list[Image]:
    """Read an OME-TIFF whose embedded XML does not locate its pixels; otherwise return []."""
    if tiff.series[0].kind not in GENERIC_SERIES_KINDS:
        return []
    from w2s.io import ome_xml

    metadata_path = path.parent / ome_xml.get_metadata_file_name(tiff.ome_metadata)
    if metadata_path.is_file() and metadata_path.suffix.lower() in (".ome", ".xml"):
        return read_images(path, omexml=metadata_path.read_text(encoding="utf-8-sig"))
    if metadata_path.is_file():
        return read_images(metadata_path, is_ome=True)
    if nameless_xml := ome_xml.remove_file_name(tiff.ome_metadata):
        return read_images(path, omexml=nameless_xml)
    return []


def _is_appended_stack(all_series: list[Any]) -> bool:
    """Return whether the series are appended single planes, which tifffile keeps separate."""
    if len(all_series) < 2 or any(s.kind != "shaped" or s.name or len(s) > 1 for s in all_series):
        return False
    return len({(series.shape, series.dtype) for series in all_series}) == 1


def _is_thumbnail(series: Any, tiff: Any) -> bool:
    return series is not tiff.series[0] and bool(series.keyframe.is_reduced)


def _get_axes(series: Any) -> str:
    axes: str = series.axes
    # tifffile stores an array of shape (..., Y, X, C) as a page for each row.
    if axes.lstrip("QI") == "YX" and has_trailing_channels(series.shape):
        return axes[:-3] + "YXC"
    return axes.replace("P", "R") if series.kind == "lsm" else axes


def _read_alpha(series: Any) -> MetadataFields:
    """Return the `alpha_samples` that the ExtraSamples tag declares (TIFF 6.0, section 18).

    By default tifffile tags any array of shape (..., 4, Y, X) as planar RGB with unassociated
    alpha, so in its files that combination is not a declaration.
    """
    page = series.keyframe
    if (
        page.software == "tifffile.py"
        and page.photometric == tifffile.PHOTOMETRIC.RGB
        and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE
        and page.extrasamples == (tifffile.EXTRASAMPLE.UNASSALPHA,)
    ):
        return {}
    kinds = enumerate(page.extrasamples, start=page.samplesperpixel - len(page.extrasamples))
    alpha_kinds = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
    return {"alpha_samples": tuple(index for index, kind in kinds if kind in alpha_kinds)}


def _open_pixels(series: Any, axes: str) -> LazyPixels:
    keyframe = series.keyframe
    if keyframe.dtype is None:
        raise FileFormatError(
            f"its {keyframe.bitspersample}-bit pixel type is not supported", UnsupportedFileError
        )
    # Pages are read in tifffile's normal form: (separate samples, depth, Y, X, packed samples).
    frame_ndim = next(
        (n for n in range(2, series.ndim + 1) if math.prod(series.shape[-n:]) == keyframe.size), 0
    )
    dtype = keyframe.dtype.newbyteorder(keyframe.parent.byteorder)
    if not series.is_multifile and series.dataoffset is not None:
        ndim = series.ndim - axes.find("Y")
        return raw.open_raw_pixels(
            get_page_path(keyframe), series.dataoffset, series.shape, dtype, max(ndim, 2)
        )
    lazy_pixels.check_size_limit(len(series), lazy_pixels.MAX_PLANE_COUNT, "planes")
    pages = list(series)
    tiff_checks.check_pages(pages, series)
    keyframe.decode  # noqa: B018 - cache the decoder now: for JPEG it reads the open file
    leading_shape = series.shape[:-frame_ndim]
    non_singleton_axes = [axis for axis, size in enumerate(series.shape[-frame_ndim:]) if size > 1]
    non_singleton_page_axes = [axis for axis, size in enumerate(keyframe.shaped) if size > 1]
    if [series.shape[-frame_ndim:][a] for a in non_singleton_axes] != [
        keyframe.shaped[a] for a in non_singleton_page_axes
    ]:
        raise FileFormatError(
            f"its pages of {keyframe.shape} do not match its declared shape {series.shape}"
        )
    cache_key = object()

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        page_number = lazy_pixels.get_frame_number(index, leading_shape)
        page_region = [slice(0, 1)] * 5
        for axis, page_axis in zip(non_singleton_axes, non_singleton_page_axes, strict=True):
            page_region[page_axis] = region[axis]
        pixels = _read_page(pages[page_number], dtype, tuple(page_region), (cache_key, page_number))
        return pixels.reshape(get_region_shape(region))

    present_pages = [page_number for page_number, page in enumerate(pages) if page is not None]
    shape = (
        lazy_pixels.get_acquired_shape(present_pages, leading_shape) + series.shape[-frame_ndim:]
    )
    files = {pages[page_number].parent.filehandle.path for page_number in present_pages}

    def get_frame_path(index: FrameIndex) -> Path | None:
        page = pages[lazy_pixels.get_frame_number(index, leading_shape)]
        return None if page is None else get_page_path(page)

    return LazyPixels(
        shape,
        dtype,
        frame_ndim,
        read_frame,
        files=frozenset(map(Path, files)),
        get_frame_path=get_frame_path,
    )


def _read_page(
    page: Any, dtype: np.dtype[Any], region: FrameRegion, cache_key: tuple[object, int]
) -> AnyArray:
    if page is None:
        return np.zeros(get_region_shape(region), dtype)
    keyframe = page.keyframe
    if keyframe.is_final and _has_contiguous_strips(page):
        strides = raw.compute_c_strides(keyframe.shaped, dtype.itemsize)
        stored_dtype = dtype.newbyteorder(page.parent.byteorder)
        return raw.read_region(
            get_page_path(page), page.dataoffsets[0], strides, stored_dtype, region
        )
    if keyframe.is_tiled:
        chunk_shape = (
            1,
            keyframe.tiledepth,
            keyframe.tilelength,
            keyframe.tilewidth,
            keyframe.shaped[4],
        )
    else:
        chunk_shape = (1, 1, keyframe.rowsperstrip, keyframe.imagewidth, keyframe.shaped[4])
    chunk_counts = [
        -(-size // step) for size, step in zip(keyframe.shaped, chunk_shape, strict=True)
    ]
    chunk_ranges = [
        range(b.start // n, -(-b.stop // n)) for b, n in zip(region, chunk_shape, strict=True)
    ]
    chunk_strides = raw.compute_c_strides(chunk_counts, 1)
    out = np.empty(get_region_shape(region), dtype.newbyteorder("="))
    with get_page_path(page).open("rb") as file:
        for chunk_index in itertools.product(*chunk_ranges):
            chunk_number = sum(i * n for i, n in zip(chunk_index, chunk_strides, strict=True))
            decode = partial(_decode_chunk, page, chunk_number, file)
            origin = [i * n for i, n in zip(chunk_index, chunk_shape, strict=True)]
            chunk_cache.copy_overlap(
                out,
                region,
                origin,
                chunk_shape,
                partial(chunk_cache.read_cached_chunk, (cache_key, chunk_number), decode),
            )
    return out


def _has_contiguous_strips(page: Any) -> bool:
    """Return whether each strip of `page` starts where the previous one ends."""
    offsets, byte_counts = page.dataoffsets, page.databytecounts
    return all(a + n == b for a, n, b in zip(offsets, byte_counts, offsets[1:], strict=False))


def _decode_chunk(page: Any, chunk_number: int, file: Any) -> AnyArray:
    keyframe = page.keyframe
    file.seek(page.dataoffsets[chunk_number])
    encoded = file.read(page.databytecounts[chunk_number]) or None
    chunk, _, shape = keyframe.decode(
        encoded, chunk_number, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader
    )
    pixels: AnyArray = np.full(shape, keyframe.nodata, keyframe.dtype) if chunk is None else chunk
    return pixels[np.newaxis]
