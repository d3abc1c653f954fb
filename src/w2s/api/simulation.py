"""`simulate`."""

from dataclasses import replace

import numpy as np

from w2s.core.errors import SettingError
from w2s.core.image import Image, PixelArray
from w2s.jobs.image_sources import convert_to_image
from w2s.physics.illumination import Illumination
from w2s.simulation.acquisition import (
    MAX_PIXEL_COUNT,
    Simulation,
    prepare_specimen,
    simulate_acquisition,
)
from w2s.simulation.camera import CAMERA_PRESETS, Camera
from w2s.simulation.sim_microscope import SimMicroscope
from w2s.simulation.specimens import generate_specimen
from w2s.simulation.volumes import generate_volume
from w2s.simulation.widefield import Widefield

MAX_GENERATED_SIDE = 8192
_DEFAULT_Z_STEP_UM = 0.125


def simulate(
    specimen: Image | PixelArray | str = "filaments",
    *,
    microscope: Widefield | None = None,
    illumination: Illumination | None = None,
    excitation_nm: float | None = None,
    camera: Camera | str = "scmos",
    photons: float = 200,
    average: int = 1,
    repeats: int = 1,
    size: int = 512,
    planes: int = 1,
    z_step_um: float | None = None,
    scale: int = 2,
    seed: int = 0,
) -> Simulation:
    """Simulate a widefield acquisition, or the raw frames of SIM.

    Parameters
    ----------
    specimen
        A ground truth on a grid `scale` times finer than the camera's, or a structure to generate
        for `size` x `size` camera pixels: filaments, twins, puncta, membranes, networks, diffuse
        or empty; with `planes`, also nuclei.
    microscope
        By default in focus and free of haze, with 0.064 µm pixels, NA 1.4 and 525 nm.
    illumination, excitation_nm
        The illumination pattern, for raw SIM. The frames lie along Z, ordered by angle, z, phase.
    camera
        A `Camera`, or the name of a preset: scmos, emccd or pmt.
    photons
        The expected count of the brightest pixel in one frame. All planes have this exposure.
    average
        Each image is the mean of this many frames.
    repeats
        Above 1, this many images with independent noise, along a new axis T.
    planes, z_step_um
        Above 1, a generated specimen is a volume, with a z step of 0.125 µm by default. A
        specimen that has a z step is imaged with a 3D PSF, and any other plane by plane.
    seed
        The seed of the generated specimen and of the noise.

    Examples
    --------
    >>> simulation = simulate("puncta", photons=50, size=64)
    >>> simulation.noisy.data.shape, simulation.truth.data.shape
    ((64, 64), (128, 128))
    """
    microscope = microscope or Widefield()
    if isinstance(camera, str):
        if camera not in CAMERA_PRESETS:
            raise SettingError(
                f"`camera` must be one of {', '.join(CAMERA_PRESETS)}; got {camera!r}."
            )
        camera = CAMERA_PRESETS[camera]
    if scale < 1:
        raise SettingError(f"`scale` must be 1 or more; got {scale}.")
    if seed < 0:
        raise SettingError(f"`seed` must be 0 or more; got {seed}.")
    if z_step_um is not None and not 0 < z_step_um <= 20:
        raise SettingError(f"`z_step_um` must be above 0 and at most 20 µm; got {z_step_um}.")
    rng = np.random.default_rng(seed)
    if isinstance(specimen, str):
        if not 1 <= (side := size * scale) <= MAX_GENERATED_SIDE:
            raise SettingError(
                f"`size` must be from 1 to {MAX_GENERATED_SIDE // scale}; got {size}."
            )
        if not 1 <= planes <= (max_planes := MAX_PIXEL_COUNT // 8 // side**2):
            raise SettingError(
                f"`planes` must be from 1 to {max_planes} at this size; got {planes}."
            )
        pixel_size_um = microscope.optics.pixel_size_um / scale
        if planes == 1:
            specimen = generate_specimen(specimen, (side, side), pixel_size_um, rng)
        else:
            z_step_um = z_step_um or _DEFAULT_Z_STEP_UM
            shape = (planes, side, side)
            specimen = generate_volume(specimen, shape, pixel_size_um, z_step_um, rng)
    truth = prepare_specimen(convert_to_image(specimen), scale)
    return simulate_acquisition(
        replace(truth, z_step_um=z_step_um or truth.z_step_um),
        SimMicroscope(microscope, illumination, excitation_nm) if illumination else microscope,
        camera,
        rng,
        scale=scale,
        photons=photons,
        average=average,
        repeats=repeats,
    )
