"""Writing an image block by block, to one or more files."""

import itertools
import math
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from w2s.core.array_types import AnyArray
from w2s.core.blocks import Region
from w2s.core.errors import OutputError, SettingError
from w2s.core.image import PER_CHANNEL_FIELDS, Image, assign_axis_letters, get_sample_names
from w2s.core.lazy_array import expand_index
from w2s.io.atomic import PathLike, check_output_path, translate_output_errors, write_atomically
from w2s.io.dtypes import convert_dtype, resolve_dtype
from w2s.io.formats import WRITERS, match_suffix
from w2s.io.journal import BlockJournal, BlockRecord
from w2s.io.lazy_pixels import FrameIndex
from w2s.io.stores import OutputFormat, PixelStore

_MAX_BLOCK_PIXELS = 2**22
_AXIS_LABELS = {"R": "position", "M": "tile", "S": "sample", "λ": "emission", "Λ": "excitation"}


@dataclass(frozen=True)
class WriteSummary:
    """The paths that were written, and the number of pixels that were clipped."""

    paths: tuple[Path, ...]
    clipped: int


@dataclass(frozen=True)
class ImageWriter:
    """A picklable writer. Threads and processes may write different blocks concurrently.

    Attributes
    ----------
    plane_dimensions, file_dimensions
        The dimensions that select a plane within a file, and those that select the file.
    """

    paths: tuple[Path, ...]
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    plane_dimensions: tuple[int, ...]
    file_dimensions: tuple[int, ...]
    stores: Mapping[FrameIndex, PixelStore]

    def write_block(self, key: Any, block: ArrayLike) -> int:
        """Write `block` at `key` (integers and slices of step 1); return the clipped count.

        Blocks may have any order and size. Writing a block is idempotent.
        """
        return sum(clipped_count for _, clipped_count in self._write_tiles(key, block))

    def write_recorded_block(self, region: Region, block: ArrayLike) -> BlockRecord:
        """Like `write_block`, but return the record for a `BlockJournal`."""
        checksum = clipped_count = 0
        for tile, count in self._write_tiles(region, block):
            checksum = zlib.crc32(np.ascontiguousarray(tile).data, checksum)
            clipped_count += count
        return _build_record(clipped_count, checksum)

    def verify_block(self, region: Region, record: BlockRecord) -> bool:
        """Return whether `region` holds the pixels that an interrupted run wrote with `record`."""
        tile_region = region[self.axes.index("Y")], region[self.axes.index("X")]
        ranges = [range(span.start, span.stop) for span in region]
        checksum = 0
        with translate_output_errors(self.paths[0]):
            for store, index in self._iterate_planes(ranges):
                checksum = zlib.crc32(store.recover_tile(index, tile_region).data, checksum)
        return record == _build_record(record.clipped_count, checksum)

    def _write_tiles(self, key: Any, block: ArrayLike) -> Iterator[tuple[AnyArray, int]]:
        """Write each plane of `block`, and yield its stored pixels and its clipped count."""
        selections = expand_index(key, self.shape)
        ranges = [
            range(selection, selection + 1) if isinstance(selection, int) else selection
            for selection in selections
        ]
        expected_shape = tuple(
            len(selection) for selection in selections if isinstance(selection, range)
        )
        pixels = np.asarray(block)
        if pixels.shape != expected_shape or any(r.step != 1 for r in ranges):
            raise ValueError(f"A block of shape {pixels.shape} does not fit the index {key}.")
        y, x = self.axes.index("Y"), self.axes.index("X")
        planes = np.moveaxis(pixels.reshape([len(r) for r in ranges]), (y, x), (-2, -1))
        if not planes.size:
            return
        destinations = zip(np.ndindex(planes.shape[:-2]), self._iterate_planes(ranges), strict=True)
        with translate_output_errors(self.paths[0]):
            for block_index, (store, index) in destinations:
                tile, clipped_count = convert_dtype(planes[block_index], self.dtype)
                store.write_tile(index, ranges[y].start, ranges[x].start, tile)
                yield tile, clipped_count

    def _iterate_planes(self, ranges: Sequence[range]) -> Iterator[tuple[PixelStore, list[int]]]:
        """Yield the store of each plane in `ranges`, and the plane's index in it, in C order."""
        plane_ranges = [
            range(1) if axis in "YX" else r for axis, r in zip(self.axes, ranges, strict=True)
        ]
        for index in itertools.product(*plane_ranges):
            store = self.stores[tuple(index[d] for d in self.file_dimensions)]
            yield store, [index[d] for d in self.plane_dimensions]


def _build_record(clipped_count: int, pixel_checksum: int) -> BlockRecord:
    return BlockRecord(clipped_count, zlib.crc32(clipped_count.to_bytes(8), pixel_checksum))


