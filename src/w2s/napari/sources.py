"""Converts napari layers, from any reader, to one image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from w2s.core.errors import SettingError
from w2s.core.image import PER_CHANNEL_FIELDS, Image, assign_axis_letters, validate_axes
from w2s.napari.array_views import AxisView, StackedArray
from w2s.napari.geometry import LayerGeometry
from w2s.napari.layers import METADATA_KEY, RGBA_ALPHA_SAMPLES, LayerData, LayerStyle

_TRANSFORM_KEYS = ("scale", "translate", "rotate", "affine")
_AXIS_LETTER_BY_LABEL = {"time": "T", "channel": "C", "channels": "C", "depth": "Z"}
_UNKNOWN_CHANNEL_VALUES = {"channel_names": "", "transmitted": False}  # None for other fields


@dataclass(frozen=True, eq=False)
class LayerSource:
    """A lazy `image`, with the `geometry` and `styles` of the layers that are its channels."""

    image: Image
    geometry: LayerGeometry
    styles: tuple[LayerStyle, ...]

    @classmethod
    def from_layers(cls, layers: Sequence[LayerData], axes: str | None = None) -> LayerSource:
        """Stack `layers` as channels. If `axes` is None, it is inferred from the axis labels."""
        states = [{"rgb": False, **state} for _, state, _ in layers]  # Labels layers lack "rgb".
        arrays = [data[0] if state["multiscale"] else data for data, state, _ in layers]
        _check_layers_match(arrays, states)
        sample_axis = "S" * states[0]["rgb"]
        shape = arrays[0].shape[: len(arrays[0].shape) - len(sample_axis)]
        letters = _validate_layer_axes(axes, shape) if axes else _infer_axes(states[0])
        geometry = LayerGeometry.from_layer(states[0], dict(zip(letters, shape, strict=True)))

        squeezed_axes = "".join(
            letter for letter, axis in geometry.axes.items() if axis.size > 1 or letter in "YX"
        )
        views = [
            AxisView(Image(array, letters + sample_axis), squeezed_axes + sample_axis)
            for array in arrays
        ]
        if len(views) > 1 and "C" in squeezed_axes:
            raise SettingError(
                "These layers already have a channel axis (C), so they cannot be combined as "
                "channels. Select one layer at a time."
            )
        data, channel_axis = (StackedArray(views), "C") if len(views) > 1 else (views[0], "")
        channel_count = geometry.axes["C"].size if "C" in squeezed_axes else len(views)
        image_fields = _merge_image_fields(states, geometry, channel_count)
        if sample_axis:
            image_fields["alpha_samples"] = RGBA_ALPHA_SAMPLES if data.shape[-1] == 4 else ()
        image = Image(data, channel_axis + squeezed_axes + sample_axis, **image_fields)
        styles = tuple(LayerStyle(state["name"], state["colormap"]) for state in states)
        return cls(image, geometry, styles)


def find_sibling_layers(layer: Any, layers: Sequence[Any]) -> list[Any]:
    """Return `layer` and the other channels of its image in `layers`, in channel order."""
    if METADATA_KEY not in layer.metadata:
        return [layer]
    image_id = layer.metadata[METADATA_KEY]["image_id"]
    # A duplicated layer has the same channel index. `layer` takes precedence, then the lowest one.
    layer_by_channel = {
        other.metadata[METADATA_KEY]["channel"]: other
        for other in [*reversed(layers), layer]
        if other.metadata.get(METADATA_KEY, {}).get("image_id") == image_id
        and other.data.shape == layer.data.shape
    }
    return [layer_by_channel[channel] for channel in sorted(layer_by_channel)]


def _check_layers_match(arrays: list[Any], states: list[dict[str, Any]]) -> None:
    first = states[0]
    for array, state in zip(arrays, states, strict=True):
        if not (
            array.shape == arrays[0].shape
            and state["rgb"] == first["rgb"]
            and all(np.allclose(state[key], first[key], 0, 1e-6) for key in _TRANSFORM_KEYS)
        ):
            raise SettingError(
                f"The layers {first['name']!r} and {state['name']!r} differ in shape, scale or "
                "position, so they cannot be combined as channels. Select one layer at a time."
            )


def _validate_layer_axes(axes: str, shape: tuple[int, ...]) -> str:
    letters = validate_axes(axes, shape)
    if not letters.endswith("YX"):
        raise SettingError(
            f"`axes` is {axes!r}, but must end in YX: napari displays the last two dimensions."
        )
    return letters


def _infer_axes(state: Mapping[str, Any]) -> str:
    """Convert axis labels such as "t" or "time" to letters. The last two axes are always YX."""
    letters, reserved = "", "YX" + "S" * state["rgb"]
    for label in state["axis_labels"][:-2]:
        letter = _AXIS_LETTER_BY_LABEL.get(
            label.lower(), label.upper() if label.isascii() else label
        )
        is_valid = len(letter) == 1 and ("A" <= letter <= "Z" or letter in "λΛ")
        letters += letter if is_valid and letter not in letters + reserved else "Q"
    return assign_axis_letters(letters + "YX")


def _merge_image_fields(
    states: list[dict[str, Any]], geometry: LayerGeometry, channel_count: int
) -> dict[str, Any]:
    """Merge the `Image` fields in the layers' metadata. An edited scale overrides them."""
    records: list[Mapping[str, Any]] = [state["metadata"].get(METADATA_KEY, {}) for state in states]
    fields_by_layer = [record.get("image_fields", {}) for record in records]
    initial_calibration = records[0].get("initial_calibration", {})
    merged: dict[str, Any] = fields_by_layer[0] | {
        name: value
        for name, value in geometry.calibration.items()
        if value != initial_calibration.get(name)
    }
    for name in PER_CHANNEL_FIELDS:
        default = _UNKNOWN_CHANNEL_VALUES.get(name)
        values = [value for fields in fields_by_layer for value in fields.get(name) or [default]]
        is_recorded = any(fields.get(name) for fields in fields_by_layer)
        merged[name] = tuple(values) if is_recorded and len(values) == channel_count else None
    if len({record.get("image_id", id(record)) for record in records}) > 1:  # Different images.
        merged |= {"channel_names": tuple(state["name"] for state in states), "provenance": {}}
    return merged
