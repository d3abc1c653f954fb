"""Warnings that are attributed to the user's code, however deep in the package they arise."""

import os
import warnings
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


def warn_caller(message: str) -> None:
    """Issue a `UserWarning` at the first stack frame outside the package."""
    warnings.warn(message, skip_file_prefixes=(_PACKAGE_PREFIX,))
