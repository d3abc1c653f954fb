"""The test images of a benchmark and their scoring targets."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import w2s
from w2s import io
from w2s.benchmark.preset import MIN_CROP_PX, Preset
from w2s.benchmark.scoring import ScoringTarget
from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError, SettingError
from w2s.core.image import get_central_slice, select_evenly_spaced_indices
from w2s.datasets import CLEAN, SIM, Dataset, DatasetItem, open_dataset, prepare
from w2s.datasets.dataset import MANIFEST_NAME
from w2s.datasets.pairs import ImagePair
from w2s.datasets.w2s_layouts import find_edition
from w2s.jobs.channels import find_cutoff
from w2s.metrics import register_target
from w2s.metrics.blur import estimate_blur_kernel

PNG_ORIGIN = "W2S, PNG"
_Z_SCORE_PLANE_COUNT = 128
# The run's own outputs may be inside the input directory.
_OUTPUT_SUFFIXES = (".csv", ".json", ".html", ".onnx", ".checkpoint")


@dataclass(frozen=True, eq=False)
class Testbed:
    """A data set's held-out images. Derived arrays are cached in `work_directory`.

    Attributes
    ----------
    z_units
        The mean and standard deviation of single frames.
    identity
        A digest of all pixels of the data set.
    """

    dataset: Dataset
    items: tuple[DatasetItem, ...]
    crop: int | None
    z_units: tuple[float, float]
    identity: str
    work_directory: Path

    @property
    def is_png(self) -> bool:
        """Whether the values are those of W2S's 8-bit edition."""
        return self.dataset.as_published and self.dataset.origin == PNG_ORIGIN

    def select_items(self, level: str) -> list[DatasetItem]:
        return [item for item in self.items if level in item.levels]

    def get_cache_path(self, kind: str, *parts: object) -> Path:
        """Return the cache file for arrays that depend on the data set, `crop` and `parts`."""
        name = compute_digest(w2s.__version__, self.identity, self.crop, *parts)
        return self.work_directory / kind / f"{name}.npz"

    def read_image(self, item: DatasetItem, level: str) -> Float32Array:
        return self._crop_plane(self.dataset.read_plane(item, level), 1)

    def get_cutoff(self, item: DatasetItem) -> float | None:
        return find_cutoff(item.pixel_size_um, item.na, item.wavelength_nm)[0]

    def load_target(self, item: DatasetItem, level: str, kind: str) -> ScoringTarget | None:
        """Return the `clean` or `sim` target for results from `level`, or None if it is absent."""
        if kind not in item.levels:
            return None
        if kind == CLEAN:
            pair = ImagePair(self.dataset, item, level, CLEAN)
            clean = self._crop_plane(pair.read_crop(0, 0, *pair.shape)[1], 1)
            return ScoringTarget(
                clean, clean, self._get_intensity_range(item, item.levels[0]), self.z_units, False
            )
        stored = self._crop_plane(self.dataset.read_plane(item, SIM), self.dataset.scale)
        with np.load(self.get_cache_path("targets", item.name)) as archive:
            return ScoringTarget(
                stored, archive["registered"], tuple(archive["range"]), self.z_units, True
            )

    def prepare_target(self, item: DatasetItem) -> NDArray[Any]:
        """Register and cache the item's SIM image, and return its estimated blur kernel."""
        if not (path := self.get_cache_path("targets", item.name)).exists():
            widefield, sim = (self.dataset.read_plane(item, level) for level in item.levels[-2:])
            sim_range, widefield_range = (
                self._get_intensity_range(item, SIM),
                self._get_intensity_range(item, item.levels[0]),
            )
            save_arrays(
                path,
                registered=self._crop_plane(register_target(sim, widefield), self.dataset.scale),
                range=np.array(sim_range),
                kernel=estimate_blur_kernel(
                    _normalize_range(sim, sim_range), _normalize_range(widefield, widefield_range)
                ),
            )
        with np.load(path) as archive:
            return np.asarray(archive["kernel"])

    def _get_intensity_range(self, item: DatasetItem, level: str) -> tuple[float, float]:
        """Return the intensities that the 8-bit edition would map to 0 and 255."""
        plane = self.dataset.read_plane(item, level)
        return (0.0, 255.0) if self.is_png else (float(plane.min()), float(plane.max()))

    def _crop_plane(self, plane: Float32Array, scale: int) -> Float32Array:
        return crop_centre(plane, self.crop or max(plane.shape), scale)


