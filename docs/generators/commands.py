"""The command reference, from the Typer app."""

import inspect
from itertools import groupby
from pathlib import Path
from types import UnionType
from typing import Annotated, Literal, get_args, get_origin

import typer
from typer.core import TyperArgument

from generators.formatting import format_table
from w2s.cli import create_app
from w2s.jobs.options import EXECUTION_GROUP

INTRODUCTION = """\
`w2s COMMAND --help` prints the same options, and `w2s --version` the version. Messages and the
progress bar go to standard error. `--json` prints one JSON document on standard output."""
TYPE_NAMES = {bool: "flag", int: "integer", float: "number", str: "text", Path: "path"}
EXIT_STATUSES = [
    ("0", "Every result exists."),
    ("1", "An input could not be read, or its result could not be written or exists already."),
    ("2", "Invalid arguments: an unknown option, a bad value, a channel that no input has."),
    ("130", "Stopped by Ctrl-C."),
]


def generate_blocks():
    yield from ("# Commands", INTRODUCTION, format_table(["Exit status", "Meaning"], EXIT_STATUSES))
    for name, command in typer.main.get_command(create_app()).commands.items():
        yield f"## w2s {name}"
        yield inspect.cleandoc(command.help)
        parameters = [parameter for parameter in command.params if not parameter.hidden]
        panels = list(dict.fromkeys(["", *map(get_panel, parameters)]))
        panels.sort(key=EXECUTION_GROUP.__eq__)
        parameters.sort(key=lambda parameter: panels.index(get_panel(parameter)))
        for panel, members in groupby(parameters, get_panel):
            header = [panel or "Argument or option", "Type", "Default", "Meaning"]
            yield format_table(header, map(format_parameter, members))


def get_panel(parameter):
    return parameter.rich_help_panel or ""


def format_parameter(parameter):
    if isinstance(parameter, TyperArgument):
        spellings = [parameter.metavar or parameter.name.upper()]
    else:
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if not parameter.is_flag and parameter.metavar:
            spellings[0] += f" {parameter.metavar}"
    names = ", ".join(f"`{spelling}`" for spelling in spellings)
    type_name = format_type(parameter.type_descriptor.annotation)
    return names, type_name, format_default(parameter), parameter.help or ""


def format_type(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, UnionType):  # a union is an optional type
        return format_type(arguments[0])
    if origin is tuple:
        return ", ".join(map(format_type, arguments))
    if origin is list:
        return f"{format_type(arguments[0])}, one or more"
    return "choice" if origin is Literal else TYPE_NAMES[annotation]


def format_default(parameter):
    if parameter.required:
        return "required"
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    if isinstance(parameter.default, bool):
        if parameter.secondary_opts:
            return f"`{(parameter.opts if parameter.default else parameter.secondary_opts)[0]}`"
        return "on" if parameter.default else "off"
    return "" if parameter.default is None else f"`{parameter.default}`"
