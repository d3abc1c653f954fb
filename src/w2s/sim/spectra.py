"""Frequency-space indexing and windows. Vectors are kx + i ky, in cycles per input pixel."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array, IndexArray

ComplexSpectrum = NDArray[np.complex64]

TABLE_STEPS_PER_CYCLE = 1024
FREQUENCIES: Float32Array = np.arange(768, dtype=np.float32) / np.float32(TABLE_STEPS_PER_CYCLE)
"""The sample frequencies of every radial table. They extend to the corners of a spectrum."""

EPSILON = np.float32(1e-20)


@dataclass(frozen=True)
class FrequencyBox:
    """A rectangle of frequency bins. Bins beyond the Nyquist frequency wrap around."""

    shape: tuple[int, int]
    rows: range
    columns: range

    @classmethod
    def from_centre(cls, shape: tuple[int, int], centre: complex, radius: float) -> FrequencyBox:
        """Select the bins within `radius` of `centre` along each axis, each at most once."""
        radius = min(radius, 0.4999)
        rows, columns = (
            range(math.ceil((component - radius) * n), math.floor((component + radius) * n) + 1)
            for component, n in zip((centre.imag, centre.real), shape, strict=True)
        )
        return cls(shape, rows, columns)

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.columns)

    def __and__(self, other: FrequencyBox) -> FrequencyBox:
        rows, columns = (
            range(max(first.start, second.start), min(first.stop, second.stop))
            for first, second in ((self.rows, other.rows), (self.columns, other.columns))
        )
        return FrequencyBox(self.shape, rows, columns)

    def shift_by(self, rows: int, columns: int) -> FrequencyBox:
        return FrequencyBox(
            self.shape,
            range(self.rows.start + rows, self.rows.stop + rows),
            range(self.columns.start + columns, self.columns.stop + columns),
        )

    def mirror_about_origin(self) -> FrequencyBox:
        rows, columns = (range(1 - span.stop, 1 - span.start) for span in (self.rows, self.columns))
        return FrequencyBox(self.shape, rows, columns)

    def get_slices_within(self, outer: FrequencyBox) -> tuple[slice, slice]:
        """Return the slices of this box in an array that holds the bins of `outer`."""
        top, left = self.rows.start - outer.rows.start, self.columns.start - outer.columns.start
        return slice(top, top + len(self.rows)), slice(left, left + len(self.columns))

    def extract_bins(self, spectra: ComplexSpectrum) -> ComplexSpectrum:
        """Copy this box from full `spectra`, which are in FFT order."""
        rows, columns = (np.arange(span.start, span.stop) for span in (self.rows, self.columns))
        return spectra.take(rows, axis=-2, mode="wrap").take(columns % self.shape[1], axis=-1)

    def compute_frequency_axes(self) -> tuple[Float32Array, Float32Array]:
        """Return ky as a column vector, and kx as a row."""
        ky, kx = (
            np.arange(span.start, span.stop, dtype=np.float32) / np.float32(n)
            for span, n in zip((self.rows, self.columns), self.shape, strict=True)
        )
        return ky[:, None], kx

    def compute_radial_indices(self, centre: complex = 0) -> IndexArray:
        """Each bin's distance from `centre`, as an index into radial tables."""
        ky, kx = self.compute_frequency_axes()
        return _compute_table_index(ky - np.float32(centre.imag), kx - np.float32(centre.real))


def compute_radial_indices(shape: tuple[int, ...]) -> IndexArray:
    """The index into radial tables of each bin of a whole spectrum."""
    ky, kx = (np.fft.fftfreq(n).astype(np.float32) for n in shape[-2:])
    return _compute_table_index(ky[:, None], kx)


def _compute_table_index(ky: Float32Array, kx: Float32Array) -> IndexArray:
    return np.asarray(
        np.sqrt((TABLE_STEPS_PER_CYCLE * ky) ** 2 + (TABLE_STEPS_PER_CYCLE * kx) ** 2)
        + np.float32(0.5),
        np.intp,
    )


class RadialAverager:
    """Averages over rings of bins, given each bin's index into radial tables as `radii`.

    A large spectrum is subsampled on a regular grid, except near frequency 0.
    """

    def __init__(self, radii: IndexArray, side: int) -> None:
        width = max(4, round(1.5 * TABLE_STEPS_PER_CYCLE / side))
        stride = max(1, int(math.sqrt(radii.size / 25_000)))
        is_sampled = radii < 12 * stride * TABLE_STEPS_PER_CYCLE / side
        is_sampled[::stride, ::stride] = True
        self._bins = np.flatnonzero(is_sampled)
        radii = radii.ravel()[self._bins]
        self._ring_indices = (radii + width // 2) // width
        counts = np.bincount(self._ring_indices)
        self._nonempty_rings = np.flatnonzero(counts)
        self._counts = counts[self._nonempty_rings]
        self._centres = (
            np.bincount(self._ring_indices, radii)[self._nonempty_rings]
            / self._counts
            / TABLE_STEPS_PER_CYCLE
        )

    def sample_bins(self, values: ComplexSpectrum) -> ComplexSpectrum:
        """Extract the bins that `compute_means` requires, flattened along the last axis."""
        return values.reshape(*values.shape[:-2], -1).take(self._bins, axis=-1)

    def compute_means(self, sampled: Float32Array) -> Float32Array:
        """Return the radial table of `sampled`, the positive values at the sampled bins."""
        means = np.bincount(self._ring_indices, sampled)[self._nonempty_rings] / self._counts
        table = np.exp(np.interp(FREQUENCIES, self._centres, np.log(means + EPSILON)))
        return np.asarray(table, np.float32)


def compute_power(values: NDArray[Any]) -> Float32Array:
    squares: Float32Array = np.square(np.abs(values))
    return squares


def make_plane_wave(frequency: float, count: int, origin: float = 0) -> ComplexSpectrum:
    """exp(2 pi i frequency (x - origin)) at `count` pixels."""
    return np.exp(2j * np.pi * frequency * (np.arange(count) - origin)).astype(np.complex64)


def make_taper_window(shape: tuple[int, ...], padded_shape: tuple[int, int]) -> Float32Array:
    """Return a border taper, scaled to preserve the noise power in a spectrum of `padded_shape`."""
    window = np.outer(*(compute_edge_taper(np.arange(n), n, min(12, n / 4)) for n in shape[-2:]))
    return np.asarray(window * np.sqrt(math.prod(padded_shape) / np.sum(window**2)), np.float32)


def compute_edge_taper(positions: NDArray[np.number], size: int, width: float) -> Float32Array:
    """Return a taper at `positions`, rising from 0 at either end of `size` to 1 within `width`."""
    border_distance = np.minimum(positions + 0.5, size - 0.5 - positions) / width
    return np.asarray(np.sin(np.pi / 2 * border_distance.clip(0, 1)) ** 2, np.float32)
