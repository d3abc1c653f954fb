"""The `Image` record: pixels with their axes and calibration."""

import string
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError

PER_CHANNEL_FIELDS = (
    "channel_names",
    "wavelengths_nm",
    "transmitted",
    "channel_colours",
    "display_ranges",
    "pinholes_au",
)
_TO_UPPERCASE = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_VALID_LETTERS = frozenset(string.ascii_uppercase + "λΛ")


class PixelArray(Protocol):
    """A NumPy array, or a lazy array that reads only what integers and slices select."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, key: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Image:
    """Pixels with their axes and calibration. A value that the file lacks is None.

    Attributes
    ----------
    data
        The pixels, lazy when they come from a file; `numpy.asarray` loads them.
    axes
        A letter per dimension: T time, Z depth, C channel, Y rows, X columns, S colour samples,
        R stage position, λ emission wavelength, Λ excitation wavelength, or any other capital.
    pixel_size_um
        The pixel width as recorded, which may be a sensor pitch or a print resolution.
    channel_names
        One per index of C, or a single one if there is no C axis. The same applies to
        `wavelengths_nm` (emission) and `transmitted` (brightfield, phase contrast or DIC).
    provenance
        The method and settings that produced the image. It is saved with the image, as JSON.
    pixel_aspect
        Pixel height divided by pixel width.
    position_um
        The stage position, (x, y).
    alpha_samples
        The indices along S that hold opacity. They are not processed unless requested.
    channel_colours, display_ranges
        Per channel, the 8-bit (red, green, blue) and the (low, high) values that a viewer shows.
    plane_labels
        ImageJ's slice labels, one per plane in the order of `axes`.
    description
        The acquisition notes.
    well, field_index
        The well of a plate, such as "B03", and the index of the field of view within it.
    immersion_index
        The refractive index of the objective's immersion medium.
    pinholes_au
        Per channel, the diameter of the confocal pinhole in Airy units; None for widefield.
    stage_positions_um, stage_wells
        The stage position and the well of each index of R.
    z_position_um
        The z coordinate of the first plane.
    is_y_flipped
        The file stores its rows from the bottom up, and `data` has them from the top down.
    """

    data: PixelArray
    axes: str
    pixel_size_um: float | None = None
    z_step_um: float | None = None
    frame_interval_s: float | None = None
    channel_names: tuple[str, ...] | None = None
    na: float | None = None
    wavelengths_nm: tuple[float | None, ...] | None = None
    name: str | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)
    pixel_aspect: float = 1.0
    transmitted: tuple[bool, ...] | None = None
    position_um: tuple[float, float] | None = None
    alpha_samples: tuple[int, ...] = ()
    channel_colours: tuple[tuple[int, int, int] | None, ...] | None = None
    display_ranges: tuple[tuple[float, float] | None, ...] | None = None
    plane_labels: tuple[str, ...] | None = None
    description: str | None = None
    well: str | None = None
    field_index: int | None = None
    immersion_index: float | None = None
    pinholes_au: tuple[float | None, ...] | None = None
    stage_positions_um: tuple[tuple[float, float], ...] | None = None
    is_y_flipped: bool = False
    z_position_um: float | None = None
    stage_wells: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", validate_axes(self.axes, self.data.shape))
        if "S" not in self.axes:
            object.__setattr__(self, "alpha_samples", ())
        elif not all(0 <= index < self.sizes["S"] for index in self.alpha_samples):
            raise SettingError(
                f"`alpha_samples={self.alpha_samples}` is out of range: axis S has length "
                f"{self.sizes['S']}."
            )
        channel_count = self.sizes.get("C", 1)
        for name in PER_CHANNEL_FIELDS:
            values = getattr(self, name)
            if values is not None and len(values) != channel_count:
                raise SettingError(
                    f"`{name}` has {len(values)} values, but an image with axes {self.axes} and "
                    f"shape {self.data.shape} requires {channel_count}, one per channel."
                )

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each axis, in order."""
        return dict(zip(self.axes, self.data.shape, strict=True))

    def with_axes(self, axes: str) -> Image:
        """Rename the axes. Per-channel metadata is cleared if the C axis moves."""
        axes = validate_axes(axes, self.data.shape)
        alpha_samples = self.alpha_samples if axes.find("S") == self.axes.find("S") else ()
        cleared_fields: dict[str, Any] = {}
        if axes.find("C") != self.axes.find("C"):
            cleared_fields = dict.fromkeys(PER_CHANNEL_FIELDS)
        return replace(self, axes=axes, alpha_samples=alpha_samples, **cleared_fields)


