"""Quotes paths for the commands that messages suggest, so that they run as printed."""

import os
import re
import shlex


def quote_argument(argument: str | os.PathLike[str]) -> str:
    """Quote `argument` for this platform's shell. A path never reads as an option or as `~`."""
    text = os.fspath(argument)
    if isinstance(argument, os.PathLike) and text.startswith(("-", "~")):
        text = f".{os.sep}{text}"
    if os.name == "nt":  # cmd.exe knows only double quotes, which no Windows path contains
        return text if re.fullmatch(r"[\w.,/\\:=-]+", text) else f'"{text}"'
    return shlex.quote(text)


def format_command(*arguments: str | os.PathLike[str]) -> str:
    """Return the command line `w2s ARGUMENTS`. Pass each path as a `Path`."""
    return " ".join(["w2s", *map(quote_argument, arguments)])
