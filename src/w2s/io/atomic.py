"""Atomic writing: the output path never holds an incomplete file or directory."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from w2s.core.errors import OutputError
from w2s.io.journal import BlockJournal

PathLike = str | os.PathLike[str]

_MAX_NAME_BYTES = 255


@contextmanager
def write_atomically(
    path: PathLike, *, overwrite: bool = False, journal: BlockJournal | None = None
) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds.

    The temporary path has the name of `path` and is below a hidden sibling directory, which the
    next run clears if this one is killed. Other files beside the temporary path are removed on
    exit. An `OSError` in the block becomes an `OutputError`.

    With a `journal` and without `overwrite`, the temporary path keeps the contents that a killed
    run with the same fingerprint left.
    """
    path = Path(path)
    check_output_path(path, overwrite)
    directory = get_partial_directory(path)
    # The random name isolates concurrent runs, and the surviving workers of a killed run.
    temporary_path = directory / os.urandom(4).hex() / path.name
    try:
        with translate_output_errors(path):
            if journal:
                journal.attach(temporary_path.parent, can_resume=not overwrite)
            if journal and journal.is_resumed:
                for sibling in set(directory.iterdir()) - {temporary_path.parent}:
                    shutil.rmtree(sibling, ignore_errors=True)
            else:
                shutil.rmtree(directory, ignore_errors=True)
                temporary_path.parent.mkdir(parents=True)
            yield temporary_path
            check_output_path(path, overwrite)
            _replace_path(temporary_path, path)
    finally:
        try:
            _remove_run_directory(temporary_path.parent, journal)
        except KeyboardInterrupt:  # a rerun skips a complete output, and would not clean up
            _remove_run_directory(temporary_path.parent, journal)
            raise


def _remove_run_directory(run_directory: Path, journal: BlockJournal | None) -> None:
    """Remove `run_directory`, and its parent unless a concurrent run uses that."""
    if journal:
        journal.close()
    shutil.rmtree(run_directory, ignore_errors=True)
    with suppress(OSError):
        run_directory.parent.rmdir()


def get_partial_directory(path: Path) -> Path:
    """Return `.NAME.partial`, with a hash in place of a name that is too long for that."""
    name = path.name
    if len(os.fsencode(f".{name}.partial")) > _MAX_NAME_BYTES:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return path.with_name(f".{name}.partial")


def check_output_path(path: PathLike, overwrite: bool = False) -> None:
    """Raise `OutputError` if `path` is not writable, or exists and `overwrite` is false."""
    path = Path(path)
    if not overwrite and os.path.lexists(path):
        raise OutputError(f"{path} already exists. Choose another name, or use `overwrite=True`.")
    directory = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if len(path.name) > _MAX_NAME_BYTES:
        raise OutputError(
            f"Cannot write {path}: its name has {len(path.name)} characters, above the limit of "
            f"{_MAX_NAME_BYTES}."
        )
    if not directory.is_dir():
        raise OutputError(f"Cannot write {path}: {directory} is not a directory.")
    if not os.access(directory, os.W_OK):
        raise OutputError(f"Cannot write {path}: no permission to write in {directory}.")


@contextmanager
def translate_output_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to a one-line `OutputError` that names `path`."""
    try:
        yield
    except OSError as error:
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = (
            "the disk is full. Free some space and run again" if is_disk_full else error.strerror
        )
        raise OutputError(f"Cannot write {path}: {cause or error}.") from error


def _replace_path(temporary_path: Path, path: Path) -> None:
    if not (temporary_path.is_dir() and os.path.lexists(path)):
        temporary_path.replace(path)
        return
    backup_path = temporary_path.with_name(temporary_path.parent.name)
    path.rename(backup_path)
    try:
        temporary_path.rename(path)
    except BaseException:
        backup_path.rename(path)
        raise
