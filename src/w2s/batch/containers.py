"""Writes the results for all series of one input into one OME-Zarr plate or collection.

The images accumulate in a hidden staging directory, which survives an interruption, so that a
rerun computes only the missing ones. The container gets its name when all of them are finished.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from w2s import io
from w2s.batch.fingerprints import build_unrelated_file_error, get_source_record, read_provenance
from w2s.core.errors import InputError, OutputError, SettingError
from w2s.execution.streaming import OutputTarget
from w2s.io.atomic import get_partial_directory, translate_output_errors
from w2s.io.containers import ContainerLayout, read_layout, write_layout
from w2s.io.lazy_pixels import translate_input_errors
from w2s.io.metadata import RECORD_VERSION

_MAX_STAGING_NAME_LENGTH = 50


@dataclass
class ContainerOutput:
    """The container at `path`.

    Attributes
    ----------
    source_records
        The source record of each member of `layout`, by its path.
    provenance
        That of the container itself.
    finished
        The finished members by path, with the provenance of those from earlier runs.
    """

    path: Path
    layout: ContainerLayout
    source_records: Mapping[str, Mapping[str, Any]]
    provenance: Mapping[str, Any]
    overwrite: bool
    finished: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    _is_update: bool = False

    @property
    def staging_directory(self) -> Path:
        name = self.path.name
        if len(name) > _MAX_STAGING_NAME_LENGTH:
            digest = hashlib.sha256(os.fsencode(name)).hexdigest()
            name = f"{name[:_MAX_STAGING_NAME_LENGTH]}-{digest[:8]}"
        return self.path.with_name(f".{name}.incomplete")

    @property
    def staged_path(self) -> Path:
        return self.staging_directory / self.path.name

    def get_pending_path(self, name: str) -> Path:
        """Return a path with the suffix that selects the format, which a member's `name` lacks."""
        return self.staging_directory / "pending" / f"{name}.ome.zarr"

    def find_finished_members(self) -> None:
        """Find the members that earlier runs finished. Raise if `path` holds anything else."""
        self._is_update = not self.overwrite and os.path.lexists(self.path)
        if self._is_update:
            self.finished = self._read_matching_members(self.path)
            self._check_existing_container()
        staged = {} if self.overwrite else self._read_matching_members(self.staged_path)
        kept_paths = {self.staged_path / name for name in staged if name not in self.finished}
        self.finished |= staged
        with translate_output_errors(self.path):
            for name in self.source_records.keys() - self.finished.keys():
                # A member whose removal is interrupted must not keep its fingerprint.
                (self.staged_path / name / ".zattrs").unlink(missing_ok=True)
                if not self.overwrite:
                    kept_paths.add(get_partial_directory(self.get_pending_path(name)))
            _remove_all_except(self.staging_directory, kept_paths)

    def _read_matching_members(self, root: Path) -> dict[str, Mapping[str, Any]]:
        return {
            name: provenance
            for name, source_record in self.source_records.items()
            if get_source_record(provenance := read_provenance(root / name)).get("fingerprint")
            == source_record["fingerprint"]
        }

    def _check_existing_container(self) -> None:
        try:
            with translate_input_errors(self.path):
                existing = read_layout(self.path)
        except InputError:
            existing = None
        names = [member.path for member in existing.members] if existing else []
        unlisted_names = [name for name in self.source_records if os.path.lexists(self.path / name)]
        if not names or not self.finished.keys() >= {*names, *unlisted_names}:
            raise build_unrelated_file_error(self.path)

    def publish(self) -> None:
        """Give the container its name, or add the staged members to the existing one."""
        record = {"version": RECORD_VERSION, "provenance": self.provenance}
        with translate_output_errors(self.path):
            if len(self.finished) < len(self.source_records):
                self._keep_incomplete_container(record)
            elif self._is_update:
                for name in self.finished:
                    if (self.staged_path / name).exists():
                        _move_directory(self.staged_path / name, self.path / name)
                write_layout(self.path, self.layout, record)
            else:
                write_layout(self.staged_path, self.layout, record)
                with io.write_atomically(self.path, overwrite=self.overwrite) as temporary_path:
                    self.staged_path.rename(temporary_path)
            shutil.rmtree(self.staging_directory, ignore_errors=True)

    def _keep_incomplete_container(self, record: dict[str, Any]) -> None:
        """Make any staged members readable, and raise an error that says where they are."""
        members = tuple(m for m in self.layout.members if (self.staged_path / m.path).exists())
        if members:
            write_layout(self.staged_path, replace(self.layout, members=members), record)
            failed_count = len(self.source_records) - len(self.finished)
            raise OutputError(
                f"{self.path} was not written, because {failed_count} of its "
                f"{len(self.source_records)} images failed. The others are in {self.staged_path}, "
                "and a rerun skips them."
            )


@dataclass(frozen=True)
class MemberOutput:
    """The `TaskOutput` for the member `name` of a `container`."""

    container: ContainerOutput
    name: str

    @property
    def path(self) -> Path:
        return self.container.path

    @property
    def source_record(self) -> Mapping[str, Any]:
        return self.container.source_records[self.name]

    @property
    def _temporary_path(self) -> Path:
        return self.container.get_pending_path(self.name)

    def find_finished(self) -> Mapping[str, Any] | None:
        return self.container.finished.get(self.name)

    def resolve_target(self, target: OutputTarget) -> tuple[OutputTarget | None, tuple[Path, ...]]:
        if self.name in self.container.finished:
            return None, (self.path,)
        if len(io.get_output_paths(self._temporary_path, target.template)) > 1:
            raise SettingError(
                f"An image with axes {target.image.axes} does not fit in {self.path}, whose images "
                'have only T, C, Z, Y and X. Set `output` to a directory, with `format="ome.tif"`.'
            )
        return replace(target, path=self._temporary_path), (self.path,)

    def commit(self) -> None:
        if self.name not in self.container.finished:
            with translate_output_errors(self.path):
                _move_directory(self._temporary_path, self.container.staged_path / self.name)
            self.container.finished[self.name] = {}


def _move_directory(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.rename(destination)


def _remove_all_except(root: Path, kept_paths: set[Path]) -> None:
    """Remove everything in `root`, except the directories `kept_paths` and their contents."""
    ancestors = {parent for path in kept_paths for parent in path.parents}
    for directory, subdirectory_names, file_names in root.walk():
        for name in file_names:
            (directory / name).unlink()
        for name in subdirectory_names:
            if directory / name not in kept_paths and directory / name not in ancestors:
                shutil.rmtree(directory / name)
        subdirectory_names[:] = [n for n in subdirectory_names if directory / n in ancestors]
