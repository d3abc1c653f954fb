"""A plane's power by spatial frequency, and the cut-off that it suggests. NumPy only."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array, Float64Array
from w2s.physics.optics import compute_ideal_otf

RINGS_PER_CYCLE = 100
FREQUENCIES = (np.arange(71) + 0.5) / RINGS_PER_CYCLE
"""The centre of each ring, in cycles per pixel. The last ones lie in the spectrum's corners."""

CORNER_BAND = (0.6, 0.71)
_TAPER_FRACTION = 0.08  # of each side of a plane
_CUTOFFS = np.geomspace(0.06, 1.5, 80)
_SLOPES = (0.0, 0.7, 1.4, 2.1, 2.8)
_MAX_HAZE_FREQUENCY = 0.03
_MODEL_ERROR = 0.2  # the relative deviation of a real spectrum from a power law


@dataclass(frozen=True, eq=False)
class RadialSpectrum:
    """The mean `power` in each ring of `FREQUENCIES`, and its independent `sample_counts`.

    White noise has its variance as the power of every ring. Beyond the haze, the axes are
    excluded: camera stripes and the edges of padding lie there.
    """

    power: Float64Array
    sample_counts: Float64Array

    @classmethod
    def from_plane(cls, plane: Float32Array) -> Self:
        """The spectrum of a finite plane."""
        window, rings, ring_sizes = _build_ring_layout(plane.shape)
        transform = np.fft.rfft2((plane - plane.mean()) * window, norm="ortho")
        sums = np.bincount(rings, np.abs(transform).ravel() ** 2, len(ring_sizes))
        return cls(
            (sums / np.maximum(ring_sizes, 1))[:-1], np.multiply(0.85, ring_sizes[:-1], dtype=float)
        )

    def compute_band_power(self, low: float, high: float) -> tuple[float, float]:
        """The mean power between two frequencies, and its standard error."""
        rings = slice(round(low * RINGS_PER_CYCLE), round(high * RINGS_PER_CYCLE))
        power, samples = self.power[rings], self.sample_counts[rings]
        count = max(samples.sum(), 1)
        return float(power @ samples / count), float(np.sqrt(power**2 @ samples) / count)

    @cached_property
    def estimated_cutoff(self) -> float | None:
        """The cut-off of the best-fitting ideal objective; None if the SNR is too low.

        It fits power = noise + amplitude x frequency^-slope x OTF^2. Aberrations, defocus and thick
        structures bias it to below 2 NA / wavelength.
        """
        is_usable = (
            (FREQUENCIES > _MAX_HAZE_FREQUENCY) & (self.sample_counts > 0) & (self.power > 0)
        )
        if is_usable.sum() < 10:
            return None
        power = self.power[is_usable] / self.power[is_usable].max()
        weight = 1 / (
            1 / self.sample_counts[is_usable] + _MODEL_ERROR**2 * (1 - power.min() / power) ** 2
        )
        weight /= (power + 1e-9) ** 2
        weight_sum, models = weight.sum(), _build_model_spectra()[:, is_usable]
        power = power - power @ weight / weight_sum
        models = models - np.einsum("mr,r", models, weight / weight_sum)[:, None]
        overlap = np.einsum("mr,r", models, power * weight).clip(min=0)
        explained = overlap**2 / (np.einsum("mr,mr,r->m", models, models, weight) + 1e-30)
        by_cutoff = explained.reshape(len(_CUTOFFS), -1).max(axis=1)
        lowest, *_, highest = np.repeat(_CUTOFFS[by_cutoff >= by_cutoff.max() - 4], 2)
        is_determined = by_cutoff.max() > 30 and (highest < 1.7 * lowest or lowest > 0.55)
        return float(_CUTOFFS[by_cutoff.argmax()]) if is_determined else None


def compute_radial_frequencies(shape: tuple[int, ...]) -> Float32Array:
    """The frequency of each point of a plane's `rfft2`."""
    rows, columns = np.fft.fftfreq(shape[0]), np.fft.rfftfreq(shape[1])
    return np.asarray(np.hypot(rows[:, None], columns), np.float32)


def make_taper_window(shape: tuple[int, ...]) -> Float32Array:
    """A flat window with tapered edges, normalised to preserve the power of noise."""
    ramps = [
        np.minimum(np.arange(n), np.arange(n)[::-1]) / (_TAPER_FRACTION * n + 2) for n in shape
    ]
    window = np.outer(*(np.sin(np.pi / 2 * np.clip(ramp, 0.01, 1)) ** 2 for ramp in ramps))
    return np.asarray(window / np.sqrt(np.mean(window**2)), np.float32)


@lru_cache(maxsize=4)
def _build_ring_layout(
    shape: tuple[int, ...],
) -> tuple[Float32Array, NDArray[np.intp], NDArray[np.intp]]:
    """The window, each point's ring (one past the last if it is excluded), and the ring sizes."""
    radius = compute_radial_frequencies(shape)
    rings = (radius * RINGS_PER_CYCLE).astype(np.intp)
    on_axes = np.zeros(radius.shape, bool)
    on_axes[[-1, 0, 1 % shape[0]]] = on_axes[:, :2] = True
    rings[on_axes & (radius > 2 * _MAX_HAZE_FREQUENCY)] = len(FREQUENCIES)
    return (
        make_taper_window(shape),
        rings.ravel(),
        np.bincount(rings.ravel(), None, len(FREQUENCIES) + 1),
    )


@cache
def _build_model_spectra() -> Float64Array:
    """The power in each ring for each cut-off and slope, as (models, rings)."""
    rho = (FREQUENCIES / _CUTOFFS[:, None]).astype(np.float32)
    transfer = compute_ideal_otf(rho) * np.sinc(FREQUENCIES)
    specimens = FREQUENCIES ** -np.array(_SLOPES)[:, None]
    models: Float64Array = (transfer[:, None] ** 2 * specimens).reshape(-1, len(FREQUENCIES))
    return models
