"""The layout of an OME-Zarr that contains several images: a plate, or a collection.

See https://ngff.openmicroscopy.org/0.4/#hcs-layout and https://ngff.openmicroscopy.org/0.4/#bf2raw.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from w2s.core.image import Image
from w2s.io.metadata import MetadataFields
from w2s.io.wells import format_well
from w2s.io.zarr_groups import is_zarr_node, read_attributes, validate_member_path, write_group

_VERSION = "0.4"
_WELL_NAME = re.compile(r"([A-Za-z]{1,2})0*([1-9][0-9]{0,2})")


@dataclass(frozen=True)
class ContainerMember:
    """An image of a container. `path` is relative to the container, as in "B/3/0".

    `acquisition` is the id of the plate's acquisition that the image belongs to.
    """

    path: str
    well: str | None = None
    field_index: int | None = None
    acquisition: int | None = None


@dataclass(frozen=True)
class ContainerLayout:
    """The images of a container, in series order.

    Attributes
    ----------
    plate
        The plate's "name", "rows", "columns" and "acquisitions"; None for a collection.
    missing_paths
        The wells and images that the container lists, but that were never written.
    """

    members: tuple[ContainerMember, ...]
    plate: Mapping[str, Any] | None = None
    missing_paths: tuple[str, ...] = ()


def read_layout(path: Path) -> ContainerLayout | None:
    """Return the layout of the Zarr group `path`, or None if it is a single image or no group."""
    attributes = read_attributes(path)
    if "multiscales" in attributes or not is_zarr_node(path):
        return None
    plate, missing_paths, members = None, [], []
    if "plate" in attributes:
        keys = ("name", "rows", "columns", "acquisitions")
        plate = {key: value for key in keys if (value := attributes["plate"].get(key))}
        for well in attributes["plate"]["wells"]:
            well_path = validate_member_path(well["path"])
            fields = _list_fields(path, well_path)
            members += fields
            missing_paths += [] if fields else [well_path]
    elif "well" in attributes:
        members = _list_fields(path, "")
    else:
        members = list(map(ContainerMember, list_series_paths(path)))
    missing_paths += [m.path for m in members if not _has_pixels(path / m.path)]
    missing = set(missing_paths)
    existing = tuple(member for member in members if member.path not in missing)
    return ContainerLayout(existing, plate, tuple(missing_paths))


def list_series_paths(path: Path, *, is_plate: bool = False) -> list[str]:
    """Return the image groups in the order of the OME-XML `Image` elements, where that is known."""
    if (series := read_attributes(path / "OME").get("series")) or is_plate:
        return list(map(validate_member_path, series or ()))
    numbers = [int(child.name) for child in path.iterdir() if child.name.isdecimal()]
    return list(map(str, sorted(numbers)))


def _has_pixels(group: Path) -> bool:
    """Return whether the image `group` and its finest array were written."""
    if not (multiscales := read_attributes(group).get("multiscales")):
        return False
    return is_zarr_node(group / validate_member_path(multiscales[0]["datasets"][0]["path"]))


def _list_fields(root: Path, well_path: str) -> list[ContainerMember]:
    images = read_attributes(root / well_path).get("well", {}).get("images", ())
    return [
        ContainerMember(
            posixpath.join(well_path, validate_member_path(image["path"])),
            _format_well_name(well_path) if well_path else None,
            field_index,
            image.get("acquisition"),
        )
        for field_index, image in enumerate(images)
    ]


def _format_well_name(well_path: str) -> str:
    """Name the well at "ROW/COLUMN".

    >>> _format_well_name("B/3"), _format_well_name("1/2"), _format_well_name("control/a")
    ('B03', 'r1c2', 'control_a')
    """
    row, _, column = well_path.partition("/")
    if column.isdecimal():
        return format_well(row, int(column)) if row.isalpha() else f"r{row}c{column}"
    return f"{row}_{column}"


def build_layout(images: Sequence[Image], name: str) -> ContainerLayout:
    """Lay out `images` as a plate called `name` if all have wells, or else as a collection."""
    matches = [match for image in images if (match := _WELL_NAME.fullmatch(image.well or ""))]
    if len(matches) < len(images):
        return ContainerLayout(tuple(ContainerMember(str(index)) for index in range(len(images))))
    wells = [(match[1].upper(), int(match[2])) for match in matches]
    field_indices: dict[tuple[str, int], list[int | None]] = defaultdict(list)
    for well, image in zip(wells, images, strict=True):
        field_indices[well].append(image.field_index)
    # Fields keep their own indices only where those are known and distinct.
    field_names = {
        well: iter(indices) if len(set(indices) - {None}) == len(indices) else count()
        for well, indices in field_indices.items()
    }
    members = tuple(
        ContainerMember(f"{row}/{column}/{next(field_names[row, column])}") for row, column in wells
    )
    row_names = [*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2))]
    row_count = max(row_names.index(row) for row, _ in field_indices) + 1
    column_count = max(column for _, column in field_indices)
    plate = {
        "name": name,
        "rows": [{"name": row} for row in row_names[:row_count]],
        "columns": [{"name": str(column + 1)} for column in range(column_count)],
    }
    return ContainerLayout(members, plate)


def write_layout(path: Path, layout: ContainerLayout, record: MetadataFields) -> None:
    """Write the groups above the images of `layout`. `record` is the container's w2s record."""
    if layout.plate is None:
        write_group(path / "OME", {"series": [member.path for member in layout.members]})
        write_group(path, {"bioformats2raw.layout": 3, "w2s": record})
        return
    fields_by_well = defaultdict(list)
    for member in layout.members:
        row, column, field_name = member.path.split("/", 2)
        acquisition = {} if member.acquisition is None else {"acquisition": member.acquisition}
        fields_by_well[row, column].append({"path": field_name, **acquisition})
    for (row, column), fields in fields_by_well.items():
        write_group(path / row / column, {"well": {"version": _VERSION, "images": fields}})
    rows = _merge_names(layout.plate.get("rows", ()), (row for row, _ in fields_by_well))
    columns = _merge_names(layout.plate.get("columns", ()), (name for _, name in fields_by_well))
    for row in {row for row, _ in fields_by_well}:
        write_group(path / row, {})
    plate = {
        **layout.plate,
        "version": _VERSION,
        "rows": [{"name": name} for name in rows],
        "columns": [{"name": name} for name in columns],
        "wells": [
            {"path": f"{r}/{c}", "rowIndex": rows.index(r), "columnIndex": columns.index(c)}
            for r, c in fields_by_well
        ],
        "field_count": max(map(len, fields_by_well.values())),
    }
    write_group(path, {"plate": plate, "w2s": record})


def _merge_names(declared: Iterable[Mapping[str, Any]], used: Iterable[str]) -> list[str]:
    """Return the `declared` rows or columns, followed by any others that are `used`."""
    return list(dict.fromkeys([*(str(entry["name"]) for entry in declared), *used]))