def validate_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Return `axes` in upper case, or raise `SettingError` if they do not fit `shape`."""
    letters = axes.translate(_TO_UPPERCASE)
    if not _VALID_LETTERS.issuperset(letters):
        raise SettingError(f"`axes` is {axes!r}, but must contain only letters, as in TZCYX.")
    if len(set(letters)) != len(letters):
        raise SettingError(f"`axes` is {axes!r}, but each letter may occur only once.")
    if "Y" not in letters or "X" not in letters:
        raise SettingError(f"`axes` is {axes!r}, but must include Y (rows) and X (columns).")
    if len(letters) != len(shape):
        raise SettingError(
            f"`axes` is {axes!r}, with {len(letters)} dimensions, but the image has {len(shape)}: "
            f"its shape is {tuple(shape)}."
        )
    return letters


def assign_axis_letters(axes: str) -> str:
    """Assign a letter to each unnamed axis (Q or I): Z first, as ImageJ does, then T, then C.

    >>> assign_axis_letters("QYX"), assign_axis_letters("QQYX"), assign_axis_letters("QQQYX")
    ('ZYX', 'TZYX', 'TZCYX')
    """
    unnamed_count = sum(letter in "QI" for letter in axes)
    unused_letters = [letter for letter in "ZTCBDFGJKNOUVW" if letter not in axes][:unnamed_count]
    letters = iter(sorted(unused_letters, key="TZC".find))
    return "".join(next(letters, "Q") if letter in "QI" else letter for letter in axes)


def get_stack_sizes(image: Image) -> dict[str, int]:
    """Return the length of each axis other than C, S, Y and X, in order."""
    return {letter: size for letter, size in image.sizes.items() if letter not in "CSYX"}


def get_sample_names(image: Image) -> tuple[str, ...] | None:
    """Name each index of S, or return None unless the samples are RGB or include alpha."""
    sample_count = image.sizes.get("S", 1)
    intensity_count = sample_count - len(image.alpha_samples)
    if intensity_count == 3:
        names = iter(("red", "green", "blue"))
    elif image.alpha_samples:
        names = iter(f"sample {index}" for index in range(intensity_count))
    else:
        return None
    return tuple("alpha" if s in image.alpha_samples else next(names) for s in range(sample_count))


def read_plane(image: Image, indices: Mapping[str, int | slice]) -> Float32Array:
    """Read one (Y, X) plane at `indices`, which default to 0. Slices of Y and X crop it."""
    key = tuple(indices.get(letter, slice(None) if letter in "YX" else 0) for letter in image.axes)
    plane = convert_to_float32(image.data[key])
    return plane if image.axes.index("Y") < image.axes.index("X") else plane.T


def convert_to_float32(pixels: object) -> Float32Array:
    """Convert `pixels` to native float32. Values beyond its range become infinite."""
    with np.errstate(over="ignore"):
        return np.asarray(pixels).astype(np.float32, copy=False)


def get_central_slice(size: int, max_length: int) -> slice:
    """Return the central `max_length` indices of an axis, or all if `size` is smaller."""
    return slice(max(size - max_length, 0) // 2, min((size + max_length) // 2, size))


def select_evenly_spaced_indices(size: int, max_count: int) -> list[int]:
    """Return up to `max_count` indices from 0 to `size - 1`."""
    return [round(position) for position in np.linspace(0, size - 1, min(size, max_count))]
