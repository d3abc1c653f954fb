"""Names each series of an input by its well, field or scene, for the names of its results."""

import re
from collections import Counter
from collections.abc import Sequence

from w2s.core.image import Image

_MAX_NAME_BYTES = 60
_UNSAFE_CHARACTERS = re.compile(r"[^\w-]+")
# What software calls a series that the user did not name.
_DEFAULT_NAME = re.compile(r"(image|series|scene)?[\s:#_-]*\d*", re.IGNORECASE)


def build_series_tags(images: Sequence[Image]) -> list[str]:
    """Return the text to append to the input's stem for each of `images`.

    It is the well, with the field if any well has several (`_B03_f01`); or else the series index,
    with the series' name if the names differ (`_s02_control`). A single series gets none.
    """
    if len(images) == 1:
        return [""]
    if all(image.well for image in images):
        tags = _build_well_tags(images)
        if len(set(tags)) == len(tags):
            return tags
    names = [image.name or "" for image in images]
    if len(set(names)) == 1:
        names = [""] * len(images)
    tags = []
    for index, (image, name) in enumerate(zip(images, names, strict=True)):
        label = _sanitize_name(image.well or ("" if _DEFAULT_NAME.fullmatch(name) else name))
        tags.append(f"_s{_pad_index(index, len(images) - 1)}" + (label and f"_{label}"))
    return tags


def _build_well_tags(images: Sequence[Image]) -> list[str]:
    counts: Counter[str | None] = Counter()
    field_indices = []
    for image in images:
        field_indices.append(counts[image.well] if image.field_index is None else image.field_index)
        counts[image.well] += 1
    has_fields, max_index = len(counts) < len(images), max(field_indices)
    return [
        f"_{_sanitize_name(image.well or '')}"
        + (f"_f{_pad_index(index, max_index)}" if has_fields else "")
        for image, index in zip(images, field_indices, strict=True)
    ]


def _pad_index(index: int, max_index: int) -> str:
    return f"{index:0{max(2, len(str(max_index)))}}"


def _sanitize_name(name: str) -> str:
    """Make `name` safe as part of a file name on every platform.

    >>> _sanitize_name("../Day 2/cell #1: GFP")
    'Day-2-cell-1-GFP'
    """
    safe_bytes = _UNSAFE_CHARACTERS.sub("-", name).encode()[:_MAX_NAME_BYTES]
    return safe_bytes.decode(errors="ignore").strip("-")
