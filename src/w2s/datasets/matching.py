"""Matches an item's target to its input in position and intensity (the paper's eq. 2 to 4)."""

from dataclasses import replace

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.resampling import bin_pixels
from w2s.datasets.averaging import ItemPlanes
from w2s.datasets.dataset import CLEAN, LEVELS, SIM, DatasetItem
from w2s.metrics import Registration, apply_registration, fit_intensity, measure_registration

PlanesByLevel = dict[str, Float32Array]

# On W2S and BioSR, correct pairs correlate at 0.66 or more, and mismatched pairs at 0.31 or less.
MIN_CORRELATION = 0.5
MAX_SHIFT_FRACTION = 1 / 8
# Shifts are in input pixels. Below this one, the interpolation error exceeds the shift's error.
MIN_SHIFT_PX = 0.03
# Above this shift, both images are cropped to their overlap.
CROP_THRESHOLD_PX = 4.0
MAX_DRIFT_PX = 1.0


class UnusableItemError(Exception):
    """An item must be excluded. The message is the reason."""


class TargetMismatchError(UnusableItemError):
    """The target and the input show different fields of view."""


def match_target(
    item: DatasetItem, planes: ItemPlanes, *, as_published: bool
) -> tuple[DatasetItem, PlanesByLevel]:
    """Return `item` with the applied transform recorded, and the planes to store."""
    _check_values(planes.levels)
    levels = planes.levels
    if not as_published:
        if planes.half_means:
            _check_drift(*planes.half_means)
        if level_pair := get_input_and_target_levels(planes):
            item, levels = _register_target(item, levels, *level_pair)
        # The noisy levels average the first frames, which are the brightest under photobleaching.
        if CLEAN in levels and (planes.frame_count or SIM in levels):
            levels = {level: _match_level_to_clean(level, levels) for level in levels}
        item = replace(item, frames=planes.frame_count)
    # Editions without raw frames already have the paper's intensity matching.
    if (level_pair := get_input_and_target_levels(planes)) and (
        planes.frame_count or not as_published
    ):
        item, levels = _fit_target_intensity(item, levels, *level_pair)
    return replace(item, levels=tuple(level for level in LEVELS if level in levels)), levels


def get_input_and_target_levels(planes: ItemPlanes) -> tuple[str, str] | None:
    """Return the least noisy input level and the target level, or None if they share frames."""
    *input_levels, target_level = (level for level in LEVELS if level in planes.levels)
    is_independent = target_level == SIM or (target_level == CLEAN and not planes.frame_count)
    return (input_levels[-1], target_level) if input_levels and is_independent else None


def shows_same_field(registration: Registration, shape: tuple[int, ...]) -> bool:
    is_shift_in_range = np.all(np.abs(registration.shift) <= MAX_SHIFT_FRACTION * np.array(shape))
    return bool(is_shift_in_range) and registration.correlation >= MIN_CORRELATION


def _check_values(levels: PlanesByLevel) -> None:
    for level, plane in levels.items():
        if not np.isfinite(plane).all():
            raise UnusableItemError(f"its {level} image has NaN or infinite pixels")
        if not np.ptp(plane):
            raise UnusableItemError(f"its {level} image has a constant intensity")


def _check_drift(first_half_mean: Float32Array, second_half_mean: Float32Array) -> None:
    registration = measure_registration(second_half_mean, first_half_mean)
    drift = float(np.hypot(*registration.shift))
    if registration.correlation < MIN_CORRELATION:
        raise UnusableItemError("its frames do not show the same field of view")
    if drift > MAX_DRIFT_PX:
        raise UnusableItemError(f"it drifts by {drift:.1f} pixels between the halves of its burst")


def _register_target(
    item: DatasetItem, levels: PlanesByLevel, input_level: str, target_level: str
) -> tuple[DatasetItem, PlanesByLevel]:
    registration, shape = (
        measure_registration(levels[target_level], levels[input_level]),
        levels[input_level].shape,
    )
    if not shows_same_field(registration, shape):
        raise TargetMismatchError(
            f"its target does not match the input (maximum correlation "
            f"{registration.correlation:.2f}, at a shift of "
            f"{np.hypot(*registration.shift):.0f} pixels)"
        )
    item = replace(item, correlation=round(registration.correlation, 3))
    if np.abs(registration.shift).max() < MIN_SHIFT_PX:
        return item, levels
    levels = levels | {target_level: apply_registration(levels[target_level], registration)}
    if np.abs(registration.shift).max() > CROP_THRESHOLD_PX:
        levels = {
            level: _crop_to_overlap(plane, registration.shift, shape)
            for level, plane in levels.items()
        }
    return replace(item, shift=registration.shift), levels


def _crop_to_overlap(
    plane: Float32Array, shift: tuple[float, float], shape: tuple[int, ...]
) -> Float32Array:
    scale = len(plane) // shape[0]
    rows, columns = (
        slice(scale * max(int(np.ceil(offset)), 0), scale * min(int(size + offset), size))
        for offset, size in zip(shift, shape, strict=True)
    )
    return plane[rows, columns]


def _match_level_to_clean(level: str, levels: PlanesByLevel) -> Float32Array:
    if level in (CLEAN, SIM):
        return levels[level]
    # With `clean` as the regressor, the level's noise does not bias the gain.
    gain, offset = fit_intensity(levels[CLEAN], levels[level])
    if gain <= 0:
        raise UnusableItemError(f"its {level} image does not correlate with its clean image")
    return (levels[level] - offset) / gain


def _fit_target_intensity(
    item: DatasetItem, levels: PlanesByLevel, input_level: str, target_level: str
) -> tuple[DatasetItem, PlanesByLevel]:
    scale = len(levels[target_level]) // len(levels[input_level])
    gain, offset = fit_intensity(bin_pixels(levels[target_level], scale), levels[input_level])
    if gain <= 0:
        raise TargetMismatchError("its target has inverted contrast")
    matched_target = gain * levels[target_level] + offset
    return replace(item, gain=gain, offset=offset), levels | {target_level: matched_target}
