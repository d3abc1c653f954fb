"""Finds, identifies and opens the input files of a batch."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from w2s import io
from w2s.core.commands import quote_argument
from w2s.core.errors import InputError, SettingError
from w2s.core.image import Image
from w2s.io.lazy_pixels import translate_input_errors

DirectoryLister = Callable[[Path], list[Path]]


def list_directory_images(directory: Path) -> list[Path]:
    """Return the images directly in `directory`."""
    with translate_input_errors(directory):
        return sorted(filter(io.is_image_path, directory.iterdir()))


def find_inputs(
    entries: Iterable[str | os.PathLike[str]],
    list_directory: DirectoryLister = list_directory_images,
) -> tuple[list[Path], dict[Path, str]]:
    """Expand files, directories and glob patterns into distinct image paths.

    Also return an error message for each entry that yields no image, and for each directory or
    file that cannot be accessed.
    """
    paths_by_identity: dict[object, Path] = {}
    errors: dict[Path, str] = {}
    for entry in map(Path, entries):
        try:
            for path in _expand_entry(entry.expanduser(), list_directory, errors):
                if message := _describe_access_error(path):
                    errors[path] = message
                else:
                    paths_by_identity.setdefault(get_file_identity(path), path)
        except InputError as error:
            errors[entry] = str(error)
        except RuntimeError:  # `expanduser` found no such user
            errors[entry] = f"{entry} does not exist."
    return list(paths_by_identity.values()), errors


def _expand_entry(
    entry: Path, list_directory: DirectoryLister, errors: dict[Path, str]
) -> list[Path]:
    """Return the images of `entry`, and add its unreadable subdirectories to `errors`."""
    if os.path.lexists(entry):
        if not entry.is_dir() or io.is_image_path(entry):
            return [entry]
        if paths := list_directory(entry):
            return paths
        raise InputError(
            f"{entry} contains no images. To search its subdirectories, use "
            f"{quote_argument(entry / '**')}."
        )
    if not set("*?[") & set(str(entry)):
        raise InputError(f"{entry} does not exist.")
    paths = []
    for match in _iterate_matches(entry):
        if io.is_image_path(match):
            paths.append(match)
        elif match.is_dir():
            try:
                paths += list_directory(match)
            except InputError as error:
                errors[match] = str(error)
    if not paths:
        raise InputError(f"No image matches {entry}.")
    return paths


def _iterate_matches(pattern: Path) -> Iterator[Path]:
    """Expand `pattern`. Its leading directories that exist, such as `plate[1]`, are literal."""
    *_, root = Path(pattern.anchor), *takewhile(Path.is_dir, reversed(pattern.parents))
    escaped = Path(glob.escape(str(root))) / pattern.relative_to(root)
    return map(Path, sorted(glob.glob(str(escaped), recursive=True)))  # noqa: PTH207


def _describe_access_error(path: Path) -> str | None:
    if path.is_file() or path.is_dir():
        return None
    try:
        path.stat()
    except OSError as error:
        is_dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        reason = "it is a link to a file that does not exist" if is_dangling else error.strerror
        return f"Cannot read {path}: {str(reason).lower()}."
    return f"Cannot read {path}: it is not a regular file."


def get_file_identity(path: Path) -> tuple[int, int] | Path:
    """Return a key that is equal for all paths of one file, including links and case variants."""
    try:
        file_stat = path.stat()
    except OSError:
        return path.resolve()
    return (file_stat.st_dev, file_stat.st_ino) if file_stat.st_ino else path.resolve()


def open_series(
    path: Path, series: int | None = None, axes: str | None = None
) -> tuple[dict[int, Image], int]:
    """Return the images of `path` by series index (all, or only `series`), and the series count."""
    images = io.read_positions(path)
    return select_series(path, images, series, axes), len(images)


def select_series(
    path: Path, images: Sequence[Image], series: int | None, axes: str | None
) -> dict[int, Image]:
    """Return the `images` of `path` by series index (all, or only `series`), with `axes`."""
    if series is not None and not 0 <= series < len(images):
        raise SettingError(
            f"`series={series}` is out of range: {path} has series 0 to {len(images) - 1}."
        )
    return {
        index: images[index] if axes is None else images[index].with_axes(axes)
        for index in (range(len(images)) if series is None else [series])
    }
