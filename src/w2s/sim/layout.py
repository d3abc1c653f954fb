"""The mapping from the planes of an image to raw SIM frames."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError, SettingError
from w2s.core.image import Image

MOSAIC = "mosaic"
MIN_SIDE_PX = 32
MAX_STACK_PIXELS = 2**30
"""The limit for the frames that are reconstructed together, which are held in memory."""

StackIndex = tuple[int, ...]
"""An index along `FrameLayout.outer_axes`."""


@dataclass(frozen=True, eq=False)
class FrameLayout:
    """The arrangement of raw SIM frames in an image.

    Attributes
    ----------
    frame_axes
        The image axes along which the frames of one stack lie.
    order
        The order of angle, z and phase along `frame_axes`, slowest first. With "mosaic", each plane
        is a grid with one row of tiles per angle and one column per phase.
    depth_axis
        The axis that the z of `order` stands for: "Z", or "T" in a flat time series.
    """

    image: Image
    frame_axes: str
    angles: int
    phases: int
    order: str
    depth_axis: str = "Z"

    @property
    def frame_count(self) -> int:
        return math.prod(self.image.sizes[axis] for axis in self.frame_axes)

    @property
    def depth(self) -> int:
        return (
            self.frame_count
            if self.order == MOSAIC
            else self.frame_count // (self.angles * self.phases)
        )

    @property
    def order_name(self) -> str:
        """`order`, without z if there is only one plane."""
        return self.order if self.depth > 1 else self.order.replace("z", "")

    @property
    def plane_shape(self) -> tuple[int, int]:
        rows, columns = self.image.sizes["Y"], self.image.sizes["X"]
        if self.order == MOSAIC:
            return rows // self.angles, columns // self.phases
        return rows, columns

    @property
    def outer_axes(self) -> str:
        """The axes that index whole stacks, such as T and C."""
        return "".join(axis for axis in self.image.axes if axis not in self.frame_axes + "YX")

    @property
    def outer_shape(self) -> tuple[int, ...]:
        return tuple(self.image.sizes[axis] for axis in self.outer_axes)

    @property
    def frame_numbers(self) -> NDArray[np.intp]:
        """The flat index along `frame_axes` of each frame, with shape (angle, phase, z)."""
        if self.order == MOSAIC:
            return np.broadcast_to(np.arange(self.depth), (self.angles, self.phases, self.depth))
        sizes = {"a": self.angles, "p": self.phases, "z": self.depth}
        numbers = np.arange(self.frame_count).reshape([sizes[letter] for letter in self.order])
        return numbers.transpose([self.order.index(letter) for letter in "apz"])

    def read_stack(self, index: StackIndex, planes: range | None = None) -> Float32Array:
        """Read the frames (angle, phase, z, y, x) at `index`, for all `planes` by default."""
        numbers = self.frame_numbers if planes is None else self.frame_numbers[..., planes]
        rows, columns = self.plane_shape
        if numbers.size * rows * columns > MAX_STACK_PIXELS:
            raise InputError(
                f"{numbers.size} frames of {rows} x {columns} pixels exceed the limit of "
                f"{MAX_STACK_PIXELS:,} pixels per SIM stack. Crop the stack, or split it along z."
            )
        stack = np.empty((*numbers.shape, rows, columns), np.float32)
        if self.order == MOSAIC:
            for z, number in enumerate(numbers[0, 0]):
                tiles = self.read_frame(index, number).reshape(
                    self.angles, rows, self.phases, columns
                )
                stack[:, :, z] = tiles.swapaxes(1, 2)
        else:
            for frame_index, number in np.ndenumerate(numbers):
                stack[frame_index] = self.read_frame(index, number)
        return stack

    def read_frame(self, index: StackIndex, number: int | np.intp) -> NDArray[np.generic]:
        """Read the plane (y, x) at flat index `number` along `frame_axes`."""
        frame_index = np.unravel_index(
            number, [self.image.sizes[axis] for axis in self.frame_axes] or 1
        )
        axis_indices = dict(
            zip(self.outer_axes + self.frame_axes, (*index, *map(int, frame_index)), strict=False)
        )
        axes = self.image.axes
        key = tuple(axis_indices.get(axis, slice(None)) for axis in axes)
        plane = np.asarray(self.image.data[key])
        return plane if axes.index("Y") < axes.index("X") else plane.T

    def iterate_alternatives(self) -> Iterator[FrameLayout]:
        """Yield the other distinct layouts of the same frames, most probable first."""
        if self.order == MOSAIC:
            return
        frames_per_plane = self.angles * self.phases
        counts = [(self.angles, self.phases), (3, 5), (3, 3)]
        counts += [
            (n, frames_per_plane // n)
            for n in range(2, frames_per_plane // 3 + 1)
            if frames_per_plane % n == 0
        ]
        seen_numbers = [self.frame_numbers]
        for angles, phases in dict.fromkeys(counts):
            for order in map("".join, permutations("azp")):
                if self.frame_count % (angles * phases) == 0:
                    alternative = replace(self, angles=angles, phases=phases, order=order)
                    if not any(
                        np.array_equal(alternative.frame_numbers, numbers)
                        for numbers in seen_numbers
                    ):
                        seen_numbers.append(alternative.frame_numbers)
                        yield alternative


def parse_frame_order(text: str) -> str:
    """Normalise `text`, such as "angle, z, phase" to "azp". An omitted z is the slowest axis."""
    words = re.findall("[a-z]+", text.lower())
    if words == [MOSAIC]:
        return MOSAIC
    names = {"angle": "a", "angles": "a", "phase": "p", "phases": "p"}
    order = "".join(names.get(word, word) for word in words)
    order = order if "z" in order else "z" + order
    if sorted(order) != sorted("azp"):
        raise SettingError(
            f"`frame_order` is {text!r}. It must list a (angle), z and p (phase), slowest first, "
            "such as 'azp' or 'pa', or be 'mosaic'."
        )
    return order


def reorder_frames(image: Image, angles: int, phases: int, order: str) -> Image:
    """Convert `image` (..., Z, Y, X) from the frame order "azp" to `order`."""
    *outer, _, rows, columns = image.data.shape
    frames = np.asarray(image.data).reshape(*outer, angles, -1, phases, rows, columns)
    if order == MOSAIC:
        tiles = np.einsum("...azpyx->...zaypx", frames)
        return replace(image, data=tiles.reshape(*outer, -1, angles * rows, phases * columns))
    return replace(
        image, data=np.einsum(f"...azpyx->...{order}yx", frames).reshape(image.data.shape)
    )


def find_frame_layout(
    image: Image, angles: int | None, phases: int | None, order: str | None
) -> FrameLayout:
    """Locate the frames along Z or unnamed axes, otherwise along T or C, otherwise in a mosaic."""
    sizes = image.sizes
    if image.data.dtype.kind not in "buif" or 0 in sizes.values():
        raise InputError(
            f"SIM requires real-valued, non-empty frames, but the image is {image.data.dtype} with "
            f"shape {image.data.shape}."
        )
    angles, phases = angles or sizes.get("A"), phases or sizes.get("P")
    counts = dict.fromkeys((angles or a, phases or p) for a, p in [(3, 5), (3, 3)])
    if not (angles or phases):
        counts[5, 5] = None
    angles = angles or 3
    base_axes = {axis for axis in image.axes if axis not in "TCSRλΛYX"}
    axis_candidates = [
        "".join(axis for axis in image.axes if axis in base_axes or axis in extra_axes)
        for extra_axes in ("", "T", "C", "TC")
    ]
    layouts = [
        _build_stack_layout(image, axes, *count_pair, order)
        for axes in axis_candidates
        for count_pair in counts
        if order != MOSAIC
    ]
    candidates = [
        layout for layout in layouts if layout.frame_count % (layout.angles * layout.phases) == 0
    ]
    if order in (None, MOSAIC):
        candidates += _list_mosaic_layouts(
            image, axis_candidates[0], angles, phases, require_square=order is None
        )
    if not candidates:
        raise InputError(_describe_count_mismatch(image, axis_candidates, angles, phases, order))
    if min(candidates[0].plane_shape) < MIN_SIDE_PX:
        rows, columns = candidates[0].plane_shape
        raise InputError(
            f"The frames have {rows} x {columns} pixels; SIM requires at least {MIN_SIDE_PX} x "
            f"{MIN_SIDE_PX}."
        )
    return candidates[0]


def _build_stack_layout(
    image: Image, axes: str, angles: int, phases: int, order: str | None
) -> FrameLayout:
    if {"A", "P"} <= set(axes) and not order:
        order = parse_frame_order("".join(axis for axis in axes if axis in "AZP"))
    if "T" in axes and "Z" not in axes:
        return FrameLayout(image, axes, angles, phases, order or "zap", "T")
    return FrameLayout(image, axes, angles, phases, order or "azp")


def _list_mosaic_layouts(
    image: Image, axes: str, angles: int, phases: int | None, require_square: bool
) -> list[FrameLayout]:
    rows, columns = image.sizes["Y"], image.sizes["X"]
    phase_counts = [
        n for n in ([phases] if phases else [5, 3]) if not (rows % angles or columns % n)
    ]
    square_counts = [n for n in phase_counts if rows // angles == columns // n]
    # 14 square frames are more probably a stack with one frame missing than 14 mosaics of 3 x 3.
    if require_square and rows == columns and math.prod(image.sizes[axis] for axis in axes) > 1:
        return []
    return [
        FrameLayout(image, axes, angles, n, MOSAIC)
        for n in square_counts + ([] if require_square else phase_counts)
    ]


def _describe_count_mismatch(
    image: Image, axis_candidates: list[str], angles: int, phases: int | None, order: str | None
) -> str:
    if order == MOSAIC:
        return (
            f"A mosaic of {image.sizes['Y']} x {image.sizes['X']} pixels cannot be split into "
            f"{angles} rows and {phases or '5 or 3'} columns of tiles. Check `angles` and "
            "`phases`."
        )
    counts = [math.prod(image.sizes[axis] for axis in axes) for axes in axis_candidates]
    frame_count = next((n for n in counts if n > 1), 1)
    requirement = (
        f"{phases} phases require {angles * phases}"
        if phases
        else f"3 or 5 phases require {3 * angles} or {5 * angles}"
    )
    hint = " Seven frames suggest hexagonal SIM, which is not supported." * (frame_count == 7)
    return (
        f"The image has {frame_count} frame{'s' * (frame_count > 1)}, but {angles} angles x "
        f"{requirement}, or a multiple for several planes. Check `angles` and `phases`.{hint}"
    )
