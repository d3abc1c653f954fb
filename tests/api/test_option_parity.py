"""Each option exists in Python and in the command, unless a reason is stated.

The tests of the napari plugin compare its forms with the same records.
"""

import inspect

import pytest
import typer

import w2s
from w2s.cli import create_app
from w2s.jobs.option_spec import get_option_spec, list_option_specs
from w2s.jobs.options import (
    CameraOptions,
    CheckOptions,
    DeconvolveOptions,
    DenoiseOptions,
    RestoreOptions,
    SimOptions,
)
from w2s.methods.registry import CLASSICAL_METHODS, NETWORK_METHOD_NAME

JOBS = {
    "restore": (w2s.restore, RestoreOptions),
    "denoise": (w2s.denoise, DenoiseOptions),
    "deconvolve": (w2s.deconvolve, DeconvolveOptions),
    "sim": (w2s.reconstruct_sim, SimOptions),
    "check": (w2s.check, CheckOptions),
}

# The parameters outside the records that only one of the two front ends has, by reason.
FILE_PARAMETERS = {
    "Python takes an image where the command takes paths.": {"image", "frames", "inputs"},
    "`w2s.read` takes it.": {"series", "sequence"},
    "`w2s.read` takes it as `sequence`.": {"sequence_pattern"},
    "`w2s.write` takes it.": {"output", "dtype", "compression", "scheduler", "overwrite"},
    "`w2s.write` takes it from the path's suffix.": {"format"},
    "Python prints nothing, and returns its results.": {"quiet", "as_json", "summary"},
}
RESTORATION_PARAMETERS = FILE_PARAMETERS | {"`w2s.check` writes the report.": {"report"}}
UNMATCHED_PARAMETERS = {
    "restore": RESTORATION_PARAMETERS,
    "denoise": RESTORATION_PARAMETERS,
    "deconvolve": FILE_PARAMETERS | {"The report covers a batch.": {"report"}},
    "sim": FILE_PARAMETERS
    | {
        "The result has a `save_pattern` method.": {"save_pattern"},
        "The report covers a batch; the result has its `quality`.": {"report"},
    },
    "check": FILE_PARAMETERS | {"`w2s.disagreement` returns the map.": {"output"}},
}


def get_command_parameters(command):
    parameters = typer.main.get_command(create_app([command])).commands[command].params
    return {parameter.name: parameter for parameter in parameters}


@pytest.mark.parametrize("command", JOBS)
def test_function_and_command_differ_only_for_a_stated_reason(command):
    function, record_type = JOBS[command]
    python_names = set(inspect.signature(function).parameters)
    cli_names = set(get_command_parameters(command))
    specs = list_option_specs(record_type)
    for front_end, names in {"python": python_names, "cli": cli_names}.items():
        omitted = {spec.name for spec in specs if spec.omitted_from.get(front_end)}
        assert {spec.name for spec in specs} - names == omitted
    unmatched = (python_names ^ cli_names) - {spec.name for spec in specs}
    assert unmatched <= set().union(*UNMATCHED_PARAMETERS[command].values())


@pytest.mark.parametrize(
    ("function", "record_type"), [*JOBS.values(), (w2s.disagreement, CameraOptions)]
)
def test_typed_keywords_are_the_fields_of_the_record(function, record_type):
    annotations = inspect.get_annotations(function)
    (keywords_type,) = annotations["keywords"].__args__
    typed_names = keywords_type.__optional_keys__ | (annotations.keys() & {"uncertainty"})
    assert typed_names == {spec.name for spec in list_option_specs(record_type, "python")}


@pytest.mark.parametrize("command", JOBS)
def test_function_and_command_have_the_same_defaults(command):
    function, _ = JOBS[command]
    python_parameters = inspect.signature(function).parameters
    default_pairs = {
        name: (python_parameters[name].default, parameter.default)
        for name, parameter in get_command_parameters(command).items()
        if name in python_parameters and not parameter.required and name != "uncertainty"
    }
    assert "na" in default_pairs
    assert {name: pair for name, pair in default_pairs.items() if pair[0] != pair[1]} == {}


@pytest.mark.parametrize("command", ["restore", "deconvolve", "sim", "check"])
def test_docstring_documents_each_option(command):
    function, record_type = JOBS[command]
    section = inspect.getdoc(function).partition("----------\n")[2]
    documented = {name for line in section.splitlines() for name in line.split(", ")}
    assert {spec.name for spec in list_option_specs(record_type, "python")} <= documented


def test_method_choices_are_the_registered_denoisers():
    choices = get_option_spec(DenoiseOptions, "method").choices
    assert choices == (NETWORK_METHOD_NAME, *CLASSICAL_METHODS)
