"""A prepared data set: `dataset.json`, and a float32 plane `LEVEL/NAME.npy` per item and level.

Planes keep the intensity units of the input images, which a trained model also receives.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError, SettingError, check_format_version
from w2s.io.atomic import PathLike

FORMAT_VERSION = 1
MANIFEST_NAME = "dataset.json"

FRAME_COUNT_BY_LEVEL = {f"avg{count}": count for count in (1, 2, 4, 8, 16)}
"""The number of frames averaged in each noisy level. A single image is `avg1`."""
CLEAN = "clean"
"""The target on the input's grid: the mean of all frames, or a clean image."""
SIM = "sim"
"""The target on a finer grid."""
LEVELS = (*FRAME_COUNT_BY_LEVEL, CLEAN, SIM)

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class DatasetItem:
    """One plane of one field of view, stored at each of its `levels`.

    Attributes
    ----------
    field
        The field of view. Its items, such as its channels, are always in the same split.
    stack
        Items of one stack, such as the Z planes of one channel, have the same noise and units.
    frames
        The number of frames averaged into `clean`, if they include those of the noisy levels.
    shift, gain, offset
        The transform applied to the target, in this order. `shift` is (Y, X) in input pixels.
    correlation
        The high-pass correlation of target and input, from 0 to 1, or None if not measured.
    """

    name: str
    field: str
    stack: str
    split: Split = "train"
    levels: tuple[str, ...] = ()
    frames: int | None = None
    shift: tuple[float, float] = (0.0, 0.0)
    gain: float = 1.0
    offset: float = 0.0
    correlation: float | None = None
    pixel_size_um: float | None = None
    na: float | None = None
    wavelength_nm: float | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """The items of a data set and their common properties.

    Attributes
    ----------
    scale
        `sim` pixels per input pixel along each axis; 1 without a `sim` level.
    mean, std
        The paper's networks take (value - mean) / std: the z-score over all raw frames, or value /
        255 for W2S's 8-bit edition as published.
    left_out
        The reason for each excluded item, by name.
    """

    folder: Path
    origin: str
    scale: int
    mean: float
    std: float
    as_published: bool
    items: tuple[DatasetItem, ...]
    left_out: dict[str, str]

    @property
    def levels(self) -> list[str]:
        """The levels of at least one item, ordered from the noisiest to `sim`."""
        return [level for level in LEVELS if any(level in item.levels for item in self.items)]

    def select_items(self, split: Split, *levels: str) -> list[DatasetItem]:
        """Return the items of `split` that have all of `levels`."""
        if missing_levels := [level for level in levels if level not in self.levels]:
            raise SettingError(
                f"{self.folder} has no level '{missing_levels[0]}'. "
                f"Available levels: {', '.join(self.levels)}."
            )
        return [item for item in self.items if item.split == split and {*levels} <= {*item.levels}]

    def read_plane(self, item: DatasetItem, level: str) -> Float32Array:
        """Return a read-only, memory-mapped plane."""
        path = get_plane_path(self.folder, item.name, level)
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except OSError, ValueError, EOFError:
            raise InputError(f"{path} is missing or damaged. Run `w2s prepare` again.") from None

    def compute_z_score(self, values: Float32Array) -> Float32Array:
        return (values - np.float32(self.mean)) / np.float32(self.std)

    def save_manifest(self) -> None:
        manifest = {"version": FORMAT_VERSION, **asdict(self)}
        del manifest["folder"]
        (self.folder / MANIFEST_NAME).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def get_plane_path(directory: Path, name: str, level: str) -> Path:
    return directory / level / f"{name}.npy"


def open_dataset(folder: PathLike) -> Dataset:
    """Open the data set that `prepare` wrote to the directory `folder`."""
    path = Path(folder) / MANIFEST_NAME
    if not path.is_file():
        raise InputError(
            f"{folder} is not a data set: {MANIFEST_NAME} is missing. Run `w2s prepare`."
        )
    try:
        manifest = json.loads(path.read_bytes())
        check_format_version(folder, manifest.pop("version"), FORMAT_VERSION)
        items = tuple(
            DatasetItem(**item | {"levels": tuple(item["levels"]), "shift": tuple(item["shift"])})
            for item in manifest.pop("items")
        )
        return Dataset(path.parent, items=items, **manifest)
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        raise InputError(f"{path} is damaged. Run `w2s prepare` again.") from None
