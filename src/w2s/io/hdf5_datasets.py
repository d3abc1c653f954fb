"""Lazy pixels of HDF5 datasets. Nothing here follows a reference to another file."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import imagecodecs
import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.blocks import get_region_shape
from w2s.core.errors import UnsupportedFileError
from w2s.io import chunk_cache
from w2s.io.lazy_pixels import FileFormatError, FrameRegion

# Registered filters that h5py does not include. Imaris offers LZ4.
_DECODERS: dict[int, Callable[..., Any]] = {
    32001: imagecodecs.blosc_decode,
    32004: imagecodecs.lz4h5_decode,
    32015: imagecodecs.zstd_decode,
}


def get_member(group: Any, name: str) -> Any:
    """Return the group or dataset at `name`, or None. Only hard links are followed.

    A soft link is refused too, since its target may lie behind an external link.
    """
    member = group
    for part in name.split("/"):
        link = member.get(part, getlink=True)
        if link is None:
            return None
        if not isinstance(link, h5py.HardLink):
            raise FileFormatError(
                f"{name!r} is a link, and w2s does not follow HDF5 links. Open the file that "
                "holds the pixels",
                UnsupportedFileError,
            )
        member = member[part]
    # Even the shape of a virtual dataset can depend on its source files.
    if isinstance(member, h5py.Dataset) and (member.is_virtual or member.external):
        raise FileFormatError(
            f"dataset {name!r} is virtual or has external storage, and w2s does not read other "
            "files through HDF5. Copy the pixels into one file",
            UnsupportedFileError,
        )
    return member


def read_text_attribute(member: Any, name: str) -> str:
    """Return an attribute as text, or "". Imaris stores text as an array of characters."""
    value = "" if member is None else member.attrs.get(name, "")
    if isinstance(value, np.ndarray) and value.dtype.kind == "S":
        value = value.tobytes()
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip("\0 ")


def check_storage(dataset: Any) -> None:
    """Reject a dataset whose chunks are too large or have an unknown compression."""
    filter_ids = _list_filters(dataset)
    if filter_ids:
        chunk_cache.check_chunk_size(math.prod(dataset.chunks) * dataset.dtype.itemsize)
    unknown_ids = set(filter_ids) - {*_DECODERS, h5py.h5z.FILTER_SHUFFLE}
    if unknown_ids and not all(map(h5py.h5z.filter_avail, filter_ids)):
        raise FileFormatError(
            f"dataset {dataset.name!r} uses the HDF5 filters {filter_ids}, which are not "
            "supported. Save it with gzip compression",
            UnsupportedFileError,
        )


def read_region(path: Path, name: str, region: FrameRegion, cache_key: object) -> AnyArray:
    """Read `region` of a dataset. Decoded chunks are cached, as they often span several planes."""
    with h5py.File(path, "r") as file:
        dataset = get_member(file, name)
        if not _list_filters(dataset):
            return np.asarray(dataset[region])
        out = np.empty(get_region_shape(region), dataset.dtype)
        chunk_shape = dataset.chunks
        starts = (
            range(span.start - span.start % size, span.stop, size)
            for span, size in zip(region, chunk_shape, strict=True)
        )
        for origin in itertools.product(*starts):
            decode = partial(_decode_chunk, dataset, origin)
            read_chunk = partial(chunk_cache.read_cached_chunk, (cache_key, name, origin), decode)
            chunk_cache.copy_overlap(out, region, origin, chunk_shape, read_chunk)
        return out


def _list_filters(dataset: Any) -> list[int]:
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]


def _decode_chunk(dataset: Any, origin: Sequence[int]) -> AnyArray:
    filter_ids, shape, dtype = _list_filters(dataset), dataset.chunks, dataset.dtype
    if all(map(h5py.h5z.filter_avail, filter_ids)):
        return np.asarray(dataset[tuple(map(slice, origin, np.add(origin, shape), strict=True))])
    if dataset.id.get_chunk_info_by_coord(origin).byte_offset is None:
        return np.full(shape, dataset.fillvalue, dtype)
    skipped_mask, content = dataset.id.read_direct_chunk(origin)
    for index, filter_id in reversed(list(enumerate(filter_ids))):
        if skipped_mask >> index & 1:
            continue
        if filter_id == h5py.h5z.FILTER_SHUFFLE:
            content = np.frombuffer(content, np.uint8).reshape(dtype.itemsize, -1).T.tobytes()
        else:
            content = _DECODERS[filter_id](content, out=math.prod(shape) * dtype.itemsize)
    return np.frombuffer(content, dtype).reshape(shape)
