"""Combination of the bands into one spectrum on a finer grid, by a generalised Wiener filter.

result = apodisation x sum(g conj(G) band) / (sum(g |G|^2) + w^2)

G is a band's OTF times its modulation, g its precision and attenuation. w^2 is the noise power
over the specimen power, both measured in each frequency ring of the stack itself.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.sim.bands import BandGeometry, BandSeparator, SeparatedBands
from w2s.sim.otf_model import OtfModel, OtfTable, make_notch_filter
from w2s.sim.spectra import EPSILON, ComplexSpectrum, FrequencyBox, compute_power

_RING_COUNT = 40
_POWER_DECAY = 0.7
# The lower bound of w. It models OTF errors, which remain in the absence of noise.
_MIN_W = 0.02


@dataclass(frozen=True, eq=False)
class WienerResult:
    """A reconstruction (z, y, x) with zero mean, and the statistics of its spectrum.

    Attributes
    ----------
    frequencies
        The centre of each frequency ring, in cycles per input pixel.
    signal_to_noise, widefield_signal_to_noise
        The signal power over the noise power in each ring, of all bands and of the widefield band
        alone. Both use the same bins, weights and noise estimate, so they are comparable.
    wiener
        w at the widefield cut-off, relative to an OTF of 1 at frequency 0.
    """

    image: Float32Array
    frequencies: NDArray[np.float64]
    signal_to_noise: NDArray[np.float64]
    widefield_signal_to_noise: NDArray[np.float64]
    wiener: float


class WienerFilter:
    """The filter tables, which are computed once and reused for every stack."""

    def __init__(
        self,
        separator: BandSeparator,
        otf_model: OtfModel,
        otfs: list[OtfTable],
        scale: int,
        attenuation: float,
    ) -> None:
        pattern = separator.pattern
        self._separator, self._scale, self._cutoff = separator, scale, pattern.cutoff
        rows, columns = (
            int(min(pattern.max_frequency, scale / 2 - 1e-3) * n) for n in separator.plane_shape
        )
        self._box = FrequencyBox(separator.plane_shape, range(-rows, rows + 1), range(columns + 1))
        self._filters: list[OtfTable] = []
        self._gain = self._allocate_half_spectrum(np.float32)
        noise = self._allocate_half_spectrum(np.float32)
        for geometry in separator.geometries:
            depth = (
                pattern.stripes[geometry.angle].depths[geometry.order - 1] if geometry.order else 2
            )
            otf = otfs[geometry.order] * np.float32(depth / 2)
            notch = make_notch_filter(pattern.cutoff, 0.99 if geometry.order else attenuation)
            weight = np.float32(geometry.precision) * notch
            self._filters.append(weight * otf.conj())
            self._add_band(self._gain, geometry, (weight * compute_power(otf))[:, geometry.radii])
            self._add_band(
                noise, geometry, (notch * weight * compute_power(otf))[:, geometry.radii]
            )

        ky, kx = self._box.compute_frequency_axes()
        self._rho = np.sqrt(ky**2 + kx**2) / np.float32(pattern.max_frequency)
        self._radius_indices = np.minimum(self._rho * 1000 + np.float32(0.5), 1000).astype(np.intp)
        self._apodisation = self._compute_apodisation(otf_model)
        self._in_focus_ratio = otf_model.compute_in_focus_ratio(separator.depth)
        stride = max(1, int((self._gain.size / 50_000) ** 0.5))
        self._sample = np.s_[
            :, :: min(stride, max(rows // 60, 1)), :: min(stride, max(rows // 60, 1))
        ]
        self._ring_indices = self._radius_indices[self._sample[1:]].ravel() * _RING_COUNT // 1000
        self._noise_sums = self._sum_rings(noise[self._sample])
        self._gain_sums = self._sum_rings(self._gain[self._sample] ** 2)
        widefield = self._allocate_half_spectrum(np.float32)
        widefield_geometry = separator.geometries[0]
        self._add_band(
            widefield,
            widefield_geometry,
            compute_power(self._filters[0])[:, widefield_geometry.radii],
        )
        self._widefield_sums = self._sum_rings(widefield[self._sample])
        self._effective_bin_counts = self._noise_sums**2 / (
            self._sum_rings(noise[self._sample] ** 2) + EPSILON
        )

    def combine_bands(
        self, separated: SeparatedBands, phases_rad: list[float], wiener: float | None
    ) -> WienerResult:
        """Combine the bands, given the phase of each. `wiener` replaces the measured w."""
        spectrum = self._allocate_half_spectrum(np.complex64)
        for band, table, phase in zip(separated.bands, self._filters, phases_rad, strict=True):
            rotated_filter = table * np.complex64(np.exp(-1j * phase))
            self._add_band(
                spectrum,
                band.geometry,
                rotated_filter.take(band.geometry.radii, axis=1) * band.values,
            )
            if band is separated.bands[0]:
                widefield_power = compute_power(spectrum[self._sample])

        fixed_pattern = max(separated.bands[0].noise - separated.noise, 0) * self._widefield_sums
        noise = separated.noise * self._noise_sums + fixed_pattern + EPSILON
        snr = self._compute_signal_to_noise(compute_power(spectrum[self._sample]), noise)
        widefield_noise = separated.noise * self._widefield_sums + fixed_pattern + EPSILON
        widefield_snr = self._compute_signal_to_noise(widefield_power, widefield_noise)
        ring_centres, radii = (np.arange(_RING_COUNT) + 0.5) / _RING_COUNT, np.arange(1001) / 1000
        ring_w_squared = separated.noise / self._estimate_specimen_power(snr, noise)
        w_squared = np.exp(np.interp(radii, ring_centres, np.log(ring_w_squared)))
        w_squared *= np.minimum(radii * _RING_COUNT, 1)
        w_squared += (_MIN_W * self._in_focus_ratio) ** 2 * np.minimum(0.01 + 4 * radii**2, 1)
        if wiener is not None:
            w_squared = (wiener * self._in_focus_ratio) ** 2 * np.minimum(
                0.01 + radii * _RING_COUNT, 1
            )
        spectrum *= self._apodisation / (
            self._gain + w_squared.astype(np.float32)[self._radius_indices]
        )

        max_frequency = self._separator.pattern.max_frequency
        w_at_cutoff = (
            np.interp(self._cutoff / max_frequency, radii, w_squared) ** 0.5 / self._in_focus_ratio
        )
        image = self._transform_to_image(spectrum, separated.unit)
        return WienerResult(
            image, ring_centres * max_frequency, snr, widefield_snr, float(w_at_cutoff)
        )

    def _compute_signal_to_noise(
        self, sampled_power: Float32Array, noise: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return the SNR of each ring, given the sum of the `noise` power in each."""
        return np.maximum(self._sum_rings(sampled_power) / noise - 1, 0)

    def _estimate_specimen_power(
        self, snr: NDArray[np.float64], noise: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Estimate the specimen power in each ring from its `snr`.

        Where the SNR is too low to measure, the power decays by at least `_POWER_DECAY` per ring.
        """
        uncertainty = 0.1 + 2 / np.sqrt(self._effective_bin_counts + 1)
        powers = np.maximum(snr, uncertainty / 2) * noise / (self._gain_sums + EPSILON)
        for ring in np.flatnonzero(snr[1:] < uncertainty[1:]) + 1:
            powers[ring] = min(powers[ring], _POWER_DECAY * powers[ring - 1])
        return np.asarray(powers)

    def _allocate_half_spectrum(self, dtype: type[np.generic]) -> NDArray[Any]:
        """Allocate the half of the output spectrum with kx >= 0."""
        return np.zeros((self._separator.depth, len(self._box.rows), len(self._box.columns)), dtype)

    def _add_band(
        self, half_spectrum: NDArray[Any], geometry: BandGeometry, values: NDArray[Any]
    ) -> None:
        """Add a band and its negative order (its conjugate at -k) to `half_spectrum`."""
        direct = geometry.box & self._box
        half_spectrum[:, *direct.get_slices_within(self._box)] += values[
            :, *direct.get_slices_within(geometry.box)
        ]
        if geometry.order:
            opposite = geometry.box.mirror_about_origin() & self._box
            mirrored_values = values[
                :, *opposite.mirror_about_origin().get_slices_within(geometry.box)
            ][:, ::-1, ::-1].conj()
            target = half_spectrum[:, *opposite.get_slices_within(self._box)]
            target[0] += mirrored_values[0]
            target[1:] += mirrored_values[:0:-1]

    def _sum_rings(self, sampled: Float32Array) -> NDArray[np.float64]:
        sums = np.bincount(self._ring_indices, sampled.sum(axis=0).ravel(), _RING_COUNT + 1)
        return np.asarray(sums[:_RING_COUNT], np.float64)

    def _compute_apodisation(self, otf_model: OtfModel) -> Float32Array:
        """Return a cone that ends with the OTF support. Its PSF has almost no negative ring."""
        rho = self._rho
        if volume := otf_model.volume:
            kz = fft.fftfreq(self._separator.depth, volume.z_step_um).astype(np.float32)
            # The OTF's decay along kz provides part of the taper, so the cone is wider along kz.
            max_kz = 2 * (volume.optics.compute_defocus_waves(1.0) + otf_model.axial_shift)
            rho = np.hypot(rho, kz[:, None, None] / np.float32(max_kz))
        return np.asarray(np.maximum(1 - rho, 0))

    def _transform_to_image(self, spectrum: ComplexSpectrum, unit: float) -> Float32Array:
        """Apply the inverse FFT, so that each input pixel covers one block of output pixels."""
        scale, (depth, rows, columns) = self._scale, self._separator.shape
        padded_rows, padded_columns = (scale * n for n in self._separator.plane_shape)
        ky, kx = self._box.compute_frequency_axes()
        shift = np.complex64(1j * np.pi * (1 / scale - 1))
        if depth > 1:
            spectrum = fft.ifft(spectrum, axis=0, norm="ortho", overwrite_x=True)[:depth]
        spectrum *= np.exp(shift * kx) * np.float32(unit * scale)
        along_y, top = np.exp(shift * ky), self._box.rows.stop - 1
        image = np.empty((depth, scale * rows, scale * columns), np.float32)
        for plane, half_spectrum in zip(image, spectrum, strict=True):
            lines = np.zeros((padded_rows, half_spectrum.shape[1]), np.complex64)
            np.multiply(half_spectrum[top:], along_y[top:], out=lines[: top + 1])
            np.multiply(half_spectrum[:top], along_y[:top], out=lines[padded_rows - top :])
            lines = fft.ifft(lines, axis=0, norm="ortho", overwrite_x=True)[: scale * rows]
            plane[:] = fft.irfft(lines, padded_columns, norm="ortho")[:, : scale * columns]
        return image
