"""Measures how often `reconstruct_sim` finds the pattern, and how often it accepts a wrong one.

    python benchmarks/sim_reliability.py [COUNT [FIRST_SEED [LAYERS]]]

Each seed selects a specimen, optics, illumination, camera and a dose of 1 to 4,000 photons. A
specimen is the sum of LAYERS generated ones (default 4). With 1, some fields contain a single
straight filament, across which no wave vector can be measured.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
from skimage.filters import threshold_otsu

import w2s
from w2s.sim.search import TOLERANCE
from w2s.simulation.camera import CAMERA_PRESETS
from w2s.simulation.specimens import generate_specimen

STRUCTURES = ("filaments", "beads", "membranes", "networks", "diffuse")


@dataclass(frozen=True)
class Trial:
    label: str
    contrast_to_noise: float
    error: float | None
    rejection: w2s.W2SError | None = None


def generate_trial_specimen(name, size, pixel_size_um, layer_count, rng):
    if name != "beads":
        return sum(
            generate_specimen(name, (size, size), pixel_size_um, rng) for _ in range(layer_count)
        )
    plane = np.zeros((size, size), np.float32)
    count = int(np.exp(rng.uniform(np.log(20), np.log(600))))
    plane[*rng.integers(0, size, (2, count))] = rng.uniform(0.5, 1, count)
    return plane


def compute_true_contrast_to_noise(clean, camera, illumination):
    """Compute SIMcheck's measure from noise-free frames and the camera's noise model."""
    frames = clean.reshape(illumination.angles, illumination.phases, *clean.shape[1:])
    widefield = frames.mean(axis=(0, 1))
    features = widefield >= threshold_otsu(widefield)
    pixels = frames[..., features] - camera.offset
    orders = np.fft.fft(pixels, axis=1, norm="ortho")[:, 1 : illumination.beams]
    amplitude = np.sqrt((np.abs(orders) ** 2).sum(axis=1))
    return float(np.mean(amplitude / camera.noise.compute_std(widefield[features])))


def run_trial(seed, layer_count=4):
    rng = np.random.default_rng(seed)
    name, size, beams = STRUCTURES[seed % 5], rng.choice([96, 128, 256]), rng.choice([2, 3])
    optics = w2s.Optics(rng.uniform(0.05, 0.09))
    illumination = w2s.Illumination(
        beams=beams,
        phases=2 * beams - 1,
        fineness=rng.uniform(0.5, 0.98),
        contrast=rng.uniform(0.4, 1),
        first_angle_rad=rng.uniform(0, np.pi),
        phase_error_rad=rng.choice([0, 0.2]),
        flicker=rng.choice([0, 0.05]),
    )
    camera = CAMERA_PRESETS[rng.choice(["scmos", "emccd"])]
    photons = 10 ** rng.uniform(0, 3.6)
    simulation = w2s.simulate(
        generate_trial_specimen(name, 2 * size, optics.pixel_size_um / 2, layer_count, rng),
        microscope=w2s.Widefield(optics, haze=rng.choice([0, 1]), blur_um=rng.choice([0, 0.04])),
        illumination=illumination,
        camera=camera,
        photons=photons,
        seed=seed,
    )
    has_optics = rng.random() < 0.7
    label = f"seed {seed}: {name}, {size} px, {beams} beams, {photons:.0f} photons"
    ratio = compute_true_contrast_to_noise(simulation.clean.data, camera, illumination)
    try:
        estimated = w2s.reconstruct_sim(
            simulation.noisy if has_optics else simulation.noisy.data
        ).wave_vectors
    except w2s.W2SError as error:
        return Trial(label, ratio, None, error)
    truth = illumination.compute_wave_vectors(optics)
    errors = np.minimum(*(np.hypot(*(estimated + sign * truth).T) for sign in (1, -1)))
    return Trial(label, ratio, float(errors.max()))


def main(count=200, first_seed=0, layer_count=4):
    warnings.simplefilter("ignore", UserWarning)
    trials = [run_trial(seed, layer_count) for seed in range(first_seed, first_seed + count)]
    print("True contrast-to-noise  Stacks  Found  Wrong  Largest error")
    for low, high in ((0, 0.5), (0.5, 1), (1, 2), (2, 4), (4, np.inf)):
        group = [trial for trial in trials if low <= trial.contrast_to_noise < high]
        errors = [trial.error for trial in group if trial.error is not None]
        wrong_count = sum(error > TOLERANCE for error in errors)
        range_label = f"{low} to {high}"
        print(
            f"{range_label:>22}{len(group):8}{len(errors):7}{wrong_count:7}"
            f"{max(errors, default=0):15.5f}"
        )
    for trial in trials:
        is_missed = trial.error is None and trial.contrast_to_noise > 4
        if is_missed or (trial.error or 0) > TOLERANCE:
            outcome = trial.error or trial.rejection
            print(f"{trial.label}, ratio {trial.contrast_to_noise:.1f}: {outcome}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
