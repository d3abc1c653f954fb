"""Pairs input files with target files, and derives field names from file names."""

import re
from pathlib import Path

from w2s import io
from w2s.core.errors import InputError
from w2s.datasets.source import list_image_files

_CHANNEL_SUFFIX = re.compile(r"(?<=.)[ _-](c|ch|channel|w)\d+$", re.IGNORECASE)
_MAX_LISTED_PATHS = 5


def list_input_files(path: Path) -> list[Path]:
    """Return the images in the directory `path`, or `[path]` if it is an image."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    files = [path] if io.is_image_path(path) or path.is_file() else list_image_files(path)
    if not files:
        raise InputError(
            f"{path} contains no images and is not a W2S download. Give the directory that "
            "contains the images. For pairs, give the input directory, then the target directory."
        )
    stems = [io.get_stem(file).casefold() for file in files]
    if len(set(stems)) < len(stems):
        duplicates = [
            file for file, stem in zip(files, stems, strict=True) if stems.count(stem) > 1
        ]
        raise InputError(
            f"{_format_paths(duplicates)} differ only in suffix or case. Keep one of each."
        )
    return files


def pair_files(inputs: list[Path], targets: list[Path]) -> list[tuple[Path, Path]]:
    """Pair files by stem, or else by stem without the words common to all files of a list.

    For example, `cell3_wf.tif` pairs with `SIM-cell03.nd2`.
    """
    index_pairs = [
        (build_index(inputs), build_index(targets))
        for build_index in (_index_by_stem, _index_by_distinct_words)
    ]
    inputs_by_key, targets_by_key = max(
        index_pairs, key=lambda pair: len(pair[0].keys() & pair[1].keys())
    )
    pairs = [
        (path, targets_by_key[key]) for key, path in inputs_by_key.items() if key in targets_by_key
    ]
    paired = {path for pair in pairs for path in pair}
    if unpaired := [path for path in inputs + targets if path not in paired]:
        raise InputError(
            f"No matching file for {_format_paths(unpaired)}. Give both files of a pair the same "
            "name, or move these files to another directory."
        )
    return pairs


def get_field_name(stem: str) -> str:
    """Remove a channel suffix (`cell3_ch2` to `cell3`), so a field's channels share a split."""
    return _CHANNEL_SUFFIX.sub("", stem)


def _index_by_stem(files: list[Path]) -> dict[str, Path]:
    return {io.get_stem(path).casefold(): path for path in files}


def _index_by_distinct_words(files: list[Path]) -> dict[str, Path]:
    word_lists = [
        [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", stem)]
        for stem in _index_by_stem(files)
    ]
    common_words = {word for word in word_lists[0] if word.isalpha()}.intersection(*word_lists)
    keys = (" ".join(word for word in words if word not in common_words) for words in word_lists)
    return dict(zip(keys, files, strict=True))


def _format_paths(paths: list[Path]) -> str:
    omitted_count = len(paths) - _MAX_LISTED_PATHS
    return ", ".join(map(str, paths[:_MAX_LISTED_PATHS])) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )
