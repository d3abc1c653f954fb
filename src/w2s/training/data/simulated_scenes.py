"""Simulates scenes from real SIM images, real specimens and generated structures.

Sampling, PSF, haze and structure are drawn independently. They are correlated within any one data
set, and a network that learns such a correlation fails on other microscopes.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from w2s.core.array_types import Float32Array
from w2s.core.resampling import (
    apply_radial_filter,
    bin_pixels,
    make_gaussian_transfer,
)
from w2s.physics.optics import Optics
from w2s.simulation.specimens import Canvas, draw_twins, generate_specimen, sample_log_uniform
from w2s.simulation.widefield import Widefield
from w2s.training.data.augmentation import crop_randomly
from w2s.training.data.scenes import SCALE, Scene

_STRUCTURE_PROBABILITIES = {
    "filaments": 0.3,
    "puncta": 0.25,
    "membranes": 0.1,
    "networks": 0.07,
    "diffuse": 0.25,
    "empty": 0.03,
}
# Ranges of cut-offs in cycles per pixel, from well sampled to any, with their probabilities.
_CUTOFF_RANGES = {(0.24, 0.45): 0.45, (0.45, 0.9): 0.3, (0.12, 1.8): 0.25}


def simulate_sim_scene(
    truth: Float32Array, optics: Optics, zoom: float, size: int, rng: Generator
) -> Scene:
    """Simulate the widefield image of `truth`, a real SIM image acquired with `optics`."""
    side = SCALE * size
    sharp = crop_randomly(truth, zoom, side, rng)
    if rng.random() < 0.3:  # free dye, which is in focus and therefore not haze
        smooth_field = Canvas((side, side), 1, rng).sample_smooth_field(
            sample_log_uniform(rng, 0.1, 0.5) * side
        )
        free_dye = (smooth_field - np.quantile(smooth_field, rng.uniform(0.3, 0.85))).clip(
            min=0
        ) ** 1.5
        sharp += free_dye * (rng.uniform(0.2, 0.9) * sharp.std() / free_dye.std())
    widefield_optics = Optics(
        optics.pixel_size_um / zoom, optics.na, optics.wavelength_nm * rng.uniform(0.9, 1.2)
    )
    # A SIM image already contains residual haze, so thick specimens are rare here.
    return _render_scene(sharp, sharp, widefield_optics, rng, is_thick=rng.random() < 0.08)


def generate_scene(size: int, rng: Generator, structure: str = "") -> Scene:
    """One or two generated structures under random optics, from over- to undersampled."""
    optics = _sample_optics(rng)
    shape, pixel_size_um = (SCALE * size, SCALE * size), optics.pixel_size_um / SCALE

    specimen = generate_random_structure(shape, pixel_size_um, rng, structure)
    has_cells = structure in ("speckle", "foci")
    if not has_cells and rng.random() < 0.3:
        specimen += sample_log_uniform(rng, 0.05, 1) * generate_random_structure(
            shape, pixel_size_um, rng, structure
        )
    if not has_cells and rng.random() < 0.35:  # confined to cells, with bare glass between them
        cells = Canvas(shape, pixel_size_um, rng).sample_smooth_field(rng.uniform(0.2, 1) * size)
        specimen *= (sample_log_uniform(rng, 1, 30) * (cells + rng.normal(0.2, 0.4))).clip(0, 1)
    sharp = _blur_to_sim_resolution(specimen, optics)
    if has_cells:
        scene = _render_scene(specimen, sharp, optics, rng, is_thick=False, haze_probability=0.25)
        return replace(scene, min_photons=sample_log_uniform(rng, 10, 600))
    return _render_scene(specimen, sharp, optics, rng, is_thick=rng.random() < 0.3)


def simulate_specimen_scene(
    image: Float32Array,
    zoom: float,
    size: int,
    rng: Generator,
    cutoffs: tuple[float, float] | None = None,
) -> Scene:
    """A clean fluorescence `image`, taken as the fluorophore density, under random optics.

    `cutoffs` is the range of their cut-off in cycles per pixel; by default `_CUTOFF_RANGES`.
    """
    optics = _sample_optics(rng, cutoffs)
    specimen = crop_randomly(image, zoom, SCALE * size, rng)
    specimen /= specimen.max() or 1
    if rng.random() < 0.3:
        specimen **= np.float32(sample_log_uniform(rng, 0.7, 1.7))
    if rng.random() < 0.12:
        overlay = generate_random_structure((SCALE * size,) * 2, optics.pixel_size_um / SCALE, rng)
        specimen += sample_log_uniform(rng, 0.5, 8) * overlay * specimen
    sharp = _blur_to_sim_resolution(specimen, optics)
    return _render_scene(specimen, sharp, optics, rng, rng.random() < 0.05, haze_probability=0.3)


def _sample_optics(rng: Generator, cutoffs: tuple[float, float] | None = None) -> Optics:
    index = rng.choice(len(_CUTOFF_RANGES), p=list(_CUTOFF_RANGES.values()))
    low, high = cutoffs or list(_CUTOFF_RANGES)[index]
    optics = Optics(1.0, rng.uniform(0.9, 1.49), rng.uniform(450, 680))
    return replace(optics, pixel_size_um=sample_log_uniform(rng, low, high) / optics.cutoff)


def generate_twin_scene(optics: Optics, size: int, rng: Generator) -> Scene:
    """Generate filament pairs at the resolution limit, under optics similar to `optics`."""
    optics = replace(
        optics, pixel_size_um=optics.pixel_size_um * sample_log_uniform(rng, 0.85, 1.2)
    )
    specimen = generate_specimen(
        "twins", (SCALE * size, SCALE * size), optics.pixel_size_um / SCALE, rng
    )
    if rng.random() < 0.25:  # thick filaments, which must not be mistaken for two thin ones
        canvas = Canvas((SCALE * size, SCALE * size), optics.pixel_size_um / SCALE, rng)
        specimen = draw_twins(canvas, twin_fraction=0)
        sigma_um = rng.uniform(0.025, 0.1)
        specimen = apply_radial_filter(
            specimen, make_gaussian_transfer(SCALE * sigma_um / optics.pixel_size_um)
        )
    scene = _render_scene(
        specimen, _blur_to_sim_resolution(specimen, optics), optics, rng, is_thick=False
    )
    return replace(scene, min_photons=sample_log_uniform(rng, 100, 3000))


def _blur_to_sim_resolution(specimen: Float32Array, optics: Optics) -> Float32Array:
    """Blur `specimen` with a Gaussian of half the PSF's width."""
    return apply_radial_filter(specimen, make_gaussian_transfer(0.21 * SCALE / optics.cutoff))


