"""The layers that display a preview. They are reused, because adding a napari layer is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from vispy.gloo import get_current_canvas

from w2s.napari.layers import LayerData

PREVIEW_METADATA_KEY = "w2s preview"
"""The key in `layer.metadata` that marks a preview layer. Its value is the result's name."""


class PreviewLayers:
    """Adds, updates, hides and removes the preview's `layers` in a viewer."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._hidden_layers: list[Any] = []
        self.layers: list[Any] = []
        viewer.layers.events.removing.connect(_activate_canvas_context)

    def show_layers(self, layers: Sequence[LayerData], *, reset_style: bool) -> None:
        """Display `layers`. The user's contrast limits are kept unless `reset_style` is set."""
        if reset_style and not self._can_reuse_layers(layers):
            self.remove_layers()
        if not self.layers:
            self._add_layers(layers)
            return
        for layer, (pixels, state, _) in zip(self.layers, layers, strict=True):
            layer.data = pixels
            _update_attributes(layer, state, "scale", "translate")
            if reset_style:
                _reset_style(layer, state)
        while self._hidden_layers:
            self._hidden_layers.pop().visible = True

    def hide_layers(self) -> None:
        for layer in self.layers:
            if layer.visible:
                layer.visible = False
                self._hidden_layers.append(layer)

    def remove_layers(self) -> None:
        layers, self.layers, self._hidden_layers = self.layers, [], []
        if layers := [layer for layer in layers if layer in self._viewer.layers]:
            with self._viewer.layers.batched_update():
                for layer in layers:
                    self._viewer.layers.remove(layer)

    def _can_reuse_layers(self, layers: Sequence[LayerData]) -> bool:
        is_on_top = list(self._viewer.layers)[-len(layers) :] == self.layers
        names = [layer.metadata[PREVIEW_METADATA_KEY] for layer in self.layers]
        return is_on_top and names == [state["name"] for _, state, _ in layers]

    def _add_layers(self, layers: Sequence[LayerData]) -> None:
        selection = self._viewer.layers.selection
        selected_layers = list(selection)
        # napari selects each added layer. With selection events enabled, it would redraw the layer
        # controls for that change and again when the selection is restored.
        with selection.events.blocker_all():
            for pixels, state, _ in layers:
                overrides = {
                    "name": f"{state['name']} (preview)",
                    "metadata": {PREVIEW_METADATA_KEY: state["name"]},
                }
                self.layers.append(self._viewer.add_image(pixels, **state | overrides))
            selection.clear()
            selection.update(selected_layers)


def _reset_style(layer: Any, state: dict[str, Any]) -> None:
    affine = np.eye(3) if state["affine"] is None else state["affine"]
    if not np.array_equal(layer.affine.affine_matrix, affine):
        layer.affine = affine
    _update_attributes(layer, state, "units", "contrast_limits")


def _update_attributes(layer: Any, state: dict[str, Any], *names: str) -> None:
    """Assign only the attributes that differ: napari slices the layer after each assignment."""
    for name in names:
        if list(getattr(layer, name)) != list(state[name]):
            setattr(layer, name, state[name])


def _activate_canvas_context() -> None:
    """Make the canvas's OpenGL context current before a layer is removed.

    napari 0.10 frees a layer's buffers in the current context. If that is Qt's own context, Mesa
    crashes when it draws the next added layer.
    """
    if canvas := get_current_canvas():
        canvas.set_current()
