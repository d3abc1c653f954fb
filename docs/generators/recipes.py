"""The recipe reference, from the dataclasses that validate a recipe."""

import dataclasses
import json
import math
from types import NoneType, UnionType
from typing import Annotated, Literal, get_args, get_origin

from generators.formatting import collect_descriptions, format_table, parse_docstring
from w2s.training.data.sources import Mix, MixSource
from w2s.training.recipe import (
    FORMAT_VERSION,
    DataOptions,
    LossWeights,
    Recipe,
    Schedule,
    list_recipe_names,
)

INTRODUCTION = f"""\
A recipe is a TOML file that starts with `version = {FORMAT_VERSION}`.
[Training in detail](training-reference.md#recipes) has an example. `w2s train --set KEY=VALUE`
changes one value, as in `--set schedule.batch=8`. An unknown key is refused.

These come with w2s: {", ".join(f"`{name}`" for name in list_recipe_names())}."""
TABLES = {
    "Top level": Recipe,
    "schedule": Schedule,
    "data": DataOptions,
    "loss": LossWeights,
    "mix": Mix,
    "mix.sources": MixSource,
}
TYPE_NAMES = {int: "integer", float: "number", str: "text", bool: "Boolean"}
# For the keys that the Attributes section of their class omits.
DESCRIPTIONS = {
    Recipe: {
        "schedule": "See [schedule](#schedule).",
        "data": "See [data](#data).",
        "loss": "See [loss](#loss).",
        "mix": "See [mix](#mix).",
    },
    Schedule: {
        "rate": "The learning rate, before its decay.",
        "steps": "The number of optimiser steps.",
        "minutes": "The time limit.",
        "warm_up_steps": "The steps over which the rate rises linearly at the start.",
        "betas": "Adam's decay rates.",
        "weight_decay": "The optimiser's weight decay.",
        "max_gradient_norm": "Gradients are clipped to this norm.",
        "validations": "The number of validations in a run.",
        "seed": "The random seed.",
    },
    LossWeights: {
        "l1": "The mean absolute error.",
        "mse": "The mean squared error.",
        "adversarial": "The discriminator's term.",
        "discriminator_width": "The features in the discriminator's first layer.",
    },
    Mix: {
        "sources": "One `[[mix.sources]]` table for each [source](#mixsources).",
        "fields": "The training examples, which are generated once and held in memory.",
        "size": "The side of an example in input pixels.",
    },
    MixSource: {
        "name": "Labels the source's validation score.",
        "widefield": "A directory of noisy images.",
        "sim": "A directory of SIM images.",
        "specimens": "A directory of clean images of any kind.",
    },
}


def generate_blocks():
    yield from ("# Recipe keys", INTRODUCTION)
    for title, table_type in TABLES.items():
        docstring = parse_docstring(table_type)
        descriptions = DESCRIPTIONS.get(table_type, {}) | collect_descriptions(table_type)
        fields = dataclasses.fields(table_type)
        if table_type is Recipe:  # `load_recipe` takes the name from the file's
            fields = [field for field in fields if field.name != "name"]
        if missing := [field.name for field in fields if field.name not in descriptions]:
            raise SystemExit(f"The docstring of {table_type.__name__} omits {missing}.")
        rows = [
            (f"`{f.name}`", format_type(f.type), format_default(f), descriptions[f.name])
            for f in fields
        ]
        yield f"## {title}"
        yield from filter(None, [docstring.short_description, docstring.long_description])
        yield format_table(["Key", "Type", "Default", "Meaning"], rows)


def format_type(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return format_type(arguments[0])
    if origin is UnionType:
        return " or ".join(format_type(member) for member in arguments if member is not NoneType)
    if origin is Literal:
        return " or ".join(f"`{json.dumps(value)}`" for value in arguments)
    if origin is tuple:
        return f"{'list' if arguments[-1] is ... else 'pair'}: {format_type(arguments[0])}"
    return TYPE_NAMES.get(annotation, "table")


def format_default(field):
    if field.default_factory is not dataclasses.MISSING:
        default = field.default_factory()
    elif (default := field.default) is dataclasses.MISSING:
        return "required"
    if default in (None, "", (), {}) or isinstance(default, DataOptions):
        return ""
    if dataclasses.is_dataclass(default):
        return ", ".join(f"`{key} = {value}`" for key, value in vars(default).items())
    return "no limit" if default == math.inf else f"`{json.dumps(default)}`"
