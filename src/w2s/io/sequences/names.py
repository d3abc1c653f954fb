"""The counters in file names, by the conventions of acquisition programs or a user's pattern."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from w2s.core.errors import SettingError
from w2s.io.formats import get_stem
from w2s.io.wells import format_well

_SEPARATORS = "-_. "
_THUMBNAIL = re.compile(r"_thumb(nail)?(?![g-z])", re.IGNORECASE)
_GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_CONVENTIONS = [
    re.compile(expression, re.IGNORECASE)
    for expression in (
        # Micro-Manager 2, then 1.4
        r"img_channel(?P<c>\d+)_position(?P<site>\d+)_time(?P<t>\d+)_z(?P<z>\d+)",
        r"img_(?P<t>\d{9})_(?P<label>.*)_(?P<z>\d{3,})",
        # Opera Phenix and Operetta: Harmony, then Columbus
        r"r(?P<row>\d+)c(?P<column>\d+)f(?P<site>\d+)(?:p(?P<z>\d+))?-ch(?P<c>\d+)"
        r"(?:sk|t)(?P<t>\d+)(?:fk1fl1)?",
        r"(?P<row>0\d\d)(?P<column>0\d\d)-(?P<site>\d+)-(?P<t>\d{3})(?P<z>\d{3})(?P<c>\d{3})",
        # ImageXpress
        r"(?P<name>.*)_(?-i:(?P<well>[A-Z]{1,2}\d\d))(?:_s(?P<site>\d+))?"
        rf"(?:_w(?P<c>\d)_?(?:{_GUID})?|_?{_GUID})",
        # MetaMorph, whose wavelength number is followed by the illumination's name
        r"(?P<name>.+?)_w(?P<c>\d)(?P<label>(?:[^\d_.-]|\d\d)(?:(?!_z\d).)*?)"
        r"(?:_s(?P<site>\d+))?(?:_t(?P<t>\d+))?",
    )
]
_COUNTER_DIRECTORY = re.compile(
    r"TimePoint_(?P<t>\d+)|ZStep_(?P<z>\d+)|Pos_?(?P<site>\d+)", re.IGNORECASE
)
_COUNTER_LABELS = {
    "t": "t|tp|time|timepoint|frame",
    "z": "z|slice|plane",
    "c": "c|ch|channel|w|wave",
    "site": "s|site|stage|f|field|fld|fov|pos|position|xy",
}
_LABELLED_COUNTERS = {
    field: re.compile(rf"(?<![a-z])(?:(?:{labels})|(?=[a-z]{{3}})(?:{labels})[-_ ])(\d+)", re.I)
    for field, labels in _COUNTER_LABELS.items()
}
_WELL = re.compile(r"(?<![A-Za-z\d])(?:[Ww]ell)?([A-P](?:0[1-9]|1\d|2[0-4]))(?![A-Za-z\d])")
_NUMBER = re.compile(r"(\d+)")
_PATTERN_FIELDS = {
    **dict.fromkeys(("t", "z", "site", "column"), r"\d+"),
    "c": "[^/]+?",
    "well": r"[A-Za-z]{1,2}-?\d+",
    "row": r"[A-Za-z]{1,2}|\d+",
    "name": "[^/]+?",
}


@dataclass(frozen=True, slots=True)
class ParsedName:
    """A file's counters. Files with equal `directory` and `template` form a sequence.

    `template` is the text around the counters. `c` is (number, name), either of which may be
    absent: -1 or "". `unlabelled` is a counter whose axis the name does not state.
    """

    path: Path
    directory: Path
    template: tuple[str, ...]
    well: str | None = None
    site: int | None = None
    t: int | None = None
    z: int | None = None
    c: tuple[int, str] | None = None
    unlabelled: int | None = None
    is_ambiguous: bool = False

    @property
    def name(self) -> str:
        parts = (part.strip(_SEPARATORS) for part in self.template)
        return "_".join(filter(None, parts)) or self.directory.absolute().name


def is_thumbnail(path: Path) -> bool:
    """Return whether the name marks a preview of MetaMorph or ImageXpress."""
    return bool(_THUMBNAIL.search(path.name))


def is_counter_directory(path: Path) -> bool:
    """Return whether `path` is named like `TimePoint_1`, `ZStep_1` or `Pos0`."""
    return bool(_COUNTER_DIRECTORY.fullmatch(path.name))


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Translate a pattern such as `img_t{t}_c{c}.tif` to a regular expression for a path's end."""
    expression, fields = "(?:^|/)", []
    for index, part in enumerate(re.split(r"\{([^{}]*)\}", pattern)):
        if index % 2 == 0:
            expression += "[^/]*?".join(map(re.escape, part.split("*")))
        elif (field := part.lower()) not in _PATTERN_FIELDS:
            raise SettingError(
                f"`sequence` is {pattern!r}, with the unknown field {{{part}}}. The fields are "
                f"{', '.join(f'{{{name}}}' for name in _PATTERN_FIELDS)}."
            )
        else:
            is_repeated = field in fields
            expression += (
                f"(?P={field})" if is_repeated else f"(?P<{field}>{_PATTERN_FIELDS[field]})"
            )
            fields.append(field)
    if not set(fields) - {"name"} or ("row" in fields) != ("column" in fields):
        raise SettingError(
            f"`sequence` is {pattern!r}, but a pattern requires a counter, as in "
            "'img_t{t}_c{c}.tif', and {row} and {column} only occur together."
        )
    return re.compile(expression + "$", re.IGNORECASE)


