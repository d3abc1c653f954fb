"""Trains EPLL's mixture by expectation-maximisation, on images that have little noise.

python -m w2s.classical.mixture_training OUT.npz IMAGE...
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import typer
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy.special import softmax

from w2s import io
from w2s.classical.anscombe import AnscombeTransform
from w2s.classical.lanes import BLOCK_SIDE_PX, LANE_COUNT
from w2s.classical.mixture import GaussianMixture
from w2s.core.array_types import Float32Array
from w2s.core.resampling import apply_radial_filter, bin_pixels, make_gaussian_transfer
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.physics.noise import NoiseModel

VIEWS_PER_IMAGE = 12
PATCHES_PER_VIEW = 160
RIDGE = 2e-3  # added to every variance; far below the minimum noise that EPLL assumes
FALLBACK_VARIANCE = 1e4
FALLBACK_WEIGHT = 1e-6


def sample_patches(planes: Iterable[Float32Array], rng: Generator) -> Float32Array:
    """Zero-mean patches (N, 64) from simulated acquisitions of each of `planes`."""
    samples = []
    for plane in planes:
        for _ in range(VIEWS_PER_IMAGE):
            windows = sliding_window_view(
                _simulate_random_view(plane, rng), (BLOCK_SIDE_PX, BLOCK_SIDE_PX)
            )
            rows, columns = rng.integers(windows.shape[:2], size=(PATCHES_PER_VIEW, 2)).T
            samples.append(windows[rows, columns].reshape(-1, LANE_COUNT))
    patches = np.concatenate(samples)
    centred: Float32Array = patches - patches.mean(axis=1, keepdims=True)
    return centred


def _simulate_random_view(plane: Float32Array, rng: Generator) -> Float32Array:
    """The plane's Anscombe transform at a random orientation, sampling, dose and read noise."""
    factor = int(rng.choice([1, 1, 2, 3]))
    plane = np.rot90(plane.T if rng.random() < 0.5 else plane, int(rng.integers(4)))
    plane = plane[: plane.shape[0] // factor * factor, : plane.shape[1] // factor * factor]
    plane = apply_radial_filter(
        bin_pixels(plane, factor), make_gaussian_transfer(rng.uniform(0, 1))
    )
    dark, peak = np.quantile(plane, [0.01, 0.999])
    # Binning reduces the image's own noise, so it can represent a higher photon count.
    peak_photons = np.exp(rng.uniform(np.log(5), np.log(300 * factor**2)))
    photons = np.maximum(plane - dark, 0) * (peak_photons / (peak - dark or 1))
    statistics = ChannelStatistics(NoiseModel(1.0, rng.uniform(0, 2) ** 2), 0.0, peak_photons)
    return AnscombeTransform.from_statistics(statistics).apply_forward(photons.astype(np.float32))


def fit_mixture(
    patches: Float32Array, components: int, rounds: int, rng: Generator
) -> GaussianMixture:
    """Initialise the components from jittered energy quantiles, then run `rounds` EM steps."""
    energy = np.log(patches.var(axis=1) + RIDGE) + rng.normal(0, 0.5, len(patches))
    labels = energy.argsort().argsort() ** 2 * components // len(patches) ** 2
    mixture = _run_maximisation_step(
        patches, (labels == np.arange(components)[:, None]).astype(np.float32)
    )
    for _ in range(rounds):
        mixture = _run_maximisation_step(
            patches, softmax(compute_log_densities(mixture, patches), axis=0)
        )
    return mixture


def compute_log_densities(mixture: GaussianMixture, patches: Float32Array) -> Float32Array:
    """The log of each component's weighted density at each patch, (K, N), up to a constant."""
    whitening = mixture.directions / np.sqrt(mixture.variances)[..., None]
    distances = np.stack([np.square(rows @ patches.T).sum(axis=0) for rows in whitening])
    log_normalisers = np.log(mixture.variances).sum(axis=1) - 2 * np.log(mixture.weights)
    densities: Float32Array = -(distances + log_normalisers[:, None]) / 2
    return densities


def _run_maximisation_step(
    patches: Float32Array, responsibilities: Float32Array
) -> GaussianMixture:
    """The maximum-likelihood components of `patches`, given `responsibilities` (K, N)."""
    counts = responsibilities.sum(axis=1) + 1
    covariances = []
    for responsibility, count in zip(responsibilities, counts, strict=True):
        members = patches[responsibility > 1e-3].astype(np.float64)
        covariances.append((members.T * responsibility[responsibility > 1e-3]) @ members / count)
    variances, directions = np.linalg.eigh(covariances)
    return GaussianMixture(
        (counts / counts.sum()).astype(np.float32),
        (np.maximum(variances[:, ::-1], 0) + RIDGE).astype(np.float32),
        directions.transpose(0, 2, 1)[:, ::-1].astype(np.float32),
    )


def add_fallback_component(mixture: GaussianMixture) -> GaussianMixture:
    """Add a broad white component, which leaves out-of-distribution patches unchanged."""
    variances, directions = np.linalg.eigh(
        FALLBACK_VARIANCE * (np.eye(LANE_COUNT) - 1 / LANE_COUNT)
    )
    return GaussianMixture(
        np.hstack([mixture.weights, FALLBACK_WEIGHT], dtype=np.float32),
        np.vstack([mixture.variances, variances[::-1] + RIDGE], dtype=np.float32),
        np.vstack([mixture.directions, directions.T[None, ::-1]], dtype=np.float32),
    )


def train_mixture(output: Path, images: list[Path], components: int = 47, rounds: int = 40) -> None:
    """Train a mixture on IMAGES, each a single plane, and save it as OUTPUT."""
    rng = np.random.default_rng(0)
    with io.write_atomically(output) as temporary:
        planes = (np.asarray(io.read(path).data, np.float32) for path in sorted(images))
        mixture = fit_mixture(sample_patches(planes, rng), components, rounds, rng)
        add_fallback_component(mixture).save(temporary)


if __name__ == "__main__":
    typer.run(train_mixture)
