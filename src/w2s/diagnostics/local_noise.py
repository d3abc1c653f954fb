"""The camera's noise at each pixel of a noisy plane. NumPy only."""

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics

_MIN_NOISE_FRACTION = 0.002  # of a channel's range; it applies to noise-free images


def compute_local_noise(plane: Float32Array, channel: ChannelStatistics) -> Float32Array:
    """The standard deviation that the channel's noise model gives for the local mean."""
    intensity_range = channel.peak - channel.background
    # A fitted line can reach zero at the background, where no camera does.
    peak_std = float(channel.noise.compute_std(np.array(channel.peak, np.float32)))
    min_std = (
        max(0.1 * peak_std, _MIN_NOISE_FRACTION * intensity_range)
        or 1e-6 * abs(channel.peak)
        or 1.0
    )
    level = np.maximum(compute_local_mean(plane, 3), np.float32(channel.background))
    return np.maximum(channel.noise.compute_std(level), np.float32(min_std))


def compute_local_mean(plane: Float32Array, radius: int) -> Float32Array:
    """A box filter of `radius` pixels, with mirrored edges."""
    side = 2 * radius + 1
    for _ in range(2):
        sums = np.pad(plane, [(0, 0), (radius + 1, radius)], "symmetric").cumsum(1, np.float64)
        plane = ((sums[:, side:] - sums[:, :-side]) / side).astype(np.float32).T
    return plane
