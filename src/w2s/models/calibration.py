"""The calibration of a network's predicted error, which the model's card stores."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from w2s.core.array_types import Float32Array


@dataclass(frozen=True)
class UncertaintyCalibration:
    """variance = `own` s^2 + `mixed` s r + `light` r + `floor`, in the network's units.

    s is the predicted standard deviation, and r the result above the background. The field names
    are stored keys.
    """

    own: float = 1.0
    mixed: float = 0.0
    light: float = 0.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        if not all(0 <= coefficient < math.inf for coefficient in astuple(self)):
            raise ValueError(f"{self} has a negative or non-finite coefficient.")

    def compute_std(self, estimate: Float32Array, result: Float32Array) -> Float32Array:
        own, mixed, light, floor = map(np.float32, astuple(self))
        variance = own * estimate * estimate + floor
        if mixed or light:
            variance += (mixed * estimate + light) * np.maximum(result, 0)
        return np.sqrt(variance, out=variance)
