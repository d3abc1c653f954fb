"""The OTF of each order of the pattern, from theory or from a measurement."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.physics.illumination import compute_axial_frequency
from w2s.physics.optics import Optics, compute_ideal_otf
from w2s.physics.through_focus import compute_through_focus_otf
from w2s.sim.measured_otf import MeasuredOtf
from w2s.sim.spectra import FREQUENCIES, TABLE_STEPS_PER_CYCLE, ComplexSpectrum

OtfTable = Float32Array | ComplexSpectrum
"""An OTF over (kz, `FREQUENCIES`). A single plane's is real and has one row."""


@dataclass(frozen=True)
class VolumeOptics:
    """The parameters required to reconstruct planes together with a 3D OTF."""

    optics: Optics
    z_step_um: float
    excitation_nm: float | None = None


@dataclass(frozen=True)
class OtfModel:
    """The detection OTF of the microscope, for each order of the pattern.

    Attributes
    ----------
    cutoff
        The detection cut-off, in cycles per pixel.
    damping
        Models aberrations: the OTF is multiplied by exp(-`damping` k / `cutoff`).
    three_beam_frequency
        The first order's frequency, if a third beam makes its contrast alternate along z.
    """

    cutoff: float
    damping: float = 0.0
    volume: VolumeOptics | None = None
    measured_otf: MeasuredOtf | None = None
    three_beam_frequency: float | None = None

    @property
    def axial_shift(self) -> float:
        """The shift of the first order's OTF along kz, in cycles per µm."""
        if self.volume is None or self.three_beam_frequency is None:
            return 0.0
        volume = self.volume
        return compute_axial_frequency(
            self.three_beam_frequency, volume.optics, volume.excitation_nm
        )

    def compute_tables(self, max_order: int, depth: int) -> list[OtfTable]:
        """Return the OTFs of orders 0 to `max_order` for `depth` planes. Order 0 starts at 1."""
        z_um = fft.fftfreq(depth) * depth * (self.volume.z_step_um if self.volume else 0)
        rho = FREQUENCIES / np.float32(self.cutoff)
        planes = [
            otf * np.exp(-self.damping * rho) * (rho < 1) for otf in self._compute_plane_otfs(z_um)
        ]
        planes += [planes[0]] * max_order
        dc_gain = planes[0][:, 0].sum()
        return [
            fft.fft(otf, axis=0) / dc_gain if depth > 1 else otf for otf in planes[: max_order + 1]
        ]

    def compute_in_focus_ratio(self, depth: int) -> float:
        """Return the 3D OTF's maximum at half the cut-off, relative to that of a single plane."""
        half_cutoff_index = min(
            round(TABLE_STEPS_PER_CYCLE * self.cutoff / 2), len(FREQUENCIES) - 1
        )
        stack, plane = (
            np.abs(self.compute_tables(0, n)[0][:, half_cutoff_index]).max() for n in (depth, 1)
        )
        return float(stack / plane)

    def _compute_plane_otfs(self, z_um: NDArray[np.float64]) -> list[Float32Array]:
        """Return the lowest orders' 2D OTFs at each `z_um`. Higher orders use those of order 0."""
        if self.measured_otf:
            otfs = self.measured_otf.interpolate_at_defocus(z_um)
        elif self.volume:
            otfs = [compute_through_focus_otf(self.volume.optics, z_um, FREQUENCIES)]
        else:
            otfs = [compute_ideal_otf(FREQUENCIES / np.float32(self.cutoff))[None]]
        if len(otfs) > 1 and self.axial_shift:
            return otfs
        contrast = np.cos(2 * np.pi * self.axial_shift * z_um).astype(np.float32)
        return [otfs[0], otfs[0] * contrast[:, None]]


def make_notch_filter(cutoff: float, strength: float) -> Float32Array:
    """Return a radial table that drops to 1 - `strength` at frequency 0, to suppress haze."""
    sigma = 0.25 * cutoff / 2.355
    return np.asarray(1 - strength * np.exp(-0.5 * (FREQUENCIES / sigma) ** 2), np.float32)
