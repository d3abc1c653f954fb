"""Builds training examples: a scene, exposed and then measured as a user's image would be."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from w2s.core.array_types import Float32Array
from w2s.core.resampling import bin_pixels, resize_plane
from w2s.estimation.channel_statistics import measure_channel
from w2s.models.normalization import Normalization
from w2s.simulation.specimens import sample_log_uniform
from w2s.training.data.exposure import CORRELATED_NOISE_PROBABILITY, simulate_random_exposure
from w2s.training.data.scenes import SCALE, Scene

DEFAULT_TOLERANCE_FRACTION = 0.002
DEFAULT_HAZE_WEIGHT = 0.3
_BASELINE_SIGMAS_PX = (0.45, 0.7, 1.1, 1.8, 3.0)
_EPSILON = 0.1  # counts

Example = dict[str, Float32Array]
"""In the network's units: "image", "channel", the target "result" with all its light, the "haze"
within that at the image's size where the result is enlarged, and the "tolerance" below which a
squared error hardly counts."""


def build_example(
    scene: Scene, scale: int, size: int, leniency: float, known_optics: float, rng: Generator
) -> Example:
    """Expose `scene`, or use its real noise if it has any, and crop `size` x `size` pixels.

    `leniency` is the fraction of an enlarged target's variance that goes into the tolerance, and
    `known_optics` the probability that the network is given the cut-off.
    """
    if scene.noise is None:
        noisy, clean, gain, offset = simulate_random_exposure(
            scene.light, rng, scene.min_photons, CORRELATED_NOISE_PROBABILITY[scale]
        )
    else:
        noise_fraction = 1 if rng.random() < 0.65 else sample_log_uniform(rng, 0.2, 0.7)
        noisy, clean, gain, offset = (
            scene.light + noise_fraction * scene.noise,
            scene.light,
            1.0,
            0.0,
        )

    channel = measure_channel(
        [noisy],
        offset=offset if rng.random() < 0.2 else None,
        cutoff=scene.cutoff * rng.lognormal(0.01, 0.05) if rng.random() < known_optics else None,
    )
    normalization = Normalization.from_statistics(channel)
    planes = {
        "image": normalization.normalize_values(noisy),
        "result": normalization.normalize_values(clean),
    }
    if scale > 1:
        total = np.float32(gain) * (scene.sharp + resize_plane(scene.haze, scene.sharp.shape))
        if scene.noise is None:  # the network must not predict light lost to saturation
            unsaturated_fraction = (clean - offset + _EPSILON) / (
                gain * scene.light.clip(min=0) + _EPSILON
            )
            total *= resize_plane(unsaturated_fraction.clip(0, 1), total.shape, linear=True)
        # Haze below the measured background stays in both outputs, as part of that background.
        haze_floor = min(channel.background - offset, gain * max(float(scene.haze.min()), 0))
        planes["result"] = normalization.normalize_values(total + np.float32(offset))
        planes["haze"] = Normalization(haze_floor, normalization.unit).normalize_values(
            np.float32(gain) * scene.haze
        )
    noise_variance = np.var(noisy - clean) / normalization.unit**2
    tolerance = compute_tolerance(planes, float(noise_variance), leniency)
    metadata = {"channel": normalization.encode_statistics(channel), "tolerance": tolerance}
    return _crop_example(planes, size, rng) | metadata


def compute_baseline_error(image: Float32Array, target: Float32Array) -> Float32Array:
    """The squared error, at the size of `image`, of its best Gaussian blur with interpolation."""
    errors = (
        np.square(resize_plane(ndimage.gaussian_filter(image, sigma_px), target.shape) - target)
        for sigma_px in _BASELINE_SIGMAS_PX
    )
    return bin_pixels(min(errors, key=lambda error: float(error.sum())), len(target) // len(image))


def compute_tolerance(
    planes: Example, noise_variance: float, leniency: float = DEFAULT_TOLERANCE_FRACTION
) -> Float32Array:
    """Compute the offset of the squared error in the logarithmic loss.

    Without it, empty patches, whose error is tiny, would dominate the loss.
    """
    if planes["result"].shape == planes["image"].shape:
        return np.array(0.02 * noise_variance + 2e-5, np.float32)
    return np.array(0.005 * noise_variance + leniency * planes["result"].var() + 1e-5, np.float32)


def _crop_example(planes: Example, size: int, rng: Generator) -> Example:
    rows, columns = planes["image"].shape
    # Clipping favours the image border, which uniform offsets would rarely include.
    top, left = (
        round(np.clip(rng.uniform(-0.25, 1.25), 0, 1) * (n - size)) for n in (rows, columns)
    )

    def crop_plane(plane: Float32Array) -> Float32Array:
        scale = SCALE if len(plane) > rows else 1
        return plane[scale * top : scale * (top + size), scale * left : scale * (left + size)]

    return {name: crop_plane(plane) for name, plane in planes.items()}
