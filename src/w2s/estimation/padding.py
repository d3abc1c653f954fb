"""Distinguishes the constant fill value of stitching or deskewing from measured zeros.

Measured intensity approaches zero gradually, and zeros are frequent next to a constant area.
Padding ends in a step to ordinary noisy data.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from w2s.core.array_types import BoolArray, Float32Array, Float64Array
from w2s.estimation.block_statistics import compute_quantile

MAX_PADDING_SIDE_PX = 8
"""A constant square with this side, or a line with as many pixels, is too large to be noise."""

_PROFILE_LENGTH = 10  # pixels of data that are read perpendicular to an edge
_MAX_FILL_FRACTION = 0.65  # of those pixels, that may equal the fill value at a step
_MIN_STEP_RATIO = 0.7  # of the mean profile's minimum to its maximum
_MIN_STEP_HEIGHT = 4.0  # in differences between adjacent pixels, of a step that needs no other test
_MAX_PARTIAL_RATIO = 0.9  # of the first pixel to the second, where padding was resampled
_Z_SCORE_THRESHOLD = 7.0  # of an area's mean below the background


class Padding(NamedTuple):
    """Pixels equal to `value` are padding in squares of `side`, or in lines of `side` squared."""

    value: float
    side: int = MAX_PADDING_SIDE_PX

    def find_mask(self, planes: Float32Array) -> BoolArray:
        """Mark the padding in an array whose last axes are Y and X."""
        mask: BoolArray = planes == np.float32(self.value)
        length = self.side**2
        if self.side == 1 or not mask.any():
            return mask
        shapes = (self.side, self.side), (1, length), (length, 1)
        opened: BoolArray = np.logical_or.reduce([_open_mask(mask, shape) for shape in shapes])
        return opened


def exclude_padding(
    planes: Sequence[Float32Array],
) -> tuple[list[Float32Array], float | None, bool]:
    """Replace padding by NaN, with its one-pixel rim if that was interpolated with it.

    Returns the planes, the fill value, and whether padding was found. The fill value is zero or
    the minimum of `planes`. It is zero if no area is constant, since `planes` are only a sample,
    and None if the constant areas are measured data.
    """
    minimum = min((np.fmin.reduce(plane, axis=None, initial=np.inf) for plane in planes), default=0)
    for value in dict.fromkeys((0.0, float(minimum))):
        if (
            value < minimum
            or np.isinf(value)
            or _count_value(planes, value) < MAX_PADDING_SIDE_PX**2
        ):
            continue
        masks = [Padding(value).find_mask(plane) for plane in planes]
        if not any(mask.any() for mask in masks):
            continue
        profiles = np.concatenate(list(map(_read_edge_profiles, planes, masks, strict=True)))
        profiles = profiles[np.isfinite(profiles).all(axis=1)].astype(np.float64) - value
        if not profiles.size:
            # Planes that are constant throughout are padding if no other plane has that value.
            others = [plane for plane, mask in zip(planes, masks, strict=True) if not mask.all()]
            if not others or any(plane.min() <= value for plane in others):
                return list(planes), None, False
        elif not _is_step(profiles[:, 1:]):
            return list(planes), None, False
        elif profiles[:, 0].sum() < _MAX_PARTIAL_RATIO * profiles[:, 1].sum():
            masks = list(map(dilate_mask, masks))
        pairs = zip(planes, masks, strict=True)
        return [np.where(mask, np.float32(np.nan), plane) for plane, mask in pairs], value, True
    return list(planes), 0.0, False


def choose_padding(
    planes: Sequence[Float32Array], value: float, background: float, noise_std: float
) -> Padding | None:
    """Choose the smallest area at `value` that the data in `planes` cannot explain, if any."""
    depth = background - value
    if not (noise_std > 0 and depth * MAX_PADDING_SIDE_PX > _Z_SCORE_THRESHOLD * noise_std):
        return None
    # A dark spot can be too small to lower the background, but it also has values near `value`.
    if fill_count := _count_value(planes, value):
        midpoint = np.float64(value + depth / 2)
        dark_count = sum(np.count_nonzero(plane < midpoint) for plane in planes) - fill_count
        if 4 * dark_count > fill_count:
            return Padding(value)
    return Padding(value, ceil(_Z_SCORE_THRESHOLD * noise_std / depth))


def _count_value(planes: Sequence[Float32Array], value: float) -> int:
    return sum(int(np.count_nonzero(plane == np.float32(value))) for plane in planes)


def dilate_mask(mask: BoolArray) -> BoolArray:
    """Dilate the last two axes with a 3x3 square."""
    dilated = mask.copy()
    for view in (dilated, dilated.swapaxes(-1, -2)):
        view[..., 1:] |= view[..., :-1]
        view[..., :-1] |= view[..., 1:]
    return dilated


def _open_mask(mask: BoolArray, shape: tuple[int, int]) -> BoolArray:
    """Keep the pixels that lie in a true rectangle of `shape`: a morphological opening."""
    opened = mask.copy()
    views = opened.swapaxes(-1, -2), opened
    shifts = [
        (view, min(2**power, length - 2**power))
        for view, length in zip(views, shape, strict=True)
        for power in range((length - 1).bit_length())
    ]
    for view, shift in shifts:
        view[..., :-shift] &= view[..., shift:]
        view[..., -shift:] = False
    if opened.any():
        for view, shift in shifts:
            view[..., shift:] |= view[..., :-shift]
    return opened


def _is_step(profiles: Float64Array) -> bool:
    """Test whether `profiles` above the fill value show noisy data at its full intensity."""
    magnitudes = np.abs(profiles)
    variation = compute_quantile(np.abs(np.diff(profiles)).ravel(), 0.5)
    if compute_quantile(magnitudes[:, 0], 0.1) > _MIN_STEP_HEIGHT * variation > 0:
        return True
    if 2 * np.count_nonzero(np.ptp(profiles, axis=1)) <= len(profiles):
        return False
    if np.mean(profiles == 0) > _MAX_FILL_FRACTION:
        return False
    # Each profile is normalized, so that a few bright ones do not decide.
    magnitudes = magnitudes[profiles.any(axis=1)]
    means = (magnitudes / magnitudes.sum(axis=1, keepdims=True)).mean(axis=0)
    return bool(means.min() > _MIN_STEP_RATIO * means.max())


def _read_edge_profiles(plane: Float32Array, mask: BoolArray) -> Float32Array:
    """Read the pixels that follow each edge of `mask` along Y or X, as (edge, distance)."""
    profiles = []
    for values, is_masked in ((plane, mask), (plane.T, mask.T)):
        for step in (1, -1):
            directed = is_masked[:, ::step]
            starts = directed[:, :-_PROFILE_LENGTH]
            rows, columns = np.nonzero(starts & ~directed[:, 1 : 1 + starts.shape[1]])
            columns = columns[:, None] + np.arange(1, _PROFILE_LENGTH + 1)
            profiles.append(values[:, ::step][rows[:, None], columns])
    return np.concatenate(profiles)
