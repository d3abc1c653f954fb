"""Detector models that convert expected photon counts to noisy camera counts."""

from dataclasses import dataclass

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError
from w2s.physics.noise import NoiseModel


@dataclass(frozen=True)
class Camera:
    """A camera or photomultiplier. The defaults are an sCMOS camera without sensor defects.

    Attributes
    ----------
    gain
        Counts per detected photon.
    offset, read_noise
        The mean and standard deviation of a dark pixel, in counts.
    excess_noise
        The factor by which electron multiplication raises the shot-noise variance: 1 without
        multiplication, 2 in an EMCCD.
    read_noise_spread
        The standard deviation between pixels of the logarithm of the read noise.
    stripes
        The standard deviation in counts of each column's fixed offset, and of each row's offset,
        which changes from frame to frame.
    hot_pixels
        The fraction of pixels with a constant, high dark signal.
    bits
        The bit depth, to which counts are rounded and clipped.
    serial_number
        The seed of the fixed pattern, so that one camera has the same defects in every frame.
    """

    gain: float = 2.0
    offset: float = 100.0
    read_noise: float = 3.0
    excess_noise: float = 1.0
    read_noise_spread: float = 0.0
    stripes: float = 0.0
    hot_pixels: float = 0.0
    bits: int = 16
    serial_number: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.gain < np.inf:
            raise SettingError(f"`gain` is {self.gain}; it must be finite and above 0.")
        for name in ("offset", "read_noise", "stripes"):
            if not 0 <= (value := getattr(self, name)) < np.inf:
                raise SettingError(f"`{name}` is {value}; it must be finite and at least 0 counts.")
        if not 1 <= self.bits <= 24:
            raise SettingError(f"`bits` is {self.bits}; it must be from 1 to 24.")
        if not self.excess_noise >= 1:
            raise SettingError(f"`excess_noise` is {self.excess_noise}; it must be at least 1.")
        if not 0 <= self.hot_pixels <= 1:
            raise SettingError(
                f"`hot_pixels` is {self.hot_pixels}; it must be a fraction from 0 to 1."
            )

    @property
    def noise(self) -> NoiseModel:
        """The noise model of one frame, excluding stripes and hot pixels."""
        gain = self.gain * self.excess_noise
        return NoiseModel(gain, self.read_noise**2 + 1 / 12 - gain * self.offset)

    def compute_mean_counts(self, photons: Float32Array) -> Float32Array:
        """Return the counts of a frame without noise or sensor defects."""
        return (self.gain * photons + self.offset).clip(max=2**self.bits - 1).astype(np.float32)

    def simulate_exposure(
        self, photons: Float32Array, rng: np.random.Generator, frames: int = 1
    ) -> Float32Array:
        """Return the mean of `frames` exposures, each with an expectation of `photons` per pixel.

        The last two axes are rows and columns.
        """
        dark_level, read_noise = self._generate_fixed_pattern(photons.shape[-2:])
        total = np.zeros(photons.shape)
        for _ in range(frames):
            counts = self.gain * self._sample_electrons(photons, rng) + dark_level
            counts += read_noise * rng.standard_normal(photons.shape, dtype=np.float32)
            counts += rng.normal(0, self.stripes, (*photons.shape[:-1], 1))
            total += counts.round().clip(0, 2**self.bits - 1)
        return (total / frames).astype(np.float32)

    def _sample_electrons(self, photons: Float32Array, rng: np.random.Generator) -> Float32Array:
        detected = rng.poisson(np.maximum(photons, 0)).astype(np.float32)
        if (gamma_scale := self.excess_noise - 1) > 0:
            return gamma_scale * rng.standard_gamma(detected / gamma_scale, dtype=np.float32)
        return detected

    def _generate_fixed_pattern(self, shape: tuple[int, ...]) -> tuple[Float32Array, Float32Array]:
        """Return the dark level and the read noise of each pixel."""
        rng = np.random.default_rng(self.serial_number)
        dark_level = np.tile(rng.normal(self.offset, self.stripes, shape[1]), (shape[0], 1))
        hot_indices = rng.integers(
            dark_level.size, size=rng.binomial(dark_level.size, self.hot_pixels)
        )
        dark_level.flat[hot_indices] += self.gain * rng.lognormal(4, 1, hot_indices.size)
        spread = self.read_noise_spread
        factor = np.exp(spread * rng.standard_normal(shape, dtype=np.float32) - spread**2)
        return dark_level.astype(np.float32), (self.read_noise * factor).astype(np.float32)


CAMERA_PRESETS = {
    "scmos": Camera(read_noise_spread=0.25),
    "emccd": Camera(gain=15.0, offset=100.0, read_noise=8.0, excess_noise=2.0),
    "pmt": Camera(gain=8.0, offset=0.0, read_noise=1.0, excess_noise=1.3, bits=12),
}
