"""Trained weights with their card, and the runtime that runs them."""

from os import PathLike
from pathlib import Path
from typing import Literal

from w2s.core.errors import SettingError
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.models.onnx_method import OnnxMethod

SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"


def find_model(model: str | PathLike[str]) -> Path:
    """Return the absolute path of `model`, which is a shipped model's name or a path."""
    shipped_paths = {path.stem: path for path in sorted(SHIPPED_DIRECTORY.glob("*.onnx"))}
    path = shipped_paths.get(str(model), Path(model))
    if not path.is_file():
        raise SettingError(
            f"`model` {str(model)!r} was not found. Give the path of an .onnx file, or one of: "
            f"{', '.join(shipped_paths)}."
        )
    return path.absolute()


def load_method(
    job: Literal["restore", "denoise"],
    model: str | PathLike[str] | None = None,
    *,
    keep_haze: bool = True,
    context: ExecutionContext = DEFAULT_CONTEXT,
) -> OnnxMethod:
    """Load `model`, by default the shipped one, and check that it suits `job` and `context`.

    A model with a single result ignores `keep_haze`.
    """
    method = OnnxMethod(find_model(f"w2s-{job}" if model is None else model), keep_haze, context)
    scale = method.spec.lateral_scale
    if (scale == 1) != (job == "denoise"):
        suitable_job = "denoise" if job == "restore" else "restore"
        raise SettingError(
            f"`model` {model} has a scale of {scale}x. Use it with {suitable_job}, not with {job}."
        )
    return method
