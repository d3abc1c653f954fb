"""The OTF of each plane through focus. Its Fourier transform along z is the 3D OTF."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.physics.optics import Optics

_PUPIL_RADIUS = 48


def compute_through_focus_otf(
    optics: Optics, z_um: NDArray[np.float64], frequency: Float32Array
) -> Float32Array:
    """Return the OTF (z, frequency) at each defocus `z_um`, for `frequency` in cycles per pixel.

    It is the autocorrelation of a scalar pupil with the exact defocus phase. The paraxial
    `compute_defocused_otf` misplaces the edge of the 3D OTF at high NA, and the bands of a volume
    depend on that edge.
    """
    pupil_axis = np.arange(-_PUPIL_RADIUS, _PUPIL_RADIUS + 1) / _PUPIL_RADIUS
    radius = np.hypot(pupil_axis[:, None], pupil_axis)
    aperture = np.clip((1 - radius) * _PUPIL_RADIUS + 0.5, 0, 1)
    axial = np.sqrt(optics.immersion_index**2 - (optics.na * np.minimum(radius, 1)) ** 2)
    shifts = np.arange(2 * _PUPIL_RADIUS + 2)
    rho = frequency / optics.cutoff
    distances, distance_indices = np.unique(np.abs(z_um), return_inverse=True)
    otfs = []
    for distance in distances:
        pupil = aperture * np.exp(2j * np.pi * axial * distance * 1000 / optics.wavelength_nm)
        power = (np.abs(fft.fft(pupil, 2 * len(shifts))) ** 2).sum(axis=0)
        overlap = fft.ifft(power).real[shifts]
        otfs.append(np.interp(2 * _PUPIL_RADIUS * rho, shifts, overlap / overlap[0]) * (rho < 1))
    return np.array(otfs, np.float32)[distance_indices]
