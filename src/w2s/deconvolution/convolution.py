"""The convolution of an estimate with the PSF, and its transpose, one stage at a time.

The 3D FFT is split, so that the caller can fuse its own arithmetic with the lateral transforms
while a plane is in the cache. Only the axial transform is zero-padded, and it skips the lateral
frequencies beyond the optics' cut-off.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from w2s.core.array_types import AnyArray, Float64Array
from w2s.deconvolution.backend import Array, Backend
from w2s.deconvolution.psf import Psf, compute_stack_flux

_PRECONDITIONER_EXPONENT = 0.9


@dataclass(frozen=True)
class Grid:
    """The voxels of a stack, and those of an estimate that extends beyond it.

    Attributes
    ----------
    stack_shape
        The stack's size (Z, Y, X) after binning.
    binning
        Camera pixels per voxel along Y and X.
    outer_plane_count
        The estimate's planes before the stack, and also those after it.
    period
        The estimate's size along Y and X. It is periodic, and the stack starts at index 0.
    """

    stack_shape: tuple[int, int, int]
    binning: int
    outer_plane_count: int
    period: tuple[int, int]

    @property
    def estimate_shape(self) -> tuple[int, int, int]:
        return (self.stack_shape[0] + 2 * self.outer_plane_count, *self.period)


@dataclass(frozen=True, eq=False)
class _Band:
    """The 3D OTF of some rows of lateral frequencies."""

    rows: slice
    column_count: int
    otf: Array


class Convolution:
    """Holds the lateral spectra of the planes that are being convolved.

    A convolution is `store_planes` for all planes, `filter_spectra`, then `load_planes`. The light
    of a voxel at the stack's centre sums to 1 over the stack's planes.

    Parameters
    ----------
    max_gain
        The limit of the preconditioner, which amplifies the frequencies that the OTF attenuates.
    max_reach
        The PSF's half-length in planes, for a PSF table that several grids share.
    """

    def __init__(
        self, psf: Psf, grid: Grid, backend: Backend, max_gain: float, max_reach: int
    ) -> None:
        self._grid, self._backend, self._psf = grid, backend, psf
        self._max_reach = max_reach
        depth, xp = grid.stack_shape[0], backend.xp
        self._reach = depth + grid.outer_plane_count - 1
        self._z_length = fft.next_fast_len(2 * self._reach + 1, real=True)
        self._total_flux = compute_stack_flux(psf, depth, max_reach)

        self._row_frequencies = fft.fftfreq(grid.period[0])
        self._column_frequencies = fft.rfftfreq(grid.period[1])
        column_count = self._count_passed_columns(slice(0, 1))
        shape = (grid.estimate_shape[0], grid.period[0], column_count)
        self._spectra = xp.zeros(shape, dtype=xp.complex64, device=backend.device)
        row_spans = backend.split_axis(grid.period[0], self._z_length * column_count)
        self._transmission = np.zeros(shape[1:], np.float32)
        self._bands: list[_Band] = backend.run_chunks(self._build_band, row_spans)
        gain = self._transmission.clip(1e-9, 1) ** -_PRECONDITIONER_EXPONENT
        self._gain = backend.upload_array(gain.clip(max=max_gain))

    def store_planes(self, span: slice, planes: Array) -> None:
        """Transform `planes`, of the estimate's or the stack's size, into the spectra at `span`."""
        self._spectra[span, ...] = self._transform_planes(planes)

    def load_planes(self, span: slice, shape: tuple[int, ...]) -> Array:
        """Transform the spectra at `span` back, and crop them to the last two sizes of `shape`."""
        return self._invert_spectra(self._spectra[span, ...], shape)

    def precondition_planes(self, planes: Array) -> Array:
        """Amplify the lateral frequencies of `planes` that the stack as a whole attenuates."""
        spectra = self._transform_planes(planes)
        spectra *= self._gain
        return self._invert_spectra(spectra, planes.shape)

    def filter_spectra(self, *, is_transposed: bool) -> None:
        """Convolve from the estimate to the stack, or correlate from the stack to the estimate."""
        xp, transforms, spectra = self._backend.xp, self._backend.fft, self._spectra
        counts = self._grid.estimate_shape[0], self._grid.stack_shape[0]
        input_count, output_count = counts[::-1] if is_transposed else counts

        def filter_band(band: _Band) -> None:
            rows, columns = band.rows, slice(0, band.column_count)
            spectra[:output_count, rows, band.column_count :] = 0
            if not band.column_count:
                return
            spectrum = transforms.fft(
                spectra[:input_count, rows, columns], n=self._z_length, axis=0
            )
            spectrum *= xp.conj(band.otf) if is_transposed else band.otf
            spectra[:output_count, rows, columns] = transforms.ifft(spectrum, axis=0)[:output_count]

        self._backend.run_chunks(filter_band, self._bands)

    def _transform_planes(self, planes: Array) -> Array:
        transforms, (height, width) = self._backend.fft, self._grid.period
        rows = transforms.rfft(planes, n=width, axis=2)[..., : self._spectra.shape[2]]
        return transforms.fft(rows, n=height, axis=1)

    def _invert_spectra(self, spectra: Array, shape: tuple[int, ...]) -> Array:
        transforms = self._backend.fft
        rows = transforms.ifft(spectra, axis=1)[:, : shape[-2], :]
        return transforms.irfft(rows, n=self._grid.period[1], axis=2)[..., : shape[-1]]

    def _count_passed_columns(self, rows: slice) -> int:
        psf, binning = self._psf, self._grid.binning
        row_frequency = np.abs(self._row_frequencies[rows]).min() / (binning * psf.voxel.y)
        limit = math.sqrt(max(psf.cutoff_per_um**2 - row_frequency**2, 0)) * binning * psf.voxel.x
        return int(np.count_nonzero(self._column_frequencies < limit))

    def _build_band(self, span: slice) -> _Band:
        if not (column_count := self._count_passed_columns(span)):
            return _Band(span, 0, None)
        otfs = self._compute_binned_otfs(
            self._row_frequencies[span], self._column_frequencies[:column_count]
        )
        padded: AnyArray = np.zeros((self._z_length, *otfs.shape[1:]), otfs.dtype)
        offsets = np.arange(-self._reach, self._reach + 1) - self._grid.outer_plane_count
        padded[offsets] = otfs / np.float32(self._total_flux)
        self._transmission[span, :column_count] = np.abs(padded).sum(axis=0)
        return _Band(span, column_count, self._backend.upload_array(fft.fft(padded, axis=0)))

    def _compute_binned_otfs(self, rows: Float64Array, columns: Float64Array) -> AnyArray:
        """Return the planes' OTFs between binned voxels, at frequencies in cycles per voxel."""
        binning, unused_count = self._grid.binning, self._max_reach - self._reach
        planes = slice(unused_count, unused_count + 2 * self._reach + 1)
        if binning == 1:
            return self._psf.compute_otfs(self._max_reach, rows, columns)[planes]
        # Without its nearest alias, an OTF would be cut off at the Nyquist frequency, and ring.
        y, x = (np.concatenate([axis, axis - np.copysign(1, axis)]) for axis in (rows, columns))
        otfs = self._psf.compute_otfs(self._max_reach, y / binning, x / binning)[planes]
        responses = (np.square(np.sinc(axis) / np.sinc(axis / binning)) for axis in (y, x))
        otfs *= np.outer(*responses).astype(np.float32)
        return np.asarray(otfs.reshape(-1, 2, len(rows), 2, len(columns)).sum(axis=(1, 3)))
