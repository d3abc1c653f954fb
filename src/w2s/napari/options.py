"""The option record of each panel: its job's options, and those that only the plugin has.

This module imports neither Qt nor napari.
"""

from dataclasses import dataclass

from w2s.jobs.option_spec import OptionRecord, OptionSpec, define_option, list_option_specs
from w2s.jobs.options import (
    EXECUTION_GROUP,
    DeconvolveOptions,
    DenoiseOptions,
    RestorationOptions,
    RestoreOptions,
    SimOptions,
)


@dataclass(frozen=True, kw_only=True)
class RestorationPanelOptions(RestorationOptions):
    """The options that the Restore and Denoise panels share."""

    disagreement: bool = define_option(
        False,
        OptionSpec(
            label="Disagreement",
            kind="output",
            help="Also compare the result with the input. Red marks structure that the input "
            "rules out, and blue marks structure that was lost.",
            is_advanced=False,
            omitted_from={
                "python": "It is a separate function, `w2s.disagreement`.",
                "cli": "It is a separate command, `w2s check`.",
            },
        ),
    )


@dataclass(frozen=True, kw_only=True)
class RestorePanelOptions(RestoreOptions, RestorationPanelOptions):
    """The options of the Restore panel."""


@dataclass(frozen=True, kw_only=True)
class DenoisePanelOptions(DenoiseOptions, RestorationPanelOptions):
    """The options of the Denoise panel."""


PANEL_OPTION_TYPES = (RestorePanelOptions, DenoisePanelOptions, DeconvolveOptions, SimOptions)


def list_form_fields(options_type: type[OptionRecord]) -> list[OptionSpec]:
    """Return the options that a form displays, with outputs and execution settings last.

    >>> [spec.name for spec in list_form_fields(RestorePanelOptions) if not spec.is_advanced]
    ['keep_haze', 'neighbours', 'disagreement', 'uncertainty']
    """
    specs = list_option_specs(options_type, "napari")
    return sorted(specs, key=lambda spec: spec.kind == "output" or spec.group == EXECUTION_GROUP)
