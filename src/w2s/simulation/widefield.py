"""Image formation in a widefield microscope: from a specimen to a noise-free image."""

from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError
from w2s.core.resampling import apply_radial_filter, bin_pixels, make_gaussian_transfer
from w2s.physics.optics import Optics, compute_defocused_otf
from w2s.physics.psf import PsfModel

MAX_DEPTH_UM = 100.0
MAX_SPHERICAL_WAVES = 10.0


@dataclass(frozen=True)
class Widefield:
    """A widefield microscope, with defocus and out-of-focus light (haze).

    Specimens are planes of fluorophore density, `scale` times finer than the camera's pixels.

    Attributes
    ----------
    defocus_um
        The distance of the specimen from the focal plane.
    blur_um
        The standard deviation of an additional Gaussian blur, for aberration and vibration.
    haze
        The out-of-focus intensity, as a multiple of the intensity from the specimen plane.
    haze_depth_um
        The largest defocus of the haze, which starts at a third of this. Larger is smoother.
    spherical_waves
        The spherical aberration of a z-stack's PSF at the pupil's edge, in wavelengths.
    """

    optics: Optics = field(default_factory=Optics)
    defocus_um: float = 0.0
    blur_um: float = 0.0
    haze: float = 0.0
    haze_depth_um: float = 2.0
    spherical_waves: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.haze < np.inf:
            raise SettingError(f"`haze` is {self.haze}; it must be finite and at least 0.")
        if not abs(self.spherical_waves) <= MAX_SPHERICAL_WAVES:
            raise SettingError(
                f"`spherical_waves` is {self.spherical_waves}; its magnitude must be at most "
                f"{MAX_SPHERICAL_WAVES:g}."
            )
        for name in ("defocus_um", "blur_um", "haze_depth_um"):
            if not abs(distance_um := getattr(self, name)) <= MAX_DEPTH_UM:
                raise SettingError(
                    f"`{name}` is {distance_um}; its magnitude must be at most {MAX_DEPTH_UM:g} µm."
                )

    def render_image(self, specimen: Float32Array, scale: int) -> Float32Array:
        """Render the intensity at each camera pixel, including haze."""
        return self.render_direct_light(specimen, scale) + self.render_haze(specimen, scale)

    def render_stack(self, specimen: Float32Array, scale: int, z_step_um: float) -> Float32Array:
        """Render a z-stack of `specimen` (Z, Y, X) with the 3D PSF, at the same mean intensity."""
        optics, depth = self.optics, len(specimen)
        model = PsfModel(
            optics.na,
            optics.wavelength_nm,
            optics.immersion_index,
            spherical_waves=self.spherical_waves,
        )
        z_um = fft.fftfreq(2 * depth, 1 / (2 * depth)) * z_step_um + self.defocus_um
        frequencies = model.frequencies_per_um
        otfs = model.compute_otfs(z_um) * np.exp(-2 * (np.pi * self.blur_um * frequencies) ** 2)
        table = fft.fft(otfs / depth, axis=0)[: depth + 1]
        rows, columns = (np.arange(n) / (2 * n) for n in specimen.shape[1:])
        radius = np.hypot(rows[:, None], columns) * scale / optics.pixel_size_um
        spectrum = fft.rfft(fft.dctn(specimen, axes=(1, 2)), 2 * depth, axis=0)
        for plane, otf in zip(spectrum, table, strict=True):
            plane *= np.interp(radius, frequencies, otf, right=0)
        blurred = fft.idctn(fft.irfft(spectrum, axis=0)[:depth], axes=(1, 2))
        stack = np.maximum(bin_pixels(np.asarray(blurred, np.float32), scale), 0)
        if self.haze:
            stack += self.render_haze(specimen.mean(axis=0), scale)
        return stack

    def render_direct_light(self, specimen: Float32Array, scale: int) -> Float32Array:
        """Render the intensity from the specimen plane. Its mean equals that of `specimen`."""
        return self._render_at_depths(specimen, scale, [self.defocus_um])

    def render_haze(self, layer: Float32Array, scale: int) -> Float32Array:
        """Render the out-of-focus light from fluorophores with the density `layer`."""
        depths_um = [self.haze_depth_um * step / 12 for step in range(4, 13)]
        return np.float32(self.haze) * self._render_at_depths(
            bin_pixels(layer, scale), 1, depths_um
        )

    def _render_at_depths(
        self, specimen: Float32Array, scale: int, depths_um: list[float]
    ) -> Float32Array:
        blur = make_gaussian_transfer(self.blur_um / self.optics.pixel_size_um * scale)

        def compute_transfer(frequency: Float32Array) -> Float32Array:
            rho = frequency * np.float32(scale / self.optics.cutoff)
            otfs = [
                compute_defocused_otf(rho, self.optics.compute_defocus_waves(z)) for z in depths_um
            ]
            otf: Float32Array = np.mean(otfs, axis=0) * blur(frequency)
            return otf

        return np.maximum(bin_pixels(apply_radial_filter(specimen, compute_transfer), scale), 0)
