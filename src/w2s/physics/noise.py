"""The Poisson-Gaussian noise model."""

from dataclasses import dataclass

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError


@dataclass(frozen=True)
class NoiseModel:
    """variance(pixel) = `gain` x value + `variance`, in the units of the image.

    A camera offset can make `variance` negative: it equals the squared read noise minus `gain` x
    offset.
    """

    gain: float
    variance: float

    def __post_init__(self) -> None:
        if not 0 <= self.gain < np.inf:
            raise SettingError(f"`gain` is {self.gain}; it must be finite and at least 0.")
        if not np.isfinite(self.variance):
            raise SettingError(f"The noise `variance` is {self.variance}; it must be finite.")
        if self.gain == 0 and self.variance < 0:
            raise SettingError(
                f"The noise `variance` is {self.variance}; it must be at least 0 if `gain` is 0."
            )

    def compute_variance(self, value: float) -> float:
        """Return the noise variance at the noise-free intensity `value`."""
        return max(self.gain * value + self.variance, 0.0)

    def compute_std(self, values: Float32Array) -> Float32Array:
        """Return the standard deviation of the noise at the noise-free intensities `values`."""
        return np.sqrt(np.maximum(np.float32(self.gain) * values + np.float32(self.variance), 0))
