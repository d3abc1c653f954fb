"""The measured illumination pattern, and the JSON file that stores one per channel."""

import difflib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2s.core.errors import InputError, check_format_version
from w2s.core.image import Image
from w2s.io.atomic import PathLike, write_atomically

FORMAT = "w2s-sim-pattern"
VERSION = 2
_MAX_BYTES = 2**20
_PATTERN_KEYS = ("stripes", "cutoff", "damping")


class _EntryError(Exception):
    """A key or value of a pattern file is invalid."""


@dataclass(frozen=True)
class Stripes:
    """One angle's illumination: 1 + sum over orders m of depth cos(m (2 pi k.r + step) + phase).

    Attributes
    ----------
    kx, ky
        The first order in cycles per pixel, along columns and rows. r is 0 at the frames' centre.
    steps_rad
        The phase step of each frame.
    depths, phases_rad
        The modulation depth and phase of each order, from order 1.
    significance
        The significance of the correlation peak, in standard deviations.
    standard_error
        The standard error of the wave vector, in cycles per pixel.
    """

    kx: float
    ky: float
    steps_rad: tuple[float, ...]
    depths: tuple[float, ...]
    phases_rad: tuple[float, ...]
    significance: float
    standard_error: float

    @property
    def vector(self) -> complex:
        return complex(self.kx, self.ky)


@dataclass(frozen=True)
class Pattern:
    """The stripes of each angle, and the OTF parameters that were measured with them.

    Attributes
    ----------
    cutoff
        The detection cut-off, in cycles per pixel.
    damping
        The fitted OTF is the ideal OTF times exp(-`damping` k / `cutoff`).
    uses_stored_row_order
        `ky` refers to rows in the order of their file, as in format version 1, which was written
        before DeltaVision and MRC files were flipped on reading.
    """

    stripes: tuple[Stripes, ...]
    cutoff: float
    damping: float
    uses_stored_row_order: bool = field(default=False, repr=False, compare=False)

    def orient_for_image(self, image: Image) -> Pattern:
        """Return the pattern for the rows of `image`. Mirroring about the centre keeps phases."""
        if not (self.uses_stored_row_order and image.is_y_flipped):
            return self
        stripes = tuple(replace(angle, ky=-angle.ky) for angle in self.stripes)
        return replace(self, stripes=stripes, uses_stored_row_order=False)

    def to_record(self) -> dict[str, Any]:
        """Return the entry of a pattern file, whose version implies `uses_stored_row_order`."""
        return {key: value for key, value in asdict(self).items() if key in _PATTERN_KEYS}

    @property
    def angles(self) -> int:
        return len(self.stripes)

    @property
    def phases(self) -> int:
        return len(self.stripes[0].steps_rad)

    @property
    def orders(self) -> int:
        return len(self.stripes[0].depths)

    @property
    def wave_vectors(self) -> NDArray[np.float64]:
        """The first order's (kx, ky) at each angle, in cycles per pixel."""
        return np.array([(stripes.kx, stripes.ky) for stripes in self.stripes])

    @property
    def frequency(self) -> float:
        """The first order's mean frequency, in cycles per pixel."""
        return float(np.hypot(*self.wave_vectors.T).mean())

    @property
    def significance(self) -> float:
        """The minimum significance over the angles."""
        return min(stripes.significance for stripes in self.stripes)

    @property
    def has_three_beams(self) -> bool:
        """Whether a second order exists at a frequency low enough to have passed the objective."""
        return self.orders > 1 and 2 * self.frequency < 1.3 * self.cutoff

    @property
    def max_frequency(self) -> float:
        """The highest specimen frequency that the frames encode, in cycles per pixel."""
        return self.cutoff + self.orders * self.frequency

    @property
    def scale(self) -> int:
        """Output pixels per input pixel along each axis: 2, or more where harmonics need it."""
        if self.orders == 1 or (self.orders == 2 and self.has_three_beams):
            return 2
        return max(3, int(np.ceil(2 * self.max_frequency - 0.1)))


