"""Names of the wells of a plate."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from string import ascii_uppercase

from w2s.core.image import Image

_WELL_LABEL = re.compile(r"(?:Well ?)?(A?[A-Z])-?(\d{1,2})(?:[-_#: ].*)?")


def format_well(row: str | int, column: int) -> str:
    """Name a well from its row, as letters or a number, and its column. Both count from 1.

    >>> format_well("b", 3), format_well(2, 3), format_well("27", 48)
    ('B03', 'B03', 'AA48')
    """
    letters = str(row).upper()
    if letters.isdecimal():
        repeat, index = divmod(int(letters) - 1, len(ascii_uppercase))
        letters = (ascii_uppercase[repeat - 1] if repeat > 0 else "") + ascii_uppercase[index]
    return f"{letters}{column:02d}"


def parse_well(label: str | None) -> str | None:
    """Return the well that a position's label names, or None.

    >>> parse_well("B3"), parse_well("B03-Site_1"), parse_well("cell 3")
    ('B03', 'B03', None)
    """
    match = _WELL_LABEL.fullmatch(label or "")
    return format_well(match[1], int(match[2])) if match else None


def parse_wells(labels: Sequence[str | None]) -> list[str | None]:
    """Return the wells of free-form position labels, if all of them name wells.

    A single row past H, as in P1, P2 or S1, S2, counts positions or sites.
    """
    wells = list(map(parse_well, labels))
    rows = {well[0] for well in wells if well}
    is_plate = all(wells) and (len(rows) > 1 or rows <= set("ABCDEFGH"))
    return wells if is_plate else [None] * len(wells)


def number_fields(images: Iterable[Image]) -> list[Image]:
    """Set the `field_index` of each image that has a well to its rank within that well."""
    counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    return [
        replace(image, field_index=next(counters[image.well])) if image.well else image
        for image in images
    ]
