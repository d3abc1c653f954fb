"""The sources of a batch: the files, or sequences of files, that are each opened as a whole."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from w2s import io
from w2s.batch.inputs import find_inputs, get_file_identity
from w2s.batch.previous_results import find_previous_results, list_possible_results
from w2s.core.errors import SettingError
from w2s.core.image import Image
from w2s.io.atomic import PathLike

_MAX_LISTED_NAMES = 3
_SEQUENCE_HINT = (
    "The file names contain counters, as if the files were parts of one image or plate. Each file "
    "is processed by itself. To combine them, pass `sequence=True`."
)


@dataclass(frozen=True)
class InputSource:
    """The file `path`, or a `sequence`. Then `path` is its directory and name, and is no file."""

    path: Path
    sequence: io.FileSequence | None = None

    @property
    def files(self) -> Sequence[Path]:
        return self.sequence.files if self.sequence else [self.path]

    @property
    def stem(self) -> str:
        return self.path.name if self.sequence else io.get_stem(self.path)

    def read_images(self) -> list[Image]:
        return self.sequence.read_images() if self.sequence else io.read_positions(self.path)


def find_sources(
    entries: Sequence[PathLike],
    sequence: bool | str,
    auxiliary_paths: Sequence[Path],
    show_message: Callable[[str], None],
) -> tuple[list[InputSource], dict[Path, str]]:
    """Return the sources in `entries`, and an error message for each path that gives none.

    `auxiliary_paths` and the results of earlier runs are omitted. `sequence` is as in `w2s.read`.
    """
    pattern = sequence if isinstance(sequence, str) else None
    if sequence:
        list_directory = partial(io.list_sequence_files, pattern=pattern)
        paths, errors = find_inputs(_expand_metamorph_files(entries), list_directory)
    else:
        paths, errors = find_inputs(entries)
    auxiliary_identities = set(map(get_file_identity, auxiliary_paths))
    paths = [path for path in paths if get_file_identity(path) not in auxiliary_identities] or paths

    named_identities = {get_file_identity(Path(os.path.expanduser(entry))) for entry in entries}  # noqa: PTH111
    sequences = io.find_sequences(paths, pattern) if sequence else []
    candidates = (
        [path for s in sequences for path in list_possible_results(s)] if sequence else paths
    )
    results = find_previous_results(paths, candidates, named_identities)
    paths = [path for path in paths if path not in results]
    if results and paths:
        show_message(_describe_previous_results(sorted(results)))
    elif results:
        errors[Path(entries[0])] = _describe_previous_results(sorted(results))

    if sequence and paths:
        sequences = io.find_sequences(paths, pattern) if results else sequences
        sources = _build_sequence_sources(sequences, paths, pattern)
        if not sources:
            errors[Path(entries[0])] = f"{entries[0]} contains only thumbnails."
        return sources, errors
    if len(paths) > 1 and io.looks_like_sequence(paths):
        show_message(_SEQUENCE_HINT)
    return list(map(InputSource, paths)), errors


def _expand_metamorph_files(entries: Sequence[PathLike]) -> list[PathLike]:
    """Replace each `.nd` file with the images that it describes."""
    expanded: list[PathLike] = []
    for entry in map(Path, entries):
        is_description = entry.suffix.lower() == ".nd" and entry.is_file()
        expanded += (is_description and io.list_sequence_files(entry)) or [entry]
    return expanded


def _build_sequence_sources(
    sequences: Sequence[io.FileSequence], paths: Sequence[Path], pattern: str | None
) -> list[InputSource]:
    if pattern and len(paths) > 1 and all(len(sequence.files) == 1 for sequence in sequences):
        raise SettingError(
            f"No two files form a sequence with the pattern {pattern}. The first file is "
            f"{paths[0].name}."
        )
    return [
        InputSource(sequence.directory / sequence.name, sequence)
        if len(sequence.files) > 1
        else InputSource(sequence.files[0])
        for sequence in sequences
    ]


def _describe_previous_results(paths: Sequence[Path]) -> str:
    names = ", ".join(path.name for path in paths[:_MAX_LISTED_NAMES])
    if len(paths) > _MAX_LISTED_NAMES:
        names += f" and {len(paths) - _MAX_LISTED_NAMES:,} more"
    return f"Skipped earlier results of w2s: {names}. To process one, name the file itself."
