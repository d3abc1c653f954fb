"""An OTF measured on a bead: from its image, or from a radially averaged OTF file."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.core.image import Image
from w2s.sim.spectra import FREQUENCIES, TABLE_STEPS_PER_CYCLE, compute_radial_indices

_MAX_PIXEL_COUNT = 2**27
_CUTOFF_THRESHOLD = 0.003


@dataclass(frozen=True, eq=False)
class MeasuredOtf:
    """Radially averaged OTFs (order, kz, lateral frequency).

    Attributes
    ----------
    frequencies
        The lateral frequencies, in cycles per pixel of the frames to be reconstructed.
    z_step_um
        The z step of the measurement, or None for a single plane.
    """

    values: NDArray[np.complex128]
    frequencies: NDArray[np.float64]
    z_step_um: float | None

    @property
    def cutoff(self) -> float:
        """The frequency at which the in-focus OTF vanishes, in cycles per pixel."""
        otf = self.interpolate_at_defocus(np.zeros(1))[0][0]
        return float(FREQUENCIES[np.argmax(otf < _CUTOFF_THRESHOLD) or -1])

    def interpolate_at_defocus(self, z_um: NDArray[np.float64]) -> list[Float32Array]:
        """Return each order's 2D OTFs (z, `FREQUENCIES`) at the defocus distances `z_um`."""
        depth = self.values.shape[1]
        planes = z_um / (self.z_step_um or 1)
        waves = np.exp(2j * np.pi * np.outer(planes, fft.fftfreq(depth)))
        otfs = (waves @ self.values).real * (np.abs(planes) <= depth / 2)[:, None]
        # Modulation depths are measured in the frames, so scale every order to match order 0.
        in_focus = self.values.sum(axis=1).real
        otfs /= (in_focus[0, 0] * in_focus.sum(axis=1) / in_focus[0].sum())[:, None, None]
        return [
            np.array([np.interp(FREQUENCIES, self.frequencies, row, right=0) for row in otf], "f4")
            for otf in otfs
        ]


def measure_otf(source: Image, pixel_size_um: float | None) -> MeasuredOtf:
    """Compute the OTF from `source`, for frames whose pixel size is `pixel_size_um`.

    A real `source` is a plane or z-stack of one bead. A complex one is a radially averaged OTF
    (order, lateral frequency, kz), as written by softWoRx and by cudasirecon's `makeotf`.
    """
    shape = tuple(n for n in source.data.shape if n > 1)
    if len(shape) not in (2, 3) or np.prod(shape) > _MAX_PIXEL_COUNT:
        raise InputError(
            f"`otf` has shape {source.data.shape}. It must be an image or z-stack of one bead, or "
            "a radially averaged OTF."
        )
    values = np.asarray(source.data).reshape(-1, *shape[-2:])
    if not np.isfinite(values).all():
        raise InputError("`otf` contains NaN or infinite values.")
    if values.dtype.kind == "c":
        otf = _convert_radial_otf(source, values, pixel_size_um)
    else:
        otf = _compute_bead_otf(source, values.astype(np.float64), pixel_size_um)
    if not (otf.values.sum(axis=(1, 2)).real > 0).all() or otf.cutoff < 0.03:
        raise InputError(
            "`otf` transmits no spatial frequencies. Use an image of one bead on a dark background."
        )
    return otf


def _convert_radial_otf(
    source: Image, values: NDArray[np.generic], pixel_size_um: float | None
) -> MeasuredOtf:
    if not (source.pixel_size_um and pixel_size_um):
        raise InputError(
            "A radially averaged `otf` requires frequency steps in its file header, and the "
            "`pixel_size_um` of the frames."
        )
    axial_step, lateral_step = source.pixel_size_um, source.pixel_size_um * source.pixel_aspect
    frequencies = np.arange(values.shape[1]) * lateral_step * pixel_size_um
    table = values.swapaxes(1, 2).astype(np.complex128)
    return MeasuredOtf(table, frequencies, 1 / (axial_step * values.shape[2]))


def _compute_bead_otf(
    source: Image, psf: NDArray[np.float64], pixel_size_um: float | None
) -> MeasuredOtf:
    focus, row, column = np.unravel_index(psf.argmax(), psf.shape)
    if np.sum(psf == psf.max()) > 4:
        raise InputError(
            "The bead in `otf` has a flat maximum. Use an image that is not saturated."
        )
    if len(psf) > 1 and not source.z_step_um:
        psf, focus = psf[focus : focus + 1], np.intp(0)
    psf = psf - np.median(np.concatenate([psf[focus, [0, -1]], psf[focus, :, [0, -1]]], axis=1))
    spectra = fft.fft2(np.roll(psf, (-focus, -row, -column), (0, 1, 2)))
    # Remove the bead's sub-pixel shift, which is a phase ramp in the low frequencies.
    for axis in (1, 2):
        low_frequency_bins = np.moveaxis(spectra[0], axis - 1, 0)[
            : max(spectra.shape[axis] // 8, 2), 0
        ]
        slope = (
            np.angle(np.vdot(low_frequency_bins[:-1], low_frequency_bins[1:])) * spectra.shape[axis]
        )
        spectra *= np.expand_dims(np.exp(-1j * slope * fft.fftfreq(spectra.shape[axis])), 2 - axis)
    radii = compute_radial_indices(psf.shape).ravel()
    ring_indices = np.unique(
        np.rint(radii * min(psf.shape[1:]) / TABLE_STEPS_PER_CYCLE), return_inverse=True
    )[1]
    counts = np.bincount(ring_indices)
    planes = np.array([np.bincount(ring_indices, plane.real.ravel()) / counts for plane in spectra])
    scale = pixel_size_um / source.pixel_size_um if pixel_size_um and source.pixel_size_um else 1
    frequencies = np.bincount(ring_indices, radii) / counts / TABLE_STEPS_PER_CYCLE * scale
    z_step_um = source.z_step_um if len(psf) > 1 else None
    return MeasuredOtf(fft.fft(planes, axis=0)[None], frequencies, z_step_um)
