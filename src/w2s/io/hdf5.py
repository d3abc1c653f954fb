"""HDF5: each numeric dataset with rows and columns is a series."""

import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.image import Image
from w2s.io import hdf5_datasets
from w2s.io.lazy_pixels import FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import MetadataFields, build_image, build_pixel_size_fields, infer_axes
from w2s.io.skipped_series import report_skipped_series

_MIN_IMAGE_SIDE_PX = 16
_BIG_DATA_VIEWER_DATASET = re.compile(r"t\d{5}/s\d+/(?P<level>\d+)/cells")


def read_images(path: Path) -> list[Image]:
    with h5py.File(path, "r") as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        skipped = {
            name: "a link to another file"
            for name, link in links.items()
            if isinstance(link, h5py.ExternalLink)
        }
        members = {
            name: hdf5_datasets.get_member(file, name)
            for name, link in links.items()
            if isinstance(link, h5py.HardLink)
        }
        images = [
            _open_image(path, name, member)
            for name, member in members.items()
            if _is_full_resolution_array(name, member)
        ]
    tables = [i for i in images if min(i.sizes["Y"], i.sizes["X"]) < _MIN_IMAGE_SIDE_PX]
    if len(tables) < len(images):
        skipped |= {str(table.name): f"under {_MIN_IMAGE_SIDE_PX} pixels wide" for table in tables}
    images = [image for image in images if image.name not in skipped]
    report_skipped_series(path, skipped, remaining_count=len(images))
    return images


def _is_full_resolution_array(name: str, member: Any) -> bool:
    match = _BIG_DATA_VIEWER_DATASET.fullmatch(name)
    return (
        isinstance(member, h5py.Dataset)
        and member.ndim >= 2
        and member.size > 0
        and member.dtype.kind in "buifc"
        and (match is None or match["level"] == "0")
    )


def _open_image(path: Path, name: str, dataset: Any) -> Image:
    hdf5_datasets.check_storage(dataset)
    axes, dtype, cache_key = _read_axes(dataset), dataset.dtype, object()
    if _BIG_DATA_VIEWER_DATASET.fullmatch(name) and dtype.name == "int16":
        dtype = np.dtype(np.uint16).newbyteorder(dtype.byteorder)  # it stores uint16 as int16
    leading_ndim = min(axes.index("Y"), axes.index("X"))

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        dataset_region = (*(slice(i, i + 1) for i in index), *region)
        pixels = hdf5_datasets.read_region(path, name, dataset_region, cache_key)
        return np.asarray(pixels.reshape(pixels.shape[leading_ndim:]).view(dtype))

    pixels = LazyPixels(dataset.shape, dtype, dataset.ndim - leading_ndim, read_frame)
    return build_image(pixels, axes, {"name": name}, _read_calibration(dataset), squeeze=False)


def _read_axes(dataset: Any) -> str:
    """Return the axes in ilastik's `axistags` or the dimension labels, or else infer them."""
    if tags := hdf5_datasets.read_text_attribute(dataset, "axistags"):
        labels = [axis["key"] for axis in json.loads(tags)["axes"]]
    else:
        labels = [dimension.label for dimension in dataset.dims]
    axes = "".join(labels).upper()
    is_valid = len(set(axes)) == len(axes) == dataset.ndim and set("YX") <= set(axes) <= set(
        "TZCYXS"
    )
    return axes if is_valid else infer_axes(dataset.shape)


def _read_calibration(dataset: Any) -> MetadataFields:
    """Read `element_size_um`, which Fiji's HDF5 plugin writes as (z, y, x)."""
    z, y, x = [None, None, None, *np.ravel(dataset.attrs.get("element_size_um", ()))][-3:]
    return {**build_pixel_size_fields(x, y), "z_step_um": z}
