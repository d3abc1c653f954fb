"""Resolves a user's method specifications to callable candidates."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from w2s import models
from w2s.benchmark.external_methods import NamedFunction, OnnxFile
from w2s.benchmark.isolation import CandidateError
from w2s.benchmark.preset import CandidateSpec, PlaneFunction, Preset, is_function_reference
from w2s.benchmark.testbed import Testbed, compute_digest
from w2s.core.array_types import Float32Array
from w2s.core.errors import MissingExtraError, SettingError
from w2s.datasets import CLEAN, SIM
from w2s.estimation.channel_statistics import measure_channel
from w2s.execution_context import ExecutionContext
from w2s.jobs.single_plane import process_plane
from w2s.method import Method
from w2s.methods.interpolation import Interpolation, interpolate_planes
from w2s.methods.registry import CLASSICAL_METHODS, load_denoiser
from w2s.models.onnx_method import OnnxMethod

if TYPE_CHECKING:
    from w2s.training.recipe import Recipe

Role = Literal["denoiser", "sr", "joint"]
NO_DENOISER, BICUBIC = "none", "bicubic"
TimedFunction = Callable[[Float32Array, float | None], tuple[Float32Array, float]]
"""Maps a plane and the optical cut-off frequency to the result and the elapsed seconds."""

# An external function may not be thread-safe.
_EXTERNAL_CALL_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Candidate:
    """A method in one role, at one noise level.

    One of `method` (built in), `function` and `file` (both external) is set. The "none" denoiser
    has none of them.

    Attributes
    ----------
    model
        The ONNX file. If `recipe` is set, training writes it.
    identity
        A cache key that changes when the method's results do. Empty until it is assigned.
    seconds_per_pixel
        The speed of an external method, measured when `identity` is assigned.
    """

    name: str
    role: Role
    scale: int
    method: Method | None = None
    function: PlaneFunction | None = None
    file: OnnxFile | NamedFunction | None = None
    model: Path | None = None
    recipe: Recipe | None = None
    identity: str = ""
    seconds_per_pixel: float = 0.0
    context: ExecutionContext = field(default_factory=lambda: ExecutionContext(threads=1))

    @property
    def is_external(self) -> bool:
        return self.function is not None or self.file is not None

    @property
    def is_untrained(self) -> bool:
        return bool(self.recipe and self.model and not self.model.exists())

    def load_function(self) -> TimedFunction:
        """Return a single-threaded function. Loading or calling it may raise `CandidateError`."""
        function = _call_with_error_capture(self.file.load_function) if self.file else self.function
        return partial(self._run_timed, function)

    def _run_timed(
        self, function: PlaneFunction | None, plane: Float32Array, cutoff: float | None
    ) -> tuple[Float32Array, float]:
        if function is not None:
            with _EXTERNAL_CALL_LOCK:
                result, seconds = _measure_call(partial(function, plane.copy()))
        elif self.method:
            call = partial(_run_tiled, self.method, plane, cutoff, self.context)
            result, seconds = _measure_call(call)
        else:
            return plane, 0.0
        expected_shape = tuple(self.scale * length for length in plane.shape)
        if result.shape != expected_shape:
            raise CandidateError(
                f"returned shape {result.shape} for input shape {plane.shape}; "
                f"expected {expected_shape}"
            )
        if not np.isfinite(result).all():
            raise CandidateError("returned NaN or infinite values")
        return result, seconds


def _call_with_error_capture(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except (Exception, SystemExit) as error:
        raise CandidateError(" ".join(f"{type(error).__name__}: {error}".split())[:400]) from None


def _measure_call(call: Callable[[], Any]) -> tuple[Float32Array, float]:
    start = time.perf_counter()
    result = _call_with_error_capture(lambda: np.array(call(), np.float32).squeeze())
    return result, time.perf_counter() - start


def _run_tiled(
    method: Method, plane: Float32Array, cutoff: float | None, context: ExecutionContext
) -> Any:
    if isinstance(method, Interpolation):
        return interpolate_planes(plane[None], method.scale)
    return process_plane(method, plane, measure_channel([plane], cutoff=cutoff), context)


@dataclass(frozen=True)
class CandidateFactory:
    """Creates the candidates for a preset's method specifications."""

    preset: Preset
    testbed: Testbed
    device: str
    _cache: dict[tuple[str, Role, Path | None], Candidate] = field(default_factory=dict)

    def __call__(self, specs: Sequence[CandidateSpec], role: Role, level: str) -> list[Candidate]:
        """Return the candidates. Levels share a candidate unless each has its own model."""
        created = (self._create_candidate(*parse_method_spec(spec), role, level) for spec in specs)
        candidates = [
            self._cache.setdefault((candidate.name, role, candidate.model), candidate)
            for candidate in created
        ]
        for name, count in Counter(candidate.name for candidate in candidates).items():
            if count > 1:
                raise SettingError(f"Duplicate method name '{name}'. Rename one with NAME=METHOD.")
        return candidates

    def _create_candidate(
        self, name: str, source: str | PlaneFunction, role: Role, level: str
    ) -> Candidate:
        candidate = Candidate(name, role, 1 if role == "denoiser" else self.testbed.dataset.scale)
        if not isinstance(source, str):
            return replace(candidate, function=source)
        method_name = source.lower()
        if method_name in (NO_DENOISER, BICUBIC, *CLASSICAL_METHODS):
            return _create_builtin_candidate(candidate, method_name)
        if method_name.endswith(".onnx") or (models.SHIPPED_DIRECTORY / f"{source}.onnx").is_file():
            return self._create_onnx_candidate(
                candidate, models.find_model(source.replace("{level}", level))
            )
        if is_function_reference(source):
            location, _, function_name = source.rpartition(":")
            if location.lower().endswith(".py") and not Path(location).is_file():
                raise SettingError(f"{location} does not exist.")
            module_source = (
                Path(location).absolute() if location.lower().endswith(".py") else location
            )
            return replace(candidate, file=NamedFunction(module_source, function_name))
        recipe = self._load_recipe(name, source, role, level)
        stem = f"{recipe.name}-{CLEAN if role == 'sr' else level}"
        digest = compute_digest(self.testbed.identity, recipe.to_json())[:8]
        model = self.testbed.work_directory.parent / "models" / f"{stem}-{digest}.onnx"
        return replace(self._attach_network(candidate, model), recipe=recipe)

    def _create_onnx_candidate(self, candidate: Candidate, path: Path) -> Candidate:
        if not (file := OnnxFile(path, self.device)).has_card():
            return replace(candidate, file=file, model=path)
        return self._attach_network(candidate, path)

    def _attach_network(self, candidate: Candidate, path: Path) -> Candidate:
        """Select the output without haze where there is one, because SIM targets have none."""
        context = ExecutionContext(self.device, threads=1)
        method = OnnxMethod(path, keep_haze=False, metadata_context=context)
        return replace(candidate, method=method, model=path, context=context)

    def _load_recipe(self, name: str, source: str, role: Role, level: str) -> Recipe:
        try:
            from w2s.training.recipe import list_recipe_names, load_recipe
        except ModuleNotFoundError as error:
            raise MissingExtraError(f"Training '{source}'", "train") from error

        if source.lower() in list_recipe_names():
            source = source.lower()
        elif not source.lower().endswith(".toml"):
            method_names = dict.fromkeys(
                [NO_DENOISER, BICUBIC, *CLASSICAL_METHODS, *list_recipe_names()]
            )
            raise SettingError(
                f"Unknown method '{source}'. Give an .onnx file, a recipe's .toml file, "
                f"FILE.py:FUNCTION, or one of: {', '.join(method_names)}. `w2s export` converts a "
                ".pth checkpoint to an .onnx file."
            )
        training = self.preset.training
        overrides = {**training.get("all", {}), **training.get(name, {})}
        overrides["data.inputs"] = [CLEAN if role == "sr" else level]
        overrides["data.target"] = CLEAN if role == "denoiser" else SIM
        recipe = load_recipe(source, overrides)
        if self.preset.vgg and recipe.loss and recipe.loss.needs_vgg:
            return load_recipe(source, overrides | {"loss.vgg": self.preset.vgg})
        return recipe


