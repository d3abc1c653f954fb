"""Parses the text of a form field into the value of its option."""

import math
from collections.abc import Callable
from pathlib import Path

from w2s.core.errors import SettingError
from w2s.jobs.option_spec import OptionKind, OptionSpec


def parse_field_text(spec: OptionSpec, text: str) -> object:
    """Return the value of `text` for `spec.kind`, or `spec.default` if `text` is blank."""
    if not (text := text.strip()):
        return spec.default
    parse, requirement = _PARSERS[spec.kind]
    try:
        return parse(text)
    except ValueError, RuntimeError:  # `expanduser` raises RuntimeError for an unknown user.
        raise SettingError(f"`{spec.name}` must be {requirement}; got {text!r}.") from None


def _parse_number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _parse_numbers(text: str) -> tuple[float, ...] | None:
    return tuple(map(_parse_number, text.replace(",", " ").split())) or None


def _parse_path(text: str) -> Path:
    return Path(text.strip('"')).expanduser()  # Windows quotes a copied path.


_PARSERS: dict[OptionKind, tuple[Callable[[str], object], str]] = {
    "integer": (int, "an integer"),
    "number": (_parse_number, "a number, with a point as the decimal separator"),
    "numbers": (_parse_numbers, "one or more numbers, such as 450, 525"),
    "text": (str, "text"),
    "file": (_parse_path, "a file path"),
}