def make_placeholder_array(shape: tuple[int, ...], dtype: DTypeLike) -> AnyArray:
    """Return a zero-stride array, to describe an image before its pixels are computed."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def write_image(
    path: PathLike,
    image: Image,
    *,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    compression: str | None = None,
) -> WriteSummary:
    """Write an image with its metadata. Lazy pixels are streamed, in bounded memory.

    The suffix selects the format: `.tif` (ImageJ), `.ome.tif`, `.ome.zarr` or `.png`. For an
    integer `dtype`, values are rounded and clipped.
    """
    dtype = resolve_dtype(dtype, image.data.dtype)
    template = replace(image, data=make_placeholder_array(image.data.shape, dtype))
    with open_writer(path, template, overwrite=overwrite, compression=compression) as writer:
        clipped_count = sum(
            writer.write_block(key, image.data[key]) for key in _split_into_blocks(image)
        )
    return WriteSummary(writer.paths, clipped_count)


def _split_into_blocks(image: Image) -> Iterator[tuple[slice, ...]]:
    """Split `image` into blocks of at most `_MAX_BLOCK_PIXELS`, filling X and Y first."""
    sizes, steps, remaining_pixels = image.sizes, {}, _MAX_BLOCK_PIXELS
    for axis in dict.fromkeys("XY" + image.axes[::-1]):
        steps[axis] = max(1, min(sizes[axis], remaining_pixels))
        remaining_pixels //= sizes[axis]
    axis_slices = [
        [slice(i, i + steps[a]) for i in range(0, n, steps[a])] for a, n in sizes.items()
    ]
    return itertools.product(*axis_slices)


def get_output_paths(path: PathLike, template: Image) -> tuple[Path, ...]:
    """Return the output paths: one per index of the axes that the format does not support."""
    return tuple(
        file_path
        for file_path, _ in _OutputLayout.from_image(Path(path), template).describe_files().values()
    )


@contextmanager
def open_writer(
    path: PathLike,
    template: Image,
    *,
    overwrite: bool = False,
    compression: str | None = None,
    journal: BlockJournal | None = None,
) -> Iterator[ImageWriter]:
    """Open a writer for the shape, dtype and metadata of `template`, whose pixels are not read.

    The files are renamed to their final paths when the block exits without an error.
    `compression` is one of `COMPRESSIONS`, or None for the format's default. A `journal`, which
    requires that the output is one file, makes it resumable as in `write_atomically`.
    """
    compression = select_compression(path, compression)
    layout = _OutputLayout.from_image(Path(path), template)
    files = layout.describe_files()
    for file_path, _ in files.values():
        check_output_path(file_path, overwrite)
    with ExitStack() as stack:
        temporary_paths = {
            index: stack.enter_context(
                write_atomically(file_path, overwrite=overwrite, journal=journal)
            )
            for index, (file_path, _) in files.items()
        }
        if not (journal and journal.is_resumed):
            _check_disk_space(layout, next(iter(temporary_paths.values())).parent)
        stores = {
            i: layout.output_format.create_store(temporary_paths[i], file_image, compression)
            for i, (_, file_image) in files.items()
        }
        image = layout.image
        yield ImageWriter(
            paths=tuple(file_path for file_path, _ in files.values()),
            axes=image.axes,
            shape=image.data.shape,
            dtype=image.data.dtype,
            plane_dimensions=tuple(
                image.axes.index(axis) for axis in layout.stored_axes if axis not in "YX"
            ),
            file_dimensions=tuple(image.axes.index(axis) for axis in layout.split_axes),
            stores=stores,
        )
        for index, (_, file_image) in files.items():
            layout.output_format.finalize_store(stores[index], file_image, compression)


def select_compression(path: PathLike, compression: str | None) -> str:
    """Return `compression`, or the default for None. Raise if the format of `path` lacks it."""
    _, output_format = _load_output_format(Path(path))
    if compression is None:
        return output_format.compressions[0]
    if compression not in output_format.compressions:
        raise SettingError(
            f"`compression` is {compression!r}, but {output_format.name} supports only "
            f"{', '.join(output_format.compressions)}."
        )
    return compression


def _load_output_format(path: Path) -> tuple[str, OutputFormat[Any]]:
    """Return the suffix of `path` and the format that it selects."""
    suffix = match_suffix(path, WRITERS)
    if suffix is None:
        raise SettingError(
            f"Unknown output format for {path}. Use the suffix .tif (ImageJ), .ome.tif, "
            ".ome.zarr or .png."
        )
    module, name = WRITERS[suffix]
    return suffix, getattr(import_module(f"w2s.io.{module}"), name)


def _check_disk_space(layout: _OutputLayout, directory: Path) -> None:
    required_bytes = math.prod(layout.image.data.shape) * layout.image.data.dtype.itemsize
    usage = shutil.disk_usage(directory)
    if usage.total and required_bytes > usage.free:
        raise OutputError(
            f"Cannot write {layout.path}: not enough disk space. The result requires "
            f"{required_bytes / 1e6:,.1f} MB, and {usage.free / 1e6:,.1f} MB are free."
        )


@dataclass(frozen=True)
class _OutputLayout:
    """Maps an image to files: `stored_axes` are within a file; `split_axes` select the file."""

    path: Path
    suffix: str
    output_format: OutputFormat[Any]
    image: Image
    stored_axes: str
    split_axes: str

    @classmethod
    def from_image(cls, path: Path, template: Image) -> _OutputLayout:
        suffix, output_format = _load_output_format(path)
        data = make_placeholder_array(
            template.data.shape, _select_stored_dtype(template.data.dtype, output_format, path)
        )
        image = replace(template, data=data, axes=assign_axis_letters(template.axes))
        if (
            "S" in image.axes
            and "S" not in output_format.get_axis_order(image)
            and "C" not in image.axes
        ):
            image = _convert_samples_to_channels(image)
        stored_axes = "".join(
            axis for axis in output_format.get_axis_order(image) if axis in image.axes
        )
        _check_image_size(image, output_format, path)
        split_axes = "".join(axis for axis in image.axes if axis not in stored_axes)
        return cls(path, suffix, output_format, image, stored_axes, split_axes)

    def describe_files(self) -> dict[FrameIndex, tuple[Path, Image]]:
        """Map each index along `split_axes` to the path and image template of its file."""
        sizes = self.image.sizes
        data = make_placeholder_array(
            tuple(sizes[axis] for axis in self.stored_axes), self.image.data.dtype
        )
        files = {}
        labels = _arrange_plane_labels(self.image, self.split_axes + self.stored_axes)
        for index in np.ndindex(*(sizes[axis] for axis in self.split_axes)):
            indices = dict(zip(self.split_axes, index, strict=True))
            values = {key: getattr(self.image, key) for key in PER_CHANNEL_FIELDS if "C" in indices}
            fields: dict[str, Any] = {key: v and (v[indices["C"]],) for key, v in values.items()}
            if "R" in indices:
                positions = self.image.stage_positions_um
                fields["position_um"] = (
                    positions[indices["R"]] if positions else self.image.position_um
                )
            file_image = replace(
                self.image,
                data=data,
                axes=self.stored_axes,
                plane_labels=None if labels is None else tuple(labels[index].flat),
                **fields,
            )
            files[index] = self._build_file_path(indices), file_image
        return files

    def _build_file_path(self, indices: dict[str, int]) -> Path:
        sizes, name, end = self.image.sizes, self.path.name, -len(self.suffix)
        labels = [
            f"_{_AXIS_LABELS.get(axis, axis.lower())}{i:0{max(2, len(str(sizes[axis] - 1)))}}"
            for axis, i in indices.items()
            if sizes[axis] > 1
        ]
        return self.path.with_name(name[:end] + "".join(labels) + name[end:])


def _convert_samples_to_channels(image: Image) -> Image:
    names = get_sample_names(image)
    labels = _arrange_plane_labels(image, image.axes)
    if labels is not None:
        labels = labels.repeat(image.sizes["S"], image.axes.index("S"))
    return replace(
        image.with_axes(image.axes.replace("S", "C")),
        channel_names=names,
        plane_labels=None if labels is None else tuple(labels.flat),
    )


def _arrange_plane_labels(image: Image, axes: str) -> AnyArray | None:
    """Return the labels as an array with `axes`, of length 1 along Y, X and S.

    Return None unless there is one label per plane, as after a job that combines planes.
    """
    shape = [1 if axis in "YXS" else size for axis, size in image.sizes.items()]
    if not image.plane_labels or len(image.plane_labels) != math.prod(shape):
        return None
    labels = np.array(image.plane_labels, object).reshape(shape)
    return labels.transpose([image.axes.index(axis) for axis in axes])


def _select_stored_dtype(
    dtype: np.dtype[Any], output_format: OutputFormat[Any], path: Path
) -> np.dtype[Any]:
    """Return `dtype` if the format supports it, else a lossless type, else a float type."""
    lossless_dtypes = [name for name in output_format.dtypes if np.can_cast(dtype, name)]
    float_dtypes = [name for name in reversed(output_format.dtypes) if name.startswith("float")]
    candidates = [dtype.name] if dtype.name in lossless_dtypes else lossless_dtypes or float_dtypes
    if not candidates or dtype.kind not in "buif":
        raise SettingError(
            f"Cannot write {dtype.name} pixels to {path}: {output_format.name} supports "
            f"{', '.join(output_format.dtypes)}. Choose another format, or use `dtype=uint16`."
        )
    return np.dtype(candidates[0])


def _check_image_size(image: Image, output_format: OutputFormat[Any], path: Path) -> None:
    sizes = image.sizes
    if 0 in sizes.values():
        raise SettingError(f"Cannot write {path}: an image of shape {image.data.shape} is empty.")
    if sizes["Y"] * sizes["X"] * image.data.dtype.itemsize > output_format.max_plane_bytes:
        raise OutputError(
            f"Cannot write {path}: a plane of {sizes['X']:,} x {sizes['Y']:,} pixels is too large "
            f"for {output_format.name}. Use the suffix .ome.tif or .ome.zarr."
        )
