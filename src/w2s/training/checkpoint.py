"""The file from which a run resumes. It contains only tensors and plain values."""

from pathlib import Path
from typing import Any

import torch

from w2s import io
from w2s.core.errors import InputError, check_format_version

FORMAT_VERSION = 1
CHECKPOINT_SUFFIX = ".checkpoint"


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    with io.write_atomically(path, overwrite=True) as temporary, temporary.open("wb") as file:
        torch.save({"version": FORMAT_VERSION, **state}, file)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            state: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
        version = int(state["version"])
    except Exception:  # a damaged pickle can raise anything
        raise InputError(f"{path} is damaged or is not a w2s checkpoint. Delete it.") from None
    check_format_version(path, version, FORMAT_VERSION)
    return state
