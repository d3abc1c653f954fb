"""`w2s fiji`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from w2s.cli import console, options


def run_fiji(
    directory: Annotated[
        Path,
        Argument(metavar="DIR", help="The directory of Fiji or ImageJ, which contains plugins/."),
    ],
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Install a Fiji or ImageJ macro that runs w2s on the open image."""
    from w2s.fiji import install_macro

    path = install_macro(directory, overwrite=overwrite)
    console.print_message(
        f"Installed {path}. Restart Fiji, open an image, and choose Plugins > Run w2s.", quiet=quiet
    )
    if as_json:
        console.print_json({"macro": path})
