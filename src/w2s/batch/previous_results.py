"""Recognizes the results of earlier runs among the inputs, so that none is processed twice."""

from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from w2s import io
from w2s.batch.fingerprints import get_source_record, read_provenance
from w2s.batch.inputs import get_file_identity
from w2s.core.errors import InputError
from w2s.io.formats import WRITERS, match_suffix


def list_possible_results(sequence: io.FileSequence) -> list[Path]:
    """Return the files of `sequence` that may be results, without opening each one.

    Results join a sequence either with another suffix than its inputs, or at one of its ends.
    """
    files_by_suffix: dict[str | None, list[Path]] = {}
    for path in sequence.files:
        files_by_suffix.setdefault(match_suffix(path, WRITERS), []).append(path)
    return [
        path
        for suffix, files in files_by_suffix.items()
        if suffix and any(map(read_provenance, {files[0], files[-1]}))
        for path in files
    ]


def find_previous_results(
    paths: Sequence[Path], candidates: Sequence[Path], named_identities: Container[object]
) -> set[Path]:
    """Return the `candidates` among `paths` that are results of w2s, uncertainty maps included.

    A path that the user named (`named_identities`) counts only if its own input is in `paths` too,
    as when a shell expands `*` in a directory that holds inputs and results.
    """
    if not candidates:
        return set()
    identities_by_name: dict[str, set[object]] = {}
    for path in paths:
        identities_by_name.setdefault(path.name, set()).add(get_file_identity(path))
    results = set()
    companion_identities: set[object] = set()
    for path in filter(io.has_writable_suffix, candidates):
        identity = get_file_identity(path)
        is_named = identity in named_identities
        if (is_named and len(paths) == 1) or identity in companion_identities:
            continue
        provenance = read_provenance(path)
        source_name = str(get_source_record(provenance).get("name"))
        has_its_input = bool(identities_by_name.get(source_name, set()) - {identity})
        if provenance.get("software") == "w2s" and (has_its_input or not is_named):
            results.add(path)
        elif not provenance:
            # Opening any file of a multi-file set reads all of them, and no result is in one.
            with suppress(InputError):
                companion_identities.update(map(get_file_identity, io.find_companion_files(path)))
    return results
