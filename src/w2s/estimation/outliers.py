"""Hot pixels and cosmic rays: replaced before a method runs, so that it cannot spread them.

An outlier exceeds both neighbours along a row, column or diagonal by far more than the noise and
the slope of those neighbours explain. A strongly undersampled spot can do that too, so the excess
is added back to its own pixel afterwards, unless no PSF could have produced it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array, IndexArray
from w2s.estimation.block_statistics import BlockStatistics, compute_quantile
from w2s.physics.noise import NoiseModel

Threshold = Callable[[Float32Array], Float32Array]

_BORDER = 2  # pixels of NaN around each plane, so that every pixel has a 5x5 neighbourhood
_PASS_COUNT = 3  # the brightest pixels of a cluster can hide the others
_Z_SCORE_THRESHOLD = 5.0
_DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
# The smallest ratio of an outlier's height to its neighbours' slope, by direction. Point sources
# stay below it up to a cut-off of 0.7 cycles per pixel.
_SLOPE_FACTORS = np.array([6, 6, 24, 24], np.float32)[:, None]
_CONTRAST_FACTOR = 2.0  # the same, to the median less the minimum of its neighbourhood
_ONE_SIDED_FACTOR = 3.0
# Of an undersampled spot's light in 5x5 pixels, the fraction that its brightest 2x2 exceed. At a
# cut-off of 0.7 cycles per pixel, the fraction is lower.
_MIN_CONCENTRATION = 0.8
# Any spot that is centred between four pixels is concentrated in them, so it needs a higher limit.
_MIN_CONCENTRATION_AT_CORNER = 0.95
_MIN_PEAK_FRACTION = 0.35
_MAX_RING_FRACTION = 0.3  # of the brightest adjacent pixel, at a distance of 2 pixels
_FLANK_THRESHOLD_FRACTION = 0.6
# Any PSF puts more than this fraction of its peak into the four adjacent pixels, on average.
_MIN_SPREAD = 0.002
_MIN_SPREAD_IF_WELL_SAMPLED = 0.1
_WELL_SAMPLED_CUTOFF = 0.6
_BLOCK_ENERGY_RATIO = 10.0  # to the noise variance of the bright blocks
_CHUNK_PIXELS = 2**15  # keeps the temporary arrays in the processor's cache

RADIUS = _BORDER * (_PASS_COUNT + 3)
"""The largest distance at which an input pixel affects an outlier."""


@dataclass(frozen=True, eq=False)
class Outliers:
    """The outliers of planes (N, Y, X), with one entry each.

    Attributes
    ----------
    indices
        Along N, Y and X, as (3, outlier).
    replacements
        The values interpolated from the neighbours.
    excesses
        The intensity to add back. It is 0 for a certain defect.
    stds
        The standard deviation of the noise in replacement plus excess.
    """

    indices: IndexArray
    replacements: Float32Array
    excesses: Float32Array
    stds: Float32Array

    def restore_excesses(
        self, results: Sequence[Float32Array], origin: tuple[int, ...], scale: int
    ) -> None:
        """Add the excesses in place to `results`, each (N, Y, X), that start at index `origin`."""
        indices = self.indices.T - origin
        shape = np.floor_divide(results[0].shape, (1, scale, scale))
        is_inside = ((indices >= 0) & (indices < shape)).all(axis=1)
        plane, row, column = indices[is_inside].T
        for y, x in np.ndindex(scale, scale):
            key = plane, scale * row + y, scale * column + x
            results[0][key] += self.excesses[is_inside]
            for uncertainty in results[1:]:
                uncertainty[key] = np.hypot(uncertainty[key], self.stds[is_inside])


def find_outliers(
    planes: Float32Array,
    noise: NoiseModel,
    background: float,
    peak: float,
    cutoff: float | None = None,
) -> Outliers | None:
    """Find the outliers of planes (N, Y, X), in which missing pixels are NaN.

    The other parameters are the channel's statistics, with `cutoff` in cycles per pixel.
    """
    # The second bound keeps rounding errors in noise-free images from counting.
    min_std = max(noise.compute_variance(background) ** 0.5, 1e-5 * (peak - background))
    threshold = partial(_compute_threshold, noise, min_std)
    count, height, width = planes.shape
    padded = np.empty((count, height + 2 * _BORDER, width + 2 * _BORDER), np.float32)
    padded[:, :_BORDER] = padded[:, -_BORDER:] = np.nan
    padded[..., :_BORDER] = padded[..., -_BORDER:] = np.nan
    padded[:, _BORDER:-_BORDER, _BORDER:-_BORDER] = planes
    pixels, stride = padded.ravel(), padded.shape[2]
    offsets = np.arange(-_BORDER, _BORDER + 1)
    window = stride * offsets[:, None] + offsets
    steps = _DIRECTIONS @ (stride, 1)

    with np.errstate(over="ignore", invalid="ignore"):
        if not (candidates := _find_candidates(pixels, steps, threshold)).size:
            return None
        outliers, replacements = _find_spot_pixels(pixels, candidates, window, threshold)
        pixels[outliers] = replacements
        for _ in range(_PASS_COUNT):
            detected, replacements = _test_candidates(pixels, candidates, steps, window, threshold)
            if not detected.size:
                break
            pixels[detected] = replacements
            outliers = np.union1d(outliers, detected)
            candidates = np.unique(detected[:, None, None] + window)
            candidates = candidates[~np.isnan(pixels[candidates])]
        if not outliers.size:
            return None
        indices = np.array(np.unravel_index(outliers, padded.shape))
        indices[1:] -= _BORDER
        windows = outliers[:, None, None] + window
        replacements, corrected = pixels[outliers], pixels[windows]
        pixels[outliers] = planes[*indices]
        excesses = pixels[outliers] - replacements
        excesses[_is_defect(pixels[windows], corrected, noise, cutoff)] = 0
        return Outliers(indices, replacements, excesses, noise.compute_std(replacements + excesses))


def has_outlier_blocks(blocks: BlockStatistics, noise: NoiseModel) -> bool:
    """Test quickly whether any block has enough fine detail for an outlier to bias a fit."""
    typical = noise.compute_variance(compute_quantile(blocks.level, 0.99))
    return bool(typical > 0 and blocks.high_band_energy.max() > _BLOCK_ENERGY_RATIO * typical)


def replace_outliers(plane: Float32Array, noise: NoiseModel, background: float) -> Float32Array:
    """Return a copy of `plane` (Y, X) without outliers, or `plane` itself if it has none."""
    if not plane.size or not (
        outliers := find_outliers(plane[None], noise, background, background)
    ):
        return plane
    replaced = plane.copy()
    replaced[*outliers.indices[1:]] = outliers.replacements
    return replaced


def _compute_threshold(noise: NoiseModel, min_std: float, values: Float32Array) -> Float32Array:
    """Compute the height that noise can give a pixel, from the pixel's own value.

    The neighbours' value would underestimate it for single photons on a dark field.
    """
    factor = _Z_SCORE_THRESHOLD**2
    minimum = factor * np.float32(min_std) ** 2
    squares = np.float32(factor * noise.gain) * values
    squares += np.float32(factor * noise.variance)
    thresholds: Float32Array = np.sqrt(np.maximum(squares, minimum, out=squares), out=squares)
    return thresholds


def _find_candidates(pixels: Float32Array, steps: IndexArray, threshold: Threshold) -> IndexArray:
    """Find the pixels that exceed both neighbours in some direction by more than noise."""
    candidates = []
    first = int(steps.max())
    end = len(pixels) - first
    for start in range(first, end, _CHUNK_PIXELS):
        stop = min(start + _CHUNK_PIXELS, end)
        baseline = np.full(stop - start, np.inf, np.float32)
        for step in steps:
            pair = pixels[start - step : stop - step], pixels[start + step : stop + step]
            np.fmin(baseline, np.fmax(*pair), out=baseline)
        baseline += threshold(pixels[start:stop])
        candidates.append(start + np.flatnonzero(pixels[start:stop] > baseline))
    return np.concatenate(candidates)


def _find_spot_pixels(
    pixels: Float32Array, candidates: IndexArray, window: IndexArray, threshold: Threshold
) -> tuple[IndexArray, Float32Array]:
    """Return the pixels of undersampled spots on a flat background, and that background.

    Such a spot is an outlier as a whole, since a method may take its flanks for noise.
    """
    values, core = pixels[candidates], window[1:-1, 1:-1]
    is_peak = values >= pixels[candidates + core.reshape(-1, 1)].max(axis=0)
    peaks = candidates[is_peak]
    rings = np.sort(pixels[peaks[:, None] + np.setdiff1d(window, core)], axis=1)
    backgrounds = rings[:, rings.shape[1] // 2]
    indices = peaks[:, None, None] + core
    excesses = pixels[indices] - backgrounds[:, None, None]
    limits = _FLANK_THRESHOLD_FRACTION * threshold(backgrounds)
    flanks = excesses[:, [0, 2, 1, 1], [1, 1, 0, 2]].max(axis=1)
    squares = sliding_window_view(excesses, (2, 2), (1, 2)).sum(axis=(3, 4)).max(axis=(1, 2))
    totals = excesses.sum(axis=(1, 2)) + (rings - backgrounds[:, None]).sum(axis=1)
    is_spot = (flanks > limits) & (squares > _MIN_CONCENTRATION * totals)
    is_centred = excesses[:, 1, 1] > _MIN_PEAK_FRACTION * totals
    is_spot &= is_centred | (squares > _MIN_CONCENTRATION_AT_CORNER * totals)
    is_spot &= rings[:, -1] - backgrounds < limits + _MAX_RING_FRACTION * flanks
    spot, row, column = np.nonzero(is_spot[:, None, None] & (excesses > limits[:, None, None]))
    unique, first = np.unique(indices[spot, row, column], return_index=True)
    return unique, backgrounds[spot[first]]


def _test_candidates(
    pixels: Float32Array,
    candidates: IndexArray,
    steps: IndexArray,
    window: IndexArray,
    threshold: Threshold,
) -> tuple[IndexArray, Float32Array]:
    """Return the candidates that are outliers, and their replacements."""
    values = pixels[candidates]
    # As (side, direction, candidate). A missing side takes the values of the opposite one.
    offsets = np.stack([-steps, steps])[..., None]
    near, far = pixels[candidates + offsets], pixels[candidates + 2 * offsets]
    sides = near - far
    lower, upper = np.fmin(sides[0], sides[1]), np.fmax(sides[0], sides[1])
    slopes = np.abs(lower + upper) / 2  # the signed mean is insensitive to a gradient
    # A PSF can be near zero on the diagonals, but unlike a cluster it has flanks on all sides.
    slopes[2:] = np.maximum(slopes[2:], np.fmax(lower[0], lower[1]))
    # A real structure just outside the image can fall off as steeply as a track along the border.
    slopes[np.isnan(near).any(axis=0)] *= _ONE_SIDED_FACTOR
    heights = values - np.fmax(near[0], near[1])
    is_sharp = heights > threshold(values) + _SLOPE_FACTORS * slopes
    # The diagonal flank of a bright spot can lie between two zeros of the PSF.
    is_sharp[2:] &= np.fmax.reduce(near, axis=(0, 1)) - values < heights[2:]
    (selected,) = np.nonzero(is_sharp.any(axis=0))
    if not selected.size:
        return selected, values[selected]

    costs = np.where(is_sharp[:, selected], _SLOPE_FACTORS * slopes[:, selected], np.inf)
    key = costs.argmin(axis=0), selected
    near, far = near[:, *key], far[:, *key]
    cubic = (near + (near - far) / 3).mean(axis=0)
    replacements = np.where(np.isfinite(cubic), cubic, np.fmax(near[0], near[1]))

    windows = pixels[candidates[selected, None, None] + window]
    is_isolated = _is_isolated(windows, heights[key])
    return candidates[selected[is_isolated]], replacements[is_isolated]


def _is_isolated(windows: Float32Array, heights: Float32Array) -> NDArray[np.bool_]:
    """Test which centres of 5x5 `windows` are neither part of a bright area nor of a texture."""
    # The corner of a bright area is sharp along a diagonal, but lies in a bright 3x3 square.
    is_bright = windows > (windows[:, 2, 2] - heights / 2)[:, None, None]
    is_area = sliding_window_view(is_bright, (3, 3), (1, 2)).all(axis=(3, 4)).any(axis=(1, 2))
    # In a texture or an Airy ring, the slope in one direction can vanish by chance.
    values = np.sort(windows.reshape(len(windows), -1), axis=1)
    ranks = np.count_nonzero(~np.isnan(values), axis=1) // 2
    contrasts = values[np.arange(len(values)), ranks] - values[:, 0]
    is_isolated: NDArray[np.bool_] = ~is_area & (heights > _CONTRAST_FACTOR * contrasts)
    return is_isolated


def _is_defect(
    originals: Float32Array, corrected: Float32Array, noise: NoiseModel, cutoff: float | None
) -> NDArray[np.bool_]:
    """Test in which 5x5 windows the adjacent pixels hold too little light for a PSF."""
    differences = originals - corrected
    excesses = differences[:, 2, 2]
    # Outliers of a similar height belong to the same cluster; lower ones may be a PSF's flanks.
    windows = np.where(differences > excesses[:, None, None] / 4, corrected, originals)
    near, far = windows[:, [1, 3, 2, 2], [2, 2, 1, 3]], windows[:, [0, 4, 2, 2], [2, 2, 0, 4]]
    adjacent = np.fmax.reduce(near, axis=1)
    spread = np.fmax(np.fmax.reduce(near - far, axis=1), adjacent - windows[:, 2, 2])
    noise_std = noise.compute_std(adjacent)
    is_well_sampled = cutoff is not None and cutoff <= _WELL_SAMPLED_CUTOFF
    limit = _MIN_SPREAD_IF_WELL_SAMPLED if is_well_sampled else _MIN_SPREAD
    is_defect: NDArray[np.bool_] = np.maximum(spread, noise_std) < limit * excesses
    return is_defect & (noise_std > 0)
