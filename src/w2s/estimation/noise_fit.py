"""The blind estimate of a channel's noise and dark level.

A block's energy in the high band is gain x level + variance, plus leakage from the specimen's
texture. The two lower bands predict that leakage, which is near zero in a well-sampled image, even
on a bead. It is subtracted, and it lowers the block's weight in a gamma regression. Every weight is
a smooth function of ratios, so the estimate is equivariant to the image's gain and offset.
"""

from collections.abc import Sequence

import numpy as np

from w2s.core.array_types import Float32Array, Float64Array
from w2s.estimation.block_statistics import BLOCK_SIDE_PX, BlockStatistics, compute_quantile
from w2s.estimation.correlated_noise import whiten_bands
from w2s.physics.noise import NoiseModel

ITERATION_COUNT = 6
OUTLIER_RATIO = 5.0  # a block with this many times the expected energy has weight 1/2
LEAKAGE_ERROR_FACTOR = 6.0  # the relative error of predicted leakage over that of noise
DARK_FRACTION = 0.02  # the minimum fraction of the image that the dark area covers
MIN_VARYING_FRACTION = 0.002  # an image that varies in fewer blocks is noise-free
EPSILON = 1e-150  # avoids 0 / 0; far below the square of any float32


def fit_noise(
    blocks: BlockStatistics, dark: float, *, gain: float | None = None, offset: float | None = None
) -> NoiseModel:
    """Fit the noise to blocks of this `dark` level, with `gain` and `offset` if they are known."""
    origin = dark if offset is None else offset
    varying = blocks.select_by_mask(blocks.high_band_energy > 0)
    if len(varying.level) <= MIN_VARYING_FRACTION * len(blocks.level):
        intercept, gain = 0.0, gain or 0.0
    else:
        centred = varying._replace(
            level=varying.level - origin, checkerboard_means=varying.checkerboard_means - origin
        )
        intercept, gain = _fit_variance_line(whiten_bands(centred), dark - origin, gain)
    return NoiseModel(gain, intercept - gain * origin)


def _fit_variance_line(
    blocks: BlockStatistics, dark: float, known_gain: float | None
) -> tuple[float, float]:
    """The variance at level 0 and the gain, neither of them negative."""
    level, min_energy = blocks.level, compute_quantile(blocks.high_band_energy, 0.1)
    intercept, gain = _estimate_initial_line(blocks, min_energy**0.5, known_gain)
    instrument = _compute_instrument(level - dark, intercept + gain * dark)
    # The lower bands weight a bead at a block's edge more than `level` does.
    intensity = np.maximum(np.maximum(level, blocks.checkerboard_means.mean(axis=0)), dark)
    intensity = np.maximum(
        intensity, compute_quantile(intensity, 0.25)
    )  # a dark stripe does not lower the noise
    for _ in range(ITERATION_COUNT):
        noise = np.maximum(intercept + gain * intensity, min_energy)
        leakage = _predict_leakage(blocks, noise)
        weight = (
            _compute_inlier_weight(blocks.high_band_energy / (noise + leakage))
            * (min_energy / (noise + LEAKAGE_ERROR_FACTOR * leakage)) ** 2
        )
        intercept, gain = _solve_weighted_line(
            level, blocks.high_band_energy - leakage, weight + EPSILON, instrument, known_gain
        )
    return intercept, gain


def _predict_leakage(blocks: BlockStatistics, noise: Float64Array) -> Float64Array:
    """The high band's texture energy, extrapolated with a slightly faster decay."""
    texture = np.maximum(blocks.middle_band_energy - 2 * noise, 0)
    leakage: Float64Array = 0.75 * texture * texture / (blocks.low_band_energy + texture + noise)
    return leakage


def _compute_instrument(intensity: Float64Array, dark_variance: float) -> Float64Array:
    """The soft-thresholded `intensity` above the dark level.

    It is the gain's instrumental variable: in a sparse image, the scatter of the many dark blocks
    would otherwise bias the slope towards 0.
    """
    scatter = max(
        np.sqrt(max(dark_variance, 0)) / 6, -compute_quantile(intensity, DARK_FRACTION) / 2
    )
    instrument: Float64Array = np.maximum(intensity - 3.5 * scatter, 0) + 0.02 * intensity
    return instrument


