"""Derives a command's flags from the option records in its signature."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from w2s.cli.options import VALUE_TYPES, BatchOptions, create_option, split_comma_lists
from w2s.core.errors import SettingError
from w2s.jobs.option_spec import OptionKind, OptionRecord, OptionSpec, list_option_specs


def expand_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each `OptionRecord` or `BatchOptions` parameter of `command`.

    The returned function takes those fields as keywords, and passes the records to `command`.
    """
    declared = inspect.signature(command).parameters.values()

    @wraps(command)
    def run_command(**values: Any) -> None:
        arguments = {}
        specs: list[OptionSpec] = []
        for parameter in declared:
            if _is_option_record(parameter.annotation):
                specs += (record_specs := list_option_specs(parameter.annotation, "cli"))
                arguments[parameter.name] = parameter.annotation(
                    **{spec.name: _convert_value(spec, values[spec.name]) for spec in record_specs}
                )
            elif parameter.annotation is not BatchOptions:
                arguments[parameter.name] = values[parameter.name]
        for parameter in declared:
            if parameter.annotation is BatchOptions:
                arguments[parameter.name] = _build_batch_options(values, specs)
        command(**arguments)

    parameters = [
        expanded.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in declared
        for expanded in _expand_parameter(parameter)
    ]
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _is_option_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, OptionRecord)


def _list_batch_parameters() -> list[inspect.Parameter]:
    parameters = inspect.signature(BatchOptions).parameters.values()
    return [parameter for parameter in parameters if hasattr(parameter.annotation, "__metadata__")]


def _expand_parameter(parameter: inspect.Parameter) -> list[inspect.Parameter]:
    if parameter.annotation is BatchOptions:
        return _list_batch_parameters()
    if not _is_option_record(parameter.annotation):
        return [parameter]
    return [
        inspect.Parameter(
            spec.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None if spec.kind == "output" else spec.default,
            annotation=Annotated[VALUE_TYPES[spec.kind][0], create_option(spec)],
        )
        for spec in list_option_specs(parameter.annotation, "cli")
    ]


def _convert_value(spec: OptionSpec, value: Any) -> Any:
    """Convert a value that Typer parsed to the type of the record's field."""
    if spec.kind == "output":
        return value is not None
    if spec.kind == "names" and value is not None:
        return split_comma_lists(value)
    if spec.kind != "numbers" or value is None:
        return value
    try:
        return tuple(map(float, split_comma_lists(*value)))
    except ValueError:
        raise SettingError(
            f"`{spec.name}` requires numbers in {spec.unit}, separated by commas; "
            f"got {','.join(value)}."
        ) from None


def _build_batch_options(values: Mapping[str, Any], specs: list[OptionSpec]) -> BatchOptions:
    def list_paths(kind: OptionKind) -> list[str]:
        return [values[s.name] for s in specs if s.kind == kind and values[s.name] is not None]

    return BatchOptions(
        **{parameter.name: values[parameter.name] for parameter in _list_batch_parameters()},
        secondary_outputs=tuple(list_paths("output")),
        auxiliary_paths=tuple(map(Path, list_paths("file"))),
    )
