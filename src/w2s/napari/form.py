"""A form of magicgui widgets, derived from an option record."""

from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FileEdit, LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QWidget
from superqt import QCollapsible

from w2s.jobs.option_spec import OptionSpec
from w2s.jobs.options import ImageOptions
from w2s.napari.field_values import parse_field_text
from w2s.napari.options import list_form_fields


class OptionsForm(QWidget):
    """`widgets` maps each option's name to its widget. Advanced options start collapsed.

    Numbers are text fields, because a spin box cannot be left blank to select the default.
    """

    changed = Signal()

    def __init__(self, options_type: type[ImageOptions]) -> None:
        super().__init__()
        self._options_type = options_type
        self._specs = list_form_fields(options_type)
        self.widgets = {spec.name: self._create_widget(spec) for spec in self._specs}
        self.advanced_section = QCollapsible("More settings")
        advanced_content = QWidget()
        basic_layout, advanced_layout = QFormLayout(self), QFormLayout(advanced_content)
        for spec in self._specs:
            widget = self.widgets[spec.name]
            widget.tooltip = spec.help + f" Default: {spec.default_text}." * bool(spec.default_text)
            label = f"{spec.label} ({spec.unit})" if spec.unit else spec.label
            (advanced_layout if spec.is_advanced else basic_layout).addRow(label, widget.native)
        for container in (self, advanced_content, self.advanced_section):
            container.layout().setContentsMargins(0, 0, 0, 0)
        self.advanced_section.content().layout().setContentsMargins(0, 0, 0, 0)
        self.advanced_section.addWidget(advanced_content)
        basic_layout.addRow(self.advanced_section)

    def read_options(self) -> ImageOptions:
        """Return the validated option record. An invalid field raises a `SettingError`."""
        values: dict[str, Any] = {}
        for spec in self._specs:
            widget = self.widgets[spec.name]
            if line_edit := _get_line_edit(widget):
                values[spec.name] = parse_field_text(spec, line_edit.text())
            else:
                values[spec.name] = widget.value
        return self._options_type(**values)

    def _create_widget(self, spec: OptionSpec) -> Any:
        widget: Any
        match spec.kind:
            case "switch" | "output":
                widget = CheckBox(value=spec.default, text="")
            case "choice":
                widget = ComboBox(value=spec.default, choices=spec.choices)
            case "file":
                widget = FileEdit(nullable=True)
                widget.choose_btn.text = "…"
            case _:
                widget = LineEdit()
        if line_edit := _get_line_edit(widget):
            line_edit.setPlaceholderText(spec.default_text)
            line_edit.editingFinished.connect(self.changed)

        def emit_unless_typing() -> None:
            # magicgui reports each keystroke. Typed text counts only at `editingFinished`.
            if not (line_edit and line_edit.isModified()):
                self.changed.emit()

        widget.changed.connect(emit_unless_typing)
        return widget


def _get_line_edit(widget: Any) -> Any:
    """Return the QLineEdit of a text or file widget, or None for any other widget."""
    if isinstance(widget, FileEdit):
        return widget.line_edit.native
    return widget.native if isinstance(widget, LineEdit) else None
