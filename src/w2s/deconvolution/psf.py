"""A PSF on an image's voxel grid, and its theoretical form."""

import math
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import product
from typing import Any, Protocol

import numpy as np
from scipy import interpolate

from w2s.core.array_types import AnyArray, Float32Array, Float64Array
from w2s.physics.psf import PsfModel

_TABLE_SIZE = 4096
_MAX_ALIAS_ORDER = 2


@dataclass(frozen=True)
class VoxelSize:
    """A voxel's size in µm. `z` is None for a single plane."""

    z: float | None
    y: float
    x: float


class Psf(Protocol):
    """The image of one voxel. It can be pickled."""

    @property
    def voxel(self) -> VoxelSize: ...

    @property
    def cutoff_per_um(self) -> float:
        """The lateral frequency above which the OTF is 0; infinite if it is unknown."""

    @property
    def widths_um(self) -> tuple[float, float]:
        """The lateral and the axial full width at half maximum."""

    @property
    def record(self) -> dict[str, Any]:
        """A JSON-serialisable description."""

    def compute_otfs(self, reach: int, rows: Float64Array, columns: Float64Array) -> AnyArray:
        """Return the 2D OTFs (z, row, column) of the planes from -`reach` to `reach`.

        `rows` and `columns` are frequencies in cycles per pixel. The scale is arbitrary.
        """


@dataclass(frozen=True)
class TheoreticalPsf:
    """The image under `model` of a point at a voxel's centre, integrated over each pixel."""

    model: PsfModel
    voxel: VoxelSize

    @property
    def cutoff_per_um(self) -> float:
        return self.model.cutoff_per_um

    @property
    def widths_um(self) -> tuple[float, float]:
        return _compute_model_widths(self.model)

    @property
    def record(self) -> dict[str, Any]:
        parameters = {name: value for name, value in asdict(self.model).items() if value}
        return {"source": "theoretical", **parameters, "fwhm_um": list(self.widths_um)}

    def compute_otfs(self, reach: int, rows: Float64Array, columns: Float64Array) -> Float32Array:
        table = _tabulate_otfs(self.model, self.voxel.z, reach)
        otfs = np.zeros((len(table), len(rows), len(columns)), np.float32)
        order = math.ceil(self.cutoff_per_um * max(self.voxel.y, self.voxel.x) - 0.5)
        shifts = range(-min(order, _MAX_ALIAS_ORDER), min(order, _MAX_ALIAS_ORDER) + 1)
        for row_shift, column_shift in product(shifts, shifts):
            y, x = rows[:, None] + row_shift, columns + column_shift
            radius = np.hypot(y / self.voxel.y, x / self.voxel.x) / self.cutoff_per_um
            if radius.min() < 1:
                index = np.rint(np.sqrt(np.minimum(radius, 1)) * (_TABLE_SIZE - 1)).astype(np.intp)
                pixel_response = (np.sinc(y) * np.sinc(x)).astype(np.float32)
                otfs += table.take(index, axis=1) * pixel_response
        return otfs


def render_psf(psf: Psf, reach: int, radius_px: int) -> Float32Array:
    """Return the PSF (Z, Y, X) within `reach` planes and `radius_px` pixels, with a peak of 1."""
    period = 4 * radius_px + 2
    otfs = psf.compute_otfs(reach, np.fft.fftfreq(period), np.fft.rfftfreq(period))
    offsets = np.arange(-radius_px, radius_px + 1)
    kernel = np.fft.irfft2(otfs)[:, offsets[:, None], offsets]
    return np.asarray(kernel / kernel.max(), np.float32)


def measure_fwhm(profile: AnyArray, peak_index: int) -> float:
    """Return the width in samples of the peak at `peak_index`; NaN if `profile` cuts it off."""
    if len(profile) < 3:
        return math.nan
    spline = interpolate.CubicSpline(np.arange(len(profile)), profile)
    peak = spline(peak_index + np.linspace(-0.5, 0.5, 21)).max()
    crossings = spline.solve(peak / 2, extrapolate=False)
    before, after = crossings[crossings < peak_index], crossings[crossings > peak_index]
    return float(after[0] - before[-1]) if before.size and after.size else math.nan


def compute_stack_flux(psf: Psf, depth: int, reach: int) -> float:
    """Return the light that `depth` planes collect from a voxel at their centre."""
    flux = psf.compute_otfs(reach, np.zeros(1), np.zeros(1)).real.ravel()
    return float(flux[max(reach - depth // 2, 0) :][:depth].sum())


@lru_cache(maxsize=32)
def _compute_model_widths(model: PsfModel) -> tuple[float, float]:
    positions = np.arange(-120, 121, dtype=np.float64)
    lateral_step_um, axial_step_um = 0.05 / model.cutoff_per_um, 0.1 / model.axial_cutoff_per_um
    lateral = model.compute_profiles(np.zeros(1), lateral_step_um * np.abs(positions))[0]
    axial = model.compute_profiles(axial_step_um * positions, np.zeros(1))[:, 0]
    lateral_width, axial_width = (
        np.nan_to_num(measure_fwhm(profile, len(positions) // 2), nan=len(positions))
        for profile in (lateral, axial)
    )
    return float(lateral_step_um * lateral_width), float(axial_step_um * axial_width)


@lru_cache(maxsize=16)
def _tabulate_otfs(model: PsfModel, z_step_um: float | None, reach: int) -> Float32Array:
    """Tabulate each plane's OTF over the square root of the relative frequency."""
    otfs = model.compute_otfs((z_step_um or 0.0) * np.arange(-reach, reach + 1.0))
    nodes = np.sqrt(model.frequencies_per_um / model.cutoff_per_um)
    roots = np.linspace(0, 1, _TABLE_SIZE)
    table = np.array([np.interp(roots, nodes, otf) for otf in otfs], np.float32)
    table[:, -1] = 0
    return table