def save_patterns(path: PathLike, patterns: Sequence[Pattern], *, overwrite: bool = False) -> None:
    """Write one pattern per channel as JSON."""
    version = 1 if all(pattern.uses_stored_row_order for pattern in patterns) else VERSION
    channels = [pattern.to_record() for pattern in patterns]
    document = {"format": FORMAT, "version": version, "channels": channels}
    with write_atomically(path, overwrite=overwrite) as temporary:
        temporary.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def load_patterns(path: PathLike) -> tuple[Pattern, ...]:
    """Read the patterns that `save_patterns` wrote, one per channel."""
    try:
        with Path(path).open("rb") as file:
            document = json.loads(file.read(_MAX_BYTES))
        if document.get("format", FORMAT) != FORMAT:
            raise ValueError(document["format"])
        check_format_version(path, document.get("version", VERSION), VERSION)
        _check_keys(document, ("format", "version", "channels"))
        first, *others = (
            replace(_parse_pattern(entry), uses_stored_row_order=document["version"] == 1)
            for entry in document["channels"]
        )
    except _EntryError as error:
        raise InputError(f"The SIM pattern file {path} is invalid: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read the SIM pattern file {path}: {error.strerror}.") from error
    except (
        ValueError,
        AttributeError,
        TypeError,
        IndexError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(
            f"{path} is corrupt or is not a SIM pattern file. Save the pattern again from bright "
            "raw frames."
        ) from error
    return first, *others


def _parse_pattern(entry: dict[str, Any]) -> Pattern:
    _check_keys(entry, _PATTERN_KEYS)
    stripes = tuple(map(_parse_stripes, entry["stripes"]))
    pattern = Pattern(
        stripes,
        _check_range("cutoff", entry["cutoff"], 0.01, 2),
        _check_range("damping", entry["damping"], -5, 9),
    )
    counts = {(len(angle.steps_rad), len(angle.depths), len(angle.phases_rad)) for angle in stripes}
    if counts != {(pattern.phases, pattern.orders, pattern.orders)}:
        raise _EntryError(
            "each angle requires the same number of 'steps_rad', and the same number of 'depths' "
            "and 'phases_rad'"
        )
    _check_range("the number of depths", pattern.orders, 1, (pattern.phases - 1) // 2)
    _check_range("the highest frequency", pattern.max_frequency, 0, 4)
    return pattern


def _parse_stripes(entry: dict[str, Any]) -> Stripes:
    _check_keys(entry, [stripes_field.name for stripes_field in fields(Stripes)])

    def parse_list(key: str, minimum: float, maximum: float) -> tuple[float, ...]:
        if not isinstance(entry[key], list):
            raise _EntryError(f"{key} is {entry[key]!r:.40}, but must be a list")
        return tuple(_check_range(key, value, minimum, maximum) for value in entry[key])

    return Stripes(
        kx=_check_range("kx", entry["kx"], -2, 2),
        ky=_check_range("ky", entry["ky"], -2, 2),
        steps_rad=parse_list("steps_rad", -1e3, 1e3),
        depths=parse_list("depths", 1e-6, 10),
        phases_rad=parse_list("phases_rad", -1e3, 1e3),
        significance=_check_range("significance", entry["significance"], 0, 1e9),
        standard_error=_check_range("standard_error", entry["standard_error"], 0, 1),
    )


def _check_keys(entry: dict[str, Any], required_keys: Sequence[str]) -> None:
    """Name the first missing key, and its likely misspelling. Further keys are allowed."""
    other_keys = entry.keys() - set(required_keys)
    for key in required_keys:
        if key not in entry:
            matches = difflib.get_close_matches(key, other_keys, n=1, cutoff=0.5)
            hint = f"; {matches[0]!r} is not a known key" if matches else ""
            raise _EntryError(f"the key {key!r} is missing{hint}")


def _check_range(name: str, value: object, minimum: float, maximum: float) -> float:
    if not (isinstance(value, int | float) and minimum <= value <= maximum):
        raise _EntryError(
            f"{name} is {value!r:.40}, but must be a number from {minimum:g} to {maximum:g}"
        )
    return float(value)
