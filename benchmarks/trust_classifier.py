"""Trains the sampling and focus classifier: `python benchmarks/trust_classifier.py DATA`.

The examples are training images and simulations, labelled by how they were generated. The script
reports on a held-out fifth of them, and rewrites `src/w2s/diagnostics/classifier.npz`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import nn
from trust_pairs import read_pixels

import w2s
from w2s.core.resampling import (
    apply_radial_filter,
    bin_pixels,
    make_gaussian_transfer,
    resize_plane,
)
from w2s.diagnostics.classifier import WEIGHTS_PATH, ClassProbabilities, extract_spectral_features
from w2s.diagnostics.detail import (
    UNDERSAMPLING_CERTAIN_PROBABILITY,
    UNDERSAMPLING_LIKELY_PROBABILITY,
)
from w2s.diagnostics.spectrum import RadialSpectrum
from w2s.simulation.specimens import sample_log_uniform
from w2s.training.data.exposure import simulate_random_exposure
from w2s.training.data.simulated_scenes import generate_random_structure

EXAMPLE_COUNT, HIDDEN_WIDTH, STEP_COUNT = 15_000, 48, 1500
NORMAL, UNDERSAMPLED, BLURRED = range(3)
CUTOFFS = {NORMAL: (0.17, 0.66), UNDERSAMPLED: (1.1, 1.8), BLURRED: (0.22, 0.6)}
BORDERLINE_CUTOFFS = (0.48, 0.66)  # common in practice, and closest to undersampling
MIN_PHOTONS = {NORMAL: 0, UNDERSAMPLED: 30, BLURRED: 30}
BLUR_RANGE_PX = (4, 12)
TRUTH_PIXEL_UM = 0.0313


def crop_randomly(plane, crop_size, rng):
    crop_size = min(crop_size, len(plane))
    top, left = rng.integers(len(plane) - crop_size + 1, size=2)
    return plane[top : top + crop_size, left : left + crop_size]


def derive_real_example(label, noisy, clean, crop_size, rng):
    """Return a real image: unchanged, binned, or blurred with a new simulated exposure."""
    noise_fraction = 1 if clean is None else rng.choice([0, 0.25, 0.5, 1])
    plane = noisy if clean is None else clean + np.float32(noise_fraction) * (noisy - clean)
    if label == BLURRED:
        plane = apply_radial_filter(
            plane, make_gaussian_transfer(sample_log_uniform(rng, *BLUR_RANGE_PX))
        )
    else:
        step = rng.choice([4, 4, 4, 5] if label == UNDERSAMPLED else [1, 1, 1, 2])
        plane = crop_randomly(plane, len(plane) // step * step, rng)
        plane = bin_pixels(plane, step) if rng.random() < 0.85 else plane[::step, ::step]
    plane = crop_randomly(plane, rng.choice([crop_size, 512], p=[0.7, 0.3]), rng)
    if label == BLURRED or (noise_fraction < 0.5 and rng.random() < 0.5):
        return simulate_random_exposure(plane - plane.min() * rng.random(), rng, 30)[0]
    return plane


def simulate_example(label, truth, crop_size, rng):
    """Simulate an acquisition of `truth` or, if it is None, of a generated specimen."""
    na, wavelength = rng.uniform(0.9, 1.49), rng.uniform(450, 680)
    cutoffs = BORDERLINE_CUTOFFS if label == NORMAL and rng.random() < 0.5 else CUTOFFS[label]
    pixel_um = sample_log_uniform(rng, *cutoffs) / w2s.Optics(1.0, na, wavelength).cutoff
    optics, scale = w2s.Optics(pixel_um, na, wavelength), 2
    if label == UNDERSAMPLED and crop_size < 256 and rng.random() < 0.5:
        scale = 4
    if truth is None:
        specimen = generate_random_structure((crop_size * scale,) * 2, pixel_um / scale, rng)
    else:
        size = min(round(len(truth) * TRUTH_PIXEL_UM * scale / pixel_um / 4) * 4, len(truth))
        specimen = crop_randomly(resize_plane(truth, (size, size)), crop_size * scale, rng)
    waves, blur = rng.uniform(0, 0.3) * (rng.random() < 0.5), 0
    if label == BLURRED:
        waves, blur = sample_log_uniform(rng, 1.5, 10), sample_log_uniform(rng, *BLUR_RANGE_PX)
        waves, blur = (waves, 0) if rng.random() < 0.65 else (0, blur)
    wave_um, haze = (
        1 / optics.compute_defocus_waves(1),
        sample_log_uniform(rng, 0.1, 4) * (rng.random() < 0.6),
    )
    depth_um = sample_log_uniform(rng, 1.5, 10) * wave_um
    microscope = w2s.Widefield(optics, waves * wave_um, blur * pixel_um, haze, depth_um)
    intensity = microscope.render_image(specimen - specimen.min(), scale)
    return (
        simulate_random_exposure(intensity, rng, MIN_PHOTONS[label])[0]
        if intensity.any()
        else intensity
    )


def apply_random_edits(plane, rng):
    """Randomly smooth, shift or mask `plane`: user edits that are not undersampling."""
    if rng.random() < 0.06:
        plane = ndimage.gaussian_filter(plane, rng.uniform(0.35, 0.9))
    if rng.random() < 0.04:
        plane = ndimage.shift(plane, rng.random(2), order=rng.choice([1, 3]), mode="nearest")
    if rng.random() < 0.06:
        radius = np.hypot(*np.indices(plane.shape) - len(plane) * rng.uniform(0.3, 0.7))
        plane = np.where(radius < len(plane) * rng.uniform(0.3, 0.6), plane, 0)
    return np.ascontiguousarray(plane, np.float32)


def generate_examples(data_directory):
    """Yield (features, label, is_held_out). A real field of view is held out as a whole."""
    real_pairs = [
        (read_pixels(path), read_pixels(data_directory / "w2s/train/avg400" / path.name))
        for path in sorted(data_directory.glob("w2s/train/avg1/*"))
    ]
    real_pairs += [
        (read_pixels(path), None)
        for path in sorted(data_directory.glob("biosr/pairs/train/widefield/*"))
    ]
    paths = sorted(
        [
            *data_directory.glob("biosr/truths/*.tif"),
            *data_directory.glob("biosr/pairs/train/sim/*"),
        ]
    )
    truths = [read_pixels(path)[:1000, :1000] for path in paths]
    for seed in range(EXAMPLE_COUNT):
        rng = np.random.default_rng(seed)
        label = rng.choice(3, p=[0.7, 0.18, 0.12])
        crop_size, origin = rng.choice([64, 128, 256], p=[0.15, 0.65, 0.2]), rng.random()
        if origin < 0.3:
            index = rng.integers(len(real_pairs))
            plane, index = (
                derive_real_example(label, *real_pairs[index], crop_size, rng),
                index // 3,
            )
        elif origin < 0.42:
            index = rng.integers(len(truths))
            plane = simulate_example(label, truths[index], crop_size, rng)
        else:
            plane, index = simulate_example(label, None, crop_size, rng), seed
        plane = plane if label == UNDERSAMPLED else apply_random_edits(plane, rng)
        if not np.ptp(plane):
            continue
        features = extract_spectral_features(plane, RadialSpectrum.from_plane(plane))
        if features is not None:
            yield features, label, index % 5 == 0


def train_classifier(features, labels):
    """Train the two layers, and return their weight matrices with the biases as last rows."""
    torch.manual_seed(0)
    mean, std = features.mean(axis=0), features.std(axis=0)
    inputs, labels = torch.tensor((features - mean) / std).float(), torch.tensor(labels)
    network = nn.Sequential(
        nn.Linear(len(mean), HIDDEN_WIDTH), nn.ReLU(), nn.Linear(HIDDEN_WIDTH, 3)
    )
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.2)
    for step in range(STEP_COUNT):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / STEP_COUNT)
        optimiser.zero_grad()
        logits = network(inputs + 0.07 * torch.randn_like(inputs))
        nn.functional.cross_entropy(logits, labels).backward()
        optimiser.step()
    hidden_weights, hidden_bias, output_weights, output_bias = (
        parameter.detach().numpy().T for parameter in network.parameters()
    )
    hidden_weights = hidden_weights / std[:, None]
    return np.vstack([hidden_weights, hidden_bias - mean @ hidden_weights]), np.vstack(
        [output_weights, output_bias]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    features, labels, is_held_out = map(
        np.array, zip(*generate_examples(parser.parse_args().data), strict=True)
    )
    hidden_layer, output_layer = train_classifier(features[~is_held_out], labels[~is_held_out])
    np.savez(WEIGHTS_PATH, first=hidden_layer, second=output_layer)
    hidden = (features[is_held_out] @ hidden_layer[:-1] + hidden_layer[-1]).clip(min=0)
    probabilities = (
        torch.tensor(hidden @ output_layer[:-1] + output_layer[-1]).softmax(dim=1).numpy()
    )
    for label, name in enumerate(ClassProbabilities._fields):
        class_rows = probabilities[labels[is_held_out] == label]
        for threshold in (UNDERSAMPLING_CERTAIN_PROBABILITY, UNDERSAMPLING_LIKELY_PROBABILITY):
            undersampled, blurred = (class_rows[:, 1:] > threshold).mean(axis=0)
            print(
                f"{len(class_rows)} {name}, over {threshold}: "
                f"{undersampled:.1%} coarse, {blurred:.1%} blurred"
            )


if __name__ == "__main__":
    main()
