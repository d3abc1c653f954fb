"""The command line: parses arguments, calls the library and displays the results.

Each entry NAME of `COMMANDS` is a module here with a function `run_NAME`. That function imports the
library in its body, so that `w2s --help` and the other commands start quickly.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import w2s
from w2s.cli.command import Command, CommandGroup
from w2s.cli.option_expansion import expand_options

# In the order of `w2s --help`.
COMMANDS: tuple[str, ...] = (
    "demo",
    "restore",
    "denoise",
    "deconvolve",
    "check",
    "sim",
    "info",
    "calibrate",
    "simulate",
    "prepare",
    "train",
    "export",
    "fiji",
    "benchmark",
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"w2s {w2s.__version__}")
        raise typer.Exit


def _accept_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Denoise widefield fluorescence images, and restore them at 2x with SIM-like detail.

    Start with `w2s demo`. `w2s COMMAND --help` lists the options of a command.

    Exit status: 0 success, 1 an input or output failed, 2 invalid arguments.
    """


def create_app(command_names: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=CommandGroup,
        callback=_accept_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in command_names:
        function = getattr(import_module(f"w2s.cli.{name}"), f"run_{name}")
        app.command(name, cls=Command)(expand_options(function))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments` or `sys.argv` names, and exit with its status."""
    names = (sys.argv[1:] if arguments is None else arguments)[:1]
    # Building the parsers of the other commands would only delay the start.
    app = create_app(names if names and names[0] in COMMANDS else COMMANDS)
    app(arguments, prog_name="w2s")
