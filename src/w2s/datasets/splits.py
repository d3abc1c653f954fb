"""Assigns fields of view to the training, validation and test splits."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from w2s.datasets.dataset import DatasetItem, Split
from w2s.datasets.matching import PlanesByLevel

HELD_OUT_FRACTION = 0.125
MIN_FIELDS_FOR_TEST_SPLIT = 8


def split_by_field(items: Sequence[DatasetItem]) -> list[DatasetItem]:
    """Hold out 1/8 of the training fields for validation, and 1/8 for testing if none is set."""
    # Hash order is independent of the acquisition order, and stable when fields are added.
    fields = sorted(
        {item.field for item in items if item.split == "train"},
        key=lambda field: hashlib.sha256(field.encode(errors="replace")).digest(),
    )
    held_out_count = max(1, round(HELD_OUT_FRACTION * len(fields))) if len(fields) > 1 else 0
    splits: dict[str, Split] = dict.fromkeys(fields[:held_out_count], "validation")
    if len(fields) >= MIN_FIELDS_FOR_TEST_SPLIT and all(item.split == "train" for item in items):
        splits |= dict.fromkeys(fields[held_out_count : 2 * held_out_count], "test")
    return [replace(item, split=splits.get(item.field, item.split)) for item in items]


def split_by_rows(
    item: DatasetItem, levels: PlanesByLevel
) -> list[tuple[DatasetItem, PlanesByLevel]]:
    """Split an item of a single-field data set: the last quarter of its rows is for validation."""
    height = min(map(len, levels.values()))
    split_row = height - height // 4
    top = {level: plane[: split_row * len(plane) // height] for level, plane in levels.items()}
    bottom = {level: plane[split_row * len(plane) // height :] for level, plane in levels.items()}
    return [
        (replace(item, name=f"{item.name}_top"), top),
        (replace(item, name=f"{item.name}_bottom", split="validation"), bottom),
    ]
