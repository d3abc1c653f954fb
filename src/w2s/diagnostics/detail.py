"""Detects defocus and undersampling, which prevent super-resolution.

Each test requires positive evidence, so a plane that is too dim to judge passes. Estimates from the
pixels only produce warnings; `is_undersampled`, from known optics, alone selects the algorithm.
"""

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.resampling import bin_whole_blocks
from w2s.diagnostics.classifier import ClassProbabilities, predict_probabilities
from w2s.diagnostics.local_noise import compute_local_noise
from w2s.diagnostics.matched_filters import compute_filter_scores, remove_stripes
from w2s.diagnostics.spectrum import CORNER_BAND, RadialSpectrum
from w2s.estimation.block_statistics import measure_blocks
from w2s.estimation.channel_statistics import ChannelStatistics

DEFAULT_CUTOFF = 0.31
"""In cycles per pixel. The bands below suit it, and shift with the optics where they are known."""

UNDERSAMPLED_CUTOFF = 1.1
"""Known optics with a higher cut-off transmit frequencies beyond the 2x grid's Nyquist limit."""

UNDERSAMPLING_CERTAIN_PROBABILITY, UNDERSAMPLING_LIKELY_PROBABILITY = 0.9, 0.5
"""Probabilities above which undersampling is reported as certain, and as possible."""
DEFOCUS_CERTAIN_PROBABILITY, DEFOCUS_LIKELY_PROBABILITY = 0.98, 0.8
"""The thresholds for defocus. They are higher, since dim and hazy cells approach them."""

_SMALL_PLANE_PIXEL_COUNT = 100 * 100
_NYQUIST_BAND = (0.44, 0.54)
_MIN_FINE_POWER_RATIO = 1.5e-3  # the power of fine detail over that of coarse
_SHARP_SCORE = 5.7  # noise alone reaches about 5.3 in a plane
_SHARP_CONTRAST = 0.2  # a matched filter's response over the channel's peak


def is_undersampled(cutoff: float | None) -> bool:
    """Whether known optics with this `cutoff`, in cycles per pixel, rule out super-resolution."""
    return cutoff is not None and cutoff > UNDERSAMPLED_CUTOFF


def estimate_defocus_probability(
    plane: Float32Array, probabilities: ClassProbabilities, channel: ChannelStatistics
) -> float:
    """The probability that `plane` is far out of focus; 0 if any spot or line is sharp."""
    # Bin a plane that is known to be oversampled, so that it is not classified as blurred.
    step = min(round(DEFAULT_CUTOFF / (channel.cutoff or DEFAULT_CUTOFF)), min(plane.shape) // 16)
    if step > 1:
        binned = bin_whole_blocks(plane, step)
        probabilities = predict_probabilities(binned, RadialSpectrum.from_plane(binned))
    if probabilities.defocused < DEFOCUS_LIKELY_PROBABILITY or _has_sharp_feature(
        plane, channel, 0.18 * _get_frequency_scale(channel)
    ):
        return 0.0
    return probabilities.defocused


def has_fine_detail(plane: Float32Array, channel: ChannelStatistics) -> bool:
    """Whether `plane` is in focus, which overrides a defocused plane of the same channel."""
    frequency_scale = _get_frequency_scale(channel)
    return _has_fine_band(RadialSpectrum.from_plane(plane), frequency_scale) or _has_sharp_feature(
        plane, channel, 0.2 * frequency_scale
    )


def classify_plane(
    plane: Float32Array, spectrum: RadialSpectrum, channel: ChannelStatistics
) -> ClassProbabilities:
    """The class probabilities. For speed, a small, clearly valid plane skips the classifier."""
    is_small = plane.size < _SMALL_PLANE_PIXEL_COUNT
    if (
        is_small
        and _has_fine_band(spectrum, _get_frequency_scale(channel))
        and compute_nyquist_excess(spectrum) < 2.5
    ):
        return ClassProbabilities()
    return predict_probabilities(plane, spectrum)


def _has_fine_band(spectrum: RadialSpectrum, frequency_scale: float) -> bool:
    power, error = spectrum.compute_band_power(0.11 * frequency_scale, 0.2 * frequency_scale)
    excess = power - spectrum.compute_band_power(0.25 * max(frequency_scale, 1), 0.45)[0]
    coarse = spectrum.compute_band_power(0.02 * frequency_scale, 0.05 * frequency_scale)[0]
    return excess - 4 * error > 3 * _MIN_FINE_POWER_RATIO * coarse


def _has_sharp_feature(plane: Float32Array, channel: ChannelStatistics, frequency: float) -> bool:
    """Whether a spot or line exceeds both the noise and the haze at `frequency`."""
    noise = compute_local_noise(plane, channel)
    neighbours = [np.roll(plane, step, axis) for step in (1, -1) for axis in (0, 1)]
    without_hot_pixels = np.minimum(plane, np.maximum.reduce(neighbours) + 2 * noise)

    def compute_transfer(radius: Float32Array) -> Float32Array:
        squared = (radius / np.float32(frequency)) ** 2
        transfer: Float32Array = squared**2 * np.exp(np.maximum(-2 * squared, -30))
        return transfer

    response = np.abs(compute_filter_scores(remove_stripes(without_hot_pixels), compute_transfer))
    threshold = np.maximum(
        _SHARP_SCORE * noise, _SHARP_CONTRAST * (channel.peak - channel.background)
    )
    return bool((response > threshold)[8:-8, 8:-8].any())


def estimate_undersampling_probability(
    plane: Float32Array,
    spectrum: RadialSpectrum,
    probabilities: ClassProbabilities,
    has_raw_noise: bool,
) -> float:
    """The probability of strong undersampling. `has_raw_noise` means that it was not filtered."""
    if compute_nyquist_excess(spectrum) < 2.5:
        return min(probabilities.undersampled, UNDERSAMPLING_CERTAIN_PROBABILITY)
    # The classifier confuses the densest undersampled specimens with filtered noise.
    return (
        1.0
        if has_raw_noise and _has_signal_beyond_nyquist(plane, spectrum)
        else probabilities.undersampled
    )


def _has_signal_beyond_nyquist(plane: Float32Array, spectrum: RadialSpectrum) -> bool:
    """Whether the specimen's spectrum extends far beyond the Nyquist frequency.

    Smoothed noise looks the same, and must be ruled out first. `plane` may contain NaN.
    """
    if (spectrum.estimated_cutoff or 0) < UNDERSAMPLED_CUTOFF or compute_nyquist_excess(
        spectrum
    ) < 12:
        return False
    # The hard edges of a mask or of saturation look the same too, and these blocks avoid them.
    blocks = measure_blocks([plane])
    if blocks is None:
        return False
    return bool(
        blocks.middle_band_energy.mean()
        > max(1.2 * blocks.high_band_energy.mean(), spectrum.compute_band_power(0.4, 0.5)[0] / 4)
    )


def compute_nyquist_excess(spectrum: RadialSpectrum) -> float:
    """The z-score of the power at the Nyquist frequency over that in the spectrum's corners."""
    (nyquist_power, error), (corner_power, corner_error) = (
        spectrum.compute_band_power(*_NYQUIST_BAND),
        spectrum.compute_band_power(*CORNER_BAND),
    )
    return (nyquist_power - corner_power) / (float(np.hypot(error, corner_error)) or 1)


def _get_frequency_scale(channel: ChannelStatistics) -> float:
    return min(max((channel.cutoff or DEFAULT_CUTOFF) / DEFAULT_CUTOFF, 0.3), 1.3)
