"""Reading OME-Zarr 0.4 and 0.5 (https://ngff.openmicroscopy.org): images, collections, plates."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from w2s.core.array_types import AnyArray
from w2s.core.blocks import get_region_shape
from w2s.core.image import Image
from w2s.io import chunk_cache, metadata, ome_zarr_metadata
from w2s.io.containers import ContainerMember, read_layout
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import MetadataFields
from w2s.io.zarr_groups import is_zarr_node, read_attributes, validate_member_path

_MAX_SLAB_BYTES = 2**26
_MAX_CACHED_FRAME_BYTES = 12 * 2**20
_MAX_LISTED_PATHS = 5


def read_images(path: Path) -> list[Image]:
    if not is_zarr_node(path):
        raise FileFormatError("it is not a Zarr directory: it has neither zarr.json nor .zgroup")
    if "multiscales" in read_attributes(path):
        return [_build_image(path, ContainerMember(""), {})]
    root = zarr.open(store=zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(root, zarr.Array):
        axes = metadata.infer_axes(root.shape)
        return [metadata.build_image(_open_pixels(root, axes), axes, squeeze=False)]
    layout = read_layout(path)
    assert layout
    if missing_paths := layout.missing_paths:
        listed = ", ".join(missing_paths[:_MAX_LISTED_PATHS])
        if len(missing_paths) > _MAX_LISTED_PATHS:
            listed += f" and {len(missing_paths) - _MAX_LISTED_PATHS} more"
        if not layout.members:
            raise FileFormatError(
                f"it is incomplete: everything that it lists is missing ({listed})"
            )
        message = f"{path.name} lists wells or images that were never written: {listed}."
        warnings.warn(message, stacklevel=1)
    xml_fields = ome_zarr_metadata.read_xml_fields(path, layout)
    return [
        _build_image(path, member, xml_fields.get(member.path, {})) for member in layout.members
    ]


def _build_image(root: Path, member: ContainerMember, xml_fields: MetadataFields) -> Image:
    attributes = read_attributes(root / member.path)
    multiscale = attributes["multiscales"][0]
    array = _open_array(root / member.path, multiscale["datasets"][0]["path"])
    axes = ome_zarr_metadata.parse_axes(multiscale)
    pixels = _open_pixels(array, axes)
    record = metadata.parse_record(attributes.get("w2s"))
    fields = ome_zarr_metadata.parse_fields(attributes, pixels.shape, record)
    return metadata.build_image(
        pixels,
        axes,
        {"name": member.path},
        xml_fields,
        record,
        fields,
        {"well": member.well, "field_index": member.field_index},
    )


def _open_array(group: Path, name: str) -> Any:
    path = group / validate_member_path(name)
    if not is_zarr_node(path):
        raise FileFormatError(f"it is incomplete: it lists {name!r}, which is missing")
    store = zarr.storage.LocalStore(path, read_only=True)
    return zarr.open_array(store, mode="r", zarr_format=3 if (path / "zarr.json").exists() else 2)


@lru_cache(maxsize=8)
def _read_cached_frame(read: Callable[[FrameIndex], AnyArray], index: FrameIndex) -> AnyArray:
    """Decode a frame once for the crops that measure it and for the tiles that process it."""
    return read(index)


def _open_pixels(array: Any, axes: str) -> LazyPixels:
    if len(axes) != array.ndim or not {"Y", "X"} <= set(axes):
        raise FileFormatError(f"its axes {axes!r} do not describe an image of shape {array.shape}")
    chunk_cache.check_chunk_size(math.prod(array.chunks) * array.dtype.itemsize)
    leading_ndim = min(axes.index("Y"), axes.index("X"))
    leading_chunk_shape, cache_key = array.chunks[:leading_ndim], object()

    frame_bytes = math.prod(array.shape[leading_ndim:]) * array.dtype.itemsize

    def read_whole_frame(index: FrameIndex) -> AnyArray:
        return np.asarray(array[index])

    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        if math.prod(leading_chunk_shape) == 1 and frame_bytes <= _MAX_CACHED_FRAME_BYTES:
            return _read_cached_frame(read_whole_frame, index)[region].copy()
        # Decode a chunk that spans several planes once, if the slab is within _MAX_SLAB_BYTES.
        slab_bytes = math.prod(
            (*leading_chunk_shape, *get_region_shape(region), array.dtype.itemsize)
        )
        if math.prod(leading_chunk_shape) == 1 or slab_bytes > _MAX_SLAB_BYTES:
            return np.asarray(array[(*index, *region)])
        slab = [
            slice(i - i % n, i - i % n + n) for i, n in zip(index, leading_chunk_shape, strict=True)
        ]
        key = (cache_key, *((part.start, part.stop) for part in (*slab, *region)))
        plane_in_slab = tuple(
            slice(i % n, i % n + 1) for i, n in zip(index, leading_chunk_shape, strict=True)
        )
        plane = chunk_cache.read_cached_chunk(key, lambda: array[(*slab, *region)], plane_in_slab)
        return plane.reshape(get_region_shape(region))

    return LazyPixels(array.shape, np.dtype(array.dtype), array.ndim - leading_ndim, read_frame)
