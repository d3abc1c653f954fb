"""Exposes a scene with a random camera and dose."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from w2s.core.array_types import Float32Array
from w2s.simulation.camera import Camera
from w2s.simulation.specimens import sample_log_uniform
from w2s.training.data.scenes import SCALE

# The probability of spatially correlated noise, by scale. A denoiser also sees grainy specimens,
# and needs more correlated noise to distinguish the two.
CORRELATED_NOISE_PROBABILITY = {1: 0.3, SCALE: 0.18}


def simulate_random_exposure(
    light: Float32Array,
    rng: Generator,
    min_photons: float = 0,
    correlated_noise_probability: float = CORRELATED_NOISE_PROBABILITY[SCALE],
) -> tuple[Float32Array, Float32Array, float, float]:
    """Return a noisy frame, its mean, and the gain and offset from `light` to counts."""
    camera = _sample_camera(rng)
    peak_photons = sample_log_uniform(rng, *((8, 600) if rng.random() < 0.6 else (2, 20_000)))
    peak_photons = max(peak_photons, min_photons)
    peak_photons *= camera.excess_noise + camera.read_noise / camera.gain / 2
    exposure = peak_photons / (float(light.max()) or 1)
    photons = light.clip(min=0) * np.float32(exposure)
    clean = camera.compute_mean_counts(photons)
    noise = camera.simulate_exposure(photons, rng) - clean
    if rng.random() < correlated_noise_probability:
        noise = _correlate_noise(noise, rng)
    if rng.random() < 0.02:
        noise *= 0
    noisy = clean + noise
    if rng.random() < 0.05:
        saturation_level = np.float32(
            camera.offset + rng.uniform(0.5, 0.9) * camera.gain * peak_photons
        )
        noisy, clean = np.minimum(noisy, saturation_level), np.minimum(clean, saturation_level)
    return noisy, clean, camera.gain * exposure, camera.offset


def _sample_camera(rng: Generator) -> Camera:
    gain = sample_log_uniform(rng, 0.4, 16)
    excess_noise = float(rng.choice([1, 1.3, 2], p=[0.5, 0.25, 0.25]))
    read_photons = sample_log_uniform(rng, *((0.7, 8) if excess_noise == 1 else (0.05, 1.5)))
    camera = Camera(gain, 1000.0, gain * read_photons, excess_noise, bits=24)
    if rng.random() < 0.5:
        return camera
    return replace(
        camera,
        read_noise_spread=rng.uniform(0, 0.4),
        stripes=camera.read_noise * rng.uniform(0, 0.35) * (rng.random() < 0.6),
        hot_pixels=sample_log_uniform(rng, 1e-5, 1e-3) * (rng.random() < 0.4),
        serial_number=int(rng.integers(2**31)),
    )


def _correlate_noise(noise: Float32Array, rng: Generator) -> Float32Array:
    """Correlate `noise` along rows, as a slow amplifier does, or along both axes."""
    neighbour_weight = sample_log_uniform(rng, 0.05, 0.7)
    kernel = np.array(
        [neighbour_weight, 1, neighbour_weight]
        if rng.random() < 0.7
        else [1.4 * neighbour_weight, 1]
    )
    correlated = noise
    for axis in (1,) if rng.random() < 0.3 else (0, 1):
        correlated = ndimage.correlate1d(correlated, kernel / np.linalg.norm(kernel), axis=axis)
    white_noise: Float32Array = np.abs(noise) * rng.choice(
        np.array([-1, 1], np.float32), noise.shape
    )
    return correlated + np.float32(sample_log_uniform(rng, 0.02, 0.5)) * white_noise
