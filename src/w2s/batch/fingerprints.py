"""Fingerprints, which distinguish an earlier run's results from other files of the same name."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from w2s import io
from w2s.core.errors import InputError, OutputError
from w2s.io.lazy_pixels import translate_input_errors
from w2s.io.metadata import parse_record
from w2s.io.zarr_groups import read_attributes

_SAMPLE_SIZE_BYTES = 1 << 16
_MAX_SAMPLED_FILE_COUNT = 4


def compute_files_digest(paths: Sequence[Path]) -> str:
    """Return a digest of `paths` whose cost is independent of the file sizes.

    It covers each file's size and modification time. For the first few `paths` that are files, it
    also covers the first and last 64 KiB.
    """
    digest = hashlib.sha256()
    for index, path in enumerate(paths):
        with translate_input_errors(path):
            for file in _list_files(path) if path.is_dir() else [path]:
                file_stat = file.stat()
                digest.update(f"{file_stat.st_size},{file_stat.st_mtime_ns};".encode())
            if index < _MAX_SAMPLED_FILE_COUNT and path.is_file():
                with path.open("rb") as stream:
                    digest.update(stream.read(_SAMPLE_SIZE_BYTES))
                    stream.seek(max(file_stat.st_size - _SAMPLE_SIZE_BYTES, _SAMPLE_SIZE_BYTES))
                    digest.update(stream.read())
    return digest.hexdigest()


def _list_files(directory: Path) -> list[Path]:
    """List the files below `directory`, except those that file managers add to it."""
    return sorted(
        parent / name
        for parent, _, names in directory.walk()
        for name in names
        if name not in (".DS_Store", "Thumbs.db")
    )


def compute_fingerprint(*values: object) -> str:
    """Return a short digest of the JSON-serializable values that determine a result."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def read_provenance(path: Path) -> Mapping[str, Any]:
    """Return the provenance of an image or a container, or {} if there is none."""
    try:
        with translate_input_errors(path):
            if path.is_dir():
                return dict(parse_record(read_attributes(path).get("w2s")).get("provenance", {}))
            return io.read(path).provenance if path.is_file() else {}
    except InputError:
        return {}


def get_source_record(provenance: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the "source" record that a batch stored in `provenance`, or {} if there is none."""
    source = provenance.get("source")
    return source if isinstance(source, Mapping) else {}


def build_unrelated_file_error(path: Path) -> OutputError:
    """Return the error for an existing output `path` that lacks the expected fingerprint."""
    return OutputError(
        f"{path} already exists and is not the result of this input with these settings. "
        "Choose another `output`, or pass `overwrite=True`."
    )
