"""Formats the library's parameter references as the flags of the running command.

A command's function names each parameter as the library does, so its flags need no table here.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from typer.core import TyperOption

from w2s.core.commands import quote_argument
from w2s.jobs.option_spec import list_option_specs
from w2s.jobs.options import RestoreOptions

# Library parameters whose value a command derives from a parameter of another name.
_SOURCE_PARAMETERS = {
    "wavelengths_nm": "wavelength_nm",
    "reconstruct": "raw_sim",
    "illumination": "sim",
    "specimen": "truth",
}


@dataclass(frozen=True)
class FlagFormatter:
    """A `ParameterFormatter`. `flags` and `negative_flags` are keyed by parameter name.

    >>> formatter = FlagFormatter({"channels": "--channels"}, {})
    >>> formatter("channels", '[0, "GFP"]'), formatter("channels", "None"), formatter("data", None)
    ('--channels 0,GFP', 'no --channels', None)
    """

    flags: Mapping[str, str]
    negative_flags: Mapping[str, str]

    @classmethod
    def from_parameters(cls, parameters: Iterable[Any]) -> Self:
        """The formatter for a command with these Typer `parameters`.

        It falls back to the flags of `w2s restore`, which the notes of `w2s info` refer to.
        """
        specs = list_option_specs(RestoreOptions, "cli")
        flags = {spec.name: spec.flag for spec in specs}
        negative_flags = {spec.name: spec.negative_flag for spec in specs if spec.negative_flag}
        for parameter in parameters:
            is_option = isinstance(parameter, TyperOption)
            flags[parameter.name] = parameter.opts[0] if is_option else parameter.metavar
            if parameter.secondary_opts:
                negative_flags[parameter.name] = parameter.secondary_opts[0]
        return cls(flags, negative_flags)

    def __call__(self, name: str, value: str | None) -> str | None:
        if name not in self.flags:
            name = _SOURCE_PARAMETERS.get(name, name)
        flag = self.flags.get(name)
        if flag is None or value in (None, "True"):
            return flag
        if value == "False" and name in self.negative_flags:
            return self.negative_flags[name]
        if value in ("False", "None"):
            return f"no {flag}"
        items = str(value).strip("[](),").split(",")
        return f"{flag} {quote_argument(','.join(item.strip(' "\'') for item in items))}"
