"""Deconvolution as a `w2s.method.Method`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from w2s.core.array_types import Float32Array
from w2s.core.blocks import Region, get_full_region, get_region_shape
from w2s.core.cpu import count_usable_cores
from w2s.core.resampling import resize_plane
from w2s.deconvolution.backend import Backend, open_backend
from w2s.deconvolution.multigrid import COARSEST_BINNING, Solution, solve_stack
from w2s.deconvolution.psf import Psf, compute_stack_flux
from w2s.deconvolution.richardson_lucy import Observation
from w2s.deconvolution.settings import ChannelSettings
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext, MemoryBudget
from w2s.method import (
    RESULT,
    Block,
    Method,
    MethodProvenance,
    MethodSpec,
    Outputs,
    run_method,
    scale_region,
)

MAX_WHOLE_DEPTH = 256
"""A deeper stack is also split along Z."""

MEMORY_BUDGET = MemoryBudget(stack_pixel_count=10_000_000)
"""Gives the blocks of a deeper stack about `MAX_WHOLE_DEPTH` planes with their halo."""

_MAX_WINDOW_VOXEL_COUNT = 28_000_000
_MAX_PLANE_WINDOW_PIXEL_COUNT = 2304 * 2304
_HALO_WIDTHS = 16  # of the PSF
_MIN_HALO_PX, _MAX_HALO_PX, _Z_HALO = 32, 96, 32
_AXIAL_SMOOTHING_RATIO = 1.25  # the OTF's missing cone limits the axial gain more
_FWHM_PER_SIGMA = 2.355


@dataclass(frozen=True, eq=False)
class Deconvolution:
    """Deconvolves one channel: as a volume of `depth` planes or, if `psf` has no z step, by plane.

    Attributes
    ----------
    denoiser
        A "YX" method that runs first.
    saturation_level
        Pixels at or above it are lower bounds of the intensity.
    torch_device
        The device of torch's tensors; None for NumPy.
    """

    psf: Psf
    settings: ChannelSettings
    depth: int = 1
    scale: int = 1
    denoiser: Method | None = None
    saturation_level: float = math.inf
    torch_device: str | None = None

    @cached_property
    def spec(self) -> MethodSpec:
        voxel = self.psf.voxel
        width_px = self.psf.widths_um[0] / min(voxel.y, voxel.x)
        halo = int(np.clip(_HALO_WIDTHS * width_px, _MIN_HALO_PX, _MAX_HALO_PX))
        window_pixel_count = _MAX_PLANE_WINDOW_PIXEL_COUNT
        if voxel.z:
            window_pixel_count = min(
                _MAX_WINDOW_VOXEL_COUNT // min(self.depth, MAX_WHOLE_DEPTH), window_pixel_count
            )
        spec = MethodSpec.for_planes(
            scale=self.scale,
            halo=min(halo, math.isqrt(window_pixel_count) // 6),
            alignment=COARSEST_BINNING,
            memory_factor=MEMORY_BUDGET.window_pixel_count / window_pixel_count,
        )
        if not voxel.z:
            return spec
        if self.depth > MAX_WHOLE_DEPTH:
            return replace(spec, core_axes="ZYX", halo={**spec.halo, "Z": _Z_HALO})
        return replace(spec, core_axes="ZYX", alignment={**spec.alignment, "Z": self.depth})

    @property
    def provenance(self) -> MethodProvenance:
        return {"method": "richardson-lucy"}

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        if self.spec.stack_axis:
            return {RESULT: self.deconvolve_block(block, statistics, context)[0]}
        results = []
        for index in range(block.requested[0].start, block.requested[0].stop):
            plane = slice(index, index + 1)
            region = (plane, *get_full_region(block.pixels.shape[1:]))
            plane_block = block.request_planes(plane).crop_to_region(region)
            results.append(self.deconvolve_block(plane_block, statistics, context)[0])
        return {RESULT: np.concatenate(results)}

    def deconvolve_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> tuple[Float32Array, dict[int, list[float]]]:
        """Return the result in `block.requested`, and the `Solution.misfits`."""
        settings = self.settings
        pixels = self._denoise_block(block, statistics, context)
        pixels -= np.float32(settings.offset)
        pixels /= np.float32(settings.unit)
        is_saturated = block.pixels >= self.saturation_level
        observations = [
            Observation(
                pixels,
                settings.pedestal,
                None if block.is_missing is None else ~block.is_missing,
                is_saturated if is_saturated.any() else None,
            )
        ]
        del pixels, is_saturated  # the solver frees the observation once it has corrected it
        with context.reserve_memory(block.pixels.size) as call_context:
            thread_count = 1 if call_context.is_cpu_shared else context.threads
            with open_backend(self.torch_device, thread_count or count_usable_cores()) as backend:
                solution = solve_stack(
                    observations.pop(), self.psf, backend, settings.iterations, settings.max_gain
                )
                return self._render_result(solution, block.requested, backend), solution.misfits

    def _denoise_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Float32Array:
        """Return a new array for the whole of `block`, whose halo also serves the denoiser."""
        if self.denoiser is None or not statistics.noise.compute_variance(statistics.peak):
            return block.pixels.copy()
        whole_block = Block.from_pixels(block.pixels)
        return np.ascontiguousarray(
            run_method(self.denoiser, whole_block, statistics, context)[RESULT]
        )

    def _render_result(self, solution: Solution, region: Region, backend: Backend) -> Float32Array:
        """Smooth, enlarge and crop the estimate, and convert it to the input's units."""
        voxel, (lateral_um, axial_um) = self.psf.voxel, self.psf.widths_um
        fraction = self.settings.smoothing / _FWHM_PER_SIGMA
        lateral_sigmas = fraction * lateral_um / voxel.y, fraction * lateral_um / voxel.x
        estimate, grid = solution.estimate, solution.grid
        z_weights = np.eye(len(estimate), dtype=np.float32)
        if voxel.z:
            axial_sigma = _AXIAL_SMOOTHING_RATIO * fraction * axial_um / voxel.z
            z_weights = ndimage.gaussian_filter(z_weights, (axial_sigma, 0))
        z_weights = z_weights[grid.outer_plane_count :][region[0]] * np.float32(self.settings.unit)
        if voxel.z and (block_depth := grid.stack_shape[0]) < self.depth:
            whole, part = (
                compute_stack_flux(self.psf, depth, self.depth // 2 + 1)
                for depth in (self.depth, block_depth)
            )
            z_weights *= whole / part
        scaled_region = scale_region(region, self.scale)
        result = np.empty(get_region_shape(scaled_region), np.float32)

        def render_plane(index: int) -> None:
            weights = z_weights[index]
            plane = sum(weights[z] * estimate[z] for z in np.flatnonzero(weights))
            plane = ndimage.gaussian_filter(plane, lateral_sigmas, mode="wrap")
            if self.scale > 1:
                plane = resize_plane(plane, tuple(self.scale * size for size in plane.shape))
            result[index] = plane[scaled_region[1:]].clip(min=0) + self.settings.offset

        backend.run_chunks(render_plane, range(len(result)))
        return result
