"""Converts between an image's units and a network's, for both training and inference."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics


@dataclass(frozen=True)
class Normalization:
    """A network's inputs and outputs are (value - offset) / unit."""

    offset: float
    unit: float

    @classmethod
    def from_statistics(cls, channel: ChannelStatistics) -> Self:
        """Map the background to 0, and the larger of the peak signal and the dark noise to 1."""
        dark_std = channel.noise.compute_variance(channel.background) ** 0.5
        unit = max(channel.peak - channel.background, dark_std)
        return cls(channel.background, unit or 1.0)

    def normalize_values(self, values: Float32Array) -> Float32Array:
        normalized = values - np.float32(self.offset)
        normalized /= np.float32(self.unit)
        return normalized

    def denormalize_values(self, values: Float32Array) -> Float32Array:
        """Convert `values` to the image's units, into a new array.

        An output array of ONNX Runtime lies inside its memory arena. While it is referenced, the
        arena is fragmented, and the next tile requires a third more memory.
        """
        denormalized = values * np.float32(self.unit)
        denormalized += np.float32(self.offset)
        return denormalized

    def encode_statistics(self, channel: ChannelStatistics) -> Float32Array:
        """Return the network input (normalised gain, dark variance, cut-off or 0, crispness)."""
        gain = channel.noise.gain / self.unit
        dark_variance = channel.noise.compute_variance(channel.background) / self.unit**2
        return np.array([gain, dark_variance, channel.cutoff or 0, channel.crispness], np.float32)
