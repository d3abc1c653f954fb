"""Gives a plane its own statistics where those of its channel do not describe it.

A channel is measured on a bounded sample, which can miss the only plane with signal, and the planes
of an unlabelled stack can differ in gain. A fast test selects the planes to measure separately.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from threading import Lock

import numpy as np

from w2s.core.array_types import BoolArray, Float32Array
from w2s.core.image import Image, convert_to_float32
from w2s.estimation.block_statistics import (
    BLOCK_SIDE_PX,
    NO_DATA_THRESHOLD,
    compute_block_statistics,
)
from w2s.estimation.channel_statistics import ChannelStatistics, measure_channel
from w2s.estimation.noise_fit import measure_peak_level
from w2s.estimation.sampling import sample_channel
from w2s.physics.noise import NoiseModel

_MAX_PEAK_RATIO = 2.0  # how far the channel's noise model is extrapolated beyond its sample
_MAX_LOG_VARIANCE_RATIO = 0.2
_BLOCKS_PER_GROUP = 128
_LOG_ENERGY_STD = 0.46  # the standard error of a median of block energies, times sqrt(block count)
_MEDIAN_ENERGY = 0.956  # of white noise in a block's high band, relative to its variance
_Z_SCORE_THRESHOLD = 4.0
_CACHE_SIZE = 4096

# One cache per process, since a worker receives a new copy of its job for every tile.
_cache: dict[Hashable, ChannelStatistics | None] = {}
_cache_lock = Lock()


@dataclass(frozen=True)
class PlaneEstimator:
    """Measures single planes. The fields are the user's settings for `measure_channel`."""

    noise: NoiseModel | None = None
    gain: float | None = None
    offset: float | None = None

    def measure_planes(
        self, planes: Float32Array, channel: ChannelStatistics
    ) -> list[ChannelStatistics]:
        """Return the statistics for each of `planes` (N, Y, X): usually `channel` itself."""
        channels = [channel] * len(planes)
        is_dark = np.zeros(len(planes), bool)
        if channel.padding and (mask := channel.padding.find_mask(planes)).any():
            # Where most other pixels are near the fill value too, it is a measured value.
            midpoint = np.float32((channel.padding.value + channel.background) / 2)
            dark_count = np.count_nonzero((planes < midpoint) & ~mask, axis=(1, 2))
            is_dark = 2 * dark_count > np.count_nonzero(~mask, axis=(1, 2))
            is_dark &= mask.any(axis=(1, 2)) & (channel.padding.value < channel.background)
            planes = np.where(mask & ~is_dark[:, None, None], np.float32(np.nan), planes)
        is_selected = is_dark | _exceeds_sample(planes, channel)
        if self.noise is None:
            is_selected |= _contradicts_noise_model(planes, channel.noise)
        for index in np.flatnonzero(is_selected):
            measured = measure_channel(
                sample_channel(Image(planes[index], "YX")),
                noise=self.noise,
                gain=self.gain,
                offset=self.offset,
                cutoff=channel.cutoff,
            )
            channels[index] = measured if is_dark[index] else _combine_statistics(channel, measured)
        return channels


def get_cached_statistics(
    key: Hashable, measure: Callable[[], ChannelStatistics | None]
) -> ChannelStatistics | None:
    """Call `measure` unless this process has a recent result for `key`."""
    with _cache_lock:
        if key in _cache:
            return _cache[key]
    channel = measure()
    with _cache_lock:
        _cache[key] = channel
        if len(_cache) > _CACHE_SIZE:
            del _cache[next(iter(_cache))]
    return channel


def group_planes(
    channels: Iterable[ChannelStatistics | None], indices: slice
) -> Iterator[tuple[slice, ChannelStatistics | None]]:
    """Split `indices` into spans of consecutive planes that have equal statistics."""
    start = indices.start
    for channel, group in groupby(islice(channels, indices.start, indices.stop)):
        stop = start + len(list(group))
        yield slice(start, stop), channel
        start = stop


