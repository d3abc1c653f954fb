"""The ImageJ macro that runs w2s on the open image, and its installation."""

import sys
from pathlib import Path
from urllib.parse import quote_plus

from w2s import io
from w2s.core.errors import InputError

MACRO_PATH = Path(__file__).with_name("Run_w2s.ijm")
_PYTHON_PLACEHOLDER = "@PYTHON@"


def install_macro(directory: Path, *, overwrite: bool = False) -> Path:
    """Write the macro into the Fiji or ImageJ `directory`, and return its path.

    The macro starts this Python interpreter, so it does not depend on ImageJ's `PATH`.
    """
    plugins_directory = directory / "plugins"
    if not plugins_directory.is_dir():
        raise InputError(
            f"{directory} has no subdirectory 'plugins'. Give the directory of Fiji or ImageJ, "
            "which File > Show Folder > ImageJ opens."
        )
    # Percent-encoding keeps the path a literal, whatever its quotes or ImageJ's character set.
    macro = MACRO_PATH.read_bytes().replace(
        _PYTHON_PLACEHOLDER.encode(), quote_plus(sys.executable, safe="/:").encode()
    )
    path = plugins_directory / MACRO_PATH.name
    if not (path.is_file() and path.read_bytes() == macro):
        with io.write_atomically(path, overwrite=overwrite) as temporary_path:
            temporary_path.write_bytes(macro)
    return path
