"""The bounded, fixed sample of a channel's pixels that its noise and brightness are measured on.

It depends on the channel's sizes and values alone: not on axis order, tiles, threads or workers.
"""

from collections.abc import Iterator
from math import prod

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import split_slice
from w2s.core.image import Image, get_stack_sizes, read_plane
from w2s.estimation.noise_fit import measure_peak_level

CROP_SIDE_PX = 512
MIDDLE_CROP_COUNT = 16
SPREAD_CROP_COUNT = 16
SAMPLE_CROP_COUNT = 6
ADDITIONAL_CROP_COUNT = 48
PLANE_CROP_COUNT = 4  # along each of Y and X
_MAX_CROP_MULTIPLIER = 4
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


def sample_channel(
    image: Image, channel: tuple[int, int] = (0, 0), pattern: Float32Array | None = None
) -> list[Float32Array]:
    """Crops (Y, X) of the `channel` index along (C, S), minus the camera's fixed `pattern`.

    It reads the middle plane, where a stack is in focus, and crops spread over all the others.
    Of these it keeps the brightest, which contain the specimen, and some that are typical.
    """
    sizes = image.sizes
    *stack, rows, columns = _count_crops(image)
    multiplier = min(max(CROP_SIDE_PX**2 // (sizes["Y"] * sizes["X"]), 1), _MAX_CROP_MULTIPLIER)
    crops = list(
        _read_crops(image, channel, pattern, _select_crop_indices(stack, rows, columns, multiplier))
    )
    return _select_brightest_and_typical(crops, SAMPLE_CROP_COUNT * multiplier)


def iterate_additional_crops(
    image: Image, channel: tuple[int, int], pattern: Float32Array | None
) -> Iterator[Float32Array]:
    """More crops of a channel that is larger than its sample, read lazily."""
    counts = _count_crops(image)
    if prod(counts) > SAMPLE_CROP_COUNT:
        yield from _read_crops(
            image, channel, pattern, select_spread_indices(counts, ADDITIONAL_CROP_COUNT)
        )


def select_plane_spans(size: int) -> list[slice]:
    """Select the spans of a Y or X axis on which a single plane is measured: all of a short one."""
    if size <= PLANE_CROP_COUNT * CROP_SIDE_PX:
        return [slice(0, size)]
    starts = (
        index * (size - CROP_SIDE_PX) // (PLANE_CROP_COUNT - 1) for index in range(PLANE_CROP_COUNT)
    )
    return [slice(start, start + CROP_SIDE_PX) for start in starts]


def subtract_fixed_pattern(planes: Float32Array, pattern: Float32Array) -> Float32Array:
    """Subtract a camera's fixed pattern, except from zeros, which are padding or clipped."""
    return np.where(planes == 0, planes, planes - pattern)


def _count_crops(image: Image) -> tuple[int, ...]:
    """The sizes of the stacked axes, then the number of crops along Y and X."""
    sizes = image.sizes
    stack = [sizes[axis] for axis in sorted(get_stack_sizes(image))]
    return (*stack, *(-(-sizes[axis] // CROP_SIDE_PX) for axis in "YX"))


def _read_crops(
    image: Image,
    channel: tuple[int, int],
    pattern: Float32Array | None,
    crop_indices: list[tuple[int, ...]],
) -> Iterator[Float32Array]:
    stacked = sorted(get_stack_sizes(image))
    rows, columns = (split_slice(slice(0, image.sizes[axis]), CROP_SIDE_PX) for axis in "YX")
    for *plane, row, column in crop_indices:
        plane_index = dict(zip(["C", "S", *stacked], [*channel, *plane], strict=True))
        selection: dict[str, int | slice] = {**plane_index, "Y": rows[row], "X": columns[column]}
        crop = read_plane(image, selection)
        if pattern is not None:
            crop = subtract_fixed_pattern(crop, pattern[rows[row], columns[column]])
        yield crop


def _select_crop_indices(
    stack: list[int], rows: int, columns: int, multiplier: int
) -> list[tuple[int, ...]]:
    """The crops to read, each as (*plane index, crop's row, crop's column)."""
    shape = (*stack, rows, columns)
    if (
        prod(shape) <= (MIDDLE_CROP_COUNT + SPREAD_CROP_COUNT) * multiplier
        and prod(stack) <= SPREAD_CROP_COUNT * multiplier
    ):
        return list(np.ndindex(shape))
    middle = tuple(size // 2 for size in stack)
    crop_indices = [
        (*middle, *crop) for crop in select_spread_indices((rows, columns), MIDDLE_CROP_COUNT)
    ]
    # An even number of planes has two middles.
    crop_indices.append(tuple((size - 1) // 2 for size in shape))
    return sorted(
        {*crop_indices, *select_spread_indices(shape, SPREAD_CROP_COUNT * multiplier, shift=0.25)}
    )


def select_spread_indices(
    shape: tuple[int, ...], count: int, shift: float = 0.5
) -> list[tuple[int, ...]]:
    """Up to `count` indices: uniform along the first long axis, quasi-random along the rest."""
    if prod(shape) <= count:
        return list(np.ndindex(shape))
    if not count:
        return []
    strides = iter([1 / count, *(_INVERSE_GOLDEN_RATIO ** (1 / n) for n in range(1, len(shape)))])
    steps = [next(strides) if size > 1 else 0 for size in shape]
    return [
        tuple(int((n + shift) * step % 1 * size) for step, size in zip(steps, shape, strict=True))
        for n in range(count)
    ]


def _select_brightest_and_typical(crops: list[Float32Array], count: int) -> list[Float32Array]:
    if len(crops) <= count:
        return crops
    ranked = sorted(range(len(crops)), key=lambda index: -measure_peak_level([crops[index]]))
    brightest = ranked[: count // 2]
    others = sorted(ranked[count // 2 :])
    typical = [
        others[index] for (index,) in select_spread_indices((len(others),), count - len(brightest))
    ]
    return [crops[index] for index in sorted(brightest + typical)]
