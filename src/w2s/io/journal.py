"""The record of the finished blocks of a partial output, from which a rerun continues it."""

import struct
import sys
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

_RECORD_FORMAT = struct.Struct("<QI")


class BlockRecord(NamedTuple):
    """A written block. `checksum` covers its stored pixels and `clipped_count`."""

    clipped_count: int
    checksum: int


class BlockJournal:
    """A file of one `BlockRecord` per block, beside a partial output, named after `fingerprint`.

    A record is only a claim: its checksum must be verified against the stored pixels. Therefore
    a torn record, or pixels that never reached the disk, cost only their own block.

    The file is locked while it is open, so that no other run adopts the partial output.
    """

    def __init__(self, fingerprint: str) -> None:
        self._path = Path(f"{fingerprint}.journal")
        self._file: FileIO | None = None
        self.is_resumed = False

    def attach(self, directory: Path, *, can_resume: bool) -> None:
        """Use the new `directory`. Rename an unlocked sibling with this fingerprint to it."""
        self._path = directory / self._path.name
        for path in list(directory.parent.glob(f"*/{self._path.name}")) if can_resume else ():
            with suppress(OSError), _open_locked(path, "r+") as file:
                if sys.platform == "win32":
                    file.close()
                path.parent.rename(directory)
                self.is_resumed = True
                break
        if self.is_resumed:
            self._file = _open_locked(self._path, "r+")

    def read_record(self, block_index: int) -> BlockRecord | None:
        """Return what an earlier run recorded for a block, or None."""
        if not (self._file and self.is_resumed):
            return None
        self._file.seek(block_index * _RECORD_FORMAT.size)
        data = self._file.read(_RECORD_FORMAT.size)
        is_complete = len(data) == _RECORD_FORMAT.size
        return BlockRecord(*_RECORD_FORMAT.unpack(data)) if is_complete else None

    def write_record(self, block_index: int, record: BlockRecord) -> None:
        """Record a block. The file is opened late, so that queued outputs hold no descriptors."""
        self._file = self._file or _open_locked(self._path, "x+")
        self._file.seek(block_index * _RECORD_FORMAT.size)
        self._file.write(_RECORD_FORMAT.pack(*record))

    def close(self) -> None:
        if self._file:
            self._file.close()


def _open_locked(path: Path, mode: str) -> FileIO:
    """Open `path` unbuffered. Raise `BlockingIOError` if another run has it open.

    Windows requires no lock: it refuses to rename a directory that contains an open file. On a
    file system without locks, that renaming alone makes the other run's next write fail.
    """
    file = FileIO(path, mode)
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise
        except OSError:
            pass
    return file
