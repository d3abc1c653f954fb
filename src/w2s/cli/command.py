"""The behaviour that all commands share: their help, and how errors and warnings are shown."""

import logging
import sys
import warnings
from collections.abc import Iterable
from io import TextIOWrapper
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from w2s.cli import console
from w2s.cli.flag_formatter import FlagFormatter
from w2s.core.errors import W2SError
from w2s.jobs.options import EXECUTION_GROUP


def _hide_python_types(parameters: Iterable[Any]) -> None:
    """Keep Typer's help from showing `<bool>` after a flag, or `<list[Path]>` after an argument."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
        elif isinstance(parameter, TyperArgument):
            # Typer has no setting for the type column of an argument.
            vars(parameter)["display_type_rich"] = lambda ctx: None


class CommandGroup(TyperGroup):
    """`w2s` itself."""

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        # A pipe on Windows has a legacy encoding such as cp1252, which lacks most characters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **keywords)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_python_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class Command(TyperCommand):
    """A subcommand of `w2s`."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        # Panels appear in the order of their first options, and the execution panel is the last.
        self.params.sort(
            key=lambda option: getattr(option, "rich_help_panel", "") == EXECUTION_GROUP
        )
        _hide_python_types(self.get_params(ctx))
        super().format_help(ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        """Show each `W2SError` and warning as one line that names this command's flags."""
        quiet = ctx.params.get("quiet", False)
        logging.getLogger("w2s").setLevel(logging.ERROR if quiet else logging.NOTSET)

        def print_warning(message: Warning | str, *_: object, **__: object) -> None:
            console.print_message(f"Warning: {message}", quiet=quiet)

        formatter = FlagFormatter.from_parameters(self.params)
        with console.use_parameter_formatter(formatter), warnings.catch_warnings():
            warnings.showwarning = print_warning
            try:
                return super().invoke(ctx)
            except W2SError as error:
                console.print_error(str(error))
                raise typer.Exit(console.get_exit_status([error])) from None
