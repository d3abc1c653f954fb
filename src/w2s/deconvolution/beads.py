"""A measured PSF, from an image of one bead or of many."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage, spatial

from w2s.core.array_types import AnyArray, Float32Array, Float64Array
from w2s.core.errors import InputError
from w2s.deconvolution.psf import VoxelSize, measure_fwhm

_MIN_Z_SCORE = 10.0
_MIN_RELATIVE_PEAK = 0.03
_MAX_CANDIDATE_COUNT = 500
_MAX_AVERAGED_COUNT = 50
_MAX_RADIUS_PX = 128
# A maximum that is this much dimmer than another within the distance is a ring of the latter.
_MAX_RING_RATIO, _MAX_RING_WIDTHS = 0.25, 8.0
# The range of the crop's radius around one of several beads, in lateral widths of the PSF.
_MIN_RADIUS_WIDTHS, _MAX_RADIUS_WIDTHS = 5.0, 16.0
# Limits on a bead's ratio to the median bead. Aggregates are brighter and wider.
_MAX_PEAK_RATIO, _MAX_WIDTH_RATIO = 1.7, 1.3
_MIN_SATURATED_COUNT = 3
_HOT_PIXEL_RATIO = 6.0  # to the brightest neighbour
_TAPER_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class MeasuredPsf:
    """A centred `kernel` (Z, Y, X) of odd sizes. It averages `bead_count` beads."""

    kernel: Float32Array
    voxel: VoxelSize
    widths_um: tuple[float, float]
    bead_count: int
    rejected_count: int
    cutoff_per_um: float = math.inf

    @property
    def record(self) -> dict[str, Any]:
        return {
            "source": "measured",
            "sha256": hashlib.sha256(self.kernel.tobytes()).hexdigest(),
            "bead_count": self.bead_count,
            "rejected_count": self.rejected_count,
            "fwhm_um": [width if math.isfinite(width) else None for width in self.widths_um],
        }

    def compute_otfs(self, reach: int, rows: Float64Array, columns: Float64Array) -> AnyArray:
        depth, height, width = self.kernel.shape
        count = min(reach, depth // 2)
        row_phases, column_phases = (
            np.exp(-2j * np.pi * np.outer(frequencies, np.arange(size) - size // 2)).astype("F")
            for frequencies, size in ((rows, height), (columns, width))
        )
        otfs = np.zeros((2 * reach + 1, len(rows), len(columns)), np.complex64)
        planes = self._complex_kernel[depth // 2 - count : depth // 2 + count + 1]
        otfs[reach - count : reach + count + 1] = row_phases @ planes @ column_phases.T
        return otfs

    @cached_property
    def _complex_kernel(self) -> AnyArray:
        return self.kernel.astype(np.complex64)


@dataclass(frozen=True)
class _Bead:
    """`centre` and `widths` are (Z, Y, X) in voxels. A width is NaN if the stack cuts it off."""

    centre: Float64Array
    widths: Float64Array
    peak: float
    is_saturated: bool


def measure_psf(stack: Float32Array, stack_voxel: VoxelSize, voxel: VoxelSize) -> MeasuredPsf:
    """Find, select, centre and average the beads of `stack`, and resample them to `voxel`."""
    if not np.isfinite(stack).all():
        raise InputError("The `psf` image has NaN or infinite pixels.")
    # Near the focus, most of a plane is free of a bead's light.
    stack = stack - np.median(stack, axis=(1, 2)).min()
    noise_std = 1.05 * float(np.median(np.abs(np.diff(stack[len(stack) // 2].ravel(), prepend=0))))
    for plane in stack:
        _remove_hot_pixels(plane, noise_std)
    candidates = _find_beads(stack, noise_std)
    beads, radius_px = _select_beads(candidates, stack.shape)
    kernel = _average_beads(stack, beads, radius_px)

    source_um = np.array([stack_voxel.z or 1, stack_voxel.y, stack_voxel.x])
    axial_um, *lateral_um = _measure_widths(kernel, np.array(kernel.shape) // 2) * source_um
    if voxel.z is None:
        kernel = kernel[[len(kernel) // 2]]
    kernel = _resample_kernel(kernel, np.array([voxel.z or 1, voxel.y, voxel.x]) / source_um)
    if not kernel.sum() > 0.5 * np.abs(kernel[len(kernel) // 2]).sum():
        raise InputError("The beads in the `psf` image are too dim for its background and noise.")
    widths_um = float(np.mean(lateral_um)), float(axial_um)
    rejected_count = len(candidates) - len(beads)
    return MeasuredPsf(kernel / kernel.sum(), voxel, widths_um, len(beads), rejected_count)


def _remove_hot_pixels(plane: Float32Array, noise_std: float) -> None:
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)
    neighbours = ndimage.maximum_filter(plane, footprint=ring, mode="mirror")
    is_hot = plane > _HOT_PIXEL_RATIO * np.abs(neighbours) + _MIN_Z_SCORE * noise_std
    plane[is_hot] = neighbours[is_hot]


def _find_beads(stack: Float32Array, noise_std: float) -> list[_Bead]:
    """Return the significant maxima, brightest first, without diffraction rings."""
    smoothed = np.empty_like(stack)
    for plane, destination in zip(stack, smoothed, strict=True):
        ndimage.gaussian_filter(plane, 0.8, output=destination)
    projection = smoothed.max(axis=0)
    contrast = projection - ndimage.minimum_filter(projection, 31)
    threshold = max(_MIN_Z_SCORE * noise_std / 2, _MIN_RELATIVE_PEAK * float(contrast.max()))
    is_maximum = (projection == ndimage.maximum_filter(projection, 5)) & (contrast > threshold)
    positions = np.argwhere(is_maximum)[np.argsort(-projection[is_maximum])]

    beads: list[_Bead] = []
    saturation_level = float(stack.max())
    for row, column in positions[:_MAX_CANDIDATE_COUNT]:
        plane_index = smoothed[:, row, column].argmax()
        bead = _measure_bead(stack, np.array([plane_index, row, column]), saturation_level)
        if bead.peak > 0 and not any(_is_part_of_bead(bead, other) for other in beads):
            beads.append(bead)
    if not beads:
        raise InputError(
            "The `psf` image contains no bead: no spot wider than one pixel exceeds its noise."
        )
    return beads


def _measure_bead(stack: Float32Array, index: AnyArray, saturation_level: float) -> _Bead:
    starts = np.maximum(index - 2, 0)
    core = stack[tuple(map(slice, starts, index + 3, strict=True))]
    peak = float(core.max())
    index = starts + np.unravel_index(core.argmax(), core.shape)
    # The centroid of the part above half the peak, which is also right for a flat top.
    radii = np.ceil(np.nan_to_num(widths := _measure_widths(stack, index), nan=2)).astype(int)
    starts = np.maximum(index - radii, 0)
    weights = (stack[tuple(map(slice, starts, index + radii + 1, strict=True))] - peak / 2).clip(0)
    centre = starts + ndimage.center_of_mass(weights) if peak > 0 else index
    # A symmetric, computed PSF may have up to 8 equal voxels at its top, but only in 2x2x2.
    top = np.argwhere(core == saturation_level)
    is_saturated = len(top) >= _MIN_SATURATED_COUNT and bool(np.ptp(top, axis=0).max() >= 2)
    return _Bead(centre, widths, peak, is_saturated)


def _measure_widths(stack: Float32Array, index: AnyArray) -> Float64Array:
    """Return the FWHM along Z, Y and X of the peak at `index`, in voxels."""
    z, y, x = index
    profiles = stack[:, y, x], stack[z, :, x], stack[z, y]
    return np.array(list(map(measure_fwhm, profiles, index, strict=True)))


def _is_part_of_bead(candidate: _Bead, bead: _Bead) -> bool:
    distance_px = float(np.hypot(*(candidate.centre - bead.centre)[1:]))
    width_px = float(np.nan_to_num(bead.widths[1:], nan=3).mean())
    is_ring = candidate.peak < _MAX_RING_RATIO * bead.peak
    return distance_px < width_px * (_MAX_RING_WIDTHS if is_ring else 1)


def _select_beads(candidates: list[_Bead], shape: tuple[int, ...]) -> tuple[list[_Bead], int]:
    """Return the typical, isolated beads, and the radius of their crop in pixels."""
    axes = slice(0 if shape[0] > 1 else 1, None)
    beads = [bead for bead in candidates if np.isfinite(bead.widths[axes]).all()]
    if not beads:
        raise InputError(
            "Every bead in the `psf` image is cut off by the image's edge or by its first or last "
            "plane. Acquire a stack with the bead near its centre."
        )
    if not (beads := [bead for bead in beads if not bead.is_saturated]):
        raise InputError("Every bead in the `psf` image is saturated. Use a shorter exposure.")
    if len(candidates) == 1:
        return beads, min(max(shape[1:]) // 2, _MAX_RADIUS_PX)

    peak = np.quantile([bead.peak for bead in beads], 0.5, method="lower")
    widths = np.quantile([bead.widths[axes] for bead in beads], 0.5, axis=0, method="lower")
    beads = [
        bead
        for bead in beads
        if bead.peak < _MAX_PEAK_RATIO * peak and all(bead.widths[axes] < _MAX_WIDTH_RATIO * widths)
    ]
    tree = spatial.KDTree([bead.centre[1:] for bead in candidates])
    distances = np.array([tree.query(bead.centre[1:], k=[2], p=np.inf)[0][0] for bead in beads])
    width_px = float(widths[-2:].mean())
    if not beads or distances.max() < 1.5 * _MIN_RADIUS_WIDTHS * width_px:
        raise InputError(
            f"The `psf` image has {len(candidates)} spots, but no isolated bead. Use a sparser "
            "sample, or crop one bead."
        )
    radius_px = np.clip(
        np.median(distances) / 1.5, _MIN_RADIUS_WIDTHS * width_px, _MAX_RADIUS_WIDTHS * width_px
    )
    isolated = [bead for bead, gap in zip(beads, distances, strict=True) if gap > 1.25 * radius_px]
    return isolated[:_MAX_AVERAGED_COUNT], min(math.ceil(radius_px), _MAX_RADIUS_PX)


def _average_beads(stack: Float32Array, beads: list[_Bead], radius_px: int) -> Float32Array:
    """Average the centred beads by their brightness, each over the voxels that the stack holds."""
    reach = max(round(max(bead.centre[0], len(stack) - 1 - bead.centre[0])) for bead in beads)
    radii = np.array([reach, radius_px, radius_px])
    total, weights = np.zeros((2, *(2 * radii + 1)), np.float32)
    for bead in beads:
        index = np.rint(bead.centre).astype(int)
        starts, stops = np.maximum(index - radii, 0), np.minimum(index + radii + 1, stack.shape)
        crop = stack[tuple(map(slice, starts, stops, strict=True))]
        region = tuple(map(slice, starts - index + radii, stops - index + radii, strict=True))
        total[region] += ndimage.shift(crop, index - bead.centre, mode="nearest")
        weights[region] += bead.peak
    # Beyond the edge of an off-centre image, the opposite side stands in.
    for flip in (np.s_[:, ::-1], np.s_[:, :, ::-1], np.s_[::-1]):
        total, weights = (np.where(weights > 0, array, array[flip]) for array in (total, weights))
    offsets = np.abs(np.arange(-radius_px, radius_px + 1)) / (radius_px + 1)
    taper = np.minimum((1 - offsets) / _TAPER_FRACTION, 1)
    return np.asarray(total / np.where(weights > 0, weights, 1) * np.outer(taper, taper), "f")


def _resample_kernel(kernel: Float32Array, steps: Float64Array) -> Float32Array:
    """Sample `kernel` at `steps` of its voxels, averaged over any larger voxel."""
    centre = np.array(kernel.shape) // 2
    radii = np.minimum(centre / steps + 1e-6, [4 * _MAX_RADIUS_PX, _MAX_RADIUS_PX, _MAX_RADIUS_PX])
    radii = radii.astype(int)
    averaged = ndimage.gaussian_filter(kernel, np.sqrt(np.maximum(steps**2 - 1, 0) / 12))
    shape = tuple(2 * radii + 1)
    resampled = ndimage.affine_transform(
        averaged, steps, centre - radii * steps, shape, mode="nearest"
    )
    return np.asarray(resampled, np.float32)
