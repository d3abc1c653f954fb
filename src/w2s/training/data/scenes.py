"""A noise-free field, from which training examples are exposed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from w2s.core.array_types import Float32Array
from w2s.core.resampling import (
    apply_radial_filter,
    make_gaussian_transfer,
    resize_plane,
)
from w2s.simulation.specimens import sample_log_uniform
from w2s.training.data.augmentation import pad_to_size, rotate_plane

SCALE = 2


@dataclass(frozen=True)
class Scene:
    """A field before detection. All planes have the same unit, with 0 for no light.

    Attributes
    ----------
    light
        The noise-free widefield image.
    haze
        The out-of-focus part of `light`.
    sharp
        The in-focus part, at SIM's resolution on a grid `SCALE` times finer.
    cutoff
        The optics' cut-off in cycles per widefield pixel.
    noise
        For a real pair, the measured image minus `light`.
    min_photons
        The minimum peak photon count, for a scene whose structure is lost at lower doses.
    """

    light: Float32Array
    haze: Float32Array
    sharp: Float32Array
    cutoff: float
    noise: Float32Array | None = None
    min_photons: float = 0.0

    def zoom_and_rotate(self, zoom: float, degrees: float, min_size_px: int) -> Self:
        """Rotate by `degrees`, magnify by `zoom`, and pad by reflection to `min_size_px`."""
        shape = [round(zoom * size) for size in self.light.shape]

        def transform_plane(plane: Float32Array, scale: int = 1) -> Float32Array:
            plane = resize_plane(rotate_plane(plane, degrees), tuple(scale * n for n in shape))
            return pad_to_size(plane, scale * min_size_px)

        light, haze, sharp = (
            transform_plane(self.light),
            transform_plane(self.haze),
            transform_plane(self.sharp, SCALE),
        )
        return type(self)(light, haze, sharp, self.cutoff / zoom)

    def add_grain(self, rng: Generator) -> Self:
        """Add texture down to single pixels, as in coarsely scanned tissue, and a minimum dose.

        Without such scenes, a denoiser treats everything finer than the PSF as noise.
        """
        fine_sigma_px, coarse_sigma_px = (
            sample_log_uniform(rng, 0.35, 1.2),
            sample_log_uniform(rng, 1.2, 4),
        )
        white_noise = rng.standard_normal(self.light.shape, dtype=np.float32)
        grain = apply_radial_filter(
            white_noise,
            lambda f: (
                make_gaussian_transfer(fine_sigma_px)(f)
                + make_gaussian_transfer(coarse_sigma_px)(f)
            ),
        )
        light = self.light * np.exp(grain * (sample_log_uniform(rng, 0.015, 0.3) / grain.std()))
        return replace(self, light=light, min_photons=sample_log_uniform(rng, 30, 10_000))
