"""Separation of raw frames into bands, each shifted to its position in the specimen spectrum."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array, IndexArray
from w2s.sim.noise_floor import NoiseFloorEstimator
from w2s.sim.pattern import Pattern
from w2s.sim.spectra import (
    ComplexSpectrum,
    FrequencyBox,
    compute_power,
    make_plane_wave,
    make_taper_window,
)

# The minimum padding along (z, y, x), over which opposite borders are blended.
_MIN_PADDING = (6, 24, 24)


@dataclass(frozen=True, eq=False)
class BandGeometry:
    """The position of one band in the specimen spectrum. Order -m is the mirror image of order m.

    Attributes
    ----------
    centre
        The specimen frequency that appears at frequency 0 in the raw frames.
    radii
        The raw-frame frequency of each bin of `box`, as an index into radial tables.
    precision
        The inverse noise variance of the band, relative to that of the widefield band.
    """

    angle: int
    order: int
    centre: complex
    box: FrequencyBox
    radii: IndexArray
    precision: float


@dataclass(frozen=True, eq=False)
class Band:
    """The frequency bins (kz, ky, kx) of one band, and the noise power per bin."""

    geometry: BandGeometry
    values: ComplexSpectrum
    noise: float


@dataclass(frozen=True, eq=False)
class SeparatedBands:
    """The bands of one stack, divided by the intensity `unit`. The widefield band is first.

    Attributes
    ----------
    widefield
        The mean frame (z, y, x), in the input's units.
    modulation_power, variance
        The modulation power of each angle and the noise variance, on a regular subsample of pixels.
    """

    bands: list[Band]
    unit: float
    widefield: Float32Array
    modulation_power: Float32Array
    variance: Float32Array

    @property
    def noise(self) -> float:
        """The widefield noise power, derived from band 1, which has no fixed-pattern noise."""
        return self.bands[1].noise * self.bands[1].geometry.precision


class BandSeparator:
    """Separates stacks of one `shape` (z, y, x) that share one illumination pattern.

    Borders are mirror-padded by default, which preserves the whole field. Use `taper_borders=True`
    to measure the bands, because a mirrored band has a mirrored OTF.
    """

    def __init__(
        self, pattern: Pattern, shape: tuple[int, ...], taper_borders: bool = False
    ) -> None:
        self.pattern, self.shape = pattern, shape
        depth, rows, columns = (
            n if n == 1 else fft.next_fast_len(n + min(padding, n), real=True)
            for n, padding in zip(shape, _MIN_PADDING, strict=True)
        )
        self.depth, self.plane_shape = depth, (rows, columns)
        self.stride = max(1, round(math.sqrt(math.prod(shape) / 16_000)))
        self._window = make_taper_window(shape, self.plane_shape) if taper_borders else None
        self._noise_estimator = NoiseFloorEstimator(self.plane_shape, pattern.cutoff)
        self._separation_matrices = [
            _build_separation_matrix(stripes.steps_rad, pattern.orders)
            for stripes in pattern.stripes
        ]
        variances = [(matrix**2).sum(axis=1) for matrix in self._separation_matrices]
        widefield_variance = sum(variance[0] for variance in variances) / pattern.angles**2
        self.geometries = [self._compute_geometry(0, 0, 1.0)] + [
            self._compute_geometry(
                angle, order, widefield_variance / variance[2 * order - 1 : 2 * order + 1].sum()
            )
            for angle, variance in enumerate(variances)
            for order in range(1, pattern.orders + 1)
        ]

    def _compute_geometry(self, angle: int, order: int, precision: float) -> BandGeometry:
        cutoff = self.pattern.cutoff
        centre = -order * self.pattern.stripes[angle].vector
        box = FrequencyBox.from_centre(self.plane_shape, centre, cutoff)
        return BandGeometry(
            angle, order, centre, box, box.compute_radial_indices(centre), float(precision)
        )

    def separate_bands(
        self, stack: Float32Array, brightness: NDArray[np.float64], offset: float
    ) -> SeparatedBands:
        """Separate `stack` (angle, phase, z, y, x), given its `brightness` (angle, phase)."""
        pattern, sample = self.pattern, np.s_[:, :: self.stride, :: self.stride]
        frames = stack.reshape(*stack.shape[:2], -1)
        matrices = np.array(self._separation_matrices) / brightness[:, None, :]
        weights = (matrices[:, 0].ravel() / pattern.angles).astype(np.float32)
        widefield = (weights @ frames.reshape(len(weights), -1)).reshape(self.shape)
        widefield += np.float32(offset * (1 - weights.sum()))
        unit = float(np.ptp(widefield[sample])) or 1.0

        padded = self._allocate_padded(np.float32)
        np.divide(
            widefield - widefield.mean(), np.float32(unit), out=self._get_unpadded_view(padded)
        )
        spectrum, widefield_geometry = self._compute_spectrum(padded), self.geometries[0]
        bands = [
            Band(
                widefield_geometry,
                widefield_geometry.box.extract_bins(spectrum),
                self._noise_estimator.estimate_power(spectrum),
            )
        ]
        modulation_power = np.zeros((pattern.angles, *widefield[sample].shape), np.float32)
        for geometry in self.geometries[1:]:
            band_weights = (
                matrices[geometry.angle, 2 * geometry.order - 1 : 2 * geometry.order + 1] / unit
            )
            image = frames[geometry.angle].T @ band_weights.T.astype(np.float32)
            image = image.view(np.complex64).reshape(self.shape)
            image -= image.mean()
            if geometry is self.geometries[1]:
                noise_power, variance = self._noise_estimator.estimate_power_and_variance(
                    image, self.stride
                )
            noise_ratio = self.geometries[1].precision / geometry.precision
            spectrum = self._compute_spectrum(self._shift_band(image, geometry.centre))
            bands.append(
                Band(geometry, geometry.box.extract_bins(spectrum), noise_power * noise_ratio)
            )
            modulation_power[geometry.angle] += compute_power(image[sample]) / np.float32(
                noise_ratio
            )
        return SeparatedBands(bands, unit, widefield, modulation_power, variance)

    def _allocate_padded(self, dtype: type[np.generic]) -> NDArray[Any]:
        return np.zeros((self.depth, *self.plane_shape), dtype)

    def _get_unpadded_view(self, padded: NDArray[Any]) -> NDArray[Any]:
        return padded[tuple(map(slice, self.shape))]

    def _shift_band(self, image: ComplexSpectrum, centre: complex) -> NDArray[Any]:
        rows, columns = self.shape[1:]
        padded = self._allocate_padded(np.complex64)
        image = image * make_plane_wave(centre.imag, rows, (rows - 1) / 2)[:, None]
        np.multiply(
            image,
            make_plane_wave(centre.real, columns, (columns - 1) / 2),
            out=self._get_unpadded_view(padded),
        )
        return padded

    def _compute_spectrum(self, padded: NDArray[Any]) -> ComplexSpectrum:
        """Cross-fade the mirror images of opposite borders in the padding, then apply the FFT."""
        mirrored_sizes = self.shape
        if self._window is not None:
            self._get_unpadded_view(padded)[:] *= self._window
            mirrored_sizes = self.shape[:1]
        for axis, size in enumerate(mirrored_sizes):
            filled = tuple(slice(n if i > axis else None) for i, n in enumerate(self.shape))
            lines = np.moveaxis(padded[filled], axis, -1)
            pad_indices = np.arange(lines.shape[-1] - size)
            fade = (
                np.cos(np.pi / 2 * (pad_indices + 0.5) / max(len(pad_indices), 1), dtype=np.float32)
                ** 2
            )
            border_distances = np.minimum(pad_indices, size - 1)
            lines[..., size:] = (
                lines[..., size - 1 - border_distances] * fade
                + lines[..., border_distances[::-1]] * fade[::-1]
            )
        axes = (0, 1, 2) if self.depth > 1 else (1, 2)
        return np.asarray(fft.fftn(padded, axes=axes, norm="ortho", overwrite_x=True))


def _build_separation_matrix(steps_rad: tuple[float, ...], order_count: int) -> NDArray[np.float64]:
    """Return the matrix from frames to order 0 and each higher order's real and imaginary part."""
    phases_rad = np.outer(np.arange(1, order_count + 1), steps_rad)
    mixing = np.stack([2 * np.cos(phases_rad), -2 * np.sin(phases_rad)], axis=1).reshape(
        2 * order_count, -1
    )
    return np.linalg.pinv(np.vstack([np.ones(len(steps_rad)), mixing]).T, rcond=0.02)
