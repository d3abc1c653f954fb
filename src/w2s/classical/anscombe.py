"""The generalised Anscombe transform, which makes Poisson-Gaussian noise white of variance 1.

With S(y) = sqrt(variance(y) + 3/8 gain²), the transform is 2 S(y) / gain. It is computed here as
its difference from the background's, 2 (y - origin) / (S(y) + S(origin)), which holds at gain 0
too. Below the value whose variance is 0, where only padding and dead pixels lie, it is linear.

The inverse is the closed form of the exact unbiased one: Mäkitalo and Foi, IEEE Transactions on
Image Processing 22, 2013, doi:10.1109/TIP.2012.2202675.
"""

from typing import NamedTuple

import numpy as np

from w2s.classical.compilation import kernel
from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics

_ZERO_PHOTON_VALUE = 1.5**0.5  # the transform of zero photons
_MAX_MAGNITUDE = 1e15  # sums of squares of this magnitude fit in float32


class AnscombeTransform(NamedTuple):
    """The transform for one channel. `origin` becomes 0, and `origin_std` is S(origin)."""

    gain: float
    origin: float
    origin_std: float

    @classmethod
    def from_statistics(cls, statistics: ChannelStatistics) -> AnscombeTransform:
        gain, origin = float(statistics.noise.gain), float(statistics.background)
        variance = gain * origin + statistics.noise.variance
        if variance < 0:
            origin, variance = origin - variance / gain, 0.0
        return cls(gain, origin, float(variance + 3 / 8 * gain**2) ** 0.5)

    def apply_forward(self, plane: Float32Array) -> Float32Array:
        result = np.empty(plane.shape, np.float32)
        _apply_forward(plane.ravel(), *self, result.ravel())
        return result

    def apply_inverse(self, denoised: Float32Array) -> Float32Array:
        """The noise-free values whose noisy transforms have the means `denoised`."""
        result = np.empty(denoised.shape, np.float32)
        _apply_inverse(denoised.ravel(), *self, result.ravel())
        return result


@kernel
def _apply_forward(
    values: Float32Array, gain: float, origin: float, origin_std: float, result: Float32Array
) -> None:
    min_std = _ZERO_PHOTON_VALUE / 2 * gain
    linear_threshold = (min_std**2 - origin_std**2) / gain
    for i in range(len(values)):
        intensity = values[i] - origin
        clamped = max(intensity, linear_threshold)
        transformed = 2 * clamped / (np.sqrt(max(origin_std**2 + gain * clamped, 0.0)) + origin_std)
        if intensity < linear_threshold:
            transformed += (intensity - linear_threshold) / min_std
        result[i] = min(max(transformed, -_MAX_MAGNITUDE), _MAX_MAGNITUDE)


@kernel
def _apply_inverse(
    values: Float32Array, gain: float, origin: float, origin_std: float, result: Float32Array
) -> None:
    min_std = _ZERO_PHOTON_VALUE / 2 * gain
    linear_threshold = 2 * (min_std - origin_std) / gain
    for i in range(len(values)):
        clamped = max(values[i], linear_threshold)
        q = gain / (gain * clamped + 2 * origin_std)
        bias = 1 / 4 + q * (_ZERO_PHOTON_VALUE / 4 + q * (-11 / 8 + q * 5 / 8 * _ZERO_PHOTON_VALUE))
        intensity = clamped * origin_std + gain * (clamped * clamped / 4 + bias)
        result[i] = origin + intensity + (values[i] - clamped) * min_std
