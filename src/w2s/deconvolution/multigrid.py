"""Deconvolves a stack from coarse to fine.

Removing out-of-focus light takes the most iterations, but needs little resolution, so it is done on
laterally binned stacks. The coarsest estimate extends far beyond the stack. The light from its
distant part is then subtracted from the stack, so that the finer grids need only a narrow border.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from w2s.core.array_types import AnyArray, Float32Array
from w2s.core.resampling import bin_pixels
from w2s.deconvolution.backend import Backend
from w2s.deconvolution.convolution import Convolution, Grid
from w2s.deconvolution.psf import Psf
from w2s.deconvolution.richardson_lucy import Observation, RichardsonLucy

COARSEST_BINNING = 4
_ITERATION_RATIO_BY_BINNING = {4: 2.5, 2: 1.4, 1: 1.0}
# The extent of the estimate beyond each face of the stack, in widths of the PSF.
_NEAR_BORDER_WIDTHS, _FAR_BORDER_WIDTHS = 3.0, 18.0
_NEAR_OUTER_WIDTHS, _FAR_OUTER_WIDTHS = 1.5, 3.0
_MAX_BORDER_PX, _MAX_OUTER_PLANE_COUNT = 128, 32
# The fraction of a column's mean that is added to an upsampled estimate, so that an object which
# the coarser grid missed can grow.
_START_FLOOR = 0.002
_MIN_START = 1e-6
_FINAL_ITERATION_COUNT = 5
# With a small pedestal, the iteration conserves the light of dim objects too.
_FINAL_PEDESTAL_RATIO = 0.15


@dataclass(frozen=True, eq=False)
class Solution:
    """An estimate on `grid`, and the misfit before each iteration, by binning."""

    estimate: Float32Array
    grid: Grid
    misfits: dict[int, list[float]]


def solve_stack(
    observation: Observation, psf: Psf, backend: Backend, iterations: int, max_gain: float
) -> Solution:
    """Run `iterations` at full resolution, after proportionally many on the coarser grids."""
    shape = observation.pixels.shape
    far_grid = _plan_grid(shape, psf, _FAR_BORDER_WIDTHS, _FAR_OUTER_WIDTHS)
    near_grid = _plan_grid(shape, psf, _NEAR_BORDER_WIDTHS, _NEAR_OUTER_WIDTHS)
    max_reach = shape[0] + far_grid.outer_plane_count - 1
    misfits = {}

    def build_convolution(grid: Grid) -> Convolution:
        return Convolution(psf, grid, backend, max_gain, max_reach)

    def run_level(
        source: Observation, grid: Grid, convolution: Convolution, start: Float32Array
    ) -> Float32Array:
        solver = RichardsonLucy(_bin_observation(source, grid.binning), grid, convolution, backend)
        count = math.ceil(iterations * _ITERATION_RATIO_BY_BINNING[grid.binning])
        estimate, misfits[grid.binning] = solver.run_iterations(start, count)
        return estimate

    level = max(float(observation.pixels.mean()), _MIN_START) * shape[0]
    estimate = np.full(far_grid.estimate_shape, level / far_grid.estimate_shape[0], np.float32)
    convolution = build_convolution(far_grid)
    estimate = run_level(observation, far_grid, convolution, estimate)
    distant_light = _predict_stack(estimate, far_grid, convolution, backend)
    estimate = _crop_estimate(estimate, far_grid, near_grid)
    distant_light -= _predict_stack(estimate, near_grid, build_convolution(near_grid), backend)
    observation = _subtract_light(observation, distant_light, backend)

    grid = near_grid
    while grid.binning > 1:
        binning, (height, width) = grid.binning // 2, grid.period
        stack_shape = (shape[0], -(-shape[1] // binning), -(-shape[2] // binning))
        grid = Grid(stack_shape, binning, grid.outer_plane_count, (2 * height, 2 * width))
        estimate += _START_FLOOR * estimate.mean(axis=0)
        start = _upsample_estimate(estimate, backend)
        estimate = run_level(observation, grid, convolution := build_convolution(grid), start)
    # The preconditioner favours high frequencies, so an inexact PSF would bias the intensities.
    observation = replace(observation, pedestal=_FINAL_PEDESTAL_RATIO * observation.pedestal)
    solver = RichardsonLucy(observation, grid, convolution, backend, is_preconditioned=False)
    estimate, final_misfits = solver.run_iterations(estimate, _FINAL_ITERATION_COUNT)
    misfits[1] += final_misfits
    return Solution(estimate, grid, misfits)


def _plan_grid(shape: tuple[int, ...], psf: Psf, border_widths: float, outer_widths: float) -> Grid:
    """Return a coarsest grid whose estimate extends by these multiples of the PSF's widths."""
    (lateral_um, axial_um), voxel = psf.widths_um, psf.voxel
    border_px = min(border_widths * max(lateral_um / min(voxel.y, voxel.x), 2), _MAX_BORDER_PX)
    rows, columns = (-(-size // COARSEST_BINNING) for size in shape[1:])
    height, width = (
        fft.next_fast_len(size + 2 * math.ceil(border_px / COARSEST_BINNING), real=True)
        for size in (rows, columns)
    )
    outer_plane_count = math.ceil(outer_widths * axial_um / voxel.z) if voxel.z else 0
    return Grid(
        (shape[0], rows, columns),
        COARSEST_BINNING,
        min(outer_plane_count, _MAX_OUTER_PLANE_COUNT),
        (height, width),
    )


def _bin_observation(observation: Observation, binning: int) -> Observation:
    if binning == 1:
        return observation

    def bin_planes(planes: AnyArray) -> Float32Array:
        padding = [(0, -size % binning) for size in planes.shape[1:]]
        return np.stack(
            [
                bin_pixels(np.pad(plane, padding, "edge").astype(np.float32), binning)
                for plane in planes
            ]
        )

    is_measured, is_saturated = observation.is_measured, observation.is_saturated
    return Observation(
        bin_planes(observation.pixels),
        observation.pedestal,
        None if is_measured is None else bin_planes(is_measured) > 0.5,
        None if is_saturated is None else bin_planes(is_saturated) > 0,
    )


def _predict_stack(
    estimate: Float32Array, grid: Grid, convolution: Convolution, backend: Backend
) -> Float32Array:
    convolution.store_planes(slice(0, len(estimate)), backend.upload_array(estimate))
    convolution.filter_spectra(is_transposed=False)
    stack = convolution.load_planes(slice(0, grid.stack_shape[0]), grid.stack_shape)
    return backend.download_array(stack)


def _crop_estimate(estimate: Float32Array, source: Grid, target: Grid) -> Float32Array:
    """Keep the stack's voxels and the nearest ones around them."""
    first_plane = source.outer_plane_count - target.outer_plane_count
    cropped = estimate[first_plane : first_plane + target.estimate_shape[0]]
    for axis, period in enumerate(target.period, start=1):
        leading_count = (period - target.stack_shape[axis]) // 2
        indices = np.roll(np.arange(period) - leading_count, -leading_count)
        cropped = cropped.take(indices, axis)
    return cropped


def _subtract_light(observation: Observation, light: Float32Array, backend: Backend) -> Observation:
    """Subtract `light`, which is on the coarsest grid."""
    pixels = np.empty_like(observation.pixels)
    rows, columns = (slice(COARSEST_BINNING, COARSEST_BINNING + n) for n in pixels.shape[1:])
    padded = np.pad(light, [(0, 0), (1, 1), (1, 1)], "edge")

    def subtract_planes(span: slice) -> None:
        upsampled = _upsample_planes(_upsample_planes(padded[span]))[:, rows, columns]
        np.subtract(observation.pixels[span], upsampled, out=pixels[span])

    backend.run_chunks(subtract_planes, backend.split_axis(len(pixels), pixels[0].size))
    return replace(observation, pixels=pixels)


def _upsample_estimate(estimate: Float32Array, backend: Backend) -> Float32Array:
    depth, height, width = estimate.shape
    upsampled = np.empty((depth, 2 * height, 2 * width), np.float32)

    def upsample_span(span: slice) -> None:
        upsampled[span] = _upsample_planes(estimate[span])

    backend.run_chunks(upsample_span, backend.split_axis(depth, upsampled[0].size))
    return upsampled


def _upsample_planes(planes: Float32Array) -> Float32Array:
    """Interpolate periodic `planes` linearly, to twice the rows and columns."""
    for axis in (2, 1):
        shape = [2 * size if index == axis else size for index, size in enumerate(planes.shape)]
        halves = [0.75 * planes + 0.25 * np.roll(planes, shift, axis) for shift in (1, -1)]
        planes = np.stack(halves, axis + 1).reshape(shape)
    return planes
