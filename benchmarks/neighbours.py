"""Measures the gain of `--neighbours` on simulated time series, and its effect on a flash.

Run: python benchmarks/neighbours.py

The specimens drift and deform. The middle one of seven frames is scored against its ground truth.
"""

import numpy as np
import zarr
from scipy import ndimage

import w2s
from w2s.core.resampling import apply_radial_filter, make_gaussian_transfer
from w2s.metrics import compute_fitted_psnr
from w2s.simulation.specimens import generate_specimen

SIZE_PX, FRAME_COUNT, MIDDLE_INDEX = 256, 7, 3
MICROSCOPE, CAMERA = w2s.Widefield(haze=0.2), w2s.Camera()


def simulate_series(structure, speed, photons, rng):
    """Return the photons of each frame and the middle frame's SIM-like ground truth.

    `speed` is in pixels per frame.
    """
    optics = MICROSCOPE.optics
    specimen = generate_specimen(
        structure, (2 * SIZE_PX, 2 * SIZE_PX), optics.pixel_size_um / 2, rng
    )
    intensity, coordinates = MICROSCOPE.render_image(specimen, 2), np.indices((SIZE_PX, SIZE_PX))
    heading = rng.uniform(0, 2 * np.pi) + np.sin(coordinates[0] / 60) + np.cos(coordinates[1] / 45)
    step = speed * np.array([np.sin(heading), np.cos(heading)])
    frames = [
        ndimage.map_coordinates(
            intensity, coordinates + (frame - MIDDLE_INDEX) * step, mode="reflect"
        )
        for frame in range(FRAME_COUNT)
    ]
    truth = apply_radial_filter(specimen, make_gaussian_transfer(0.42 / optics.cutoff))
    return np.array(frames) * (photons / intensity.max()), truth


def measure_gains(speed, photons):
    gains_db = []
    for seed, structure in enumerate(("filaments", "networks", "puncta", "membranes")):
        rng = np.random.default_rng(seed)
        intensity, truth = simulate_series(structure, speed, photons, rng)
        frames = zarr.array(
            CAMERA.simulate_exposure(intensity, rng)
        )  # lazy, so one plane is computed
        gains_db.append(
            [
                compute_fitted_psnr(job(frames, axes="TYX", neighbours=True)[MIDDLE_INDEX], target)
                - compute_fitted_psnr(job(frames, axes="TYX")[MIDDLE_INDEX], target)
                for job, target in ((w2s.denoise, intensity[MIDDLE_INDEX]), (w2s.restore, truth))
            ]
        )
    return np.mean(gains_db, axis=0), np.min(gains_db, axis=0)


def measure_flash_fractions(width, photons):
    """Return the fraction of a one-frame flash's flux in each frame of the denoised series."""
    rng = np.random.default_rng(0)
    intensity, _ = simulate_series("filaments", 0.3, 50, rng)
    y, x = np.indices((SIZE_PX, SIZE_PX)) - SIZE_PX // 2
    flash = np.zeros_like(intensity)
    flash[MIDDLE_INDEX] = photons * np.exp(-(y**2 + x**2) / (2 * width**2))
    baseline = CAMERA.simulate_exposure(intensity, rng)
    flash_counts = CAMERA.gain * rng.poisson(flash)
    results = [
        w2s.denoise(frames, axes="TYX", neighbours=True)
        for frames in (baseline + flash_counts, baseline)
    ]
    in_aperture = np.hypot(y, x) < 4 * width
    return (results[0] - results[1])[:, in_aperture].sum(axis=1) / flash_counts.sum()


if __name__ == "__main__":
    print("pixels per frame, peak photons: mean (minimum) gain in dB of denoise, and of restore")
    for photons in (30, 300):
        for speed in (0, 0.3, 1, 2, 6):
            mean, minimum = measure_gains(speed, photons)
            cells = (
                f"{mean_db:5.2f} ({min_db:5.2f})"
                for mean_db, min_db in zip(mean, minimum, strict=True)
            )
            print(f"{speed:4} {photons:4}:", *cells, flush=True)
    print("flash width in pixels, peak photons (specimen: 50): fraction of its flux per frame")
    for width, photons in ((1.5, 200), (1.5, 50), (1.5, 20), (5, 50), (5, 10), (20, 5)):
        print(f"{width:4} {photons:4}:", measure_flash_fractions(width, photons).round(2))
