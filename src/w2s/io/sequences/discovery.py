"""The files that a directory, a glob pattern or a MetaMorph `.nd` file stands for."""

import glob
from collections.abc import Iterator
from pathlib import Path

from w2s.io.atomic import PathLike
from w2s.io.formats import is_image_path
from w2s.io.lazy_pixels import translate_input_errors
from w2s.io.sequences.names import is_counter_directory, parse_with_conventions


def list_sequence_files(source: PathLike, pattern: str | None = None) -> list[Path]:
    """List the image files of a directory, a glob pattern or a MetaMorph `.nd` file.

    Of subdirectories, only those named by a counter (`TimePoint_1`, `ZStep_1`, `Pos0`) are
    searched, or as many levels as `pattern` has.
    """
    path = Path(source)
    with translate_input_errors(path):
        if path.suffix.lower() == ".nd" and path.is_file():
            candidates = [file for file in _walk(path.parent) if file.name.startswith(path.stem)]
            parsed_names = parse_with_conventions(candidates)
            return sorted(parsed.path for parsed in parsed_names if parsed.name == path.stem)
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files: set[Path] = set()
        for match in matches:
            if is_image_path(match):
                files.add(match)
            elif match.is_dir():
                files.update(_walk(match, (pattern or "").count("/")))
        return sorted(files)


def _walk(directory: Path, depth: int = 0) -> Iterator[Path]:
    for path in directory.iterdir():
        if is_image_path(path):
            yield path
        elif (depth > 0 or is_counter_directory(path)) and path.is_dir():
            yield from _walk(path, depth - 1)
