"""Line-pattern illumination of a SIM microscope."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2s.core.errors import SettingError
from w2s.physics.optics import Optics

STOKES_RATIO = 0.93
"""The ratio of excitation to emission wavelength of a typical dye, such as 488 nm to 525 nm."""


@dataclass(frozen=True)
class Illumination:
    """A line pattern at several angles, each stepped through several phases.

    Emission = 1 + the sum over orders m of depth_m cos(m (2 pi k.r + phase)).

    Attributes
    ----------
    beams
        Two beams produce sinusoidal stripes. A third, along the optical axis, adds stripes of twice
        the period whose contrast alternates along z.
    fineness
        The highest pattern frequency, as a fraction of the detection cut-off.
    contrast
        The interference contrast of the beams, from 0 to 1.
    saturation
        The peak intensity over the dye's saturation intensity. Above 0 the emission gains
        harmonics, as in nonlinear SIM. It requires two beams.
    phase_error_rad, flicker
        Standard deviations of each frame's phase, and of the logarithm of its brightness.
    """

    angles: int = 3
    phases: int = 3
    beams: int = 2
    fineness: float = 0.9
    contrast: float = 0.9
    saturation: float = 0.0
    first_angle_rad: float = 0.3
    phase_error_rad: float = 0.0
    flicker: float = 0.0

    def __post_init__(self) -> None:
        if self.beams not in (2, 3):
            raise SettingError(f"`beams` is {self.beams}; it must be 2 or 3.")
        if self.beams == 3 and self.saturation:
            raise SettingError(
                f"`saturation` is {self.saturation}, but nonlinear SIM requires 2 beams, not 3."
            )
        if not 1 <= self.angles <= 24:
            raise SettingError(f"`angles` is {self.angles}; it must be from 1 to 24.")
        if not (min_phases := 2 * self.beams - 1) <= self.phases <= 25:
            raise SettingError(
                f"`phases` is {self.phases}; {self.beams} beams require from {min_phases} to 25."
            )
        limits = {"fineness": 2, "contrast": 1, "saturation": 1000, "phase_error_rad": 2}
        for name, maximum in (limits | {"flicker": 1}).items():
            if not 0 <= (value := getattr(self, name)) <= maximum:
                raise SettingError(f"`{name}` is {value}; it must be from 0 to {maximum}.")

    def compute_wave_vectors(self, optics: Optics) -> NDArray[np.float64]:
        """The first order's (kx, ky) at each angle, in cycles per camera pixel."""
        angles_rad = self.first_angle_rad + np.pi * np.arange(self.angles) / self.angles
        frequency = self.fineness * optics.cutoff / (self.beams - 1)
        return np.column_stack([frequency * np.cos(angles_rad), frequency * np.sin(angles_rad)])

    def compute_modulation_depths(self) -> NDArray[np.float64]:
        """The modulation depth of orders 1, 2 and so on, in the focal plane."""
        if self.beams == 3:
            return np.array([4 / 3 * self.contrast, 2 / 3 * self.contrast])
        excitation = (
            1 + self.contrast * np.cos(np.linspace(0, 2 * np.pi, 256, endpoint=False))
        ) / 2
        fourier_series = np.fft.rfft(excitation / (1 + self.saturation * excitation)).real
        return np.asarray(2 * fourier_series[1 : 9 if self.saturation else 2] / fourier_series[0])


def compute_axial_frequency(
    frequency: float, optics: Optics, excitation_nm: float | None = None
) -> float:
    """Return the axial frequency of a three-beam pattern, in cycles per µm.

    `frequency` is the lateral frequency of its first order, in cycles per pixel.
    """
    wavelength_um = (excitation_nm or STOKES_RATIO * optics.wavelength_nm) / 1000
    refractive_index = optics.immersion_index
    sine = min(wavelength_um * frequency / optics.pixel_size_um, refractive_index)
    return (refractive_index - math.sqrt(refractive_index**2 - sine**2)) / wavelength_um
