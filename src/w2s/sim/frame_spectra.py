"""Spectra of the raw frames, and cross-correlation maps that give candidate wave vectors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.physics.optics import compute_ideal_otf
from w2s.sim.brightness import (
    compute_patch_means,
    estimate_camera_offset,
    estimate_frame_brightness,
)
from w2s.sim.spectra import (
    EPSILON,
    FREQUENCIES,
    ComplexSpectrum,
    RadialAverager,
    compute_edge_taper,
    compute_power,
    compute_radial_indices,
)

TAPER_WIDTH_PX = 8
# A given cut-off is ignored from this multiple of the estimated one.
_MAX_CUTOFF_RATIO = 2.5


class FrameSpectra:
    """The spectra of `stack` (angle, phase, z, y, x), with bands separated for even phase steps.

    Attributes
    ----------
    signal_power, total_power
        Radial tables of the widefield power spectrum, excluding and including noise.
    signal_edge_frequency
        The frequency at which the widefield spectrum reaches the noise floor.
    """

    def __init__(self, stack: Float32Array, cutoff: float | None) -> None:
        self.frames = _compute_normalized_spectra(stack)
        self.shape: tuple[int, int] = self.frames.shape[-2:]
        self.field_shape: tuple[int, int] = stack.shape[-2:]
        self.radii = compute_radial_indices(self.shape)
        self.rings = RadialAverager(self.radii, min(self.shape))
        angles, phases = stack.shape[:2]
        self.widefield: ComplexSpectrum = _sum_weighted(
            np.full(angles * phases, 1 / angles / phases), self.frames
        )

        bands = fft.fft(self.rings.sample_bins(self.frames), axis=1, norm="forward")
        self.band_power = [[self._compute_power_profile(band) for band in angle] for angle in bands]
        self.total_power = self._compute_power_profile(bands[:, 0].mean(axis=0))
        noise = np.min([angle[1:] for angle in self.band_power], axis=(0, 1)) / angles
        if angles > 1:
            angle_variance = self._compute_power_profile(bands[:, 0] - bands[:, 0].mean(axis=0)) / (
                angles - 1
            )
            noise = np.minimum(noise, angle_variance)
        self.signal_power, self.signal_edge_frequency = _subtract_noise_floor(
            self.total_power, noise
        )
        self.cutoff = None if cutoff is None or self._has_signal_beyond(cutoff) else cutoff

    def _has_signal_beyond(self, cutoff: float) -> bool:
        """Test whether the signal extends far beyond `cutoff`, by more than spectral leakage."""
        inside, outside = np.interp([0.6 * cutoff, 1.3 * cutoff], FREQUENCIES, self.signal_power)
        return bool(self.signal_edge_frequency > 1.5 * cutoff and outside > 1e-3 * inside)

    def _compute_power_profile(self, sampled: ComplexSpectrum) -> Float32Array:
        return self.rings.compute_means(
            compute_power(sampled).reshape(-1, sampled.shape[-1]).mean(axis=0)
        )

    def separate_band(self, angle: int, order: int) -> ComplexSpectrum:
        phases = self.frames.shape[1]
        phasors = np.exp(-2j * np.pi * order * np.arange(phases) / phases) / phases
        return _sum_weighted(phasors, self.frames[angle])

    def estimate_cutoff(self, frequency: float = 0.0) -> float:
        """Return the given cut-off if it is plausible, otherwise an estimate.

        The pattern `frequency` bounds the estimate from below, since it passed the same objective.
        """
        estimate = max(1.04 * self.signal_edge_frequency, frequency / 0.9)
        return (
            self.cutoff if self.cutoff and self.cutoff < _MAX_CUTOFF_RATIO * estimate else estimate
        )


@dataclass(frozen=True)
class CorrelationMap:
    """The cross-correlation magnitude of a band with the widefield spectrum, for every shift.

    `heights` is in FFT order, relative to the root mean square at the same radius.
    """

    heights: Float32Array

    def get_height_near(self, vector: complex) -> float:
        """Return the maximum height within one bin of `vector`."""
        return float(self.heights[self._get_neighbourhood(vector, 1)].max())

    def find_peaks(self, count: int) -> list[tuple[float, complex]]:
        """Return the `count` highest separate peaks, as (height, vector)."""
        remaining = self.heights.copy()
        ky, kx = (fft.fftfreq(n) for n in remaining.shape)
        peaks = []
        for _ in range(count):
            row, column = np.unravel_index(remaining.argmax(), remaining.shape)
            peaks.append((float(remaining[row, column]), complex(kx[column], ky[row])))
            remaining[self._get_neighbourhood(peaks[-1][1], 3)] = 0
        return peaks

    def find_side_peaks(self, vector: complex, count: int) -> list[complex]:
        """Return up to `count` bins next to the peak at `vector` with over half of its height."""
        neighbourhood = self._get_neighbourhood(vector, 3)
        ky, kx = (
            fft.fftfreq(n)[bins] for n, bins in zip(self.heights.shape, neighbourhood, strict=True)
        )
        rows, columns = self.heights.shape
        dy, dx = (ky - vector.imag + 0.5) % 1 - 0.5, (kx - vector.real + 0.5) % 1 - 0.5
        heights = (self.heights[neighbourhood] * (np.hypot(dy * rows, dx * columns) > 1)).ravel()
        highest = np.argsort(-heights)[:count]
        highest = highest[heights[highest] > 0.5 * self.get_height_near(vector)]
        return [vector + complex(step) for step in (dx + 1j * dy).ravel()[highest]]

    def _get_neighbourhood(self, vector: complex, radius_bins: int) -> tuple[NDArray[np.intp], ...]:
        offsets = np.arange(-radius_bins, radius_bins + 1)
        components = zip((vector.imag, vector.real), self.heights.shape, strict=True)
        return np.ix_(*((round(k * n) + offsets) % n for k, n in components))


class BandCorrelator:
    """Cross-correlates whitened bands with the whitened widefield spectrum."""

    def __init__(self, spectra: FrameSpectra) -> None:
        self._frame_spectra = spectra
        weights = np.sqrt(spectra.signal_power) / (spectra.total_power + EPSILON)
        self._template = fft.ifft2(spectra.widefield * weights[spectra.radii]).real.copy()
        max_frequency = np.float32(
            max(1.4 * spectra.signal_edge_frequency, spectra.estimate_cutoff())
        )
        self._passband = np.sqrt(np.maximum(compute_ideal_otf(FREQUENCIES / max_frequency), 0))
        # Drift and flicker leak the specimen into the bands, which causes peaks near frequency 0.
        self._min_frequency = max(
            0.15 * spectra.signal_edge_frequency, 3 / min(spectra.field_shape)
        )

    def compute_map(self, angle: int, order: int, oversampling: int = 1) -> CorrelationMap:
        """Correlate one band. `oversampling=2` reduces the height loss of a peak between bins."""
        spectra = self._frame_spectra
        weights = self._passband / np.sqrt(spectra.band_power[angle][order] + EPSILON)
        band = fft.ifft2(
            spectra.separate_band(angle, order) * weights[spectra.radii], overwrite_x=True
        )
        band *= self._template
        shape = (oversampling * spectra.shape[0], oversampling * spectra.shape[1])
        correlation = fft.fft2(band.sum(axis=0), shape, overwrite_x=True)
        ring_means = spectra.rings.compute_means(
            np.abs(spectra.rings.sample_bins(correlation[::oversampling, ::oversampling]))
        )
        # Beyond the overlap of the spectra, the correlation is only rounding error.
        scale = (FREQUENCIES.clip(self._min_frequency) == FREQUENCIES) / (
            ring_means + 0.02 * ring_means.max() + EPSILON
        )
        radii = spectra.radii if oversampling == 1 else compute_radial_indices(shape)
        return CorrelationMap(np.abs(correlation) * (scale * np.float32(np.pi**0.5 / 2))[radii])


def _compute_normalized_spectra(stack: Float32Array) -> ComplexSpectrum:
    """Return the spectra of the frames, equalised in brightness, scaled to about 0-1, tapered."""
    window = np.outer(
        *(compute_edge_taper(np.arange(n), n, TAPER_WIDTH_PX) for n in stack.shape[-2:])
    )
    patches = compute_patch_means(stack)
    brightness = estimate_frame_brightness(patches)
    dark_levels = patches.mean(axis=-1) - brightness * (
        patches.mean() - estimate_camera_offset(patches)
    )
    frames = stack - dark_levels.astype(np.float32)[..., None, None, None]
    max_amplitude = float(np.abs(frames[..., ::3, ::3]).max()) or 1.0
    frames *= (1 / max_amplitude / brightness).astype(np.float32)[..., None, None, None]
    frames *= window
    shape = [fft.next_fast_len(n) for n in window.shape]
    return np.asarray(fft.fft2(frames, shape, norm="ortho"))


def _sum_weighted(weights: NDArray[np.inexact], spectra: ComplexSpectrum) -> ComplexSpectrum:
    """Return the weighted sum of `spectra` (..., z, y, x) over its leading axes."""
    mixed = weights.astype(np.complex64) @ spectra.reshape(len(weights), -1)
    return np.asarray(mixed).reshape(spectra.shape[-3:])


def _subtract_noise_floor(
    total_power: Float32Array, noise: Float32Array
) -> tuple[Float32Array, float]:
    """Return the power spectrum above the noise floor, and the frequency at which it ends.

    `noise` is the power that differs between frames. Fixed-pattern noise is not part of it, and is
    added here.
    """
    corners = (FREQUENCIES > 0.56) & (FREQUENCIES < 0.68)
    fixed_pattern_factor = np.clip(
        np.median(total_power[corners] / (noise[corners] + EPSILON)), 1, 3
    )
    noise = np.maximum(fixed_pattern_factor * noise, np.median(total_power[corners]))
    # In noise-free frames, the spectrum ends where it drops to the level of spectral leakage.
    is_leakage = (total_power < 5e-4 * total_power[np.arange(len(total_power)) // 2]) & (
        FREQUENCIES > 0.1
    )
    is_below_floor = (total_power < 1.25 * noise) | np.maximum.accumulate(is_leakage)
    # A periodic specimen has gaps in its spectrum, so require a long run below the floor.
    starts_long_run = np.convolve(is_below_floor, np.ones(40), "valid") >= 30
    edge_frequency = max(
        FREQUENCIES[np.argmax(starts_long_run & is_below_floor[: len(starts_long_run)])]
        if starts_long_run.any()
        else 0.7,
        0.03,
    )
    return np.maximum(total_power - noise, 0) * (1.1 * edge_frequency > FREQUENCIES), float(
        edge_frequency
    )
