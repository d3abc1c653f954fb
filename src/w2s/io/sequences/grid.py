"""The arrangement of a sequence's files along T, Z and C, and the checks for gaps in it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from w2s.core.errors import InputError
from w2s.io.sequences.names import ParsedName

_COUNTERS = ("t", "z", "unlabelled", "c")
_DESCRIPTIONS = {"t": "time point", "z": "plane", "unlabelled": "number", "c": "channel"}
_CHANNEL_ADVICE = "give `sequence` a pattern such as 'img_{c}.tif'."
_PATTERN_ADVICE = "Describe the names with a pattern in `sequence`, such as 'img_t{t}_c{c}.tif'."


@dataclass(frozen=True)
class FileGrid:
    """The files of one image: `values` of each counter that varies, and `paths` in C order."""

    values: dict[str, list[Any]]
    paths: tuple[Path, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.values.values()))


def find_counter_values(members: Sequence[ParsedName]) -> dict[str, list[Any]]:
    """Return the sorted values of each counter that varies among `members`."""
    values = {name: sorted({getattr(member, name) for member in members}) for name in _COUNTERS}
    return {name: entries for name, entries in values.items() if len(entries) > 1}


def get_counter_step(values: Sequence[int]) -> int:
    """Return the step of sorted `values`, as in 0, 5, 10. Two values do not establish one."""
    return math.gcd(*(b - a for a, b in itertools.pairwise(values))) if len(values) > 2 else 1


def build_grid(
    title: str, members: Sequence[ParsedName], sequence_values: dict[str, list[Any]]
) -> FileGrid:
    """Arrange the files of one well and site, or raise `InputError` for a gap or an ambiguity.

    An image requires all channels of `sequence_values`, and its time points and planes without a
    gap from the first. It may end earlier than the other images.
    """
    if members[0].is_ambiguous:
        raise InputError(
            f"Cannot read {title}: several numbers vary between {members[0].path.name} and "
            f"{members[-1].path.name}, and the names do not state their axes. {_PATTERN_ADVICE}"
        )
    paths: dict[tuple[Any, ...], Path] = {}
    for member in members:
        key = tuple(getattr(member, name) for name in sequence_values)
        if (other := paths.setdefault(key, member.path)) != member.path:
            raise InputError(
                f"Cannot read {title}: {other} and {member.path} have the same counters. "
                f"Remove one of them. {_PATTERN_ADVICE}"
            )
    values: dict[str, Sequence[Any]] = {}
    for index, (name, entries) in enumerate(sequence_values.items()):
        if name == "c":
            values[name] = entries
        else:
            last = max(key[index] for key in paths)
            values[name] = range(entries[0], last + 1, get_counter_step(entries))
    if missing_count := math.prod(map(len, values.values())) - len(paths):
        raise InputError(_describe_gap(title, values, paths, missing_count))
    return FileGrid(
        {name: list(entries) for name, entries in values.items()},
        tuple(paths[key] for key in itertools.product(*values.values())),
    )


def _describe_gap(
    title: str,
    values: dict[str, Sequence[Any]],
    paths: dict[tuple[Any, ...], Path],
    missing_count: int,
) -> str:
    # A counter may be a date, so the ranges are cut to where the first gap must lie.
    keys = itertools.product(*(entries[: len(paths) + 1] for entries in values.values()))
    neighbour = f"before {paths[min(paths)].name}"
    while (key := next(keys)) in paths:
        neighbour = f"after {paths[key].name}"
    counters = ", ".join(
        f"{_DESCRIPTIONS[name]} {(value[1] or value[0]) if name == 'c' else value}"
        for name, value in zip(values, key, strict=True)
    )
    others = f", and {missing_count - 1:,} more" if missing_count > 1 else ""
    return (
        f"Cannot read {title}: the file for {counters} is missing ({neighbour}){others}. "
        "Restore what is missing, or select a complete part with a glob pattern."
        + (f" If the numbers are channels: {_CHANNEL_ADVICE}" if "unlabelled" in values else "")
    )
