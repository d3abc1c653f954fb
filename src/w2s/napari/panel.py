"""The dock widgets, which differ only in their option record and their job."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt.utils import signals_blocked

from w2s import io
from w2s.core.errors import InputError, W2SError
from w2s.core.image import Image
from w2s.jobs.options import DeconvolveOptions, ImageOptions, SimOptions
from w2s.napari.form import OptionsForm
from w2s.napari.layers import METADATA_KEY, LayerData
from w2s.napari.messages import ALL_CHANNELS_LABEL, format_for_panel
from w2s.napari.options import DenoisePanelOptions, RestorePanelOptions
from w2s.napari.plans import JobPlan, plan_deconvolve, plan_denoise, plan_restore, plan_sim
from w2s.napari.preview import Preview
from w2s.napari.preview_layers import PREVIEW_METADATA_KEY
from w2s.napari.results import compute_all
from w2s.napari.sources import LayerSource, find_sibling_layers
from w2s.napari.worker import BackgroundWorker

NO_IMAGE_MESSAGE = "Open an image first, or choose File > Open Sample > Noisy microtubules."

_SUFFIX_BY_FILE_FILTER = {
    "OME-TIFF (*.ome.tif)": ".ome.tif",
    "ImageJ TIFF (*.tif)": ".tif",
    "OME-Zarr (*.ome.zarr)": ".ome.zarr",
}
# The events of a source layer that invalidate its preview.
_LAYER_EVENTS = {"data", "scale", "translate", "rotate", "shear", "affine", "units", "axis_labels"}
_PROGRESS_STEP_COUNT = 1000


class JobPanel(QScrollArea):
    """Selects a layer, previews a job on its visible region, and runs the job on all of it.

    `create_plan` receives the source image and the form's record of type `options_type`.
    """

    _source_removed = Signal()

    def __init__(
        self,
        viewer: Any,
        options_type: type[ImageOptions],
        create_plan: Callable[[Image, Any], JobPlan],
    ) -> None:
        super().__init__(widgetResizable=True, minimumWidth=260)
        self._viewer, self._create_plan = viewer, create_plan
        self._image_layers: list[Any] = []
        self.layer_selector = QComboBox(minimumContentsLength=10)
        self.all_channels_checkbox = QCheckBox(ALL_CHANNELS_LABEL, checked=True)
        self.form = OptionsForm(options_type)
        self.preview_checkbox = QCheckBox("Preview the visible region")
        self.run_button = QPushButton("Run")
        self.run_to_file_button = QPushButton("Run to file…")
        self.cancel_button = QPushButton("Cancel")
        self.progress_bar = QProgressBar()
        self.message_label = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.preview = Preview(viewer, self)
        self.worker = BackgroundWorker()
        self._build_layout()
        self._connect_signals()
        self._refresh_layer_choices()
        self._update_controls()
        self.preview_checkbox.setChecked(True)

    def _build_layout(self) -> None:
        self.layer_selector.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.all_channels_checkbox.setToolTip("Also process the other channels of the same image.")
        self.run_to_file_button.setToolTip("For results that are too large for memory.")
        self.message_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        content, button_row = QWidget(), QHBoxLayout()
        column = QVBoxLayout(content)
        column.addWidget(self.layer_selector)
        column.addWidget(self.all_channels_checkbox)
        column.addWidget(self.form)
        column.addWidget(self.preview_checkbox)
        for button in (self.run_button, self.run_to_file_button, self.cancel_button):
            button_row.addWidget(button)
        column.addLayout(button_row)
        column.addWidget(self.progress_bar)
        column.addWidget(self.message_label)
        column.addStretch()
        self.setWidget(content)

    def _connect_signals(self) -> None:
        for signal in (
            self.layer_selector.currentIndexChanged,
            self.all_channels_checkbox.toggled,
            self.preview_checkbox.toggled,
            self.form.changed,
        ):
            signal.connect(self._restart_preview)
        self.preview.messages_changed.connect(self._show_messages)
        # Queued, so that the slot runs after napari has finished modifying its layer list.
        for signal in (self.preview.dismissed, self._source_removed):
            signal.connect(self._stop_preview, Qt.ConnectionType.QueuedConnection)
        self.run_button.clicked.connect(lambda: self.run_job())
        self.run_to_file_button.clicked.connect(self._run_to_chosen_file)
        self.cancel_button.clicked.connect(self.worker.cancel_task)
        self.destroyed.connect(self.worker.cancel_task)
        self.worker.progressed.connect(self._show_progress)
        self.worker.succeeded.connect(self._add_result_layers)
        self.worker.failed.connect(self._show_error)
        self.worker.finished.connect(self._update_controls)
        events = self._viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            event.connect(self._refresh_layer_choices)
        events.connect(self._on_layer_event)

    def run_job(self, path: Path | None = None) -> None:
        """Process the whole image off the UI thread, into memory or into a new file at `path`."""
        try:
            source, create_plan = self._read_inputs()
            if path:
                io.check_output_path(path)
        except W2SError as error:
            self._show_error(str(error))
            return
        self._stop_preview()
        self._show_messages([])
        report_progress = self.worker.report_progress
        self.worker.start_task(lambda: compute_all(source, create_plan(), report_progress, path))
        self._update_controls()

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous():  # The event is spontaneous when the window is minimised.
            self._stop_preview()
        super().hideEvent(event)

    def _run_to_chosen_file(self) -> None:
        name, file_filter = QFileDialog.getSaveFileName(
            self,
            "Run to file",
            filter=";;".join(_SUFFIX_BY_FILE_FILTER),
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if name:
            suffix = "" if io.has_writable_suffix(name) else _SUFFIX_BY_FILE_FILTER[file_filter]
            self.run_job(Path(name + suffix))

    @property
    def _selected_layer(self) -> Any:
        layers = self._image_layers
        return layers[self.layer_selector.currentIndex()] if layers else None

    def _get_source_layers(self) -> list[Any]:
        if self._selected_layer is None:
            return []
        if self.all_channels_checkbox.isChecked():
            return find_sibling_layers(self._selected_layer, self._image_layers)
        return [self._selected_layer]

    def _read_inputs(self) -> tuple[LayerSource, Callable[[], JobPlan]]:
        """Read the form and the layers. All slow work is deferred to the returned function."""
        if not (layers := self._get_source_layers()):
            raise InputError(NO_IMAGE_MESSAGE)
        options = self.form.read_options()
        source = LayerSource.from_layers(
            [layer.as_layer_data_tuple() for layer in layers], options.axes
        )
        image = source.image
        if "C" not in image.axes:  # A single selected channel is processed even if transmitted.
            image = replace(image, transmitted=None)
        return source, partial(self._create_plan, image, options)

    def _restart_preview(self) -> None:
        if not self.preview_checkbox.isChecked():
            self.preview.pause_updates()
            return
        try:
            self.preview.start_updates(self._selected_layer, *self._read_inputs())
        except W2SError as error:
            self.preview.pause_updates()
            self._show_error(str(error))

    def _stop_preview(self) -> None:
        self.preview_checkbox.setChecked(False)
        self.preview.stop_updates()

    def _refresh_layer_choices(self) -> None:
        previous_sources, previous_layer = self._get_source_layers(), self._selected_layer
        active_layer = self._viewer.layers.selection.active
        self._image_layers = layers = [
            layer
            for layer in self._viewer.layers
            if hasattr(layer, "rgb") and PREVIEW_METADATA_KEY not in layer.metadata
        ]
        with signals_blocked(self.layer_selector):
            self.layer_selector.clear()
            self.layer_selector.addItems([layer.name for layer in layers])
            if previous_layer in layers:
                self.layer_selector.setCurrentIndex(layers.index(previous_layer))
            elif active_layer in layers and active_layer.visible:
                self.layer_selector.setCurrentIndex(layers.index(active_layer))
        self.all_channels_checkbox.setVisible(
            any(layer.metadata.get(METADATA_KEY, {}).get("channel") for layer in layers)
        )
        if previous_sources and previous_sources[0] not in layers:
            self._source_removed.emit()
        if self._get_source_layers() != previous_sources:
            self._restart_preview()

    def _on_layer_event(self, event: Any) -> None:
        if event.type in _LAYER_EVENTS and event.sources[0] in self._get_source_layers():
            self._restart_preview()

    def _update_controls(self) -> None:
        is_busy = self.worker.is_busy
        for button in (self.run_button, self.run_to_file_button):
            button.setEnabled(not is_busy)
        self.cancel_button.setEnabled(is_busy)
        self.progress_bar.setRange(0, 0)
        self.progress_bar.setVisible(is_busy)

    def _show_progress(self, stage: str, completed: float, total: float) -> None:
        self.progress_bar.setRange(0, _PROGRESS_STEP_COUNT)
        self.progress_bar.setValue(round(_PROGRESS_STEP_COUNT * completed / total))
        self.progress_bar.setFormat(f"{stage} %p%")

    def _show_messages(self, messages: Sequence[str]) -> None:
        self.message_label.setText("\n\n".join(map(format_for_panel, messages)))

    def _show_error(self, message: str) -> None:
        self._show_messages([message])

    def _add_result_layers(self, result: tuple[list[LayerData], list[str]]) -> None:
        layer_data, notes = result
        layers = [self._viewer.add_image(pixels, **state) for pixels, state, _ in layer_data]
        # A SIM volume has fewer planes than raw frames, so a slider may be outside its extent.
        dims, (low, high) = self._viewer.dims, layers[0].extent.world
        for axis in range(-layers[0].ndim, -2):
            if high[axis] > low[axis]:
                dims.set_point(axis, float(np.clip(dims.point[axis], low[axis], high[axis])))
        self._show_messages(notes)


class RestorePanel(JobPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, RestorePanelOptions, plan_restore)


class DenoisePanel(JobPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, DenoisePanelOptions, plan_denoise)


class DeconvolvePanel(JobPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, DeconvolveOptions, plan_deconvolve)


class SimPanel(JobPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, SimOptions, plan_sim)
