"""Prepares real images for scenes: registration, intensity matching and baseline removal."""

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.resampling import (
    apply_radial_filter,
    bin_pixels,
    make_gaussian_transfer,
    resize_plane,
)
from w2s.metrics import fit_intensity, register_target
from w2s.physics.optics import Optics
from w2s.simulation.widefield import Widefield
from w2s.training.data.scenes import SCALE, Scene

_SHADING_SIGMA_PX = 48


def build_pair_scene(
    noisy: Float32Array,
    clean: Float32Array | None,
    sim: Float32Array,
    optics: Optics,
    local_gain: bool = False,
) -> Scene:
    """Register a real pair and convert its SIM image to the widefield's units.

    With `local_gain`, also remove any shading that differs between the two images.
    """
    sharp = register_target(sim, noisy if clean is None else clean)
    sharp -= estimate_dark_level(bin_pixels(sharp, SCALE), guide=noisy)
    direct = Widefield(optics).render_direct_light(sharp + np.ptp(sharp), SCALE) - np.ptp(sharp)
    gain = np.float32(fit_intensity(_filter_detail_band(direct), _filter_detail_band(noisy))[0])
    if local_gain:
        shading = _fit_shading(gain * _filter_detail_band(direct), _filter_detail_band(noisy))
        direct, sharp = direct * shading, sharp * resize_plane(shading, sharp.shape)
    if clean is None:
        clean = gain * direct + apply_radial_filter(
            noisy - gain * direct, make_gaussian_transfer(2.5)
        )
    else:  # bleaching and flicker make an average differ from one frame by a few percent
        brightness, offset = fit_intensity(clean, noisy)
        clean = np.float32(brightness) * clean + np.float32(offset)
    light = clean - estimate_dark_level(clean, guide=clean)
    haze = apply_radial_filter(light - gain * direct, make_gaussian_transfer(1))
    return Scene(light, haze, gain * sharp, optics.cutoff, noisy - clean)


def subtract_baseline(sim: Float32Array) -> Float32Array:
    """Subtract the dark level of `sim`, and clip negative values to 0."""
    return (sim - estimate_dark_level(sim, guide=sim)).clip(min=0)


def estimate_dark_level(plane: Float32Array, guide: Float32Array) -> np.float32:
    """The mean of `plane` where `guide` is darkest."""
    smooth = apply_radial_filter(guide, make_gaussian_transfer(6))
    return np.float32(plane[smooth <= np.quantile(smooth, 0.03)].mean())


def _fit_shading(source: Float32Array, target: Float32Array) -> Float32Array:
    """The smooth gain from `source` to `target`, which tends to 1 where `source` has no energy."""
    window, prior = make_gaussian_transfer(_SHADING_SIGMA_PX), 0.1 * np.mean(source * source)
    gain = (apply_radial_filter(source * target, window) + prior) / (
        apply_radial_filter(source * source, window) + prior
    )
    return np.asarray(gain, np.float32)


def _filter_detail_band(plane: Float32Array) -> Float32Array:
    """Band-pass `plane` to the frequencies above those of haze and below those of noise."""
    return apply_radial_filter(
        plane,
        lambda frequency: (
            make_gaussian_transfer(1.5)(frequency) - make_gaussian_transfer(3)(frequency)
        ),
    )
