"""The interface of a task's outputs, and the output that is a file of its own."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from w2s import io
from w2s.batch.fingerprints import build_unrelated_file_error, get_source_record, read_provenance
from w2s.batch.output_paths import OutputPathRegistry
from w2s.core.errors import SettingError
from w2s.execution.streaming import OutputTarget

ExistingFilePolicy = Literal["refuse", "resume", "overwrite"]


class TaskOutput(Protocol):
    """Where one image of a job's result is stored."""

    @property
    def path(self) -> Path: ...

    @property
    def source_record(self) -> Mapping[str, Any]:
        """The record of the input to store in the result, including its "fingerprint"."""

    def find_finished(self) -> Mapping[str, Any] | None:
        """Return the provenance of the result if it is finished. Raise for an unrelated file."""

    def resolve_target(self, target: OutputTarget) -> tuple[OutputTarget | None, tuple[Path, ...]]:
        """Return what to write for `target` (None if it is finished), and its final paths."""

    def commit(self) -> None:
        """Called after the target is written."""


@dataclass(frozen=True)
class FileOutput:
    """A `TaskOutput` at `path`, or in one file for each index of the axes that its format lacks.

    Attributes
    ----------
    existing_file_policy
        How to treat existing output files. "resume" keeps those with the same fingerprint.
    is_named
        Whether the user gave `path`, which must then be the only file.
    """

    path: Path
    source_record: Mapping[str, Any]
    existing_file_policy: ExistingFilePolicy
    path_registry: OutputPathRegistry
    is_named: bool

    def find_finished(self) -> Mapping[str, Any] | None:
        return self._read_finished_file(self.path)

    def resolve_target(self, target: OutputTarget) -> tuple[OutputTarget | None, tuple[Path, ...]]:
        files = io.get_output_paths(self.path, target.template)
        if self.is_named and len(files) > 1:
            raise SettingError(
                f"The format of {self.path} lacks one of the axes {target.image.axes}, so the "
                f"result is {len(files)} files. Set `output` to a directory."
            )
        # An interrupted run may have written only some files of a multi-file result.
        finished = [self._read_finished_file(file) is not None for file in files]
        overwrite = self.existing_file_policy == "overwrite" or any(finished)
        return None if all(finished) else replace(target, overwrite=overwrite), files

    def commit(self) -> None:
        """The file has its final name already."""

    def _read_finished_file(self, file: Path) -> Mapping[str, Any] | None:
        self.path_registry.check_path(file, self.path)
        if self.existing_file_policy == "overwrite" or not os.path.lexists(file):
            return None
        if self.existing_file_policy == "refuse":
            io.check_output_path(file)
        provenance = read_provenance(file)
        if get_source_record(provenance).get("fingerprint") != self.source_record["fingerprint"]:
            raise build_unrelated_file_error(file)
        return provenance
