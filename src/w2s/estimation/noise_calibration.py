"""A camera's noise from repeated frames of a static specimen.

The difference between consecutive frames is noise, regardless of the specimen's texture and of any
spatial correlation.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.estimation.block_statistics import (
    BLOCK_SIDE_PX,
    BlockStatistics,
    compute_quantile,
    extract_blocks,
    find_valid_blocks,
    select_blocks,
)
from w2s.estimation.noise_fit import DARK_FRACTION, fit_noise
from w2s.physics.noise import NoiseModel


def estimate_noise_from_frames(frames: Iterable[Float32Array]) -> NoiseModel:
    """Regress the variance over time on the mean over time, reading one frame (Y, X) at a time."""
    mean, variance = _compute_temporal_moments(frames)
    if (
        min(mean.shape) < BLOCK_SIDE_PX
        or not (is_valid := find_valid_blocks(extract_blocks(mean))).any()
    ):
        raise InputError(
            f"The frames contain no {BLOCK_SIDE_PX}x{BLOCK_SIDE_PX} block of pixels "
            "that is free of NaN and saturation."
        )
    level, energy = (
        select_blocks(extract_blocks(plane), is_valid).mean(axis=0, dtype=np.float64)
        for plane in (mean, variance)
    )
    zeros = np.zeros_like(level)
    blocks = BlockStatistics(
        level, zeros, zeros, zeros, energy, np.stack([level, level]), has_spike=zeros > 0
    )
    return fit_noise(blocks, compute_quantile(level, DARK_FRACTION))


def _compute_temporal_moments(frames: Iterable[Float32Array]) -> tuple[Float32Array, Float32Array]:
    """Each pixel's mean and variance. The mean is NaN where the pixel was ever saturated."""
    count, means, squares, maxima = 0, np.zeros(()), np.zeros(()), np.full((), -np.inf)
    for before, after in pairwise(np.where(np.isfinite(frame), frame, np.nan) for frame in frames):
        mean = np.add(before, after, dtype=np.float64) / 2
        count, means = count + 1, means + mean
        squares = squares + _remove_flicker(after - before, mean) ** 2 / 2
        maxima = np.fmax(maxima, np.fmax(before, after))
    if not count:
        raise InputError("Calibration requires 2 or more frames of one field, but got 1.")
    saturated = maxima == maxima.max()
    if saturated.mean() < 0.5:
        means[saturated] = np.nan
    return (means / count).astype(np.float32), (squares / count).astype(np.float32)


def _remove_flicker(difference: Float32Array, mean: np.ndarray) -> np.ndarray:
    """Subtract the part of a frame `difference` that lamp flicker or bleaching explains."""
    is_informative = np.abs(difference) > 0  # excludes NaN, padding and saturation
    count = np.maximum(is_informative.sum(), 1)
    centred = mean - np.sum(mean, where=is_informative) / count
    relative_change = np.sum(difference * centred, where=is_informative) / (
        np.sum(centred * centred, where=is_informative) or 1
    )
    corrected: np.ndarray = (
        difference - relative_change * centred - np.sum(difference, where=is_informative) / count
    )
    return corrected