def parse_with_pattern(paths: Iterable[Path], pattern: str) -> Iterator[ParsedName]:
    """Parse the `paths` that match `pattern`; the others get no counters."""
    expression = compile_pattern(pattern)
    title = re.sub(r"(?<![A-Za-z])[A-Za-z]{0,4}\{(?!name)\w+\}|\{\w+\}|\*", "/", get_stem(pattern))
    for path in paths:
        absolute_path = path.absolute()
        if match := expression.search(absolute_path.as_posix()):
            directory = absolute_path.parents[pattern.count("/")]
            parsed = _build_parsed_name(path, directory, match.groupdict())
            yield replace(parsed, template=(*parsed.template, *title.split("/")))
        else:
            yield ParsedName(path, path, (get_stem(path),))


def parse_with_conventions(paths: list[Path]) -> Iterator[ParsedName]:
    """Parse `paths` together: which tokens are wells or counters depends on the other names."""
    stems = [get_stem(path) for path in paths]
    plate_prefixes = {
        stem[: match.start()]
        for stem in stems
        for match in _WELL.finditer(stem)
        if match[1][0] not in "CF"
    }
    unlabelled_groups: defaultdict[object, list[ParsedName]] = defaultdict(list)
    for path, stem in zip(paths, stems, strict=True):
        directory, fields = _parse_directories(path.parent)
        match = next(filter(None, (rule.fullmatch(stem) for rule in _CONVENTIONS)), None)
        if match and (match.groupdict().get("well") or "A")[0] not in "TZ":
            fields |= {key: value for key, value in match.groupdict().items() if value is not None}
            template: tuple[str, ...] = (fields.get("name", ""),)
        else:
            name_fields, template = _parse_tokens(stem, plate_prefixes)
            fields |= name_fields
            if not fields.keys() - {"projection"}:
                parts = _NUMBER.split(stem)
                unlabelled_groups[directory, *parts[::2]].append(
                    ParsedName(path, directory, tuple(parts))
                )
                continue
        if "projection" in fields:
            template = (*template, "projection")
        yield replace(_build_parsed_name(path, directory, fields), template=template)
    for group in unlabelled_groups.values():
        yield from _select_unlabelled_counter(group)


def _parse_directories(directory: Path) -> tuple[Path, dict[str, str]]:
    """Return the first ancestor that is not named by a counter, and the counters below it."""
    fields: dict[str, str] = {}
    while match := _COUNTER_DIRECTORY.fullmatch(directory.name):
        fields |= {key: value for key, value in match.groupdict().items() if value}
        directory = directory.parent
    if fields.get("z") == "0":  # ImageXpress saves the projection of a stack in ZStep_0.
        fields["projection"] = fields.pop("z")
    return directory, fields


def _parse_tokens(stem: str, plate_prefixes: set[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Extract a well, the last counter with each label, and a trailing number after those."""
    fields: dict[str, str] = {}

    def extract(field: str, match: re.Match[str]) -> str:
        fields[field] = match[1]
        return f"{stem[: match.start()]}/{stem[match.end() :]}"

    for match in _WELL.finditer(stem):
        # C01 and F01 also label a channel and a field, unless another token has that role.
        rival = _LABELLED_COUNTERS["c" if match[1][0] == "C" else "site"]
        if stem[: match.start()] in plate_prefixes or rival.search(stem, match.end()):
            stem = extract("well", match)
            break
    for field, expression in _LABELLED_COUNTERS.items():
        if matches := list(expression.finditer(stem)):
            stem = extract(field, matches[-1])
    if fields and (trailing := re.search(r"(?<=/)[-_. ]+(\d+)$|(?<!\d)(?=0\d\d)(?=(\d+)$)", stem)):
        fields["unlabelled"] = trailing[1] or trailing[2]
        stem = stem[: trailing.start()]
    return fields, tuple(stem.split("/"))


def _select_unlabelled_counter(group: list[ParsedName]) -> Iterator[ParsedName]:
    """Find the counter among the numbers of names that are otherwise equal.

    It is the only number that varies, or else a final one of 3 or more digits, as Fiji writes.
    """
    first = group[0].template
    varying_indices = [
        index
        for index in range(1, len(first), 2)
        if any(parsed.template[index] != first[index] for parsed in group)
    ]
    for parsed in group:
        parts = parsed.template
        if not varying_indices:
            yield replace(parsed, template=("".join(parts),))
            continue
        index = varying_indices[-1]
        is_final = index == len(parts) - 2 and not parts[-1] and len(parts[index]) >= 3
        if len(varying_indices) == 1 or is_final:
            template = ("".join(parts[:index]), "".join(parts[index + 1 :]))
            yield replace(parsed, template=template, unlabelled=int(parts[index]))
        else:
            yield replace(parsed, template=parts[::2], is_ambiguous=True)


def _build_parsed_name(path: Path, directory: Path, fields: Mapping[str, str]) -> ParsedName:
    numbers = {key: int(fields[key]) for key in ("site", "t", "z", "unlabelled") if key in fields}
    well = None
    if "row" in fields:
        well = format_well(fields["row"], int(fields["column"]))
    elif "well" in fields:
        row, column, _ = _NUMBER.split(fields["well"])
        well = format_well(row.rstrip("-"), int(column))
    channel, label = fields.get("c", ""), fields.get("label", "")
    c = (int(channel), label) if channel.isdecimal() else (-1, channel or label)
    return ParsedName(
        path,
        directory,
        (fields.get("name", ""),),
        well,
        numbers.get("site"),
        numbers.get("t"),
        numbers.get("z"),
        None if c == (-1, "") else c,
        numbers.get("unlabelled"),
    )
