"""Item sources for a user's files: pairs, bursts, or noisy images without targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from w2s import io
from w2s.core.errors import InputError
from w2s.core.image import Image, read_plane
from w2s.datasets.averaging import ItemPlanes, average_burst, wrap_single_frame
from w2s.datasets.dataset import CLEAN, SIM, DatasetItem
from w2s.datasets.pairing import get_field_name, list_input_files, pair_files
from w2s.datasets.source import ItemSource, validate_pair_scale

AxisIndices = dict[str, int]
"""An index, or a size, by axis name."""


@dataclass(frozen=True)
class InputSeries:
    """One series of an input file, and the corresponding series of its target file."""

    name: str
    image: Image
    target: Image | None


def open_images(inputs: Path, targets: Path | None, axes: str | None) -> Iterator[InputSeries]:
    """Pair the files and read their headers. `axes` overrides the axes of the inputs."""
    files = list_input_files(inputs)
    for path, target in (
        pair_files(files, list_input_files(targets)) if targets else product(files, [None])
    ):
        images = [image.with_axes(axes) if axes else image for image in io.read_positions(path)]
        target_images = io.read_positions(target) if target else []
        if target_images and len(target_images) != len(images):
            raise InputError(
                f"{path} has {len(images)} series, but {target} has {len(target_images)}."
            )
        for series_index, image in enumerate(images):
            name = io.get_stem(path) + (f"_series{series_index}" if len(images) > 1 else "")
            yield InputSeries(name, image, target_images[series_index] if target_images else None)


def iterate_plane_sources(series: InputSeries, bursts: bool) -> Iterator[ItemSource]:
    """Yield a source for each fluorescence plane. The frames of a burst form one source."""
    image, target = series.image, series.target
    sizes = _get_leading_sizes(image)
    target_sizes = _get_leading_sizes(target) if target else {}
    burst_axis = None
    if bursts or (target and len(sizes) == len(target_sizes) + 1):
        burst_axis = _find_burst_axis(series.name, sizes)
        del sizes[burst_axis]
    if target and [*sizes.values()] != [*target_sizes.values()]:
        raise InputError(
            f"{series.name} has shape {image.data.shape} ({image.axes}), and its target "
            f"{target.data.shape} ({target.axes}). The channel and plane counts must be equal."
        )
    scale = validate_pair_scale(
        series.name, _get_plane_shape(image), _get_plane_shape(target or image)
    )
    # Pair axes by name if both files have the same axes, and by position otherwise.
    target_axes = sizes if sizes == target_sizes else target_sizes
    for index in _iterate_plane_indices(image, sizes):
        read_planes = partial(_read_input, image, index, burst_axis)
        if target:
            target_index = dict(zip(target_axes, index.values(), strict=True))
            read_planes = partial(
                _read_with_target, read_planes, target, target_index, SIM if scale > 1 else CLEAN
            )
        yield ItemSource(_create_item(series, index), read_planes, scale if target else None)


def _get_leading_sizes(image: Image) -> AxisIndices:
    """Return the sizes of the axes other than Y and X, without those of size 1."""
    return {axis: size for axis, size in image.sizes.items() if axis not in "YX" and size > 1}


def _get_plane_shape(image: Image) -> tuple[int, int]:
    return image.sizes["Y"], image.sizes["X"]


def _iterate_plane_indices(image: Image, sizes: AxisIndices) -> Iterator[AxisIndices]:
    """Yield each index into `sizes`, except transmitted-light channels and alpha samples."""
    for coordinates in product(*map(range, sizes.values())):
        index = dict(zip(sizes, coordinates, strict=True))
        is_transmitted = image.transmitted and image.transmitted[index.get("C", 0)]
        if not is_transmitted and index.get("S") not in image.alpha_samples:
            yield index


def _create_item(series: InputSeries, index: AxisIndices) -> DatasetItem:
    def build_name(axes: str) -> str:
        suffixes = (f"_{axis.lower()}{index[axis]}" for axis in index if axis in axes)
        return series.name + "".join(suffixes)

    image = series.image
    return DatasetItem(
        name=build_name(image.axes),
        field=get_field_name(series.name),
        stack=build_name("CSλΛ"),
        pixel_size_um=image.pixel_size_um,
        na=image.na,
        wavelength_nm=image.wavelengths_nm[index.get("C", 0)] if image.wavelengths_nm else None,
    )


def _find_burst_axis(name: str, sizes: AxisIndices) -> str:
    """Return T, or else the only axis other than C and S: plain stacks are always saved as Z."""
    candidates = ["T"] if "T" in sizes else [axis for axis in sizes if axis not in "CS"]
    if len(candidates) != 1:
        raise InputError(
            f"Cannot identify the burst axis of {name}. Axes other than Y and X: "
            f"{', '.join(sizes) or 'none'}. Name the burst axis T in `axes`."
        )
    return candidates[0]


def _read_input(image: Image, index: AxisIndices, burst_axis: str | None) -> ItemPlanes:
    if burst_axis is None:
        return wrap_single_frame(read_plane(image, index))
    frame_count = image.sizes[burst_axis]
    frames = (read_plane(image, index | {burst_axis: t}) for t in range(frame_count))
    return average_burst(frames, frame_count)


def _read_with_target(
    read_planes: partial[ItemPlanes], target: Image, index: AxisIndices, level: str
) -> ItemPlanes:
    planes = read_planes()
    planes = replace(planes, levels=planes.levels | {level: read_plane(target, index)})
    return planes if level == SIM else replace(planes, frame_count=None)
