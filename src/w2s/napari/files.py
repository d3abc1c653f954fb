"""The plugin's reader, sample data and writer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

import w2s
from w2s import io
from w2s.core.errors import InputError, OutputError, W2SError
from w2s.core.image import Image, assign_axis_letters
from w2s.io.formats import READERS, match_suffix
from w2s.napari.array_views import StackedArray
from w2s.napari.geometry import LayerGeometry
from w2s.napari.layers import RGBA_ALPHA_SAMPLES, LayerData, LayerStyle, split_channels
from w2s.napari.messages import format_for_panel
from w2s.napari.sources import LayerSource

_COLORMAP_BY_MAX_WAVELENGTH_NM = {490: "cyan", 560: "green", 640: "magenta", np.inf: "red"}
# For channels whose emission wavelength is unknown, or whose colormap is already in use.
_FALLBACK_COLORMAPS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_COLORMAP_BY_COLOUR = {
    (255, 255, 255): "gray",
    (255, 0, 0): "red",
    (0, 255, 0): "green",
    (0, 0, 255): "blue",
    (0, 255, 255): "cyan",
    (255, 0, 255): "magenta",
    (255, 255, 0): "yellow",
}
_FULL_RANGE_16_BIT = (0, 65535)


def find_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """Return `read_layers` if every path has a supported suffix."""
    paths = [path] if isinstance(path, str) else path
    return read_layers if all(match_suffix(name, READERS) for name in paths) else None


def read_layers(path: str | list[str]) -> list[LayerData]:
    """Return a lazy layer for each channel of each series. Multiple paths are stacked."""
    paths = [path] if isinstance(path, str) else path
    series = io.read_series(paths[0]) if len(paths) == 1 else [_read_stack(paths)]
    layers = []
    for index, image in enumerate(series):
        name = io.get_stem(paths[0]) + (f" {image.name or index}" if len(series) > 1 else "")
        layers += convert_to_layers(image, name, visible=index == 0)
    return layers


def load_sample_layers() -> list[LayerData]:
    """Return the demo's noisy image, and a hidden layer with a SIM image of the same field."""
    from w2s.api import demo

    layers = convert_to_layers(io.read(demo.WIDEFIELD_PATH), "microtubules")
    layers += convert_to_layers(io.read(demo.SIM_PATH), "real SIM", visible=False)
    for _, state, _ in layers:
        state["metadata"]["credit"] = demo.CREDIT
    return layers


def write_layers(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Save `layers` as the channels of one image.

    An existing file is never overwritten, because a lazy layer may be reading it.
    """
    try:
        write_result = w2s.write(path, LayerSource.from_layers(layers).image)
    except W2SError as error:  # napari suppresses any ValueError, which includes SettingError.
        raise OutputError(format_for_panel(str(error))) from None
    return list(map(str, write_result.paths))


def convert_to_layers(image: Image, name: str, *, visible: bool = True) -> list[LayerData]:
    """Return a calibrated layer for each channel. Complex data (an OTF) shows its magnitude."""
    if image.data.dtype.kind == "c":
        image = replace(image, data=np.abs(np.asarray(image.data)))
    non_slider_axes = "CYXS" if _is_rgb_or_rgba(image) else "CYX"
    layer_axes = "".join(axis for axis in image.axes if axis not in non_slider_axes) + "YX"
    styles = [
        _apply_recorded_display(replace(style, visible=visible), image, channel)
        for channel, style in enumerate(_choose_channel_styles(image, name))
    ]
    return split_channels(image, LayerGeometry.from_image(image, layer_axes), styles)


def _is_rgb_or_rgba(image: Image) -> bool:
    """napari displays a fourth sample as opacity, so that sample must be declared as alpha."""
    return (image.sizes.get("S"), image.alpha_samples) in ((3, ()), (4, RGBA_ALPHA_SAMPLES))


def _choose_channel_styles(image: Image, name: str) -> list[LayerStyle]:
    channel_count = image.sizes.get("C", 1)
    if channel_count == 1:
        return [LayerStyle(name)]
    colormaps = [
        _get_emission_colormap(wavelength_nm) if wavelength_nm else None
        for wavelength_nm in image.wavelengths_nm or [None] * channel_count
    ]
    unused_colormaps = cycle([item for item in _FALLBACK_COLORMAPS if item not in colormaps])
    styles = []
    for channel, colormap in enumerate(colormaps):
        if image.transmitted and image.transmitted[channel]:
            colormap = "gray"
        elif colormap is None or colormap in colormaps[:channel]:
            colormap = next(unused_colormaps)
        channel_name = image.channel_names and image.channel_names[channel]
        styles.append(LayerStyle(f"{name} {channel_name or f'channel {channel}'}", colormap))
    return styles


def _apply_recorded_display(style: LayerStyle, image: Image, channel: int) -> LayerStyle:
    """Use the file's colour and display range, unless the range just spans the data type."""
    if colour := image.channel_colours and image.channel_colours[channel]:
        colormap = _COLORMAP_BY_COLOUR.get(colour, f"#{bytes(colour).hex()}")
        style = replace(style, colormap=colormap) if any(colour) else style
    limits = image.display_ranges and image.display_ranges[channel]
    if limits and limits != _FULL_RANGE_16_BIT:
        style = replace(style, contrast_limits=limits)
    return style


def _get_emission_colormap(wavelength_nm: float) -> str:
    bands = _COLORMAP_BY_MAX_WAVELENGTH_NM.items()
    return next(colormap for max_nm, colormap in bands if wavelength_nm <= max_nm)


def _read_stack(paths: list[str]) -> Image:
    first, *others = images = [io.read(path) for path in paths]
    for path, image in zip(paths[1:], others, strict=True):
        if image.axes != first.axes or image.sizes != first.sizes:
            raise InputError(
                f"Cannot stack {path} (dimensions {image.sizes}) with {paths[0]} (dimensions "
                f"{first.sizes}). Open the files separately."
            )
    data = StackedArray([image.data for image in images])
    return replace(first, data=data, axes=assign_axis_letters("Q" + first.axes))
