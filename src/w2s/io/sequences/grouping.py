"""Grouping files into sequences by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from w2s.core.errors import InputError
from w2s.core.image import Image
from w2s.io.atomic import PathLike
from w2s.io.formats import get_stem
from w2s.io.reading import find_companion_files, read_positions
from w2s.io.sequences.assembly import assemble_images
from w2s.io.sequences.discovery import list_sequence_files
from w2s.io.sequences.names import (
    ParsedName,
    is_thumbnail,
    parse_with_conventions,
    parse_with_pattern,
)

_LABELLED_FIELDS = ("well", "site", "t", "z", "c")
# Fewer files that differ only in an unlabelled number are more often separate acquisitions.
_MIN_UNLABELLED_FILES_FOR_HINT = 10


@dataclass(frozen=True)
class FileSequence:
    """Files that together hold one image, or one image for each well and site.

    Attributes
    ----------
    name
        The part that the file names share, or else the name of their directory.
    """

    name: str
    members: tuple[ParsedName, ...] = field(repr=False)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files, in the order of well, site, time, z and channel."""
        return tuple(member.path for member in self.members)

    @property
    def directory(self) -> Path:
        """The directory of the files, above any subdirectories that are named by counters."""
        return self.members[0].directory

    def read_images(self) -> list[Image]:
        """Open one lazy image per well and site. A gap or an ambiguity raises `InputError`."""
        first, *others = self.files
        companions = find_companion_files(first) if others else set()
        if all(path.resolve() in companions for path in others):
            return read_positions(first)
        return assemble_images(self.name, self.members)


def find_sequences(paths: Iterable[PathLike], pattern: str | None = None) -> list[FileSequence]:
    """Group `paths` by their names, without opening them. Thumbnails are omitted.

    `pattern`, such as `img_t{t}_c{c}.tif`, replaces the known conventions. A file that belongs to
    no sequence is returned as a sequence of one file.
    """
    files = [path for path in dict.fromkeys(map(Path, paths)) if not is_thumbnail(path)]
    parsed_names = parse_with_pattern(files, pattern) if pattern else parse_with_conventions(files)
    groups: defaultdict[object, list[ParsedName]] = defaultdict(list)
    for parsed in parsed_names:
        present = [getattr(parsed, name) is not None for name in (*_LABELLED_FIELDS, "unlabelled")]
        suffix = parsed.path.suffix.lower()
        groups[parsed.directory, parsed.template, suffix, *present].append(parsed)
    sequences = [
        FileSequence(group[0].name, tuple(sorted(group, key=_get_counters)))
        if len(group) > 1
        else FileSequence(get_stem(group[0].path), tuple(group))
        for group in groups.values()
    ]
    return sorted(sequences, key=lambda sequence: _get_natural_key(sequence.members[0].path))


def looks_like_sequence(paths: Iterable[PathLike]) -> bool:
    """Return whether some of `paths` are named like the parts of one image or plate."""
    for sequence in find_sequences(paths):
        members = sequence.members
        if "mmstack" in members[0].path.name.lower():  # already read as one set
            continue
        if any(len({getattr(m, name) for m in members}) > 1 for name in _LABELLED_FIELDS):
            return True
        numbers = [member.unlabelled for member in members if member.unlabelled is not None]
        if _MIN_UNLABELLED_FILES_FOR_HINT <= len(numbers) == numbers[-1] - numbers[0] + 1:
            return True
    return False


def read_sequence(source: PathLike, pattern: str | None = None) -> list[Image]:
    """Open the only sequence in a directory, glob pattern or `.nd` file."""
    sequences = find_sequences(list_sequence_files(source, pattern), pattern)
    candidates = [sequence for sequence in sequences if len(sequence.members) > 1]
    if not candidates:
        candidates = [s for s in sequences if not pattern or _has_counters(s.members[0])]
    if not candidates:
        condition = f" that match `sequence={pattern!r}`" if pattern else ""
        raise InputError(f"Cannot read {source}: there are no image files{condition}.")
    if len(candidates) > 1:
        examples = ", ".join(sequence.members[0].path.name for sequence in candidates[:3])
        raise InputError(
            f"Cannot read {source}: its files form {len(candidates):,} separate images or "
            f"sequences, starting with {examples}. Select one with a glob pattern, or describe "
            "the names with a pattern in `sequence`, such as 'img_t{t}_c{c}.tif'."
        )
    return candidates[0].read_images()


def _has_counters(parsed: ParsedName) -> bool:
    return any(getattr(parsed, name) is not None for name in _LABELLED_FIELDS)


def _get_counters(parsed: ParsedName) -> tuple[object, ...]:
    well = (len(parsed.well), parsed.well) if parsed.well else None
    return well, parsed.site, parsed.t, parsed.z, parsed.unlabelled, parsed.c, parsed.path.name


def _get_natural_key(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
