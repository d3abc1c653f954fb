"""Measures the gain of fine-tuning on optics and noise outside the shipped models' training data.

    python benchmarks/fine_tuning.py [--minutes 10] [CASE ...]

Each case simulates fields of view, runs `prepare` and `train` on them, and scores the shipped and
the tuned model against the ground truth of held-out fields.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

import w2s
from w2s.core.resampling import apply_radial_filter, make_gaussian_transfer
from w2s.datasets import prepare
from w2s.metrics import compute_fitted_psnr
from w2s.physics.optics import Optics
from w2s.simulation.camera import Camera
from w2s.simulation.specimens import generate_specimen
from w2s.simulation.widefield import Widefield
from w2s.training.recipe import load_recipe
from w2s.training.run import train

SIZE_PX, FIELD_COUNT, TEST_FIELD_COUNT, PEAK_PHOTONS = 256, 24, 8, 100
OPTICS, CAMERA = Optics(), Camera()


def generate_random_specimen(rng):
    kind = rng.choice(["filaments", "puncta", "networks"])
    return generate_specimen(kind, (2 * SIZE_PX, 2 * SIZE_PX), OPTICS.pixel_size_um / 2, rng)


def simulate_pair(rng, microscope, blur=0):
    """Return a noisy frame and its SIM-like ground truth."""
    structure = generate_random_specimen(rng)
    intensity = ndimage.gaussian_filter(microscope.render_image(structure, 2), blur)
    truth = apply_radial_filter(structure, make_gaussian_transfer(0.42 / OPTICS.cutoff))
    return CAMERA.simulate_exposure(PEAK_PHOTONS * intensity / intensity.max(), rng), truth


def simulate_frame(rng, modify_noise):
    """Return a frame whose noise is modified by `modify_noise`, and the noise-free frame."""
    intensity = Widefield(haze=0.3).render_image(generate_random_specimen(rng), 2)
    photons = PEAK_PHOTONS * intensity / intensity.max()
    clean = CAMERA.compute_mean_counts(photons)
    return clean + modify_noise(CAMERA.simulate_exposure(photons, rng) - clean), clean


def add_salt_noise(rng, noise):
    return noise + (rng.random(noise.shape) < 0.03) * 150


def add_striped_noise(rng, noise):
    return noise + rng.normal(0, 60, noise.shape) * (np.arange(noise.shape[1]) % 64 < 12)


def add_row_streaks(rng, noise):
    along_rows = ndimage.gaussian_filter1d(rng.normal(0, 25, noise.shape), 4, axis=1)
    return noise + along_rows


CASES = {
    # The shipped model was trained on at most a quarter wave of defocus, and only isotropic PSFs.
    "defocus": lambda rng: simulate_pair(
        rng, Widefield(defocus_um=0.6 / OPTICS.compute_defocus_waves(1), haze=0.3)
    ),
    "vibration": lambda rng: simulate_pair(rng, Widefield(haze=0.3), blur=(0, 2)),
    "salt": lambda rng: simulate_frame(rng, lambda noise: add_salt_noise(rng, noise)),
    "patchy": lambda rng: simulate_frame(rng, lambda noise: add_striped_noise(rng, noise)),
    "streaks": lambda rng: simulate_frame(rng, lambda noise: add_row_streaks(rng, noise)),
    "bands": lambda rng: simulate_frame(rng, lambda noise: noise + rng.normal(0, 6, (SIZE_PX, 1))),
    "familiar": lambda rng: simulate_frame(rng, lambda noise: noise),
}


def print_fine_tuning_gain(case, directory, overrides):
    rng = np.random.default_rng(7)
    fields = [
        [np.float32(plane) for plane in CASES[case](rng)]
        for _ in range(FIELD_COUNT + TEST_FIELD_COUNT)
    ]
    is_paired = fields[0][0].shape != fields[0][1].shape
    image_directories = [directory / "inputs", directory / "targets"][: 1 + is_paired]
    for index, image_directory in enumerate(image_directories):
        image_directory.mkdir()
        for field_index, field in enumerate(fields[:FIELD_COUNT]):
            tifffile.imwrite(image_directory / f"{field_index}.tif", field[index])
    dataset = prepare(*image_directories, output=directory / "data")
    start = time.process_time()
    outcome = train(dataset.folder, directory / "tuned.onnx", load_recipe(changes=overrides))
    seconds = time.process_time() - start
    process_image = partial(w2s.restore, keep_haze=False) if is_paired else w2s.denoise
    shipped_psnr, tuned_psnr = (
        np.mean(
            [
                compute_fitted_psnr(process_image(noisy, model=model), truth)
                for noisy, truth in fields[FIELD_COUNT:]
            ]
        )
        for model in (None, outcome.model)
    )
    print(
        f"{case}: {shipped_psnr:.2f} dB shipped, {tuned_psnr:.2f} dB tuned "
        f"({tuned_psnr - shipped_psnr:+.2f}) after "
        f"{outcome.history[-1]['step']} steps and {seconds:.0f} core-seconds. "
        f"Training verdict: {outcome.verdict.text}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--steps", type=int, help="Stop sooner, after this many steps.")
    arguments = parser.parse_args()
    limits = {"schedule.minutes": arguments.minutes, "schedule.steps": arguments.steps}
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as scratch_directory:
            print_fine_tuning_gain(name, Path(scratch_directory), limits)
