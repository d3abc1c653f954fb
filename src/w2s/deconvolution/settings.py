"""Chooses a channel's camera offset, regularisation and number of iterations."""

import math
from dataclasses import dataclass

import numpy as np

from w2s.estimation.channel_statistics import ChannelStatistics

_TYPICAL_READ_NOISE_ELECTRONS = 1.5
# The offset lies at most this many times the specimen's contrast below the darkest area.
_MAX_BACKGROUND_RATIO = 4.0
_MIN_PEDESTAL, _MAX_PEDESTAL = 0.003, 0.3

# The settings at these SNRs of the brightest structures; interpolated in between. They were chosen
# by PSNR on simulated stacks, where further iterations gain little for their time.
_SNRS = (2.0, 5.0, 20.0, 100.0)
_DENOISED = {
    "iterations": (11, 17, 18, 18),
    "max_gain": (8, 20, 20, 20),
    "smoothing": (0.48, 0.41, 0.41, 0.41),
}
_CLASSICAL = {
    "iterations": (5, 10, 15, 18),
    "max_gain": (3, 5, 12, 20),
    "smoothing": (0.65, 0.44, 0.41, 0.41),
}


@dataclass(frozen=True)
class ChannelSettings:
    """The settings for all tiles and time points of one channel.

    Attributes
    ----------
    offset, unit
        The value of a pixel that gets no light, and the brightest structures' height above it.
    pedestal
        The read noise's variance over the gain, as a multiple of `unit`.
    max_gain
        The limit of the preconditioner. A higher one converges faster, on noise too.
    smoothing
        The FWHM of the final Gaussian filter, as a fraction of the PSF's, laterally.
    """

    offset: float
    unit: float
    pedestal: float
    snr: float
    iterations: int
    max_gain: float
    smoothing: float


def choose_settings(
    statistics: ChannelStatistics,
    *,
    is_denoised: bool,
    offset: float | None = None,
    iterations: int | None = None,
    smoothing: float | None = None,
) -> ChannelSettings:
    """Derive from `statistics` each setting that is None."""
    noise, peak = statistics.noise, statistics.peak
    offset = estimate_offset(statistics) if offset is None else offset
    peak_std = noise.compute_variance(peak) ** 0.5
    unit = max(peak - offset, peak_std) or abs(offset) or 1.0
    snr = min((peak - statistics.background) / peak_std, _SNRS[-1]) if peak_std else _SNRS[-1]
    pedestal = noise.compute_variance(offset) / (noise.gain * unit + 1e-300)
    values = {
        name: float(np.interp(math.log(max(snr, 1)), np.log(_SNRS), column))
        for name, column in (_DENOISED if is_denoised else _CLASSICAL).items()
    }
    return ChannelSettings(
        offset=float(offset),
        unit=float(unit),
        pedestal=float(np.clip(pedestal, _MIN_PEDESTAL, _MAX_PEDESTAL)),
        snr=float(snr),
        iterations=iterations or round(values["iterations"]),
        max_gain=values["max_gain"],
        smoothing=values["smoothing"] if smoothing is None else smoothing,
    )


def estimate_offset(statistics: ChannelStatistics) -> float:
    """Extrapolate the noise to the level where only read noise is left.

    In a widefield stack, even the darkest area holds out-of-focus light, as its shot noise shows.
    """
    noise, background = statistics.noise, statistics.background
    variance = noise.compute_variance(background)
    contrast = statistics.peak - background - 4 * variance**0.5
    if not noise.gain or contrast <= 0:
        return background
    light = variance / noise.gain - noise.gain * _TYPICAL_READ_NOISE_ELECTRONS**2
    if light <= 0:
        return background
    light *= light / (light + noise.gain)  # up to a photon may be a higher read noise instead
    return background - min(light, _MAX_BACKGROUND_RATIO * contrast)
