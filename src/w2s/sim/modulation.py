"""Estimation of each order's modulation depth and phase, and of OTF damping, from band overlaps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.sim.bands import Band, BandGeometry, BandSeparator, SeparatedBands
from w2s.sim.otf_model import OtfTable, make_notch_filter
from w2s.sim.overlap import compute_overlap_weights
from w2s.sim.spectra import (
    EPSILON,
    FREQUENCIES,
    TABLE_STEPS_PER_CYCLE,
    RadialAverager,
    compute_power,
)

_SLICE_COUNT = 12
_BIN_COUNT = 60_000
_RELATIVE_MODEL_ERROR = 0.1
# The mean and standard deviation of the prior on the damping.
_DAMPING_PRIOR = (0.5, 0.6)


@dataclass(frozen=True, eq=False)
class BandRatio:
    """The ratio of a band to a lower-order band, corrected for both OTFs, in slices of the overlap.

    Attributes
    ----------
    reference_order
        The order of the band in the denominator.
    cross_power, reference_power, variance
        Sums per slice. The ratio is `cross_power` / `reference_power`, and `variance` is that of
        `cross_power`.
    frequency_offsets
        The band's frequency minus the reference band's in each slice, as a fraction of the cut-off.
    """

    geometry: BandGeometry
    reference_order: int
    cross_power: NDArray[np.complex128]
    reference_power: NDArray[np.float64]
    variance: NDArray[np.float64]
    frequency_offsets: NDArray[np.float64]

    @property
    def significance(self) -> float:
        """The ratio over its standard error: about 1 for unrelated bands."""
        return float(abs(self.cross_power.sum()) / np.sqrt(self.variance.sum() + EPSILON))

    def compute_value(self, damping: float = 0.0) -> tuple[complex, float]:
        """Return the ratio and its standard error, given `damping` in addition to that assumed."""
        reference_power = max(
            float(self.reference_power @ np.exp(-damping * self.frequency_offsets)), float(EPSILON)
        )
        standard_error = self.variance.sum() ** 0.5 / reference_power
        return complex(self.cross_power.sum() / reference_power), standard_error


class ModulationEstimator:
    """Compares each band with the widefield band or, if too distant, the next lower order."""

    def __init__(self, separator: BandSeparator, otfs: list[OtfTable]) -> None:
        self._geometries, self._otfs = separator.geometries, otfs
        self._cutoff = separator.pattern.cutoff
        self._reference_indices = [
            index - 1 if geometry.order > 1 and abs(geometry.centre) > 1.3 * self._cutoff else 0
            for index, geometry in enumerate(self._geometries)
        ]
        side = min(separator.plane_shape)
        self._rings = {
            index: RadialAverager(self._geometries[index].radii, side)
            for index in set(self._reference_indices)
        }

    def measure_ratios(
        self,
        separated: SeparatedBands,
        slice_count: int = _SLICE_COUNT,
        bin_count: int = _BIN_COUNT,
    ) -> list[BandRatio]:
        """Return a ratio for each band except the widefield, from at least `bin_count` bins."""
        bands = separated.bands
        power_profiles = {index: self._compute_power_profile(bands, index) for index in self._rings}
        return [
            self._measure_ratio(
                bands[reference_index],
                power_profiles[reference_index],
                band,
                slice_count,
                bin_count,
            )
            for band, reference_index in zip(bands[1:], self._reference_indices[1:], strict=True)
        ]

    def _compute_power_profile(self, bands: list[Band], index: int) -> Float32Array:
        """Return the power of `bands[index]` over (kz, radial frequency)."""
        rings = self._rings[index]
        return np.array(
            [
                rings.compute_means(plane)
                for plane in compute_power(rings.sample_bins(bands[index].values))
            ]
        )

    def _measure_ratio(
        self,
        reference_band: Band,
        total_power: Float32Array,
        band: Band,
        slice_count: int,
        bin_count: int,
    ) -> BandRatio:
        box = reference_band.geometry.box & band.geometry.box
        stride = max(1, int((box.size * len(total_power) / bin_count) ** 0.5))
        reference_slices, band_slices = (
            tuple(
                slice(s.start, s.stop, stride) for s in box.get_slices_within(member.geometry.box)
            )
            for member in (reference_band, band)
        )
        reference_radii = reference_band.geometry.radii[reference_slices]
        band_radii = band.geometry.radii[band_slices]
        reference_otf = self._otfs[reference_band.geometry.order][:, reference_radii]
        band_otf = self._otfs[band.geometry.order][:, band_radii]
        signal = np.maximum(total_power - np.float32(1.2 * reference_band.noise), 0)
        weights = compute_overlap_weights(
            abs(reference_otf),
            abs(band_otf),
            signal[:, reference_radii],
            total_power[:, reference_radii],
            band.noise,
        )
        notch = make_notch_filter(self._cutoff, 1.0) ** 2
        weights *= notch[reference_radii] * notch[band_radii]
        # Downweight bins near the cut-off, where the OTF is small and its relative error large.
        cutoff_taper = np.minimum((1 - FREQUENCIES / self._cutoff) * 4, 1) ** 2
        weights *= cutoff_taper[reference_radii] * cutoff_taper[band_radii]

        expected = reference_band.values[:, *reference_slices] * band_otf
        cross_power = (weights * reference_otf) * band.values[:, *band_slices] * expected.conj()
        reference_power = weights * (
            compute_power(expected) - np.float32(reference_band.noise) * compute_power(band_otf)
        )
        frequency_offsets = (np.arange(slice_count) + 0.5) * 2 / slice_count - 1
        slice_indices = (
            (band_radii - reference_radii)
            * (slice_count / 2 / TABLE_STEPS_PER_CYCLE / self._cutoff)
            + slice_count / 2
        ).astype(np.intp)

        def sum_per_slice(values: Float32Array) -> NDArray[np.float64]:
            if slice_count == 1:
                return np.array([values.sum()], np.float64)
            flat_indices = slice_indices.ravel().clip(0, slice_count - 1)
            return np.asarray(
                np.bincount(flat_indices, values.sum(axis=0).ravel(), slice_count), np.float64
            )

        cross_power_sums = sum_per_slice(cross_power.real) + 1j * sum_per_slice(cross_power.imag)
        variance = sum_per_slice(compute_power(cross_power))
        return BandRatio(
            band.geometry,
            reference_band.geometry.order,
            cross_power_sums,
            sum_per_slice(reference_power),
            variance,
            frequency_offsets,
        )


def fit_damping(ratios: list[BandRatio], assumed_damping: float) -> float:
    """Fit the OTF damping in excess of `assumed_damping`. The specimen cancels in each ratio."""
    prior_mean, prior_std = _DAMPING_PRIOR
    weighted_sum, precision = (prior_mean - assumed_damping) / prior_std**2, 1 / prior_std**2
    for ratio in ratios:
        cross_power = (ratio.cross_power * np.exp(-1j * np.angle(ratio.cross_power.sum()))).real
        usable = (
            (cross_power**2 > 4 * ratio.variance) & (cross_power > 0) & (ratio.reference_power > 0)
        )
        if usable.sum() < 2:
            continue
        weights = 1 / (ratio.variance[usable] / cross_power[usable] ** 2 + _RELATIVE_MODEL_ERROR**2)
        frequency_offsets = ratio.frequency_offsets[usable] - np.average(
            ratio.frequency_offsets[usable], weights=weights
        )
        weighted_sum -= weights @ (
            frequency_offsets * np.log(cross_power[usable] / ratio.reference_power[usable])
        )
        precision += weights @ frequency_offsets**2
    return float(np.clip(assumed_damping + weighted_sum / precision, -0.5, 3) - assumed_damping)