def _estimate_initial_line(
    blocks: BlockStatistics, std: float, gain: float | None
) -> tuple[float, float]:
    """A line through the typical dark block and the typical bright one, without hot pixels."""
    is_valid = ~blocks.has_spike | blocks.has_spike.all()
    level, high = blocks.level[is_valid], blocks.high_band_energy[is_valid]
    dark, bright_level = compute_quantile(level, 0.1), compute_quantile(level, 0.999)
    tolerance = 1e-3 * std  # includes ties despite rounding
    intercept = compute_quantile(high[level <= dark + tolerance], 0.5)
    if gain is None:
        bright = level >= (dark + bright_level) / 2 - tolerance
        gain = max(
            compute_quantile((high[bright] - intercept) / (level[bright] - dark + std), 0.5), 0.0
        )
    return intercept - gain * dark, gain


def _solve_weighted_line(
    level: Float64Array,
    energy: Float64Array,
    weight: Float64Array,
    instrument: Float64Array,
    gain: float | None,
) -> tuple[float, float]:
    """Non-negative intercept and slope whose residual is uncorrelated with `instrument`."""
    weight = weight / weight.sum()
    mean_level, mean_energy = (
        _compute_dot_product(weight, level),
        max(_compute_dot_product(weight, energy), 0.0),
    )
    if gain is None:
        centred_instrument = weight * (instrument - _compute_dot_product(weight, instrument))
        numerator, denominator = (
            _compute_dot_product(centred_instrument, energy - mean_energy),
            _compute_dot_product(centred_instrument, level - mean_level),
        )
        gain = max(numerator / denominator, 0.0) if denominator > 1e-9 * mean_energy else 0.0
        if gain * mean_level > mean_energy:
            gain = mean_energy / mean_level
    return max(mean_energy - gain * mean_level, 0.0), gain


def _compute_dot_product(first: Float64Array, second: Float64Array) -> float:
    return float(np.einsum("i,i", first, second))  # unlike `@`, it starts no BLAS threads


def _compute_inlier_weight(ratio: Float64Array) -> Float64Array:
    """From 1 for a block with the expected energy to 0 for one with far more."""
    excess = np.square(np.square(np.square(np.minimum(ratio / OUTLIER_RATIO, 1e6))))
    weight: Float64Array = 1 / (1 + excess)
    return weight


def estimate_dark_level(blocks: BlockStatistics) -> float:
    """The mean of the darkest `DARK_FRACTION` of the image.

    Half of each block's pixels select the area and the other half measure it, so that noise does
    not bias the level downwards: an empty field gives its mean.
    """
    selection_means, measurement_means = (
        blocks.checkerboard_means.ravel(),
        blocks.checkerboard_means[::-1].ravel(),
    )
    high = np.tile(blocks.high_band_energy + blocks.middle_band_energy, 2) / 2
    dark = compute_quantile(selection_means, DARK_FRACTION)
    tolerance = 0.01 * compute_quantile(high, 0.75) ** 0.5  # includes ties despite rounding
    variance = compute_quantile(high[selection_means <= dark + tolerance], 0.75) + EPSILON
    bandwidth = np.sqrt(2 * variance) / BLOCK_SIDE_PX
    weight = np.clip(1 - np.abs(selection_means - dark) / bandwidth, 0, 1) * _compute_inlier_weight(
        high / (2 * variance)
    )
    return dark + float(np.sum(weight * (measurement_means - dark)) / (np.sum(weight) + EPSILON))


def measure_peak_level(planes: Sequence[Float32Array]) -> float:
    """The highest value that fills a 2x2 square, which a hot pixel does not; -inf if none."""
    peak = -np.inf
    for plane in planes:
        pairs = np.minimum(plane[1:], plane[:-1]) if len(plane) > 1 else plane
        squares = np.minimum(pairs[:, 1:], pairs[:, :-1]) if pairs.shape[1] > 1 else pairs
        peak = max(peak, float(squares.max(where=np.isfinite(squares), initial=-np.inf)))
    return peak


def estimate_noise_from_differences(
    planes: Sequence[Float32Array], *, gain: float | None = None
) -> tuple[NoiseModel, float]:
    """Noise and dark level from neighbours' differences, for images smaller than a block."""
    values = np.concatenate([[], *(plane[np.isfinite(plane)] for plane in planes)])
    if not values.size:
        values = np.zeros(1)
    differences = np.abs(np.diff(values, append=values[-1]))
    variance = (compute_quantile(differences, 0.5) / 0.6745) ** 2 / 2
    noise = NoiseModel(gain or 0.0, variance - (gain or 0.0) * compute_quantile(values, 0.5))
    return noise, compute_quantile(values, 0.25)
