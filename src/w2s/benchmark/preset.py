"""Presets: the methods, noise levels, test images and training budget of a benchmark."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError
from w2s.io.atomic import PathLike
from w2s.io.toml_files import read_toml

FORMAT_VERSION = 1
PRESET_DIRECTORY = Path(__file__).parent / "presets"
MIN_CROP_PX = 48
METHOD_LIST_KEYS = ("denoisers", "sr", "joint")

PlaneFunction = Callable[[Float32Array], ArrayLike]
"""An external method: maps one float32 plane (Y, X) to one plane, in the input's units."""
CandidateSpec = str | Path | PlaneFunction | tuple[str, str | Path | PlaneFunction]
"""A user's specification of a method. A (name, method) pair or "NAME=METHOD" sets its name."""


@dataclass(frozen=True)
class Preset:
    """The configuration of a benchmark run.

    Attributes
    ----------
    label
        Shown at the top of the report; states the scope of the run.
    levels
        The noise levels to score. Levels that the data set lacks are skipped.
    crop
        Score only the central `crop` x `crop` input pixels.
    images
        The maximum number of test images.
    as_published
        Keep a W2S download's values, without registration or intensity matching.
    training
        Recipe overrides by method name or "all", such as {"rdn": {"network.depth": 2}}.
    vgg
        The VGG weights for recipes with a VGG loss.
    """

    name: str
    label: str = ""
    levels: Sequence[str] = ("avg1", "avg2", "avg4", "avg8", "avg16")
    denoisers: Sequence[CandidateSpec] = ("none",)
    sr: Sequence[CandidateSpec] = ("bicubic",)
    joint: Sequence[CandidateSpec] = ()
    crop: int | None = None
    images: int | None = None
    as_published: bool = True
    training: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    vgg: str | None = None

    def __post_init__(self) -> None:
        for key, minimum in (("crop", MIN_CROP_PX), ("images", 1)):
            value = getattr(self, key)
            if value is not None and not (type(value) is int and value >= minimum):
                raise SettingError(
                    f"`{key}` must be an integer of at least {minimum}; got {value!r}."
                )

    def override_steps(self, steps: int) -> Self:
        """Return a copy in which every network is trained for `steps` steps."""
        tables = {"all": {}, **self.training}
        training = {name: {**table, "schedule.steps": steps} for name, table in tables.items()}
        step_text = "1 step" if steps == 1 else f"{steps:,} steps"
        label = f"{self.label} Changed: each network was trained for {step_text}.".strip()
        return replace(self, label=label, training=training)


def load_preset(source: PathLike = "quick") -> Preset:
    """Load a shipped preset by name, or a TOML file by path."""
    shipped_paths = {path.stem: path for path in sorted(PRESET_DIRECTORY.glob("*.toml"))}
    path = shipped_paths.get(str(source), Path(source))
    if not path.is_file():
        raise SettingError(
            f"`preset` must be a .toml file or one of {', '.join(shipped_paths)}; got '{source}'."
        )
    values = read_toml(path, FORMAT_VERSION)
    if str(source) not in shipped_paths:
        # Importing pydantic would delay the start. The tests validate the shipped presets.
        from w2s.benchmark.preset_schema import validate_preset_values

        validate_preset_values(source, values)
        _reject_function_references(source, values)
    training = {name: _flatten_table(table) for name, table in values.pop("training", {}).items()}
    return Preset(**{"name": path.stem, **values}, training=training)


def is_function_reference(text: str) -> bool:
    """Return whether `text` has the form "file.py:function" or "module:function"."""
    _, colon, function_name = text.rpartition(":")
    return bool(colon) and function_name.isidentifier()


def _reject_function_references(source: PathLike, values: Mapping[str, Any]) -> None:
    for key in METHOD_LIST_KEYS:
        for reference in filter(is_function_reference, values.get(key, ())):
            raise SettingError(
                f"The preset {source} names the Python function {reference}, but a preset must "
                f"not run code. Pass the function in `{key}` instead."
            )


def _flatten_table(table: dict[str, Any]) -> dict[str, Any]:
    """Flatten one level: {"schedule": {"steps": 9}} becomes {"schedule.steps": 9}."""
    flattened: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flattened |= {f"{name}.{key}": nested_value for key, nested_value in value.items()}
        else:
            flattened[name] = value
    return flattened
