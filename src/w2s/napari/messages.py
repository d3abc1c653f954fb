"""Formats the parameter references in the library's messages as the panels' field labels."""

import re

from w2s.core.messages import find_parameters, format_parameters
from w2s.jobs.option_spec import list_option_specs
from w2s.napari.options import PANEL_OPTION_TYPES, list_form_fields

ALL_CHANNELS_LABEL = "All channels"

_FIELD_LABELS = {
    spec.name: spec.label for record in PANEL_OPTION_TYPES for spec in list_form_fields(record)
}
# The job options that have no field, and the parameters of `w2s.write`.
_UNAVAILABLE_PARAMETERS = {
    "overwrite",
    "dtype",
    *(spec.name for record in PANEL_OPTION_TYPES for spec in list_option_specs(record)),
} - _FIELD_LABELS.keys()
_CHECKBOX_STATES = {"True": " (checked)", "False": " (unchecked)"}
_SIM_COMMAND, _SIM_MENU_ITEM = "`w2s sim`", "Plugins > w2s > Reconstruct SIM"
# The last remedy of a sentence such as "Choose another name, or pass `overwrite=True`."
_ALTERNATIVE_REMEDY = re.compile(r", or [^.,`]*`[^`]+`[^.,`]*(?=\.)")


def format_for_panel(message: str) -> str:
    """Replace parameter references with field labels, and drop remedies that the plugin lacks.

    >>> format_for_panel("Set `na` and `pixel_size_um`, or use `keep_haze=False`.")
    'Set “NA” and “Pixel size”, or use “Keep haze” (unchecked).'
    >>> format_for_panel("Choose another name, or pass `overwrite=True`.")
    'Choose another name.'
    """
    message = _ALTERNATIVE_REMEDY.sub(_drop_unavailable_remedy, message)
    return format_parameters(message, _format_reference).replace(_SIM_COMMAND, _SIM_MENU_ITEM)


def _drop_unavailable_remedy(match: re.Match[str]) -> str:
    return "" if _UNAVAILABLE_PARAMETERS.intersection(find_parameters(match[0])) else match[0]


def _format_reference(name: str, value: str | None) -> str | None:
    if name in _FIELD_LABELS:
        suffix = "" if value is None else _CHECKBOX_STATES.get(value, f" = {value}")
        return f"“{_FIELD_LABELS[name]}”{suffix}"
    if name == "channels" and value is None:
        return f"the channel selection (uncheck “{ALL_CHANNELS_LABEL}” and select its layer)"
    if name in _UNAVAILABLE_PARAMETERS:
        return f"{name if value is None else f'{name}={value}'} (in Python only)"
    return None
