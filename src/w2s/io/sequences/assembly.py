"""Lazy images from the files of a sequence."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.errors import InputError
from w2s.core.image import PER_CHANNEL_FIELDS, Image
from w2s.io.file_states import FileState, check_file_state, get_file_state
from w2s.io.lazy_pixels import (
    FrameIndex,
    FrameRegion,
    LazyPixels,
    get_frame_number,
    translate_input_errors,
)
from w2s.io.metadata import MetadataFields, build_image
from w2s.io.reading import read_series
from w2s.io.sequences.grid import FileGrid, build_grid, find_counter_values, get_counter_step
from w2s.io.sequences.names import ParsedName
from w2s.io.sequences.sidecars import Sidecar, read_metaseries_z_step, read_sidecar
from w2s.io.wells import number_fields

_PER_FILE_FIELDS = ("data", "axes", "name", "plane_labels")


@dataclass(frozen=True)
class _FileLayout:
    """The shape and type that all files of an image share, and the file that set them."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def check(self, path: Path, image: Image) -> None:
        if (image.data.shape, image.data.dtype) != (self.shape, self.dtype):
            raise InputError(
                f"Cannot read {path} as part of a sequence: it has {image.data.dtype} pixels of "
                f"shape {image.data.shape}, but {self.path.name} has {self.dtype} pixels of shape "
                f"{self.shape}. Select matching files with a glob pattern."
            )


def assemble_images(name: str, members: Sequence[ParsedName]) -> list[Image]:
    """Open one image per well and site of `members`, which are sorted by those counters."""
    sequence_values = find_counter_values(members)
    first_site = 0 if any(member.site == 0 for member in members) else 1
    channels = sequence_values.get("c", [members[0].c or (-1, "")])
    sidecar = read_sidecar(name, members)
    images = []
    for (well, site), group in itertools.groupby(members, lambda m: (m.well, m.site)):
        location = (f", well {well}" if well else "") + ("" if site is None else f", site {site}")
        title = f"the sequence {name} in {members[0].directory}{location}"
        grid = build_grid(title, list(group), sequence_values)
        field_index = None if site is None else site - first_site
        image = _open_image(title, grid, channels, sidecar)
        well = well or sidecar.wells_by_site.get(site or 0)
        images.append(
            replace(
                image,
                name=name,
                well=well or image.well,
                field_index=image.field_index if field_index is None else field_index,
            )
        )
    return number_fields(images) if any(sidecar.wells_by_site.values()) else images


def _open_image(
    title: str, grid: FileGrid, channels: list[tuple[int, str]], sidecar: Sidecar
) -> Image:
    with translate_input_errors(title):
        states = tuple(map(get_file_state, grid.paths))
    channel_count = len(channels)
    channel_images = [_open_file(path) for path in grid.paths[:channel_count]]
    first = channel_images[0]
    layout = _FileLayout(grid.paths[0], first.data.shape, first.data.dtype)
    for path, image in zip(grid.paths, channel_images, strict=False):
        layout.check(path, image)
    # Only one file of each byte count is opened now. The others are checked when they are read.
    checked_sizes = {state.size for state in states[:channel_count]}
    for path, state in zip(grid.paths, states, strict=True):
        if state.size not in checked_sizes:
            layout.check(path, _open_file(path))
            checked_sizes.add(state.size)
    axes = _assign_axes(title, grid, first)
    pixels = _open_pixels(grid.shape, states, layout)
    sources = (
        _merge_fields(channel_images),
        {"channel_names": [label.strip("-_ ") for _, label in channels]},
        {"z_step_um": read_metaseries_z_step(grid)},
        _scale_steps(sidecar.fields, grid),
        _stack_channel_fields(
            [sidecar.fields_by_channel.get(number, {}) for number, _ in channels]
        ),
    )
    return build_image(pixels, axes, *sources)


def _open_file(path: Path) -> Image:
    image, *others = read_series(path)
    if others:
        raise InputError(
            f"Cannot read {path} as part of a sequence: it has {len(others) + 1} series, and each "
            "file must have one. Read it without `sequence`."
        )
    return image


@lru_cache(maxsize=8)
def _open_file_pixels(state: FileState, layout: _FileLayout) -> LazyPixels:
    """Open a file once for all of its tiles."""
    check_file_state(state)
    image = _open_file(Path(state.path))
    layout.check(Path(state.path), image)
    return cast(LazyPixels, image.data)


def _open_pixels(
    grid_shape: tuple[int, ...], states: tuple[FileState, ...], layout: _FileLayout
) -> LazyPixels:
    def read_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        state = states[get_frame_number(index, grid_shape)]
        return cast(AnyArray, _open_file_pixels(state, layout)[region])

    return LazyPixels(
        grid_shape + layout.shape,
        layout.dtype,
        len(layout.shape),
        read_frame,
        path=layout.path,
        reopen=partial(_open_pixels, grid_shape, states, layout),
    )


def _assign_axes(title: str, grid: FileGrid, first: Image) -> str:
    """Return the counters' axes followed by the files' own. Q marks an axis to be named later."""
    counter_axes = "".join("Q" if name == "unlabelled" else name.upper() for name in grid.values)
    file_axes = "".join(
        "Q" if size == 1 and axis not in "YX" else axis for axis, size in first.sizes.items()
    )
    if shared_axes := set(counter_axes) & set(file_axes) - {"Q"}:
        raise InputError(
            f"Cannot read {title}: both the names and the contents of its files have an axis "
            f"{min(shared_axes)} ({grid.paths[0].name} has axes {first.axes}). Assign the counter "
            "to another axis with a pattern in `sequence`, such as 'img_{t}.tif'."
        )
    return counter_axes + file_axes


def _merge_fields(channel_images: list[Image]) -> MetadataFields:
    """Take per-channel metadata from each channel's first file, and the rest from the first."""
    merged = {
        field.name: getattr(channel_images[0], field.name)
        for field in fields(Image)
        if field.name not in _PER_FILE_FIELDS
    }
    if len(channel_images) > 1:
        for name in PER_CHANNEL_FIELDS:
            merged[name] = [(getattr(image, name) or [None])[0] for image in channel_images]
    return merged


def _scale_steps(recorded: MetadataFields, grid: FileGrid) -> MetadataFields:
    """Scale the recorded steps if the files are only every nth plane or time point."""
    return recorded | {
        name: recorded[name] * get_counter_step(grid.values[counter])
        for name, counter in (("z_step_um", "z"), ("frame_interval_s", "t"))
        if recorded.get(name) and counter in grid.values
    }


def _stack_channel_fields(channels: list[MetadataFields]) -> MetadataFields:
    return {name: [channel.get(name) for channel in channels] for name in PER_CHANNEL_FIELDS}
