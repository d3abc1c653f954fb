"""Converts an image to napari layers, one for each channel."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from w2s.core.image import PER_CHANNEL_FIELDS, Image
from w2s.napari.array_views import AxisView
from w2s.napari.geometry import LayerGeometry

LayerData = tuple[Any, dict[str, Any], str]
"""napari's layer data tuple: the pixels, the state (keyword arguments) and the layer type."""

METADATA_KEY = "w2s"
"""The key in `layer.metadata` of a dictionary with these entries:

image_fields
    The fields of the layer's `Image`, except `data` and `axes`.
initial_calibration
    `LayerGeometry.calibration` when the layer was created, to detect a scale that was edited.
channel
    The channel index.
image_id
    An identifier that all channels of one image share.
"""

RGBA_ALPHA_SAMPLES = (3,)
"""The `Image.alpha_samples` of a napari RGBA layer."""

OPAQUE_BLENDING = "translucent_no_depth"
_MAX_CONTRAST_SAMPLE_SIDE_PX = 1024


@dataclass(frozen=True)
class LayerStyle:
    """A layer's name and display settings.

    `contrast_limits` defaults to the intensity range of the central plane. `blending` defaults to
    opaque for the first channel, and to additive for the other channels.
    """

    name: str
    colormap: Any = "gray"
    contrast_limits: tuple[float, float] | None = None
    blending: str | None = None
    visible: bool = True

    def build_layer_state(self, channel: int) -> dict[str, Any]:
        return {
            "name": self.name,
            "colormap": self.colormap,
            "blending": self.blending or ("additive" if channel else OPAQUE_BLENDING),
            "visible": self.visible,
        }


def split_channels(
    image: Image, geometry: LayerGeometry, styles: Sequence[LayerStyle]
) -> list[LayerData]:
    """Return a layer for each style. Lazy pixels stay lazy, and hidden layers are not read."""
    is_rgb = "S" in image.axes and "S" not in geometry.axes
    is_in_memory = isinstance(image.data, np.ndarray)
    layer_axes = geometry.letters + "S" * is_rgb
    common_metadata = {"initial_calibration": geometry.calibration, "image_id": uuid4().hex}
    layers = []
    for channel, style in enumerate(styles):
        view = AxisView(image, layer_axes, {"C": channel})
        state = geometry.layer_state | style.build_layer_state(channel) | {"rgb": is_rgb}
        image_fields = _get_image_fields(image, None if "C" in layer_axes else channel)
        metadata = {"image_fields": image_fields, "channel": channel, **common_metadata}
        state["metadata"] = {METADATA_KEY: metadata}
        if style.contrast_limits:
            state["contrast_limits"] = style.contrast_limits
        elif style.visible or is_in_memory:
            state["contrast_limits"] = _compute_contrast_limits(_sample_central_plane(view))
        # Other plugins expect a NumPy array. For pixels in memory, `asarray` makes no copy.
        layers.append((np.asarray(view) if is_in_memory else view, state, "image"))
    return layers


def _compute_contrast_limits(pixels: NDArray[Any]) -> tuple[float, float]:
    """Return the finite minimum and maximum. The maximum is raised if the two are equal."""
    is_finite = np.isfinite(pixels)
    values = pixels if is_finite.all() else pixels[is_finite]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    return low, high if high > low else low + max(abs(low), 1.0)


def _get_image_fields(image: Image, channel: int | None) -> dict[str, Any]:
    """Return all fields except `data` and `axes`, restricted to `channel` unless it is None."""
    names = [field.name for field in fields(image) if field.name not in ("data", "axes")]
    values = {name: getattr(image, name) for name in names}
    if channel is not None:
        values |= {name: (values[name][channel],) for name in PER_CHANNEL_FIELDS if values[name]}
    return values


def _sample_central_plane(view: AxisView) -> NDArray[Any]:
    """Read the plane that napari displays first, with a stride if it is large."""
    key = [
        slice(None, None, -(-size // _MAX_CONTRAST_SAMPLE_SIDE_PX))
        if axis in "YXS"
        else (size - 1) // 2
        for axis, size in zip(view.axes, view.shape, strict=True)
    ]
    return np.asarray(view[tuple(key)])
