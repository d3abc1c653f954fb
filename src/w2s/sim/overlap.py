"""Refinement of a wave vector, by matching the shifted band to the widefield spectrum.

In the overlap, each spectrum is multiplied by the other's OTF, which makes them equal up to a
complex factor. The product of their images then has a constant phase across the field. A phase ramp
corrects the vector, and the residual scatter gives the significance and the standard error.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.sim.frame_spectra import TAPER_WIDTH_PX, FrameSpectra
from w2s.sim.otf_model import OtfModel, make_notch_filter
from w2s.sim.spectra import (
    EPSILON,
    ComplexSpectrum,
    FrequencyBox,
    compute_edge_taper,
    compute_power,
)

_TYPICAL_DAMPING = 0.5
_TYPICAL_AMPLITUDE = 0.3
_OTF_PHASE_TILT = 0.015
_MAX_CELL_COUNT = 48
_FIT_PARAMETER_COUNT = 3  # a phase and two slopes

CellSums = NDArray[np.complex128]


@dataclass(frozen=True)
class VectorMatch:
    """A refined wave vector and its statistics.

    Attributes
    ----------
    evidence
        -ln(p), where p is the probability that unrelated spectra agree at least this well.
    precision
        The inverse of the covariance of (kx, ky).
    """

    vector: complex
    evidence: float
    precision: NDArray[np.float64]

    @property
    def standard_error(self) -> float:
        """The standard error of `vector` along its least precise direction."""
        return float(max(np.linalg.eigvalsh(self.precision)[0], 1) ** -0.5)


def compute_overlap_weights(
    reference_otf: Float32Array,
    band_otf: Float32Array,
    signal_power: Float32Array,
    total_power: Float32Array,
    band_noise: Float32Array | float,
    saturation_amplitude: float = _TYPICAL_AMPLITUDE,
) -> Float32Array:
    """Return the weight of each bin in the overlap, from the reference band's power there.

    The weight follows the SNR where that is low and saturates where it is high, so that the
    brightest bins, in which OTF errors exceed the noise, do not dominate.
    """
    variance = reference_otf**2 * band_noise + (saturation_amplitude * band_otf) ** 2 * signal_power
    weights: Float32Array = (
        signal_power
        / (total_power + EPSILON)
        * (reference_otf * band_otf > 1e-5)
        / (variance + EPSILON)
    )
    return weights


class BandOverlap:
    """The overlap of the widefield spectrum with one band shifted by approximately `vector`.

    Weights favour fine detail. With `smooth=True` they favour the low frequencies of a smooth
    specimen.
    """

    def __init__(
        self,
        spectra: FrameSpectra,
        angle: int,
        order: int,
        vector: complex,
        cutoff: float,
        smooth: bool,
    ) -> None:
        self._frame_spectra, self._angle, self._order, self._vector = spectra, angle, order, vector
        rows, columns = spectra.shape
        shift_bins = round(vector.imag * rows), round(vector.real * columns)
        self._integer_shift = complex(shift_bins[1] / columns, shift_bins[0] / rows)
        box = FrequencyBox.from_centre(spectra.shape, 0, cutoff)
        box &= box.shift_by(-shift_bins[0], -shift_bins[1])
        self.is_empty = min(len(box.rows), len(box.columns)) < 4 or abs(vector) > 1.8 * cutoff
        if self.is_empty:
            return
        self._box = box.shift_by(*shift_bins)
        reference_radii, band_radii = (
            box.compute_radial_indices(),
            self._box.compute_radial_indices(),
        )
        otf = OtfModel(cutoff, _TYPICAL_DAMPING).compute_tables(0, 1)[0][0].real
        reference_otf, band_otf, notch = (
            otf[reference_radii],
            otf[band_radii],
            make_notch_filter(cutoff, 0.9),
        )
        powers = (
            spectra.signal_power[reference_radii],
            spectra.total_power[reference_radii],
            spectra.band_power[angle][order][band_radii],
        )
        if smooth:
            root_weights = np.sqrt(
                compute_overlap_weights(reference_otf, band_otf, *powers, saturation_amplitude=0.01)
                * notch[band_radii]
            )
        else:
            root_weights = np.sqrt(
                compute_overlap_weights(reference_otf, band_otf, *powers)
                * notch[reference_radii]
                * notch[band_radii]
            )
        self._filter = root_weights * reference_otf
        self._grid = [fft.next_fast_len(n) for n in reference_radii.shape]
        self._template = fft.ifft2(
            box.extract_bins(spectra.widefield) * (root_weights * band_otf), self._grid
        ).conj()
        self._template *= _make_border_taper(spectra, self._grid)
        self._cell_grid = _CellGrid(spectra.shape, self._grid, cutoff, self._filter**2 * powers[2])

    def refine_vector(self) -> VectorMatch:
        """Refine the vector within the bins around it."""
        if self.is_empty:
            return VectorMatch(self._vector, 0.0, np.zeros((2, 2)))
        phases = self._frame_spectra.frames.shape[1]
        phasors = np.exp(-2j * np.pi * self._order * np.arange(phases) / phases)
        band = np.tensordot(phasors.astype(np.complex64), self._extract_frame_bins(), 1)
        match = self._cell_grid.fit_phase_ramp(
            self._multiply_with_template(band), self._vector - self._integer_shift
        )
        return VectorMatch(match.vector + self._integer_shift, match.evidence, match.precision)

    def measure_frame_responses(self) -> tuple[CellSums, float]:
        """Return the complex amplitude of this order in each frame, and its standard error."""
        cells = self._cell_grid.sum_cells(
            self._multiply_with_template(self._extract_frame_bins()),
            self._vector - self._integer_shift,
        )
        harmonics = fft.fft(cells, axis=0, norm="ortho")[1:]
        sums = harmonics.sum(axis=(1, 2), keepdims=True)
        order_index = self._order - 1
        scatter = compute_power(
            harmonics - sums / (sums[order_index] + EPSILON) * harmonics[order_index]
        )
        variance = self._cell_grid.correlated_cell_count * scatter.sum(axis=(1, 2)).max()
        return cells.sum(axis=(1, 2)), float(variance**0.5)

    def _extract_frame_bins(self) -> ComplexSpectrum:
        return self._box.extract_bins(self._frame_spectra.frames[self._angle])

    def _multiply_with_template(self, bins: ComplexSpectrum) -> ComplexSpectrum:
        images = fft.ifft2(bins * self._filter, self._grid, overwrite_x=True)
        return np.asarray((images * self._template).sum(axis=-3))


def _make_border_taper(spectra: FrameSpectra, grid: list[int]) -> Float32Array:
    """Return a border taper, since a structure cut by the border differs between the two images."""
    rows, columns = (
        compute_edge_taper(
            np.arange(sample_count) * size / sample_count, field_size, 1.5 * TAPER_WIDTH_PX
        )
        ** 2
        for sample_count, size, field_size in zip(
            grid, spectra.shape, spectra.field_shape, strict=True
        )
    )
    return np.outer(rows, columns)


class _CellGrid:
    """The field of view, sampled on `grid` and pooled into cells.

    A cell is wider than the correlation length of noise with the power spectrum `noise_power`.
    """

    def __init__(
        self, shape: tuple[int, int], grid: list[int], cutoff: float, noise_power: Float32Array
    ) -> None:
        self._shape, self._cutoff = shape, cutoff
        self._sample_positions = [
            (np.arange(m) / m - 0.5) * n for n, m in zip(shape, grid, strict=True)
        ]
        self._pooling_matrices, self._centres, widths = [], [], []
        self.correlated_cell_count = 1.0
        """The number of neighbouring cells whose noise is correlated."""
        for axis, (size, positions) in enumerate(zip(shape, self._sample_positions, strict=True)):
            marginal_power = noise_power.sum(axis=1 - axis, dtype=np.float64) + EPSILON
            cell_count = min(
                _MAX_CELL_COUNT,
                int(0.8 * marginal_power.sum() ** 2 / (marginal_power @ marginal_power)) + 1,
            )
            self._centres.append(((np.arange(cell_count) + 0.5) / cell_count - 0.5) * size)
            widths.append(0.6 * size / cell_count)
            distances = (positions - self._centres[-1][:, None]) / widths[-1]
            pooling = np.exp(-0.5 * np.minimum(distances**2, 50))
            pooling /= pooling.sum(axis=0)
            self.correlated_cell_count /= (pooling**2).sum(axis=0).mean()
            self._pooling_matrices.append(pooling)
        self._cell_covariance = np.diag(np.square(widths[::-1]))

    def sum_cells(self, product: ComplexSpectrum, slope: complex) -> CellSums:
        """Return the sum of `product` in each cell, after removing the phase ramp `slope`."""
        along_y, along_x = (
            (pooling * np.exp(-2j * np.pi * k * positions)).astype(np.complex64)
            for pooling, k, positions in zip(
                self._pooling_matrices,
                (slope.imag, slope.real),
                self._sample_positions,
                strict=True,
            )
        )
        return np.asarray(along_y @ product @ along_x.T, np.complex128)

    def fit_phase_ramp(self, product: ComplexSpectrum, slope: complex) -> VectorMatch:
        """Fit a plane to the phase of `product`, starting from `slope`."""
        for radius_bins in (0.8, 0.15, 0.025):
            slope = self._find_best_slope(product, slope, radius_bins)
        cell_sums = self.sum_cells(product, slope).ravel()
        if not cell_sums.sum():
            return VectorMatch(slope, 0.0, np.zeros((2, 2)))
        cell_sums /= cell_sums.sum()

        # Student's t of the in-phase sum against the quadrature, over the independent cells.
        independent_count = (
            np.abs(cell_sums).sum() ** 2
            / compute_power(cell_sums).sum()
            / self.correlated_cell_count
        )
        degrees_of_freedom = max(independent_count - _FIT_PARAMETER_COUNT, 0.01)
        scatter = (
            self.correlated_cell_count
            * (cell_sums.imag**2 + 1e-6 * compute_power(cell_sums))
            * independent_count
            / degrees_of_freedom
        )
        evidence = degrees_of_freedom / 2 * np.log1p(1 / scatter.sum() / degrees_of_freedom)

        positions = np.stack([grid.ravel() for grid in np.meshgrid(*self._centres[::-1])])
        positions -= (positions @ cell_sums.real)[:, None]
        moments, directions = np.linalg.eigh(
            (positions * cell_sums.real) @ positions.T - self._cell_covariance
        )
        inverse_moments = directions / np.maximum(moments, 1e-2) @ directions.T
        covariance = (
            inverse_moments
            @ (positions * scatter)
            @ positions.T
            @ inverse_moments
            / (2 * np.pi) ** 2
        )
        # OTF errors tilt the phase across each structure, which matters if there are few
        # structures.
        covariance += (
            _OTF_PHASE_TILT / self._cutoff
        ) ** 2 * inverse_moments @ inverse_moments + 1e-12 * np.eye(2)
        return VectorMatch(slope, float(evidence), np.linalg.pinv(covariance))

    def _find_best_slope(
        self, product: ComplexSpectrum, slope: complex, radius_bins: float
    ) -> complex:
        steps = np.linspace(-radius_bins, radius_bins, 13)
        ky, kx = slope.imag + steps / self._shape[0], slope.real + steps / self._shape[1]
        along_y, along_x = (
            np.exp(-2j * np.pi * np.outer(k, positions)).astype(np.complex64)
            for k, positions in zip((ky, kx), self._sample_positions, strict=True)
        )
        row, column = divmod(int(np.abs(along_y @ product @ along_x.T).argmax()), len(steps))
        return complex(kx[column], ky[row])
