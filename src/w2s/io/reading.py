"""Lazy opening of image files in any supported format."""

import math
import os
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import cast

from w2s.core.errors import InputError, UnsupportedFileError
from w2s.core.image import Image
from w2s.io import lazy_pixels
from w2s.io.atomic import PathLike
from w2s.io.file_states import FileState, check_file_state, get_file_state
from w2s.io.formats import READERS, match_suffix
from w2s.io.lazy_pixels import FileFormatError, LazyPixels, translate_input_errors
from w2s.io.wells import number_fields


def read_series(path: PathLike) -> list[Image]:
    """Open every series or scene of a file. Pixels are read when they are indexed.

    The images can be pickled: another process opens the file again, by its absolute path.
    """
    return _open_series(Path(path), os.urandom(8))


def read(path: PathLike, series: int = 0, *, sequence: bool | str = False) -> Image:
    """Open one series of an image file, counted from 0. Pixels are read when they are indexed.

    `numpy.asarray(image.data)` loads them all.

    Parameters
    ----------
    sequence
        Read the files of a directory, a glob pattern or a MetaMorph `.nd` file as one image, with
        a series for each well and site. True recognises the usual counters in their names; a
        pattern such as `"img_t{t}_c{c}.tif"` describes other names.
    """
    if sequence:
        from w2s.io.sequences import read_sequence

        images = read_sequence(path, sequence if isinstance(sequence, str) else None)
    else:
        images = read_series(path)
    if not 0 <= series < len(images):
        raise InputError(
            f"`series={series}` is out of range: {path} has {len(images)} series, numbered from 0."
        )
    return images[series]


def read_positions(path: PathLike) -> list[Image]:
    """Like `read_series`, with each stage position (axis R) as a series of its own."""
    images = read_series(path)
    positions = [position for image in images for position in _split_positions(image)]
    has_tiled_wells = any((i.well or i.stage_wells) and "R" in i.axes for i in images)
    return number_fields(positions) if has_tiled_wells else positions


def find_companion_files(path: PathLike) -> set[Path]:
    """Return the other files of the OME-TIFF or Micro-Manager set that `path` belongs to."""
    name = Path(path).name.lower()
    if not any(marker in name for marker in (".ome.t", ".ome.btf", "mmstack", "ndtiff")):
        return set()
    files = {
        file.resolve() for image in read_series(path) for file in _get_lazy_pixels(image).files
    }
    return files - {Path(path).resolve()}


def _get_lazy_pixels(image: Image) -> LazyPixels:
    return cast(LazyPixels, image.data)


def _split_positions(image: Image) -> list[Image]:
    if "R" not in image.axes:
        return [image]
    axis, axes = image.axes.index("R"), image.axes.replace("R", "")
    positions = image.stage_positions_um or (None,) * image.sizes["R"]
    wells = dict(enumerate(image.stage_wells or ()))
    return [
        replace(
            image,
            data=_get_lazy_pixels(image).select_index(axis, index),
            axes=axes,
            stage_positions_um=None,
            position_um=position_um,
            stage_wells=None,
            well=wells.get(index, image.well),
        )
        for index, position_um in enumerate(positions)
    ]


def _open_series(path: Path, open_id: bytes) -> list[Image]:
    with translate_input_errors(path):
        state, suffix = get_file_state(path), match_suffix(path, READERS)
        if suffix is None and (path.is_dir() or path.suffix.lower() == ".nd"):
            raise FileFormatError(
                "it is not an image file. To read its files as one image, use `sequence=True`",
                UnsupportedFileError,
            )
        if suffix is None:
            raise FileFormatError(
                f"its suffix is not supported. Use one of {', '.join(READERS)}",
                UnsupportedFileError,
            )
        if path.is_file() and not state.size:
            raise FileFormatError("it is empty")
        images: list[Image] = import_module(f"w2s.io.{READERS[suffix]}").read_images(
            path.absolute()
        )
        if not images:
            raise FileFormatError(
                "it contains no image with rows and columns", UnsupportedFileError
            )
        for image in images:
            _validate_image(image)
        opened_images = []
        for series_index, image in enumerate(images):
            pixels = _get_lazy_pixels(image)
            states = {file: get_file_state(file) for file in pixels.files} | {path: state}
            reopen = partial(_reopen_pixels, state, open_id, series_index, states)
            pixels = replace(pixels, path=path, reopen=reopen, file_states=states)
            opened_images.append(replace(image, data=pixels))
    return opened_images


_open_series_cached = lru_cache(maxsize=4)(_open_series)


def _reopen_pixels(
    state: FileState, open_id: bytes, series_index: int, file_states: dict[Path, FileState]
) -> LazyPixels:
    """Reopen a series. The file is parsed once per process for each `open_id`."""
    check_file_state(state)
    pixels = _get_lazy_pixels(_open_series_cached(Path(state.path), open_id)[series_index])
    return replace(pixels, file_states=pixels.file_states | file_states)


def _validate_image(image: Image) -> None:
    shape, sizes = image.data.shape, image.sizes
    if image.data.dtype.kind not in "buifc":
        raise FileFormatError(
            f"it contains values of type {image.data.dtype}, not pixels", UnsupportedFileError
        )
    if min(shape) < 1:
        raise FileFormatError(f"it contains no pixels: its shape is {shape}")
    pixel_count = math.prod(shape)
    lazy_pixels.check_size_limit(
        max(sizes["Y"], sizes["X"]), lazy_pixels.MAX_SIDE_PX, "pixels along one side"
    )
    lazy_pixels.check_size_limit(
        pixel_count // (sizes["Y"] * sizes["X"]), lazy_pixels.MAX_PLANE_COUNT, "planes"
    )
    lazy_pixels.check_size_limit(pixel_count, lazy_pixels.MAX_PIXEL_COUNT, "pixels")
