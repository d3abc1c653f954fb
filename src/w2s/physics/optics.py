"""The objective, its sampling, and its optical transfer function (OTF)."""

import math
from dataclasses import dataclass

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError

MAX_NA = 1.7


def check_wavelength(parameter: str, wavelength_nm: float) -> None:
    """Raise a `SettingError` that names `parameter` if `wavelength_nm` is out of range."""
    if not 200 <= wavelength_nm <= 2000:
        raise SettingError(f"`{parameter}` is {wavelength_nm}; it must be from 200 to 2000 nm.")


@dataclass(frozen=True)
class Optics:
    """An objective, an emission wavelength, and the size of a pixel in the specimen."""

    pixel_size_um: float = 0.064
    na: float = 1.4
    wavelength_nm: float = 525.0

    def __post_init__(self) -> None:
        if not 0 < self.pixel_size_um < np.inf:
            raise SettingError(
                f"`pixel_size_um` is {self.pixel_size_um}; it must be finite and above 0 µm."
            )
        if not 0 < self.na <= MAX_NA:
            raise SettingError(f"`na` is {self.na}; it must be above 0 and at most {MAX_NA}.")
        check_wavelength("wavelength_nm", self.wavelength_nm)

    @property
    def cutoff(self) -> float:
        """The highest frequency passed, 2 NA / wavelength, in cycles per pixel.

        Above 0.5 the image is undersampled.
        """
        return 2000 * self.na / self.wavelength_nm * self.pixel_size_um

    @property
    def immersion_index(self) -> float:
        """The lowest refractive index of a common immersion medium that allows this NA."""
        return next(index for index in (1.0, 1.33, 1.515, 1.78) if index > self.na + 0.03)

    def compute_defocus_waves(self, defocus_um: float) -> float:
        """Return the path difference at the pupil edge for `defocus_um`, in wavelengths."""
        index = self.immersion_index
        return 1000 * defocus_um * (index - math.sqrt(index**2 - self.na**2)) / self.wavelength_nm


def compute_ideal_otf(rho: Float32Array) -> Float32Array:
    """Return the OTF of an ideal circular pupil at `rho`, the frequency over the cut-off."""
    rho = np.minimum(rho, 1)
    otf: Float32Array = (2 / np.pi) * (np.arccos(rho) - rho * np.sqrt(1 - rho * rho))
    return otf


def compute_defocused_otf(rho: Float32Array, waves: float) -> Float32Array:
    """`compute_ideal_otf` with defocus, for a one-dimensional `rho`, by Hopkins' paraxial integral.

    OTF = 4/pi x the integral over 0 < x < 1 - rho of sqrt(1 - (x + rho)^2) cos(8 pi waves rho x).
    """
    node_count = 64 + int(8 * abs(waves))
    rho = np.minimum(rho, 1)
    x = np.outer(1 - rho, (np.arange(node_count) + 0.5) / node_count)
    overlap = np.sqrt(np.maximum(1 - (x + rho[:, None]) ** 2, 0)) + 1e-12
    contrast = np.average(np.cos(8 * np.pi * waves * rho[:, None] * x), axis=1, weights=overlap)
    otf: Float32Array = (compute_ideal_otf(rho) * contrast).astype(np.float32)
    return otf
