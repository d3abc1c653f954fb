"""The description of an item before any of its pixels are read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from w2s import io
from w2s.core.errors import InputError
from w2s.datasets.averaging import ItemPlanes
from w2s.datasets.dataset import DatasetItem
from w2s.metrics import compute_scale_factor

MAX_SCALE = 4
MIN_SIZE_PX = 64


@dataclass(frozen=True)
class ItemSource:
    """An item and the function that reads it. `scale` is None if it has no separate target."""

    item: DatasetItem
    read_planes: Callable[[], ItemPlanes]
    scale: int | None


def list_image_files(directory: Path) -> list[Path]:
    """Return the images directly in `directory`, with one file for each multi-file set."""
    paths: list[Path] = []
    companion_paths: set[Path] = set()
    for path in sorted(filter(io.is_image_path, directory.iterdir())):
        if path.resolve() not in companion_paths:
            paths.append(path)
            companion_paths |= io.find_companion_files(path)
    return paths


def validate_pair_scale(name: str, shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
    """Check that planes of `shape` and `target_shape` suit training, and return their scale."""
    if min(shape) < MIN_SIZE_PX:
        raise InputError(
            f"{name} has {shape[0]}x{shape[1]} pixels; training requires at least "
            f"{MIN_SIZE_PX} along each axis."
        )
    try:
        scale = compute_scale_factor(shape, target_shape)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if scale > MAX_SCALE:
        raise InputError(f"{name}: the target's scale is {scale}x; the maximum is {MAX_SCALE}x.")
    return scale
