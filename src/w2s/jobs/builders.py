"""Builds a job from its option record, and loads the files that the options name.

Each builder imports its job on first use, so that a command loads only the job that it runs.
`axes` is not part of a job: the front end applies it to the image.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from w2s.execution_context import ExecutionContext
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.image_sources import load_image
from w2s.jobs.options import (
    CameraOptions,
    DeconvolveOptions,
    DenoiseOptions,
    DeviceOptions,
    ImageOptions,
    RestorationOptions,
    RestoreOptions,
    SimOptions,
    Wavelengths,
)
from w2s.methods.dark_frames import DarkFrames

if TYPE_CHECKING:
    from w2s.jobs.deconvolution import DeconvolutionJob
    from w2s.jobs.restoration import RestorationJob
    from w2s.jobs.sim import SimJob
    from w2s.method import Method


def build_acquisition(options: ImageOptions) -> Acquisition:
    """The optics in `options`, and the camera parameters if the job uses a noise model."""
    camera = options if isinstance(options, CameraOptions) else CameraOptions()
    return Acquisition(
        noise=camera.noise,
        gain=camera.gain,
        offset=camera.offset,
        dark=None if camera.dark is None else DarkFrames.from_frames(load_image(camera.dark)),
        pixel_size_um=options.pixel_size_um,
        na=options.na,
        wavelengths_nm=_convert_to_float_tuple(options.wavelength_nm),
    )


def list_requested_channels(options: ImageOptions) -> Sequence[int | str] | None:
    """`options.channels` as a sequence, or None for the default selection."""
    return [options.channels] if isinstance(options.channels, int | str) else options.channels


def build_restore_job(options: RestoreOptions) -> RestorationJob:
    from w2s.models import load_method

    context = _build_context(options)
    method = load_method("restore", options.model, keep_haze=options.keep_haze, context=context)
    return _build_restoration_job(
        "restore", method, options, keep_haze=options.keep_haze, force_detail=options.force_detail
    )


def build_denoise_job(options: DenoiseOptions) -> RestorationJob:
    from w2s.methods.registry import load_denoiser

    method = load_denoiser(options.method, options.model, context=_build_context(options))
    return _build_restoration_job("denoise", method, options)


def build_deconvolve_job(options: DeconvolveOptions) -> DeconvolutionJob:
    from w2s.deconvolution.backend import select_torch_device
    from w2s.jobs.deconvolution import DeconvolutionJob
    from w2s.jobs.psf_selection import BeadImage, PsfSelector
    from w2s.methods.registry import load_denoiser

    context = _build_context(options)
    denoiser = load_denoiser(context=context) if options.denoise else None
    # "auto" follows the denoiser, so that a machine without a GPU does not import torch.
    is_on_gpu = denoiser is not None and denoiser.provenance["device"] != "cpu"
    return DeconvolutionJob(
        psf_selector=PsfSelector(
            beads=None if options.psf is None else BeadImage.from_image(load_image(options.psf)),
            z_step_um=options.z_step_um,
            refractive_index=options.refractive_index,
            sample_index=options.sample_index,
            depth_um=options.depth_um,
            pinhole_au=options.pinhole_au,
        ),
        denoiser=denoiser,
        acquisition=build_acquisition(options),
        channels=list_requested_channels(options),
        scale=options.scale,
        iterations=options.iterations,
        smoothing=options.smoothing,
        tile=options.tile,
        torch_device=select_torch_device(options.device.lower(), is_denoiser_on_gpu=is_on_gpu),
        context=context,
    )


def build_sim_job(options: SimOptions) -> SimJob:
    from w2s.jobs.sim import SimJob
    from w2s.sim.layout import parse_frame_order
    from w2s.sim.pattern import Pattern, load_patterns
    from w2s.sim.reconstructor import FilterOptions

    patterns = options.pattern
    if isinstance(patterns, str | os.PathLike):
        patterns = load_patterns(patterns)
    return SimJob(
        angles=options.angles,
        phases=options.phases,
        frame_order=None if options.frame_order is None else parse_frame_order(options.frame_order),
        acquisition=build_acquisition(options),
        z_step_um=options.z_step_um,
        excitation_nm=_convert_to_float_tuple(options.excitation_nm),
        otf=None if options.otf is None else load_image(options.otf),
        patterns=(patterns,) if isinstance(patterns, Pattern) else tuple(patterns or ()) or None,
        filter_options=FilterOptions(options.wiener, options.attenuation, options.offset),
        channels=list_requested_channels(options),
        with_widefield=options.widefield,
        threads=options.threads,
    )


def _build_restoration_job(
    name: str,
    method: Method,
    options: RestorationOptions,
    *,
    keep_haze: bool = True,
    force_detail: bool = False,
) -> RestorationJob:
    from w2s.jobs.restoration import RestorationJob

    return RestorationJob(
        name=name,
        method=method,
        acquisition=build_acquisition(options),
        channels=list_requested_channels(options),
        tile=options.tile,
        keep_haze=keep_haze,
        uncertainty=options.uncertainty,
        force_detail=force_detail,
        neighbours=options.neighbours,
        context=_build_context(options),
    )


def _build_context(options: DeviceOptions) -> ExecutionContext:
    return ExecutionContext(options.device, options.threads)


def _convert_to_float_tuple(values: Wavelengths | None) -> tuple[float, ...] | None:
    return None if values is None else tuple(map(float, np.ravel(values))) or None