def crop_centre(plane: Float32Array, size: int, scale: int = 1) -> Float32Array:
    """Copy the central region of at most `size` x `size` blocks of `scale` x `scale` pixels."""
    spans = (get_central_slice(length // scale, size) for length in plane.shape)
    return np.array(plane[*(slice(scale * span.start, scale * span.stop) for span in spans)])


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def save_arrays(path: Path, **arrays: Any) -> None:
    with io.write_atomically(path, overwrite=True) as temporary_path:
        np.savez(temporary_path, **arrays)


def find_dataset(
    data: Path,
    targets: Path | None,
    work_directory: Path,
    as_published: bool,
    progress: Callable[[float, float], None],
) -> Dataset:
    """Open a prepared data set, or prepare the images in `work_directory` unless cached there."""
    if targets is None and (data / MANIFEST_NAME).is_file():
        return open_dataset(data)
    input_paths = [path for path in (data, targets) if path]
    for path in input_paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    as_published = as_published and not targets and bool(find_edition(data))
    files = [
        file for path in input_paths for file in sorted([path, *path.rglob("*")]) if file.is_file()
    ]
    listing = [
        (str(file), file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if not file.is_relative_to(work_directory) and file.suffix not in _OUTPUT_SUFFIXES
    ]
    directory = work_directory / f"data-{compute_digest(listing, as_published)}"
    if directory.exists():
        return open_dataset(directory)
    return prepare(data, targets, output=directory, as_published=as_published, progress=progress)


def make_testbed(dataset: Dataset, preset: Preset, work_directory: Path) -> Testbed:
    """Select the test fields or, if the data set has none, the validation fields."""
    target = next((level for level in (SIM, CLEAN) if level in dataset.levels[1:]), None)
    if target is None:
        raise InputError(
            "These images have no targets for scoring. Pass their SIM or clean images in "
            "`targets`, or create a data set from bursts with `w2s prepare`."
        )
    items = dataset.select_items("test", target) or dataset.select_items("validation", target)
    if not items:
        raise InputError(f"{dataset.origin} has no test fields (in W2S, 081 to 120) with targets.")
    items = subsample_items(items, preset.images or len(items))
    for item in items:
        if min(shape := dataset.read_plane(item, item.levels[0]).shape) < MIN_CROP_PX:
            raise InputError(
                f"{item.name} has {shape[0]}x{shape[1]} pixels; "
                f"scoring requires at least {MIN_CROP_PX} along each axis."
            )
    checksums = [
        (item.name, item.split, level, zlib.crc32(dataset.read_plane(item, level).data))
        for item in dataset.items
        for level in item.levels
    ]
    optics = [(item.pixel_size_um, item.na, item.wavelength_nm) for item in dataset.items]
    identity = compute_digest(checksums, optics, dataset.mean, dataset.std, dataset.as_published)
    return Testbed(
        dataset, tuple(items), preset.crop, _compute_z_units(dataset), identity, work_directory
    )


def select_levels(testbed: Testbed, requested: Sequence[str], strict: bool) -> list[str]:
    """Return the `requested` levels that the test images have. `strict` requires all of them."""
    available = [level for level in testbed.dataset.levels[:-1] if testbed.select_items(level)]
    levels = [level for level in available if level in requested]
    if not levels or (strict and len(levels) < len({*requested})):
        raise SettingError(
            f"`levels` requests {', '.join(requested)}, "
            f"but the test images have {', '.join(available)}."
        )
    return levels


def subsample_items(items: Sequence[DatasetItem], max_count: int) -> list[DatasetItem]:
    """Select up to `max_count` items evenly, without aliasing with the channels of a field."""
    return [items[index] for index in select_evenly_spaced_indices(len(items), max_count)]


def _compute_z_units(dataset: Dataset) -> tuple[float, float]:
    """Return (mean, std) for z-scores. They are measured for the 8-bit edition, which has none."""
    if not (dataset.as_published and dataset.origin == PNG_ORIGIN):
        return dataset.mean, dataset.std
    items = subsample_items(dataset.items, _Z_SCORE_PLANE_COUNT)
    planes = [dataset.read_plane(item, item.levels[0]) for item in items]
    mean = float(np.mean([plane.mean() for plane in planes]))
    return mean, float(np.mean([np.square(plane - mean).mean() for plane in planes]) ** 0.5)


def _normalize_range(plane: Float32Array, limits: tuple[float, float]) -> Float32Array:
    return (plane - np.float32(limits[0])) / np.float32(limits[1] - limits[0])
