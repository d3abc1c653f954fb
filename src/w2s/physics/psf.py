"""The three-dimensional PSF of a widefield or confocal microscope.

The model is the vectorial diffraction integral for a freely rotating dipole, with the phase and the
Fresnel coefficients of an interface between specimen and immersion medium. It is radially
symmetric, so each plane is given by its OTF as a function of the radial frequency.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from w2s.core.array_types import Float64Array
from w2s.core.errors import SettingError
from w2s.physics.optics import Optics

DEFAULT_EXCITATION_RATIO = 0.94
"""Excitation over emission wavelength, for the Stokes shift of a typical dye."""

_FREQUENCY_COUNT = 512
_RADIAL_SAMPLES_PER_PERIOD = 5  # of the cut-off frequency
# Light beyond this radius, in periods of the cut-off frequency, counts as uniform.
_MAX_RADIUS_PERIODS = 160
_CONFOCAL_RADIUS_PERIODS = 20


@dataclass(frozen=True)
class PsfModel:
    """The optics that determine a PSF.

    Attributes
    ----------
    wavelength_nm
        The emission wavelength.
    immersion_index, sample_index
        Refractive indices. By default the specimen has that of the immersion medium.
    depth_um
        The emitter's distance from the coverslip. It is negative if Z increases towards it.
    pinhole_au
        The diameter of a confocal pinhole in Airy units; None for widefield.
    spherical_waves
        Further spherical aberration: the coefficient of rho^4 at the pupil's edge, in wavelengths.
    """

    na: float
    wavelength_nm: float
    immersion_index: float
    sample_index: float | None = None
    depth_um: float = 0.0
    pinhole_au: float | None = None
    excitation_nm: float | None = None
    spherical_waves: float = 0.0

    def __post_init__(self) -> None:
        Optics(na=self.na, wavelength_nm=self.wavelength_nm)
        if self.na >= self.immersion_index:
            raise SettingError(
                f"`na` is {self.na:g}, but must be below the immersion medium's "
                f"`refractive_index`, which is {self.immersion_index:g}."
            )

    @property
    def effective_na(self) -> float:
        """The NA, limited by total internal reflection at the specimen."""
        return min(self.na, 0.995 * (self.sample_index or math.inf))

    @property
    def cutoff_per_um(self) -> float:
        """The highest lateral frequency that the microscope passes."""
        cutoff = 2000 * self.effective_na / self.wavelength_nm
        return cutoff + self._excitation.cutoff_per_um if self.pinhole_au else cutoff

    @property
    def axial_cutoff_per_um(self) -> float:
        index = self.immersion_index
        cutoff = 1000 * (index - math.sqrt(index**2 - self.effective_na**2)) / self.wavelength_nm
        return cutoff + self._excitation.axial_cutoff_per_um if self.pinhole_au else cutoff

    @property
    def frequencies_per_um(self) -> Float64Array:
        """The nodes of `compute_otfs`. They are densest near 0, where a defocused OTF is narrow."""
        return self.cutoff_per_um * np.linspace(0, 1, _FREQUENCY_COUNT) ** 2

    def compute_otfs(self, z_um: Float64Array) -> Float64Array:
        """Return the OTF (z, `frequencies_per_um`) of the planes at `z_um` from the best focus.

        At frequency 0 it is the plane's light relative to the focal plane's: 1 in widefield.
        """
        na = self.effective_na
        # Further from the focus, the light is uniform over the largest radius.
        max_z_um = 3 * _MAX_RADIUS_PERIODS / self.cutoff_per_um * self.immersion_index / na
        z_um = np.append(z_um, 0.0).clip(-max_z_um, max_z_um)
        cone_slope = na / math.sqrt(self.immersion_index**2 - na**2)
        cone_radius_um = (np.abs(z_um).max() + abs(self._focal_shift_um)) * cone_slope
        periods = min(cone_radius_um * self.cutoff_per_um + 40, _MAX_RADIUS_PERIODS)
        radii_um = self._sample_radii(2 * _CONFOCAL_RADIUS_PERIODS if self.pinhole_au else periods)
        otfs = _apply_hankel_transform(
            self.compute_profiles(z_um, radii_um), radii_um, self.frequencies_per_um
        )
        otfs /= otfs[-1, 0]
        if not self.pinhole_au:
            otfs[:, 0] = 1
        return otfs[:-1]

    def compute_profiles(self, z_um: Float64Array, radii_um: Float64Array) -> Float64Array:
        """Return the intensity (z, radius), in arbitrary units."""
        if not self.pinhole_au:
            return self._compute_intensity(z_um + self._focal_shift_um, radii_um)
        emission = replace(self, pinhole_au=None)
        frequencies = np.linspace(0, emission.cutoff_per_um, _FREQUENCY_COUNT)
        inner_radii_um = emission._sample_radii(2 * _CONFOCAL_RADIUS_PERIODS)
        otfs = _apply_hankel_transform(
            emission.compute_profiles(z_um, inner_radii_um), inner_radii_um, frequencies
        )
        pinhole_radius_um = self.pinhole_au * 0.61e-3 * self.wavelength_nm / self.na
        phase = np.maximum(2 * np.pi * pinhole_radius_um * frequencies, 1e-9)
        detected = _apply_hankel_transform(otfs * special.j1(phase) / phase, frequencies, radii_um)
        return np.maximum(detected, 0) * self._excitation.compute_profiles(z_um, radii_um)

    @property
    def _excitation(self) -> PsfModel:
        wavelength_nm = self.excitation_nm or DEFAULT_EXCITATION_RATIO * self.wavelength_nm
        return replace(
            self,
            wavelength_nm=max(wavelength_nm, 200),
            pinhole_au=None,
            spherical_waves=self.spherical_waves * self.wavelength_nm / wavelength_nm,
        )

    def _sample_radii(self, period_count: float) -> Float64Array:
        sample_count = math.ceil(period_count * _RADIAL_SAMPLES_PER_PERIOD)
        return np.arange(sample_count) / (_RADIAL_SAMPLES_PER_PERIOD * self.cutoff_per_um)

    @cached_property
    def _focal_shift_um(self) -> float:
        """The stage position of the brightest plane, relative to the paraxial focus."""
        if not (self.spherical_waves or (self.depth_um and self.sample_index)):
            return 0.0
        period_um = 1 / replace(self, pinhole_au=None).axial_cutoff_per_um
        reach_um = abs(self.depth_um) + (2 + 2 * abs(self.spherical_waves)) * period_um
        shift_um = 0.0
        for half_range_um in (reach_um, reach_um / 100):
            z_um = shift_um + np.linspace(-half_range_um, half_range_um, 401)
            shift_um = float(z_um[self._compute_intensity(z_um, np.zeros(1)).argmax()])
        return shift_um

    def _compute_intensity(self, z_um: Float64Array, radii_um: Float64Array) -> Float64Array:
        """Evaluate |I0|^2 + 2 |I1|^2 + |I2|^2 at the stage positions `z_um`."""
        na, wavelength_um = self.effective_na, self.wavelength_nm / 1000
        immersion, sample = self.immersion_index, self.sample_index or self.immersion_index
        wave_count = (np.abs(z_um).max() + abs(self.depth_um)) * na / immersion + radii_um.max()
        wave_count *= na / wavelength_um
        node_count = min(64 + math.ceil(4 * wave_count), 4096)
        # The midpoint rule in the angle, which samples the fast phase at the pupil's edge well.
        angles = (np.arange(node_count) + 0.5) / node_count * math.asin(na / immersion)
        aperture, cos_immersion = immersion * np.sin(angles), np.cos(angles)
        sin_sample = aperture / sample
        cos_sample = np.sqrt(1 - sin_sample**2)
        transmission_s = 2 / (1 + sample * cos_sample / (immersion * cos_immersion))
        transmission_p = 2 / (sample / immersion + cos_sample / cos_immersion)

        # Zero at the paraxial focus, up to a constant.
        mismatch_um = self.depth_um * (sample * cos_sample - immersion**2 / sample * cos_immersion)
        path_um = mismatch_um - z_um[:, None] * immersion * cos_immersion
        waves = path_um / wavelength_um + self.spherical_waves * (aperture / na) ** 4
        field = np.exp(2j * np.pi * waves) * (aperture * np.sqrt(cos_immersion) / node_count)
        components = np.concatenate([field.real, field.imag])
        argument = np.maximum(2 * np.pi / wavelength_um * aperture[:, None] * radii_um, 1e-9)
        j0, j1 = special.j0(argument), special.j1(argument)
        terms = (
            (transmission_s + transmission_p * cos_sample, j0),
            (math.sqrt(2) * transmission_p * sin_sample, j1),
            (transmission_s - transmission_p * cos_sample, 2 * j1 / argument - j0),
        )
        power = np.sum([((components * weight) @ bessel) ** 2 for weight, bessel in terms], axis=0)
        return np.asarray(power[: len(z_um)] + power[len(z_um) :])


def _apply_hankel_transform(
    profiles: Float64Array, nodes: Float64Array, conjugate_nodes: Float64Array
) -> Float64Array:
    """The 2D Fourier transform of radial `profiles`, sampled at evenly spaced `nodes` from 0."""
    step = nodes[1]
    weights = 2 * np.pi * step * nodes
    weights[0] = 2 * np.pi * step**2 / 12  # the end correction of the trapezoidal rule
    return np.asarray(
        (profiles * weights) @ special.j0(2 * np.pi * np.outer(nodes, conjugate_nodes))
    )
