"""`w2s demo`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from w2s.cli import console, options


def run_demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The output directory.")
    ] = Path("w2s-demo"),
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Restore a sample image, and draw a before/after figure."""
    from w2s import io
    from w2s.api.demo import WIDEFIELD_PATH, render_comparison

    figure, sample = output / "before_after.png", output / WIDEFIELD_PATH.name
    for path, content in {
        figure: render_comparison(),
        sample: WIDEFIELD_PATH.read_bytes(),
    }.items():
        if not (path.is_file() and path.read_bytes() == content):
            with io.write_atomically(path, overwrite=overwrite) as temporary_path:
                temporary_path.write_bytes(content)
    command = shlex.join(["w2s", "restore", str(sample), "-o", str(output / "sharp.tif")])
    console.print_message(
        f"Open {figure} to compare the input, the result and real SIM.", quiet=quiet
    )
    console.print_message(f"For the result as a TIFF, run: {command}", quiet=quiet)
    if as_json:
        console.print_json({"picture": figure, "input": sample})
