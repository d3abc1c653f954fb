"""Simulation of a complete acquisition from a specimen, a microscope, a dose and a camera."""

import math
from dataclasses import dataclass, replace

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError, SettingError
from w2s.core.image import Image
from w2s.simulation.camera import Camera
from w2s.simulation.sim_microscope import SimMicroscope
from w2s.simulation.widefield import Widefield

MAX_PHOTONS = 1e9
MAX_PIXEL_COUNT = 2**29
"""The limit for a specimen and for an acquisition, which are both held in memory."""


@dataclass(frozen=True)
class Simulation:
    """An acquisition and its two references, all in the camera's counts.

    Attributes
    ----------
    noisy
        The camera's output.
    clean
        The same without noise or sensor defects: the target of denoising.
    truth
        The specimen on its finer grid, without blur or haze: the target of super-resolution.
    """

    noisy: Image
    clean: Image
    truth: Image


def prepare_specimen(specimen: Image, scale: int) -> Image:
    """Load `specimen`, move Y and X last, crop it to multiples of `scale`, and clip it at 0."""
    if math.prod(specimen.data.shape) > MAX_PIXEL_COUNT:
        raise InputError(
            f"The specimen has shape {specimen.data.shape}, which exceeds the limit of "
            f"{MAX_PIXEL_COUNT:,} pixels."
        )
    axes = specimen.axes
    planes = np.moveaxis(np.asarray(specimen.data), (axes.index("Y"), axes.index("X")), (-2, -1))
    rows, columns = (size - size % scale for size in planes.shape[-2:])
    if not (rows and columns):
        raise InputError(
            f"The specimen has shape {specimen.data.shape}, but `scale={scale}` requires at least "
            f"{scale} x {scale} pixels for one camera pixel."
        )
    if not np.isfinite(planes).all():
        raise InputError(
            "The specimen has NaN or infinite pixels. Replace them, for example with 0."
        )
    planes = np.maximum(planes[..., :rows, :columns], 0, dtype=np.float32)
    return replace(specimen, data=planes, axes=axes.replace("Y", "").replace("X", "") + "YX")


def simulate_acquisition(
    specimen: Image,
    microscope: Widefield | SimMicroscope,
    camera: Camera,
    rng: np.random.Generator,
    *,
    scale: int,
    photons: float,
    average: int,
    repeats: int,
) -> Simulation:
    """Image a `specimen` from `prepare_specimen`. `w2s.simulate` documents the parameters."""
    density: Float32Array = np.asarray(specimen.data)
    if not 0 <= photons <= MAX_PHOTONS:
        raise SettingError(f"`photons` is {photons}; it must be from 0 to {MAX_PHOTONS:g}.")
    pixel_count = density.size / scale**2
    if isinstance(microscope, SimMicroscope):
        pixel_count *= microscope.illumination.angles * microscope.illumination.phases
    if average < 1:
        raise SettingError(f"`average` is {average}; it must be at least 1.")
    if not 1 <= repeats <= MAX_PIXEL_COUNT / pixel_count:
        raise SettingError(
            f"`repeats` is {repeats}; it must be at least 1, and the result must not exceed "
            f"{MAX_PIXEL_COUNT:,} pixels."
        )
    if repeats > 1 and "T" in specimen.axes:
        raise SettingError(f"`repeats={repeats}` adds a T axis, but the specimen already has one.")

    rendered = _render_intensity(specimen, microscope, scale, rng)
    shape = rendered.data.shape
    intensity = np.asarray(rendered.data).reshape(-1, *shape[-2:])
    exposure = photons / (float(intensity.max()) or 1)
    intensity *= exposure
    frames = np.array(
        [
            [camera.simulate_exposure(plane, rng, average) for plane in intensity]
            for _ in range(repeats)
        ]
    )

    optics = microscope.optics
    clean = replace(
        rendered,
        data=camera.compute_mean_counts(intensity).reshape(shape),
        pixel_size_um=optics.pixel_size_um,
        na=optics.na,
        wavelengths_nm=(optics.wavelength_nm,) * specimen.sizes.get("C", 1),
    )
    noisy = replace(clean, data=frames[0].reshape(shape))
    if repeats > 1:
        noisy = replace(clean, data=frames.reshape(repeats, *shape), axes="T" + clean.axes)
    counts = camera.gain * exposure * density + camera.offset
    truth_pixel_size_um = optics.pixel_size_um / scale
    truth = replace(clean, data=counts, axes=specimen.axes, pixel_size_um=truth_pixel_size_um)
    return Simulation(noisy, clean, truth)


def _render_intensity(
    specimen: Image, microscope: Widefield | SimMicroscope, scale: int, rng: np.random.Generator
) -> Image:
    if isinstance(microscope, SimMicroscope):
        return microscope.render_image(specimen, scale, rng)
    density = np.asarray(specimen.data)
    if specimen.z_step_um and specimen.sizes.get("Z", 1) > 1:
        z_dimension = specimen.axes.index("Z")
        volumes = np.moveaxis(density, z_dimension, -3)
        stacks = np.stack(
            [
                microscope.render_stack(volume, scale, specimen.z_step_um)
                for volume in volumes.reshape(-1, *volumes.shape[-3:])
            ]
        )
        stacks = stacks.reshape(*volumes.shape[:-2], *stacks.shape[-2:])
        return replace(specimen, data=np.moveaxis(stacks, -3, z_dimension))
    intensity = np.stack(
        [
            microscope.render_image(plane, scale)
            for plane in density.reshape(-1, *density.shape[-2:])
        ]
    )
    return replace(specimen, data=intensity.reshape(*density.shape[:-2], *intensity.shape[-2:]))
