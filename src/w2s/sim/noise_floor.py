"""Estimation of a band's noise power from frequencies beyond the cut-off.

The Wiener filter requires the noise power at the specimen's frequencies. A per-pixel variance model
would underestimate it in frames that were upsampled or smoothed.
"""

import math

import numpy as np
from scipy import fft

from w2s.core.array_types import Float32Array, IndexArray
from w2s.sim.spectra import EPSILON, ComplexSpectrum, FrequencyBox, compute_power, make_taper_window

_RING_BIN_COUNT = 8000


class NoiseFloorEstimator:
    """Measures bands whose spectra have `plane_shape` and are centred on frequency 0."""

    def __init__(self, plane_shape: tuple[int, int], cutoff: float) -> None:
        self._plane_shape = plane_shape
        radii = [min(cutoff, 0.6)] + [1.4 * cutoff] * (cutoff < 0.35)
        self._rings = [self._sample_ring(radius) for radius in radii]
        self._stopband_box = FrequencyBox.from_centre(
            plane_shape, min(0.8 * cutoff + 0.12, 0.5) * (1 + 1j), 0.12
        )

    def estimate_power(self, spectrum: ComplexSpectrum) -> float:
        """Return the noise power per bin inside the cut-off."""
        bins = spectrum.reshape(len(spectrum), -1)
        noise = [
            np.median(compute_power(bins[:, ring])) / math.log(2) + EPSILON for ring in self._rings
        ]
        # If the noise power decays beyond the cut-off, extrapolate it to a higher value inside.
        return float(noise[0] * np.clip((noise[0] / noise[-1]) ** 0.8, 1, 2.5))

    def estimate_power_and_variance(
        self, image: ComplexSpectrum, stride: int
    ) -> tuple[float, Float32Array]:
        """Return the noise power of `image` (z, y, x), and its variance every `stride` pixels."""
        window = make_taper_window(image.shape, self._plane_shape)
        spectrum = fft.fft2(image * window, self._plane_shape, norm="ortho", overwrite_x=True)
        noise_power = self.estimate_power(spectrum)
        variance = min(
            float(np.minimum(compute_power(spectrum[:, 3::8, 3::8]), 4 * noise_power).mean()),
            noise_power,
        )

        stopband_power = compute_power(fft.ifft2(self._stopband_box.extract_bins(spectrum)))
        rows, columns = (
            np.rint(np.arange(0, n, stride) * m / padded).astype(np.intp) % m
            for n, m, padded in zip(
                image.shape[1:], stopband_power.shape[1:], self._plane_shape, strict=True
            )
        )
        local_power = stopband_power[:, rows[:, None], columns] + EPSILON
        return noise_power, np.asarray(local_power * (variance / local_power.mean()) + EPSILON)

    def _sample_ring(self, inner_radius: float) -> IndexArray:
        """Return flat indices of a subsample of the bins from `inner_radius` to 1.2 times that."""
        outer_radius = 1.2 * inner_radius + 1 / min(self._plane_shape)
        box = FrequencyBox.from_centre(self._plane_shape, 0, outer_radius)
        stride = max(1, int(math.sqrt(box.size / _RING_BIN_COUNT / 4)))
        radius = np.hypot(*(axis[::stride] for axis in box.compute_frequency_axes()))
        rows, columns = np.nonzero((radius > inner_radius) & (radius < outer_radius))
        bins = stride * rows + box.rows.start, stride * columns + box.columns.start
        return np.asarray(np.ravel_multi_index(bins, self._plane_shape, mode="wrap"))
