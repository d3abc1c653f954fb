"""The attributes of Zarr groups on disk, in formats 2 and 3.

They are read as plain JSON, because opening each group of a plate with `zarr` is slow.
"""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

from w2s.io.lazy_pixels import FileFormatError
from w2s.io.metadata import MetadataFields


def read_attributes(group: Path) -> MetadataFields:
    """Return the attributes of `group`, or {} if it has none or does not exist.

    The attributes that OME-Zarr 0.5 nests under "ome" are at the top level, as in 0.4.
    """
    attributes: MetadataFields = {}
    if (group / "zarr.json").is_file():
        attributes = json.loads((group / "zarr.json").read_bytes()).get("attributes", {})
    elif (group / ".zattrs").is_file():
        attributes = json.loads((group / ".zattrs").read_bytes())
    return {**attributes, **attributes.get("ome", {})}


def is_zarr_node(path: Path) -> bool:
    """Return whether `path` is a Zarr group or array."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def validate_member_path(path: Any) -> str:
    """Return a `path` from a group's attributes, or raise if it leads outside that group."""
    parsed = PureWindowsPath(path)  # treats both kinds of slash as separators
    if parsed.anchor or not parsed.parts or ".." in parsed.parts:
        raise FileFormatError(f"it lists {path!r}, which is not a path inside it")
    return "/".join(parsed.parts)


def write_group(group: Path, attributes: MetadataFields) -> None:
    """Create or update a group of format 2. A file that differs is replaced atomically."""
    group.mkdir(parents=True, exist_ok=True)
    for name, document in ((".zgroup", {"zarr_format": 2}), (".zattrs", attributes)):
        path, content = group / name, json.dumps(document, indent=2).encode()
        if not (path.is_file() and path.read_bytes() == content):
            temporary_path = group / f"{name}.partial"
            temporary_path.write_bytes(content)
            temporary_path.replace(path)
