"""Estimates a channel's noise model, background and peak from a sample of its pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import is_

import numpy as np
from numpy.typing import ArrayLike

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError
from w2s.core.image import convert_to_float32
from w2s.estimation.block_statistics import BlockStatistics, measure_blocks
from w2s.estimation.crispness import DEFAULT_CRISPNESS, estimate_crispness
from w2s.estimation.noise_fit import (
    estimate_dark_level,
    estimate_noise_from_differences,
    fit_noise,
    measure_peak_level,
)
from w2s.estimation.noise_spots import exclude_undersampled_spots
from w2s.estimation.outliers import has_outlier_blocks, replace_outliers
from w2s.estimation.padding import Padding, choose_padding, exclude_padding
from w2s.physics.noise import NoiseModel


@dataclass(frozen=True)
class ChannelStatistics:
    """One channel's statistics, measured once so that all planes and tiles are treated alike.

    Attributes
    ----------
    background
        The mean value of a pixel where the specimen is dark.
    peak
        The value of the brightest structures, excluding hot pixels. At least `background`.
    cutoff
        The optics' cut-off in cycles per pixel, where they are known.
    crispness
        The fraction of the specimen's variance in fine detail, an input of `unet` models.
    padding
        How to recognize padding; None if constant areas are measured data.
    """

    noise: NoiseModel
    background: float
    peak: float
    cutoff: float | None = None
    crispness: float = DEFAULT_CRISPNESS
    padding: Padding | None = None


def measure_channel(
    sample: Iterable[ArrayLike],
    *,
    noise: NoiseModel | None = None,
    gain: float | None = None,
    offset: float | None = None,
    cutoff: float | None = None,
) -> ChannelStatistics:
    """Measure a channel's noise, background and peak.

    Parameters
    ----------
    sample
        Planes or crops (Y, X) of one channel, of any sizes, or an array (N, Y, X). NaN, padding,
        saturation and hot pixels are left out. Time and memory grow with it, so keep it bounded.
    noise
        Used as it is, in place of the estimate and of `gain`.
    gain
        Counts per photon, times the excess noise factor of an EMCCD or photomultiplier.
    offset
        The value of a pixel that gets no light. It becomes the background.
    """
    if gain is not None:
        NoiseModel(gain, 0.0)
    if offset is not None and not np.isfinite(offset):
        raise SettingError(f"`offset` must be finite, but is {offset}.")
    planes, fill_value, has_padding = exclude_padding(
        [convert_to_float32(plane) for plane in sample]
    )
    blocks = measure_blocks(planes)
    estimate, dark = _estimate_noise(planes, blocks, noise, gain, offset)
    dark_std = estimate.compute_variance(dark) ** 0.5
    # Few cameras have a gain above their dark noise, so the search is rarely needed.
    if noise is None and gain is None and estimate.gain > dark_std:
        masked = exclude_undersampled_spots(planes, dark, dark_std)
        if masked and (remaining := measure_blocks(masked)):
            noise = estimate = fit_noise(remaining, dark, offset=offset)
    if blocks and has_outlier_blocks(blocks, estimate):
        corrected = [replace_outliers(plane, estimate, dark) for plane in planes]
        if not all(map(is_, corrected, planes, strict=True)):
            blocks = measure_blocks(corrected)
            estimate, dark = _estimate_noise(corrected, blocks, noise, gain, offset)
    noise = estimate
    background = dark if offset is None else float(offset)
    peak = max(measure_peak_level(planes), background)
    padding = None
    if fill_value is not None:
        padding = choose_padding(planes, fill_value, dark, noise.compute_variance(dark) ** 0.5)
        if has_padding:
            padding = padding or Padding(fill_value)
    return ChannelStatistics(noise, background, peak, cutoff, estimate_crispness(blocks), padding)


def _estimate_noise(
    planes: Sequence[Float32Array],
    blocks: BlockStatistics | None,
    noise: NoiseModel | None,
    gain: float | None,
    offset: float | None,
) -> tuple[NoiseModel, float]:
    """Return the noise model, which is `noise` if that is given, and the dark level."""
    if blocks:
        dark = estimate_dark_level(blocks)
        return noise or fit_noise(blocks, dark, gain=gain, offset=offset), dark
    fallback, dark = estimate_noise_from_differences(planes, gain=gain)
    return noise or fallback, dark
