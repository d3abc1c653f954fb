"""Aggregates per-image scores into means, confidence intervals and rankings."""

import json
import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from w2s.benchmark.candidates import Candidate
from w2s.benchmark.cells import TableCell, load_cell_arrays
from w2s.benchmark.results import Ranking, ResultRow
from w2s.benchmark.scoring import CURVES, MEASURES
from w2s.benchmark.testbed import Testbed
from w2s.metrics.intervals import estimate_mean
from w2s.models.card import ModelCard
from w2s.models.runtime import OUTPUT_SWITCH_PREFIX

RANKING_SIGNS = {"png_psnr": 1, "z_rmse": -1, "fitted_psnr": 1}
"""The measures that methods are ranked by, with the sign that makes higher values better."""
KINDS_BY_GROUP = {
    "denoisers": ("denoiser",),
    "chains": ("chain",),
    "chains and joint models": ("chain", "joint"),
}


def make_row(
    cell: TableCell, testbed: Testbed, error: str | None, parameter_counts: Mapping[Candidate, Any]
) -> ResultRow:
    names = {
        "denoiser" if candidate.role == "denoiser" else "sr": candidate.name
        for candidate in cell.candidates
    }
    row_key = cell.level, cell.kind, names.get("denoiser"), names.get("sr")
    if error:
        return ResultRow(*row_key, error)
    arrays = load_cell_arrays(cell, testbed)
    counts = [parameter_counts[candidate] for candidate in cell.candidates]
    cost = float(np.median(arrays["seconds"])), None if None in counts else sum(counts)
    if not arrays["scores"].size:
        return ResultRow(*row_key, None, *cost)
    items = [item for item in testbed.select_items(cell.level) if cell.target in item.levels]
    by_image = dict(zip(MEASURES, arrays["scores"].T.tolist(), strict=True))
    fields = [item.field for item in items]
    return ResultRow(
        *row_key,
        None,
        *cost,
        scores={name: estimate_mean(values, fields) for name, values in by_image.items()},
        images=[item.name for item in items],
        by_image=by_image,
        curves=dict(zip(CURVES, round_significant(arrays["curves"].mean(axis=0)), strict=True)),
    )


def rank_rows(rows: Sequence[ResultRow], field_by_image: Mapping[str, str]) -> list[Ranking]:
    """Rank the rows of each level and group. `field_by_image` gives each image's field of view."""
    rankings = []
    for level in dict.fromkeys(row.level for row in rows):
        for group, kinds in KINDS_BY_GROUP.items():
            group_rows = [
                row for row in rows if row.level == level and row.kind in kinds and row.scores
            ]
            if len(group_rows) > 1 and any(row.kind == kinds[-1] for row in group_rows):
                rankings += [
                    _rank_group(group_rows, group, measure, field_by_image)
                    for measure in RANKING_SIGNS
                ]
    return rankings


def _rank_group(
    group_rows: list[ResultRow], group: str, measure: str, field_by_image: Mapping[str, str]
) -> Ranking:
    """Find the best mean, and the rows that a paired test does not separate from it.

    A winner must pass every pairwise test, so no multiple-comparison correction is needed.
    """
    sign = RANKING_SIGNS[measure]
    best, *others = sorted(group_rows, key=lambda row: -sign * row.scores[measure].mean)
    fields = [field_by_image[image] for image in best.images]
    differences = [
        sign * np.subtract(best.by_image[measure], row.by_image[measure]) for row in others
    ]
    tied = [
        row.name
        for row, difference in zip(others, differences, strict=True)
        if (estimate_mean(difference, fields).low or 0) <= 0
    ]
    return Ranking(best.level, group, measure, best.name, tied, None if tied else best.name)


def describe_candidate(candidate: Candidate) -> dict[str, Any]:
    """Return the name and role, and a network's file, parameter count and training summary."""
    description: dict[str, Any] = {"name": candidate.name, "role": candidate.role}
    description["model"] = candidate.model and candidate.model.name
    description["parameters"] = None if candidate.model or candidate.is_external else 0
    description["training"] = None
    if candidate.model and find_spec("onnx") and (model := _load_onnx_model(candidate.model)):
        description["parameters"] = sum(
            math.prod(tensor.dims)
            for tensor in model.graph.initializer
            if "running_" not in tensor.name and not tensor.name.startswith(OUTPUT_SWITCH_PREFIX)
        )
        if candidate.recipe:
            metadata = {entry.key: entry.value for entry in model.metadata_props}
            description["training"] = _describe_training(
                ModelCard.from_metadata(metadata, candidate.model).about
            )
    return description


def _load_onnx_model(path: Path) -> Any:
    """Return the model, or None if the file is missing or invalid. Its cells report the error."""
    import onnx

    try:
        return onnx.load(path, "protobuf", load_external_data=False)
    except Exception:  # an OSError or a Protobuf error
        return None


def _describe_training(card_fields: Mapping[str, str]) -> str:
    recipe = json.loads(card_fields["recipe"])
    schedule = recipe["schedule"]
    unit = next(unit for unit in ("minutes", "steps", "epochs") if unit in schedule)
    terms = [name for name, weight in recipe.get("loss", {}).items() if type(weight) is float]
    losses = f", with the losses {', '.join(terms)}" if terms else ""
    unit_text = unit.removesuffix("s") if schedule[unit] == 1 else unit
    return (
        f"{schedule[unit]:,g} {unit_text}, on batches of {schedule['batch']} patches of "
        f"{schedule['patch']} pixels{losses}. {card_fields['data']}"
    )


def round_significant(values: Any) -> list[Any]:
    """Round to five significant digits, which limits the stored size of curves and kernels."""
    return list(np.char.mod("%.5g", values).astype(float).tolist())
