"""Assigns output paths that are unique and never replace an input."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path

from w2s import io
from w2s.batch.inputs import get_file_identity
from w2s.batch.sources import InputSource
from w2s.core.errors import OutputError, SettingError
from w2s.io.atomic import translate_output_errors
from w2s.io.formats import WRITERS, match_suffix

DEFAULT_SUFFIX = ".ome.tif"
CONTAINER_SUFFIX = ".ome.zarr"
_UNSUPPORTED_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".bmp", ".gif", ".h5")


@dataclass(frozen=True)
class Destination:
    """An output directory and suffix.

    `stem` is set if the user specified a file. `suffix` is None if the input decides it.
    """

    directory: Path
    stem: str | None
    suffix: str | None

    @classmethod
    def parse(cls, output: str | os.PathLike[str], format_name: str | None = None) -> Destination:
        """Parse `output` as a file if it has a writable suffix, and as a directory otherwise."""
        if not os.fspath(output):
            raise SettingError("`output` is empty. Give a file or a directory.")
        path = Path(output).expanduser()
        if io.has_writable_suffix(path):
            stem = io.get_stem(path)
            return cls(path.parent, stem, path.name[len(stem) :])
        with translate_output_errors(path):
            is_directory = path.is_dir() or os.fspath(output).endswith(("/", os.sep))
        if not is_directory and (
            io.is_image_path(path) or path.suffix.lower() in _UNSUPPORTED_IMAGE_SUFFIXES
        ):
            raise SettingError(
                f"Cannot write {path.suffix} files. `output` must be a directory, or end in "
                ".tif, .ome.tif or .ome.zarr."
            )
        return cls(path, None, None if format_name is None else _parse_format(format_name))

    def check_format(self, format_name: str) -> None:
        """Raise unless `format_name` is the format of this file."""
        path = self.build_path("")
        if WRITERS[_parse_format(format_name)] != WRITERS.get(match_suffix(path, WRITERS) or ""):
            raise SettingError(
                f"`format={format_name}` contradicts the suffix of {path}. Omit `format`, or set "
                "`output` to a directory."
            )

    def with_default_suffix(self, suffix: str) -> Destination:
        return replace(self, suffix=self.suffix or suffix)

    def build_path(self, stem: str, tag: str = "") -> Path:
        return self.directory / f"{self.stem or stem}{tag}{self.suffix or DEFAULT_SUFFIX}"


def _parse_format(name: str) -> str:
    """Return the suffix for a format's `name`.

    >>> _parse_format("OME-TIFF"), _parse_format(".tif"), _parse_format("zarr")
    ('.ome.tif', '.tif', '.ome.zarr')
    """
    key = name.lower().strip(".").replace("-", ".").replace("tiff", "tif")
    suffix = CONTAINER_SUFFIX if key == "zarr" else f".{key}"
    if suffix not in WRITERS:
        raise SettingError(f"`format` must be ome.tif, tif or ome.zarr; got {name!r}.")
    return suffix


def make_unique_stems(sources: Sequence[InputSource]) -> list[str]:
    """Return a stem for each source. Duplicates get their directory names or their suffix added."""
    indices_by_stem = defaultdict(list)
    stems = [source.stem for source in sources]
    for index, stem in enumerate(stems):
        indices_by_stem[_normalize_name(stem)].append(index)
    for indices in indices_by_stem.values():
        if len(indices) == 1:
            continue
        paths = [sources[index].path for index in indices]
        directory_names = list_distinguishing_directories(paths)
        count_by_directory = Counter(directory_names)
        for index, path, parts in zip(indices, paths, directory_names, strict=True):
            name = path.name.replace(".", "_") if count_by_directory[parts] > 1 else stems[index]
            stems[index] = "_".join([*parts, name])
    return stems


def list_distinguishing_directories(paths: Sequence[Path]) -> list[tuple[str, ...]]:
    """Return the directory names of each of `paths`, below the directory that all of them share."""
    parent_parts = [path.parent.resolve().parts[1:] for path in paths]
    names_by_depth = zip(*parent_parts, strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, names_by_depth)))
    return [parts[common_depth:] for parts in parent_parts]


class OutputPathRegistry:
    """Reserves each output path once, and rejects paths that would modify an input."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        self._inputs: set[object] = set()
        self._input_ancestors: set[object] = set()
        self._result_path_by_name: dict[str, Path] = {}
        self.protect_inputs(inputs)

    def protect_inputs(self, inputs: Iterable[Path]) -> None:
        inputs = list(inputs)
        self._inputs.update(map(get_file_identity, inputs))
        for directory in {path.parent for path in inputs}:
            self._input_ancestors.update(map(get_file_identity, _list_ancestors(directory)))

    def reserve_path(self, destination: Destination, stem: str, tag: str) -> Path:
        """Reserve the path of one result. A path that is already reserved gets -2, -3 and so on.

        The series `tag` is omitted if `destination` is a file.
        """
        tag = "" if destination.stem else tag
        paths = (
            destination.build_path(stem, tag + (f"-{number}" if number > 1 else ""))
            for number in count(1)
        )
        path = next(
            path for path in paths if _normalize_name(str(path)) not in self._result_path_by_name
        )
        self._result_path_by_name[_normalize_name(str(path))] = path
        return path

    def check_directory(self, directory: Path) -> None:
        """Reject a `directory` inside an input, such as an OME-Zarr store."""
        if any(get_file_identity(path) in self._inputs for path in _list_ancestors(directory)):
            raise OutputError(f"Cannot write in {directory}: it is part of an input.")

    def check_path(self, path: Path, result_path: Path) -> None:
        """Reject a `path` that belongs to another result, or that is or contains an input."""
        if (
            self._result_path_by_name.setdefault(_normalize_name(str(path)), result_path)
            != result_path
        ):
            raise OutputError(f"Two results would be named {path}. Rename one of their inputs.")
        identity = os.path.lexists(path) and get_file_identity(path)
        if identity in self._inputs or identity in self._input_ancestors:
            raise OutputError(
                f"The result would replace the input {path}. Choose another `output`."
            )


def _list_ancestors(directory: Path) -> list[Path]:
    directory = directory.resolve()
    return [directory, *directory.parents]


def _normalize_name(name: str) -> str:
    """Normalize case and Unicode form, which macOS and Windows ignore in file names."""
    return unicodedata.normalize("NFC", name).casefold()
