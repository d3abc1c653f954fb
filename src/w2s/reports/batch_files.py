"""The files that describe a whole batch: its report, its summary and its SIM pattern.

A rerun updates them without `overwrite`. To tell them from other files, each contains a signature:
a digest of the batch and of the file's own content, which an edit invalidates.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from w2s import io
from w2s.batch.fingerprints import compute_fingerprint
from w2s.batch.output_paths import Destination
from w2s.batch.settings import BatchSettings
from w2s.batch.tasks import TaskOutcome
from w2s.core.errors import OutputError, SettingError
from w2s.reports.private_paths import remove_directories

_DIGEST_LENGTH = 12
SIGNATURE_PLACEHOLDER = "w2s-" + "0" * _DIGEST_LENGTH
_SIGNATURE = re.compile(rb"w2s-[0-9a-f]{%d}" % _DIGEST_LENGTH)


@dataclass(frozen=True)
class BatchFiles:
    """Checks and writes the files of the batch that `batch_id` identifies."""

    batch_id: str = ""
    overwrite: bool = False
    reserved_paths: tuple[Path, ...] = ()
    output_directories: tuple[Path, ...] = ()

    @classmethod
    def from_settings(cls, settings: BatchSettings) -> Self:
        inputs = [Path(entry).resolve() for entry in settings.inputs]
        outputs = [Path(path).resolve() for path in settings.outputs]
        # A shell's expansion of `*` changes when a file is added or removed.
        scope = inputs if len(inputs) == 1 else {p if p.is_dir() else p.parent for p in inputs}
        batch_id = compute_fingerprint(
            settings.fingerprint_values, sorted(map(str, scope)), str(outputs[0])
        )
        auxiliary_paths = [path.resolve() for path in settings.auxiliary_paths]
        directories = tuple(Destination.parse(path).directory for path in settings.outputs)
        return cls(batch_id, settings.overwrite, (*inputs, *outputs, *auxiliary_paths), directories)

    def check_path(self, parameter: str, path: Path, suffix: str) -> None:
        """Raise unless the file of the option `parameter` can be written at `path`."""
        resolved = path.resolve()
        if resolved in self.reserved_paths:
            raise SettingError(
                f"`{parameter}` requires its own file, but another option uses {path}."
            )
        if io.is_image_path(path) or path.is_dir():
            raise SettingError(f"`{parameter}` must be a {suffix} file, but is {path}.")
        if any(io.is_image_path(p) and resolved.is_relative_to(p) for p in self.reserved_paths):
            raise OutputError(f"Cannot write {path}: it is inside an input or a result.")
        io.check_output_path(path, self.can_replace(path))

    def can_replace(self, path: Path) -> bool:
        """Return whether `overwrite` is set, or `path` is an unedited file of this batch."""
        if self.overwrite:
            return True
        try:
            content = path.read_bytes() if path.is_file() else b""
        except OSError:
            return False
        signatures = _SIGNATURE.findall(content)
        return bool(signatures) and content == self._sign_content(
            content.replace(signatures[-1], SIGNATURE_PLACEHOLDER.encode())
        )

    def describe_error(self, outcome: TaskOutcome, error: object) -> str:
        """Return the text of an `error` of `outcome`, without the directories of the batch."""
        paths = [outcome.input, *(path / "*" for path in self.output_directories)]
        return remove_directories(str(error), paths)

    @contextmanager
    def write_file(self, path: Path, trailer: str = "") -> Iterator[Path]:
        """Yield a temporary path to write, as `write_atomically` does.

        `trailer` is appended, and each `SIGNATURE_PLACEHOLDER` becomes the signature.
        """
        with io.write_atomically(path, overwrite=self.can_replace(path)) as temporary:
            yield temporary
            temporary.write_bytes(self._sign_content(temporary.read_bytes() + trailer.encode()))

    @contextmanager
    def write_page(self, path: Path) -> Iterator[Path]:
        """Like `write_file`, with the signature in an HTML comment."""
        with self.write_file(path, f"\n<!-- {SIGNATURE_PLACEHOLDER} -->\n") as temporary:
            yield temporary

    def _sign_content(self, content: bytes) -> bytes:
        digest = hashlib.sha256(self.batch_id.encode() + content).hexdigest()[:_DIGEST_LENGTH]
        return content.replace(SIGNATURE_PLACEHOLDER.encode(), f"w2s-{digest}".encode())