def _create_builtin_candidate(candidate: Candidate, method_name: str) -> Candidate:
    if (method_name == BICUBIC) == (candidate.role == "denoiser"):
        parameter = "sr" if method_name == BICUBIC else "denoisers"
        raise SettingError(f"'{method_name}' can only be listed in `{parameter}`.")
    if method_name == NO_DENOISER:
        return replace(candidate, identity=NO_DENOISER)
    method = (
        Interpolation(candidate.scale) if method_name == BICUBIC else load_denoiser(method_name)
    )
    return replace(candidate, method=method, identity=compute_digest(dict(method.provenance)))


def parse_method_spec(spec: CandidateSpec) -> tuple[str, str | PlaneFunction]:
    """Return the method's display name and its source."""
    if isinstance(spec, tuple):
        return str(spec[0]), str(spec[1]) if isinstance(spec[1], Path) else spec[1]
    if callable(spec):
        return getattr(spec, "__name__", type(spec).__name__), spec
    text = str(spec)
    if "=" in text and not Path(text).is_file():
        name, _, source = text.rpartition("=")
        return name, source
    if is_function_reference(text):
        return text.rpartition(":")[2], text
    is_file = text.lower().endswith((".onnx", ".toml"))
    return (Path(text).stem.replace("{level}", "N") if is_file else text.lower()), text
