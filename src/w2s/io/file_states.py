"""Detection of files that change while an image that reads them is open."""

from pathlib import Path
from typing import NamedTuple

from w2s.core.errors import InputError

_ZARR_METADATA_FILES = ("zarr.json", ".zarray", ".zattrs", ".zgroup")


class FileState(NamedTuple):
    """A file's absolute path, byte count and modification time, equal on every cluster node."""

    path: str
    size: int
    modified_ns: int


def get_file_state(path: Path) -> FileState:
    """Return the state of a file, or that of the root metadata of a Zarr directory."""
    candidates = (path / name for name in _ZARR_METADATA_FILES) if path.is_dir() else ()
    status = next(filter(Path.is_file, candidates), path).stat()
    return FileState(str(path.absolute()), status.st_size, status.st_mtime_ns)


def check_file_state(expected: FileState) -> None:
    """Raise `InputError` if the file has been modified, replaced or removed."""
    try:
        if get_file_state(Path(expected.path)) == expected:
            return
        change = "changed"
    except FileNotFoundError:
        change = "been moved or deleted"
    raise InputError(f"Cannot read {expected.path}: it has {change} since it was opened.")