def _combine_statistics(
    channel: ChannelStatistics, measured: ChannelStatistics
) -> ChannelStatistics:
    """Keep the values of `channel` that the plane's `measured` values do not contradict."""
    levels = convert_to_float32([measured.background, (measured.background + measured.peak) / 2])
    variances = np.square([channel.noise.compute_std(levels), measured.noise.compute_std(levels)])
    is_consistent = variances.max(axis=0) <= np.exp(_MAX_LOG_VARIANCE_RATIO) * variances.min(axis=0)
    if is_consistent.all() and measured.peak <= _get_peak_limit(channel):
        return channel
    # A common background keeps haze removal comparable between planes.
    noise = measured.noise
    minimum = -noise.variance / noise.gain if noise.gain else -np.inf
    background = min(max(channel.background, minimum), measured.background)
    return replace(measured, background=background, padding=channel.padding or measured.padding)


def _get_peak_limit(channel: ChannelStatistics) -> float:
    noise_std = channel.noise.compute_variance(channel.background) ** 0.5
    return channel.background + _MAX_PEAK_RATIO * max(channel.peak - channel.background, noise_std)


def _exceeds_sample(planes: Float32Array, channel: ChannelStatistics) -> BoolArray:
    """Test which planes are much brighter than any in the channel's sample."""
    limit = np.float64(_get_peak_limit(channel))
    is_brighter: BoolArray = np.fmax.reduce(planes, axis=(1, 2)) > limit
    for index in np.flatnonzero(is_brighter):
        is_brighter[index] = measure_peak_level([planes[index]]) > limit
    return is_brighter


def _contradicts_noise_model(planes: Float32Array, noise: NoiseModel) -> BoolArray:
    """Test in which planes the brightest or the typical blocks have another noise variance."""
    count, rows, columns = (
        len(planes),
        planes.shape[1] // BLOCK_SIDE_PX,
        planes.shape[2] // BLOCK_SIDE_PX,
    )
    if not rows * columns:
        return np.zeros(count, bool)
    bands = planes[:, : rows * BLOCK_SIDE_PX, : columns * BLOCK_SIDE_PX].reshape(
        count, rows, BLOCK_SIDE_PX, -1
    )
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.einsum("nbx->nb", bands.sum(axis=2).reshape(count, -1, BLOCK_SIDE_PX))
    is_valid = np.abs(sums) < NO_DATA_THRESHOLD
    valid_counts = np.count_nonzero(is_valid, axis=1)[:, None]
    ranked = np.argsort(np.where(is_valid, -sums, np.inf), axis=1)

    size = min(_BLOCKS_PER_GROUP, rows * columns)
    group_sizes = np.minimum(valid_counts, size)
    spreads = np.stack([group_sizes, valid_counts], axis=1)
    ranks = (np.arange(size) * spreads // size).reshape(count, -1)
    row, column = np.divmod(np.take_along_axis(ranked, ranks, axis=1), columns)
    grid = bands.reshape(count, rows, BLOCK_SIDE_PX, columns, BLOCK_SIDE_PX)
    pixels = grid[np.arange(count)[:, None], row, :, column]
    pixels[valid_counts[:, 0] == 0] = 0
    blocks = compute_block_statistics(
        np.ascontiguousarray(pixels.reshape(-1, BLOCK_SIDE_PX * BLOCK_SIDE_PX).T)
    )

    expected = _MEDIAN_ENERGY * np.maximum(noise.gain * blocks.level + noise.variance, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratios = np.log(blocks.high_band_energy / expected)
        # A constant block is saturated or empty, and says nothing about the noise.
        log_ratios[blocks.high_band_energy == 0] = 0
        medians = np.partition(log_ratios.reshape(count, 2, size), size // 2)[..., size // 2]
        limits = _Z_SCORE_THRESHOLD * _LOG_ENERGY_STD / np.sqrt(group_sizes)
    is_different = np.abs(medians) > np.maximum(limits, _MAX_LOG_VARIANCE_RATIO)
    return np.asarray(is_different.any(axis=1))