def generate_random_structure(
    shape: tuple[int, int], pixel_size_um: float, rng: Generator, name: str = ""
) -> Float32Array:
    """Generate the structure `name`, or a randomly chosen one if `name` is empty."""
    name = name or str(
        rng.choice(list(_STRUCTURE_PROBABILITIES), p=list(_STRUCTURE_PROBABILITIES.values()))
    )
    return generate_specimen(name, shape, pixel_size_um, rng)


def _render_scene(
    specimen: Float32Array,
    sharp: Float32Array,
    optics: Optics,
    rng: Generator,
    is_thick: bool,
    haze_probability: float = 0.6,
) -> Scene:
    """Image `specimen` with random aberrations and haze. `is_thick` adds haze from other layers."""
    is_aberrated = rng.random() < 0.5
    microscope = Widefield(
        optics,
        defocus_um=is_aberrated * rng.uniform(0, 0.25) / optics.compute_defocus_waves(1),
        blur_um=is_aberrated * rng.uniform(0, 0.2) * optics.pixel_size_um / optics.cutoff,
        haze=sample_log_uniform(rng, 0.1, 4.0 if is_thick else 0.8),
        haze_depth_um=sample_log_uniform(rng, 1.5, 10) / optics.compute_defocus_waves(1),
    )
    if rng.random() < 0.15:  # a confocal's PSF has no rings, nor has that of many simulations
        psf = make_gaussian_transfer(rng.uniform(0.38, 0.48) * SCALE / optics.cutoff)
        direct = bin_pixels(apply_radial_filter(specimen, psf), SCALE)
    else:
        direct = microscope.render_direct_light(specimen, SCALE)

    peak = float(direct.max()) or 1.0
    haze = np.zeros_like(direct)
    if rng.random() < haze_probability:
        haze += microscope.render_haze(specimen, SCALE)
    if is_thick:
        other_layer = specimen[::-1].T
        if rng.random() < 0.6:
            other_layer = generate_random_structure(
                other_layer.shape, optics.pixel_size_um / SCALE, rng
            )
        layer_haze = microscope.render_haze(other_layer, SCALE)
        haze += layer_haze * (
            peak * sample_log_uniform(rng, 0.03, 1) / (float(layer_haze.max()) or 1)
        )
    if rng.random() < 0.3:  # from the medium
        haze += peak * sample_log_uniform(rng, 0.01, 0.5)
    if rng.random() < 0.02 and haze.any():  # nothing is in focus
        return Scene(haze, haze, 0 * sharp, optics.cutoff)
    return Scene(direct + haze, haze, sharp, optics.cutoff)
