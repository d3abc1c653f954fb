"""Validates the values of a user's preset file."""

from typing import Any, TypedDict

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from w2s.core.errors import SettingError
from w2s.io.atomic import PathLike


@with_config(ConfigDict(extra="forbid", strict=True))
class PresetFile(TypedDict, total=False):
    """The TOML types of the fields of `Preset`. In a file, a method can only be a string."""

    name: str
    label: str
    levels: list[str]
    denoisers: list[str]
    sr: list[str]
    joint: list[str]
    crop: int
    images: int
    as_published: bool
    training: dict[str, dict[str, Any]]
    vgg: str


def validate_preset_values(source: PathLike, values: dict[str, Any]) -> None:
    """Raise `SettingError` if `values` has an unknown key or a value of the wrong type."""
    try:
        TypeAdapter(PresetFile).validate_python(values)
    except ValidationError as error:
        details = error.errors()[0]
        key = ".".join(part for part in details["loc"] if isinstance(part, str))
        if details["type"] == "extra_forbidden":
            problem = f"unknown key '{key}'. Valid keys: {', '.join(PresetFile.__annotations__)}"
        else:
            problem = f"'{key}' has the invalid value {details['input']!r}. {details['msg']}"
        raise SettingError(f"In the preset {source}: {problem}.") from None
