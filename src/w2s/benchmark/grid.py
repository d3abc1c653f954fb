"""Builds the cells of the results table from a preset."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from w2s import models
from w2s.benchmark.candidates import NO_DENOISER, Candidate, CandidateFactory, Role
from w2s.benchmark.cells import TableCell
from w2s.benchmark.isolation import CandidateError, run_in_subprocess
from w2s.benchmark.preset import CandidateSpec, Preset
from w2s.benchmark.testbed import Testbed, compute_digest
from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError
from w2s.datasets import CLEAN, SIM


def make_cells(
    preset: Preset, testbed: Testbed, levels: Sequence[str], device: str
) -> tuple[list[TableCell], list[str]]:
    """Return the cells in level order, and a note for each method that the data set excludes."""
    create_candidates, cells = CandidateFactory(preset, testbed, device), []
    notes: dict[str, None] = {}

    def select_candidates(
        specs: Sequence[CandidateSpec], role: Role, level: str
    ) -> list[Candidate]:
        if role != "denoiser" and SIM not in testbed.dataset.levels:
            notes["The data set has no high-resolution targets: only denoisers are scored."] = None
            return []
        candidates = []
        for candidate in create_candidates(specs, role, level):
            if reason := _find_exclusion_reason(candidate, testbed):
                notes[f"Excluded {candidate.name}: {reason}."] = None
            else:
                candidates.append(candidate)
        return candidates

    for level in levels:
        # Clean input, on which the SR networks are trained, is not denoised.
        is_noisy = level != CLEAN
        denoisers = select_candidates(
            preset.denoisers if is_noisy else [NO_DENOISER], "denoiser", level
        )
        sr_methods, joint = (
            select_candidates(preset.sr, "sr", level),
            select_candidates(preset.joint, "joint", level),
        )
        cells += [TableCell(level, candidate) for candidate in denoisers if is_noisy]
        cells += [
            TableCell(level, sr_method, denoiser)
            for denoiser, sr_method in product(denoisers, sr_methods)
        ]
        cells += [
            TableCell(level, candidate) for candidate in joint if is_noisy or not candidate.recipe
        ]
    if not cells:
        message = "`denoisers`, `sr` and `joint` contain no method that can be scored."
        raise SettingError(" ".join([message, *notes]))
    return cells, list(notes)


def _find_exclusion_reason(candidate: Candidate, testbed: Testbed) -> str | None:
    if candidate.role == "denoiser":
        lacks_targets = candidate.recipe and CLEAN not in testbed.dataset.levels
        return "the data set has no clean images for training" if lacks_targets else None
    is_shipped = candidate.model and candidate.model.parent == models.SHIPPED_DIRECTORY.absolute()
    return (
        f"it does not support {candidate.scale}x scale"
        if is_shipped and candidate.scale != 2
        else None
    )


def list_candidates(cells: Sequence[TableCell]) -> list[Candidate]:
    return list(dict.fromkeys(candidate for cell in cells for candidate in cell.candidates))


def assign_identities(cells: Sequence[TableCell], sample: Float32Array) -> list[TableCell]:
    """Return `cells` with an identity assigned to each candidate, except untrained networks."""
    identified = {
        candidate: _assign_identity(candidate, sample) for candidate in list_candidates(cells)
    }
    return [
        TableCell(
            cell.level, identified[cell.candidate], cell.denoiser and identified[cell.denoiser]
        )
        for cell in cells
    ]


def _assign_identity(candidate: Candidate, sample: Float32Array) -> Candidate:
    """Return `candidate` with its identity, the cache key of its scores.

    An external method can depend on any file or variable, so its identity is the digest of its
    result for `sample`.
    """
    if candidate.identity or candidate.is_untrained:
        return candidate
    if candidate.model and not candidate.is_external:
        return replace(candidate, identity=hashlib.sha256(candidate.model.read_bytes()).hexdigest())
    try:
        call = partial(_run_on_sample, candidate, sample)
        result, seconds = run_in_subprocess(call) if candidate.file else call()
    except CandidateError:
        return replace(candidate, identity=os.urandom(8).hex())
    identity = compute_digest(hashlib.sha256(result.tobytes()).hexdigest())
    return replace(candidate, identity=identity, seconds_per_pixel=seconds / sample.size)


def read_sample_image(testbed: Testbed) -> Float32Array:
    """Read a training image or, if the data set has none, a test image."""
    item = next((item for item in testbed.dataset.items if item.split == "train"), testbed.items[0])
    return testbed.read_image(item, item.levels[0])


def _run_on_sample(candidate: Candidate, sample: Float32Array) -> tuple[Float32Array, float]:
    return candidate.load_function()(sample, None)
