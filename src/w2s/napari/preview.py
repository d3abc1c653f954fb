"""Computes a job's results for the visible region of the current plane, as the view changes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from w2s.napari.layers import LayerData
from w2s.napari.plans import JobPlan
from w2s.napari.preview_layers import PreviewLayers
from w2s.napari.results import PlaneRegion, compute_region
from w2s.napari.sources import LayerSource
from w2s.napari.viewport import get_visible_region
from w2s.napari.worker import BackgroundWorker


@dataclass(frozen=True, eq=False)
class _PreviewRequest:
    layer: Any
    source: LayerSource
    get_plan: Callable[[], JobPlan]


class Preview(QObject):
    """Computes one region at a time. When it finishes, the latest view is computed next.

    `dismissed` is emitted when the user deletes a preview layer.
    """

    shown = Signal()
    messages_changed = Signal(list)
    dismissed = Signal()

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._preview_layers = PreviewLayers(viewer)
        self._request: _PreviewRequest | None = None
        self._running_request: _PreviewRequest | None = None
        self._region: PlaneRegion | None = None
        self._needs_style_reset = True
        self._worker = BackgroundWorker()
        self._worker.succeeded.connect(self._show_result)
        self._worker.failed.connect(self._show_error)
        self._worker.finished.connect(self._update_region)
        # One mouse gesture emits several events. The timer coalesces them into one update.
        self._timer = QTimer(self, singleShot=True, interval=0, timeout=self._update_region)
        dims, camera = viewer.dims.events, viewer.scene.camera.events
        for event in (dims.point, dims.order, dims.ndisplay, camera.center, camera.zoom):
            event.connect(self._on_view_changed)
        viewer.canvas.events.size.connect(self._on_view_changed)
        viewer.layers.events.removed.connect(self._on_layer_removed)

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy or self._timer.isActive()

    def start_updates(
        self, layer: Any, source: LayerSource, create_plan: Callable[[], JobPlan]
    ) -> None:
        """Preview the visible region of `layer`. `create_plan` runs once, off the UI thread."""
        self._request = _PreviewRequest(layer, source, cache(create_plan))
        self._region, self._needs_style_reset = None, True
        self._timer.start()

    def pause_updates(self) -> None:
        """Stop updating, and hide the preview layers."""
        self._request = None
        self._preview_layers.hide_layers()

    def stop_updates(self) -> None:
        """Stop updating, and remove the preview layers."""
        self._request = None
        self._preview_layers.remove_layers()

    def _on_view_changed(self) -> None:
        if self._request:
            self._timer.start()

    def _on_layer_removed(self, event: Any) -> None:
        if event.value in self._preview_layers.layers:
            self._request = None
            self.dismissed.emit()

    def _update_region(self) -> None:
        if (request := self._request) is None or self._worker.is_busy:
            return
        region = get_visible_region(self._viewer, request.layer, request.source)
        if region is None:
            self._region = None
            self._preview_layers.hide_layers()
            self.messages_changed.emit(["The preview requires a 2D view of a YX plane."])
        elif not (self._region and self._region.contains_region(region)):
            self._running_request, self._region = request, region
            self._worker.start_task(partial(_compute_preview, request, region))

    def _show_result(self, result: tuple[list[LayerData], list[str]]) -> None:
        if self._running_request is self._request:
            layers, notes = result
            self._preview_layers.show_layers(layers, reset_style=self._needs_style_reset)
            self._needs_style_reset = False
            self.messages_changed.emit(notes)
            self.shown.emit()

    def _show_error(self, message: str) -> None:
        if self._running_request is self._request:
            self.pause_updates()
            self.messages_changed.emit([message])


def _compute_preview(
    request: _PreviewRequest, region: PlaneRegion
) -> tuple[list[LayerData], list[str]]:
    plan = request.get_plan()
    return compute_region(request.source, plan, region), list(plan.get_notes())
