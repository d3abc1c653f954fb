"""Recipes: what to train and how. They are read from TOML and validated before any slow work."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StrictInt, TypeAdapter, ValidationError, with_config

from w2s.core.errors import SettingError
from w2s.io.atomic import PathLike
from w2s.io.toml_files import read_toml
from w2s.physics.optics import Optics
from w2s.training.data.sources import Mix, MixSource

FORMAT_VERSION = 1
RECIPE_DIRECTORY = Path(__file__).parent / "recipes"

PositiveInt = Annotated[int, Field(ge=1, strict=True)]
NonNegativeInt = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
PositiveFloat = Annotated[float, Field(gt=0)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ProperFraction = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Schedule:
    """The length and learning rate of a run. It ends after `steps` or `minutes`.

    Attributes
    ----------
    batch, patch
        Patches in a step, over all processes, and their side in input pixels.
    epochs
        Passes over all patches. They determine `steps` if that is omitted.
    drops, drop_factor
        The rate is multiplied by `drop_factor` after each epoch in `drops`; a shorter run reaches
        them proportionally sooner. Without `drops`, the rate follows a cosine decay.
    optimiser
        "muon" optimises a U-Net's hidden layers with Muon, and the other weights with Adam.
    averaging
        The decay per step of the exponential moving average of the weights, which is exported.
    keep_best
        Export the weights with the best validation score, which may be the initial ones.
    precision
        "auto" is bf16 where the device computes in it natively. Weights stay in fp32.
    """

    batch: PositiveInt
    patch: PositiveInt
    rate: Annotated[PositiveFloat, Field(allow_inf_nan=False)]
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    minutes: PositiveFloat = math.inf
    drops: tuple[PositiveInt, ...] = ()
    drop_factor: PositiveFloat = 1.0
    warm_up_steps: NonNegativeInt = 0
    optimiser: Literal["adam", "muon"] = "adam"
    betas: tuple[ProperFraction, ProperFraction] = (0.9, 0.99)
    weight_decay: NonNegativeFloat = 0.0
    max_gradient_norm: PositiveFloat = math.inf
    averaging: ProperFraction = 0.0
    validations: PositiveInt = 10
    keep_best: bool = False
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    seed: NonNegativeInt = 0

    def __post_init__(self) -> None:
        if not (self.steps or self.epochs or self.minutes < math.inf):
            raise ValueError("set `schedule.steps`, `schedule.epochs` or `schedule.minutes`")
        if self.drops and not self.epochs:
            raise ValueError("`schedule.drops` requires `schedule.epochs`")

    def compute_completed_fraction(self, step: int, seconds: float) -> float:
        return min(max(step / (self.steps or math.inf), seconds / 60 / self.minutes), 1)

    def compute_learning_rate(self, step: int, seconds: float) -> float:
        completed = self.compute_completed_fraction(step, seconds)
        if self.epochs and self.drops:
            decay = self.drop_factor ** sum(completed >= drop / self.epochs for drop in self.drops)
        else:
            decay = math.cos(math.pi / 2 * completed) ** 2
        return self.rate * decay * min((step + 1) / (self.warm_up_steps + 1), 1)


@dataclass(frozen=True)
class DataOptions:
    """Which levels and patches of a data set are used.

    Attributes
    ----------
    inputs
        The levels to learn from; by default all noisy ones.
    target
        By default the best that the data set has. "none" is self-supervised.
    simulate
        Simulate from a field's clean image the noisy `inputs` that it lacks, for the target "sim".
    stride
        Patches start at multiples of this.
    augmented
        The fraction of patches that are flipped and rotated at random.
    validation_crops
        The number of held-out crops that each validation scores.
    """

    inputs: tuple[str, ...] = ()
    target: Literal["sim", "clean", "none"] | None = None
    simulate: bool = False
    stride: PositiveInt = 32
    augmented: Annotated[float, Field(ge=0, le=1)] = 0.5
    validation_crops: PositiveInt = 16


@dataclass(frozen=True)
class LossWeights:
    """The weight of each term.

    Attributes
    ----------
    half_sum
        Half of a patch's summed squared error, the loss of the paper's denoisers.
    vgg_l1, vgg_mse
        Errors between the last stage's VGG features.
    perceptual, texture
        The joint network's terms: over all five stages, and between the last one's Gram matrices.
    vgg
        A name on the Hugging Face hub, or a directory, with timm's weights.
    """

    l1: NonNegativeFloat = 0.0
    mse: NonNegativeFloat = 0.0
    half_sum: NonNegativeFloat = 0.0
    vgg_l1: NonNegativeFloat = 0.0
    vgg_mse: NonNegativeFloat = 0.0
    perceptual: NonNegativeFloat = 0.0
    texture: NonNegativeFloat = 0.0
    adversarial: NonNegativeFloat = 0.0
    vgg: str = "timm/vgg19.tv_in1k"
    discriminator_width: PositiveInt = 64

    def __post_init__(self) -> None:
        if not (self.l1 or self.mse or self.half_sum or self.needs_vgg):
            raise ValueError("set a positive `loss.l1`, `loss.mse`, `loss.half_sum` or VGG term")

    @property
    def needs_vgg(self) -> bool:
        return bool(self.vgg_l1 or self.vgg_mse or self.perceptual or self.texture)


@with_config(ConfigDict(extra="forbid", ser_json_inf_nan="strings"))
@dataclass(frozen=True)
class Recipe:
    """A run's settings. It trains on pairs (`loss`), on scenes (`mix`), or else fine-tunes.

    Attributes
    ----------
    network
        The architecture's "name" and settings. The data determine its scale.
    start
        A model, or a checkpoint of the W2S authors, that provides the network and initial weights.
    about
        Text for the model's card.
    """

    name: str
    schedule: Schedule
    network: dict[str, StrictInt | list[StrictInt] | str] = field(default_factory=dict)
    start: str | None = None
    data: DataOptions = DataOptions()
    loss: LossWeights | None = None
    mix: Mix | None = None
    about: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (self.loss or self.mix) and not (self.start or "name" in self.network):
            raise ValueError("[loss] and [mix] require `network.name`, or a model as 'start'")
        if self.network and not (self.loss or self.mix):
            raise ValueError("[network] requires [loss] or [mix]; fine-tuning keeps the network")

    def to_json(self) -> str:
        return _ADAPTER.dump_json(self, exclude_defaults=True).decode()


_ADAPTER = TypeAdapter(Recipe)
_CLASS_BY_TABLE: dict[str, Any] = {
    "": Recipe,
    "schedule": Schedule,
    "data": DataOptions,
    "loss": LossWeights,
    "mix": Mix,
    "sources": MixSource,
    "optics": Optics,
}


def list_recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml"))


def load_recipe(source: PathLike = "fine-tune", changes: Mapping[str, Any] | None = None) -> Recipe:
    """Read the shipped recipe or TOML file `source`, and apply `changes` by dotted key.

    Examples
    --------
    >>> load_recipe("rdn", {"network.depth": 2, "schedule.steps": 300}).schedule.batch
    16
    """
    path = RECIPE_DIRECTORY / f"{source}.toml" if source in list_recipe_names() else Path(source)
    values = {"name": path.stem} | _read_recipe_file(path)
    for key, value in (changes or {}).items():
        name, _, nested_key = key.partition(".")
        table = values.get(name)
        values[name] = (
            (table if isinstance(table, dict) else {}) | {nested_key: value}
            if nested_key
            else value
        )
    try:
        return _ADAPTER.validate_python(values)
    except ValidationError as error:
        # A misspelled key also makes the correct key missing. Report the misspelling.
        detail = min(error.errors(), key=lambda item: item["type"] == "missing")
        raise SettingError(f"In the recipe {source}: {_format_validation_error(detail)}") from None


def _read_recipe_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SettingError(
            f"Recipe '{path}' was not found. Give a .toml file, or one of: "
            f"{', '.join(list_recipe_names())}."
        )
    return read_toml(path, FORMAT_VERSION)


def _format_validation_error(detail: Mapping[str, Any]) -> str:
    key_parts = ["", *(part for part in detail["loc"] if isinstance(part, str))]
    key = ".".join(key_parts[1:3] if key_parts[1:2] == ["network"] else key_parts[1:])
    match detail["type"]:
        case "unexpected_keyword_argument":
            valid_keys = [
                table_field.name for table_field in fields(_CLASS_BY_TABLE[key_parts[-2]])
            ]
            if close_matches := difflib.get_close_matches(key_parts[-1].lower(), valid_keys, n=1):
                return f"unknown key '{key}'. Did you mean '{close_matches[0]}'?"
            return f"unknown key '{key}'. Valid keys: {', '.join(valid_keys)}."
        case "missing":
            return f"'{key}' is missing."
        case "value_error":
            return f"{key and f'[{key}] is incomplete: '}{str(detail['ctx']['error']).rstrip('.')}."
    return f"'{key}' is {detail['input']!r}. {detail['msg']}."
