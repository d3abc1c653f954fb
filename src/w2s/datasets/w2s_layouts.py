"""The three layouts in which W2S is published: raw frames, z-scored arrays and 8-bit PNG."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from w2s import io
from w2s.core.errors import InputError
from w2s.datasets.averaging import ItemPlanes, Moments, average_burst
from w2s.datasets.dataset import CLEAN, FRAME_COUNT_BY_LEVEL, SIM, DatasetItem
from w2s.datasets.source import ItemSource, list_image_files, validate_pair_scale

LAST_TRAINING_FIELD = 80
LEVEL_BY_DIRECTORY_NAME = {level: level for level in (*FRAME_COUNT_BY_LEVEL, SIM)} | {
    "avg400": CLEAN
}


@dataclass(frozen=True)
class W2SEdition:
    """The sources of one layout.

    `normalization` is the paper's (mean, std), or None if it is that of the raw frames.
    """

    name: str
    sources: list[ItemSource]
    normalization: tuple[float, float] | None


def find_edition(root: Path) -> W2SEdition | None:
    """Find W2S in `root`, or in the subdirectories of the authors' archive and repository."""
    for directory in (root, root / "W2S_raw", root / "raw", root / "data" / "raw"):
        if burst_paths := sorted(directory.glob("Image[0-9][0-9][0-9]/wf_channel[0-9].npy")):
            return W2SEdition("W2S, raw", [_create_raw_source(path) for path in burst_paths], None)
    for directory in (root, root / "normalized", root / "data" / "normalized"):
        if sources := _list_level_sources([directory], ".npy"):
            return W2SEdition("W2S, normalised", sources, (0.0, 1.0))
    for directory in (root, root / "data"):
        roots = [directory / "all", directory, directory / "train", directory / "test"]
        if sources := _list_level_sources(roots, ".png"):
            return W2SEdition("W2S, PNG", sources, (0.0, 255.0))
    return None


def _create_item(field: str, channel: str) -> DatasetItem:
    name = f"{field}_{channel}"
    return DatasetItem(name, field, name, "train" if int(field) <= LAST_TRAINING_FIELD else "test")


def _create_raw_source(burst_path: Path) -> ItemSource:
    item = _create_item(burst_path.parent.name.removeprefix("Image"), burst_path.stem[-1])
    sim_path = burst_path.with_name(burst_path.name.replace("wf", "sim"))
    shape = io.read(burst_path).data.shape
    if len(shape) != 3 or shape[0] < 2:
        raise InputError(f"{burst_path} has shape {shape}; expected (frames, rows, columns).")
    scale = validate_pair_scale(item.name, shape[1:], io.read(sim_path).data.shape)
    return ItemSource(item, partial(_read_raw, burst_path, sim_path), scale)


def _read_raw(burst_path: Path, sim_path: Path) -> ItemPlanes:
    frames = io.read(burst_path).data
    planes = average_burst((frames[index] for index in range(frames.shape[0])), frames.shape[0])
    return replace(
        planes, levels=planes.levels | {SIM: np.asarray(io.read(sim_path).data, np.float32)}
    )


def _list_level_sources(roots: list[Path], suffix: str) -> list[ItemSource]:
    """Return sources for `ROOT/LEVEL/NNN_C` files. Later `roots` override earlier ones."""
    paths_by_name: dict[str, dict[str, Path]] = defaultdict(dict)
    candidates = (root / name for root in roots for name in LEVEL_BY_DIRECTORY_NAME)
    for directory in filter(Path.is_dir, candidates):
        for path in list_image_files(directory):
            if path.suffix.lower() == suffix and re.fullmatch(r"\d{3}_\d", path.stem):
                paths_by_name[path.stem][LEVEL_BY_DIRECTORY_NAME[directory.name]] = path
    return [_create_level_source(name, paths) for name, paths in sorted(paths_by_name.items())]


def _create_level_source(name: str, paths: dict[str, Path]) -> ItemSource:
    shapes = {level: io.read(path).data.shape for level, path in paths.items()}
    sim_shape, widefield_shapes = shapes.pop(SIM, None), set(shapes.values())
    if len(widefield_shapes) != 1:
        problem = "widefield images of different sizes" if shapes else "no widefield image"
        raise InputError(f"{name} has {problem}. Check that the download is complete.")
    scale = validate_pair_scale(name, widefield_shapes.pop(), sim_shape) if sim_shape else None
    return ItemSource(_create_item(*name.split("_")), partial(_read_levels, paths), scale)


def _read_levels(paths: dict[str, Path]) -> ItemPlanes:
    levels = {level: np.asarray(io.read(path).data, np.float32) for level, path in paths.items()}
    noisiest = next(levels[level] for level in (*FRAME_COUNT_BY_LEVEL, CLEAN) if level in levels)
    return ItemPlanes(levels, Moments.from_plane(noisiest))
