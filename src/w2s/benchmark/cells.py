"""The cells of the results table, and the cached shards in which they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from w2s.benchmark.candidates import NO_DENOISER, Candidate, TimedFunction
from w2s.benchmark.isolation import run_in_subprocess
from w2s.benchmark.scoring import ScoringTarget
from w2s.benchmark.testbed import Testbed, save_arrays, subsample_items
from w2s.core.array_types import Float32Array
from w2s.datasets import CLEAN, SIM, DatasetItem

CellKind = Literal["denoiser", "chain", "joint"]

GALLERY_CROP_PX = 96
GALLERY_IMAGE_COUNT = 3
_SHARD_SIZE = 6
_SUBPROCESS_SHARD_SIZE = 30  # starting a subprocess takes about a second


@dataclass(frozen=True, eq=False)
class TableCell:
    """One `candidate` at one level. An SR method receives the results of `denoiser`."""

    level: str
    candidate: Candidate
    denoiser: Candidate | None = None

    @property
    def kind(self) -> CellKind:
        return "chain" if self.candidate.role == "sr" else self.candidate.role

    @property
    def target(self) -> str:
        return CLEAN if self.kind == "denoiser" else SIM

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for candidate in (self.denoiser, self.candidate) if candidate]

    def list_shards(self, testbed: Testbed) -> list[CellShard]:
        items = testbed.select_items(self.level)
        shard_size = _SUBPROCESS_SHARD_SIZE if self.candidate.file else _SHARD_SIZE
        return [
            CellShard(self, items[start : start + shard_size], testbed)
            for start in range(0, len(items), shard_size)
        ]


@dataclass(frozen=True, eq=False)
class CellShard:
    """A subset of a cell's images. Its file has "seconds", "scores" and "curves" by image."""

    cell: TableCell
    items: Sequence[DatasetItem]
    testbed: Testbed

    @property
    def path(self) -> Path:
        identities = [(candidate.name, candidate.identity) for candidate in self.cell.candidates]
        gallery_names = [
            item.name for item in select_gallery_items(self.testbed) if item in self.items
        ]
        names = [item.name for item in self.items]
        return self.testbed.get_cache_path(
            "scores", self.cell.level, self.cell.kind, identities, names, gallery_names
        )

    @property
    def is_done(self) -> bool:
        """Whether the shard's file exists, and for a denoiser also its denoised images."""
        cell = self.cell
        caches_images = cell.kind == "denoiser" and cell.candidate.identity != NO_DENOISER
        image_paths = [
            self._get_denoised_path(cell.candidate, item) for item in self.items if caches_images
        ]
        return all(path.exists() for path in [self.path, *image_paths])

    def _get_denoised_path(self, denoiser: Candidate, item: DatasetItem) -> Path:
        level = self.cell.level
        return self.testbed.get_cache_path(
            "denoised", level, denoiser.name, denoiser.identity, item.name
        )

    def compute_scores(self) -> None:
        """Write the shard's file. Raise `CandidateError` if the method fails."""
        if self.cell.candidate.file:
            # The denoised images are cached, and the denoiser's function may not be picklable.
            denoiser = self.cell.denoiser and replace(
                self.cell.denoiser, function=None, recipe=None
            )
            run_in_subprocess(
                replace(self, cell=replace(self.cell, denoiser=denoiser))._score_items
            )
        else:
            self._score_items()

    def _score_items(self) -> None:
        testbed, level = self.testbed, self.cell.level
        compute_result = partial(self._compute_result, self.cell.candidate.load_function())
        columns: dict[str, Any] = {"seconds": [], "scores": [], "curves": []}
        for item in self.items:
            result, seconds = compute_result(item)
            columns["seconds"].append(seconds)
            if target := testbed.load_target(item, level, self.cell.target):
                scores, curves = target.compute_scores(result)
                columns["scores"].append(scores)
                columns["curves"].append(curves)
                if item in select_gallery_items(testbed):
                    gallery_crop = crop_gallery_region(
                        target.fit_result(result), target, self.cell.candidate.scale
                    )
                    columns[f"picture{select_gallery_items(testbed).index(item)}"] = gallery_crop
        save_arrays(self.path, **columns)

    def _compute_result(
        self, function: TimedFunction, item: DatasetItem
    ) -> tuple[Float32Array, float]:
        cell, cutoff = self.cell, self.testbed.get_cutoff(item)
        denoiser = cell.candidate if cell.kind == "denoiser" else cell.denoiser
        if denoiser is None or denoiser.identity == NO_DENOISER:
            return function(self.testbed.read_image(item, cell.level), cutoff)
        path = self._get_denoised_path(denoiser, item)
        if cell.kind == "denoiser" and not path.exists():
            plane, seconds = function(self.testbed.read_image(item, cell.level), cutoff)
            save_arrays(path, plane=plane, seconds=seconds)
        with np.load(path) as archive:
            plane, denoiser_seconds = archive["plane"], float(archive["seconds"])
        result, seconds = (plane, 0.0) if cell.kind == "denoiser" else function(plane, cutoff)
        return result, denoiser_seconds + seconds


def select_gallery_items(testbed: Testbed) -> list[DatasetItem]:
    """Return the items that the report's gallery shows."""
    return subsample_items(testbed.items, GALLERY_IMAGE_COUNT)


def crop_gallery_region(plane: Float32Array, target: ScoringTarget, scale: int) -> Float32Array:
    """Crop `plane` to the square in which `target` has the highest standard deviation.

    `scale` is the target's. `plane` can be on the target's grid or on the input's.
    """
    reference, size = target.registered, scale * GALLERY_CROP_PX
    starts = (range(0, max(length - size, 0) + 1, size // 3) for length in reference.shape)
    corner = max(
        product(*starts),
        key=lambda start: float(reference[start[0] :, start[1] :][:size, :size].std()),
    )
    top, left, size = (length * len(plane) // len(reference) for length in (*corner, size))
    return plane[top : top + size, left : left + size]


def load_cell_arrays(cell: TableCell, testbed: Testbed) -> dict[str, NDArray[Any]]:
    """Concatenate the arrays of all shards of a finished cell."""
    arrays_by_name: dict[str, list[NDArray[Any]]] = {}
    for shard in cell.list_shards(testbed):
        with np.load(shard.path) as archive:
            for name, values in archive.items():
                arrays_by_name.setdefault(name, []).append(values)
    return {name: np.concatenate(values) for name, values in arrays_by_name.items()}
