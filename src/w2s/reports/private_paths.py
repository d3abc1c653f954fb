"""Names files in reports without their directories, which would reveal a user's name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from w2s.batch.output_paths import list_distinguishing_directories


def shorten_paths(paths: Iterable[Path]) -> dict[Path, str]:
    """Return each path's name, after as many directories as distinguish it from its namesakes."""
    paths_by_name = defaultdict(list)
    for path in dict.fromkeys(paths):
        paths_by_name[path.name].append(path)
    names: dict[Path, str] = {}
    for name, group in paths_by_name.items():
        directories = list_distinguishing_directories(group)
        for depth in range(max(map(len, directories)) + 1):
            candidates = [
                "/".join([*(parts[-depth:] if depth else ()), name]) for parts in directories
            ]
            if len(set(candidates)) == len(group):
                break
        names |= dict(zip(group, candidates, strict=True))
    return names


def remove_directories(message: str, paths: Iterable[Path]) -> str:
    """Remove from `message` the directories that lead to any of `paths`.

    >>> remove_directories("Cannot read /home/ann/day 1/a.tif.", [Path("/home/ann/day 1/a.tif")])
    'Cannot read a.tif.'
    """
    directories = {
        directory
        for path in paths
        for variant in (path, path.absolute(), path.resolve())
        for directory in variant.parents
        if directory.name
    }
    for directory in sorted(directories, key=lambda path: -len(str(path))):
        start = rf"(?<![^\s'\"]){re.escape(str(directory))}"
        message = re.sub(start + re.escape(os.sep), "", message)
        if directory.is_absolute():
            message = re.sub(rf"{start}(?![\w-])", "…", message)
    return message
