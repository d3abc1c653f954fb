"""Parameter references in errors and warnings, which each front end formats in its own terms.

The library names a parameter as the Python interface does, in backticks: `tile`, or with a value,
`keep_haze=False`. Other text in backticks has a space or a dot, as `w2s sim` and `w2s.read` do.
"""

import re
from collections.abc import Callable

_PARAMETER_REFERENCE = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]+))?`")

ParameterFormatter = Callable[[str, str | None], str | None]
"""From a parameter's name and value to its replacement, or to None to keep the reference."""


def find_parameters(message: str) -> tuple[str, ...]:
    """The distinct parameter names in `message`, in order.

    >>> find_parameters("`na` requires `pixel_size_um`. Pass `na=None`, or see `w2s info`.")
    ('na', 'pixel_size_um')
    """
    return tuple(dict.fromkeys(match[1] for match in _PARAMETER_REFERENCE.finditer(message)))


def format_parameters(message: str, formatter: ParameterFormatter) -> str:
    """Replace each parameter reference in `message` with `formatter(name, value)`.

    >>> format_parameters("Pass `tile=256`.", lambda name, value: f"--{name} {value}")
    'Pass --tile 256.'
    """
    return _PARAMETER_REFERENCE.sub(
        lambda match: formatter(match[1], match[2]) or match[0], message
    )
