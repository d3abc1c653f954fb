"""The Python reference, from the signatures and docstrings of the public names."""

import annotationlib
import dataclasses
import inspect
import re
from importlib import import_module
from typing import Any, TypeVar

import w2s
from generators.formatting import collect_descriptions, format_table, parse_docstring
from w2s.jobs import options
from w2s.jobs.option_spec import OptionRecord, list_option_specs

INTRODUCTION = """\
[Using w2s from Python](api.md) introduces these names. Pass parameters after `*` by keyword.
Anything that the manual does not name is internal, and may change.

| Type | Accepts |
| --- | --- |
| `PixelArray` | A NumPy, Dask, Zarr or HDF5 array, or the `data` of an `Image` |
| `ImageSource` | An `Image`, an array or a path |
| `FilePath` | A path, as text or as a `Path` |
| `ChannelSelection` | A channel's index or name, or a sequence of them |
| `Wavelengths` | One number, or one for each channel |
| `PatternSource` | A SIM result's `pattern` or `patterns`, or the path of a saved pattern |"""
MODULE_FUNCTIONS = {
    "w2s.datasets": ("prepare", "open_dataset"),
    "w2s.training.recipe": ("load_recipe",),
    "w2s.training.run": ("train",),
    "w2s.benchmark": ("run", "load_preset", "read_results"),
}
OPTION_RECORDS = {
    "restore": options.RestoreOptions,
    "denoise": options.DenoiseOptions,
    "deconvolve": options.DeconvolveOptions,
    "check": options.CheckOptions,
    "disagreement": options.CheckOptions,
    "reconstruct_sim": options.SimOptions,
}


def generate_blocks():
    yield from ("# Python reference", INTRODUCTION)
    exports = {name: getattr(w2s, name) for name in w2s.__all__}
    for title, predicate in (
        ("Functions", inspect.isfunction),
        ("Records", dataclasses.is_dataclass),
    ):
        yield f"## {title}"
        for name, exported in exports.items():
            if predicate(exported):
                yield from describe_callable(f"w2s.{name}", exported, OPTION_RECORDS.get(name))
    yield "## Errors"
    errors = [exported for name, exported in exports.items() if name.endswith("Error")]
    yield format_table(["Error", "Base classes", "Meaning"], map(format_error, errors))
    yield "## Training and benchmarks"
    for module_name, names in MODULE_FUNCTIONS.items():
        for name in names:
            function = getattr(import_module(module_name), name)
            yield from describe_callable(f"{module_name}.{name}", function)


def describe_callable(name, documented, record_type: type[OptionRecord] | None = None):
    docstring = parse_docstring(documented)
    signature = inspect.signature(documented, annotation_format=annotationlib.Format.FORWARDREF)
    parameters = signature.parameters.values()
    names = [parameter.name for parameter in parameters]
    keywords = [parameter.name for parameter in parameters if parameter.kind.name == "KEYWORD_ONLY"]
    if keywords:
        names.insert(names.index(keywords[0]), "*")
    yield f"### {name}"
    yield f"`{documented.__name__}({', '.join(names)})`"
    yield from filter(None, [docstring.short_description, docstring.long_description])

    specs = list_option_specs(record_type, "python") if record_type else []
    descriptions = {spec.name: spec.help + (spec.unit and f" In {spec.unit}.") for spec in specs}
    descriptions |= collect_descriptions(documented)
    rows = [
        (
            f"`{parameter.name}`",
            format_annotation(parameter.annotation),
            format_default(documented, parameter),
            descriptions.get(parameter.name, ""),
        )
        for parameter in parameters
    ]
    yield format_table(["Parameter", "Type", "Default", "Meaning"], merge_shared_descriptions(rows))
    if inspect.isfunction(documented):
        # The parser takes the first line of an unindented Returns section for a type.
        match = re.search(r"Returns\n-+\n(.*?)(\n\n|$)", inspect.getdoc(documented), re.DOTALL)
        if match:
            yield f"**Returns:** {' '.join(match[1].split())}"
        elif signature.return_annotation is not Any:  # an overloaded function has Any
            yield f"**Returns:** {format_annotation(signature.return_annotation)}."


def merge_shared_descriptions(rows):
    """Print a description that several parameters share only in the first of their rows."""
    first_names = {}
    for name, *cells, description in rows:
        first_name = first_names.setdefault(description, name)
        is_repeated = first_name != name and len(description) > 40
        yield name, *cells, f"See {first_name}." if is_repeated else description


def format_annotation(annotation):
    """Format a union as "`A` or `B`", since a table cell cannot hold `|` inside code."""
    if isinstance(annotation, TypeVar) and annotation.__constraints__:
        return " or ".join(map(format_annotation, annotation.__constraints__))
    text = inspect.formatannotation(annotation)
    text = re.sub(r"ForwardRef\('([^']*)'[^)]*\)", r"\1", text).strip("'")
    text = re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z])", "", text)
    members = [""]
    for part in text.split(" | "):
        if members[-1].count("[") == members[-1].count("]"):
            members.append(part)
        else:
            members[-1] += f" or {part}"
    return " or ".join(f"`{member}`" for member in members[1:])


def format_default(documented, parameter):
    if parameter.default is parameter.empty:
        return "required"
    if dataclasses.is_dataclass(documented):
        factory = documented.__dataclass_fields__[parameter.name].default_factory
        if factory is not dataclasses.MISSING:
            return f"`{factory.__name__}()`"
    if inspect.isroutine(parameter.default):
        name = parameter.default.__name__
        return "no callback" if name == "<lambda>" else f"`{name}`"
    return f"`{parameter.default!r}`"


def format_error(error):
    bases = ", ".join(f"`{base.__name__}`" for base in error.__bases__)
    return f"`{error.__name__}`", bases, parse_docstring(error).short_description
