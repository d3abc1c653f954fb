"""The metadata of a job option, from which each front end derives its parameter, flag or field.

This module and `w2s.jobs.options` import no third-party package, because `w2s --help` loads them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from w2s.core.errors import SettingError

FrontEnd = Literal["python", "cli", "napari"]

# "output" is a bool that requests a second output, for which a command takes a path. "numbers" and
# "names" are comma-separated lists in a command or form. "object" has no text representation.
OptionKind = Literal[
    "switch", "output", "choice", "integer", "number", "numbers", "text", "names", "file", "object"
]

_METADATA_KEY = "spec"


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """One option of a job.

    Attributes
    ----------
    name, default
        The Python keyword and its default. `list_option_specs` copies both from the record's field.
    label, unit
        The caption in a form. `help` omits the unit, so that each front end can append it.
    default_text
        What a `default` of None means, such as "from metadata".
    choices, minimum, maximum
        The valid values. The bounds are inclusive.
    flag, negative_flag, metavar
        The command-line spelling. `flag` defaults to `name` with hyphens.
    group
        The heading under which a command's help lists the option. None is the main list.
    is_advanced
        Whether a form collapses the option.
    omitted_from
        The reason for each front end that lacks the option.
    """

    label: str
    kind: OptionKind
    help: str
    name: str = ""
    default: Any = None
    default_text: str = ""
    unit: str = ""
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    flag: str = ""
    negative_flag: str = ""
    metavar: str = ""
    group: str | None = None
    is_advanced: bool = True
    omitted_from: Mapping[FrontEnd, str] = field(default_factory=dict)

    def validate_value(self, value: Any) -> None:
        """Raise a `SettingError` if `value` is not in `choices`, or is outside the bounds."""
        if value is None:
            return
        if self.choices and str(value).lower() not in self.choices:
            raise SettingError(
                f"`{self.name}` must be one of {', '.join(self.choices)}; got {value!r}."
            )
        if self.minimum is None:
            return
        if self.maximum is None and not self.minimum <= value < math.inf:
            raise SettingError(f"`{self.name}` must be {self.minimum:g} or more; got {value}.")
        if self.maximum is not None and not self.minimum <= value <= self.maximum:
            raise SettingError(
                f"`{self.name}` must be from {self.minimum:g} to {self.maximum:g}; got {value}."
            )


@dataclass(frozen=True, kw_only=True)
class OptionRecord:
    """The base class of a job's options. Each field is declared with `define_option`."""

    def __post_init__(self) -> None:
        for spec in list_option_specs(type(self)):
            spec.validate_value(getattr(self, spec.name))


def define_option[Value](default: Value, spec: OptionSpec) -> Value:
    """A field of an `OptionRecord`."""
    return field(default=default, metadata={_METADATA_KEY: spec})


def list_option_specs(
    record_type: type[OptionRecord], front_end: FrontEnd | None = None
) -> tuple[OptionSpec, ...]:
    """The options of `record_type` that `front_end` offers, or all of them if it is None.

    The options of a subclass precede those of its base classes.
    """

    def count_declaring_classes(spec: OptionSpec) -> int:
        return sum(hasattr(base, spec.name) for base in record_type.__mro__)

    specs = [
        replace(
            spec := record_field.metadata[_METADATA_KEY],
            name=record_field.name,
            default=record_field.default,
            flag=spec.flag or "--" + record_field.name.replace("_", "-"),
        )
        for record_field in fields(record_type)
    ]
    specs.sort(key=count_declaring_classes)
    return tuple(spec for spec in specs if front_end not in spec.omitted_from)


def get_option_spec(record_type: type[OptionRecord], name: str) -> OptionSpec:
    return {spec.name: spec for spec in list_option_specs(record_type)}[name]
