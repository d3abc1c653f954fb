"""Measures the checks and the uncertainty: `python benchmarks/trust.py DATA [PART...]`."""

import argparse
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from benchmark_utils import measure_best_seconds, simulate_noisy_planes
from scipy.stats import spearmanr
from trust_pairs import (
    COVERAGE_Z_SCORE,
    INTERIOR,
    compute_block_means,
    compute_fitted_error,
    iterate_pairs,
    read_pixels,
)

import w2s
from w2s.core.resampling import apply_radial_filter, bin_pixels, make_gaussian_transfer
from w2s.diagnostics import Z_SCORE_THRESHOLD
from w2s.diagnostics.local_noise import compute_local_noise
from w2s.diagnostics.suitability import GRADES, check_suitability
from w2s.estimation.channel_statistics import measure_channel
from w2s.metrics import fit_intensity

BIOSR = "biosr/pairs/test/widefield"
SETS = [
    ("restore", "w2s/test/avg1", "w2s/test/sim", "w2s/test/avg400"),
    ("restore", "w2s/test/avg16", "w2s/test/sim", "w2s/test/avg400"),
    ("restore", BIOSR, "biosr/pairs/test/sim", BIOSR),
    ("denoise", "w2s/test/avg1", "w2s/test/avg400", None),
]
FILAMENT_COUNT = 9  # filaments in each image, one in each cell of a 3x3 grid


def print_header(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_uncertainty_table(data_directory):
    """Print interval coverage, and the rank correlation of the true error with three predictors."""
    predictor_names = ("Uncertainty", "Result's brightness", "Input's brightness")
    print_header("Job", "Set", "90% interval covers", *predictor_names)
    for job, *directories in SETS:
        rows = []
        for noisy, target in iterate_pairs(data_directory, *directories):
            options = {"keep_haze": False} if job == "restore" else {}  # SIM targets lack the haze
            result, std = getattr(w2s, job)(noisy, uncertainty=True, **options)
            error, scale = compute_fitted_error(result, target), len(result) // len(noisy)
            predictors = std**2, result, noisy.repeat(scale, 0).repeat(scale, 1)
            ranks = [
                spearmanr(compute_block_means(error**2), compute_block_means(predictor[INTERIOR]))[
                    0
                ]
                for predictor in predictors
            ]
            rows.append([np.mean(error <= COVERAGE_Z_SCORE * std[INTERIOR]), *ranks])
        coverage, *ranks = np.mean(rows, axis=0)
        print_row(job, f"`{directories[0]}`", f"{coverage:.1%}", *(f"{rank:.3f}" for rank in ranks))


def draw_filaments(shape, noise, rng):
    """Return an image of arcs on the result's grid, and their paths.

    Each arc is 60 pixels long and 3 wide, with an amplitude of 3 times `noise`.
    """
    filament_image, paths = np.zeros(shape, np.float32), []
    offsets = np.mgrid[-40:40, -40:40]
    for cell in range(FILAMENT_COUNT):
        centre = ((np.array(divmod(cell, 3)) + rng.uniform(0.2, 0.8, 2)) * shape / 3).astype(int)
        angle = rng.uniform(0, np.pi) + rng.uniform(-0.5, 0.5) * np.linspace(-1, 1, 120)
        path = np.cumsum([np.sin(angle), np.cos(angle)], axis=1) / 2
        path -= path[:, [60]]
        distance = np.hypot(*(offsets[..., None] - path[:, None, None])).min(axis=-1)
        paths.append(tuple(((path + centre[:, None]) // 2).astype(int)))
        amplitude = 3 * noise[paths[-1]].mean()
        filament_image[*(offsets + centre[:, None, None])] += amplitude * np.exp(
            -0.5 * (distance / 1.3) ** 2
        )
    return filament_image, paths


def print_detection_table(data_directory):
    """Print detection rates. A filament is detected if its path is flagged with the right sign.

    An erased filament is simulated by adding its widefield image to the input only.
    """
    print_header(
        "Set", "Trials", "Painted, found", "Erased, found", "Area flagged", "In the worst image"
    )
    rng = np.random.default_rng(0)
    for inputs in ("w2s/test/avg1", "w2s/test/avg16", BIOSR):
        added_detections, erased_detections, areas = [], [], []
        for noisy in map(read_pixels, sorted((data_directory / inputs).iterdir())):
            result = w2s.restore(noisy)
            areas.append(np.mean(np.abs(w2s.disagreement(noisy, result)) > Z_SCORE_THRESHOLD))
            noise = compute_local_noise(noisy, measure_channel([noisy]))
            filament_image, paths = draw_filaments(result.shape, noise, rng)
            score = w2s.disagreement(noisy, result + filament_image)
            added_detections += [score[path].max() > Z_SCORE_THRESHOLD for path in paths]
            widefield_filaments = w2s.Widefield(w2s.Optics(0.064, 1.3, 525)).render_image(
                filament_image, 2
            )
            score = w2s.disagreement(noisy + widefield_filaments, result)
            erased_detections += [score[path].min() < -Z_SCORE_THRESHOLD for path in paths]
        rates = (f"{np.mean(added_detections):.1%}", f"{np.mean(erased_detections):.1%}")
        print_row(
            f"`{inputs}`",
            str(len(added_detections)),
            *rates,
            f"{np.mean(areas):.2%}",
            f"{max(areas):.2%}",
        )


def simulate_specimens(data_directory):
    """Yield each training specimen's exposure, and its 2x ground truth in camera units."""
    rng, camera = np.random.default_rng(0), w2s.Camera()
    for index, path in enumerate(sorted(data_directory.glob("specimens/train/*.tif"))):
        specimen = read_pixels(path)
        specimen = specimen[tuple(slice(min(size, 384) // 2 * 2) for size in specimen.shape)]
        optics = w2s.Optics(pixel_size_um=(0.04, 0.064, 0.1, 0.16)[index % 4])
        intensity = w2s.Widefield(optics).render_image(specimen, 2)
        peak_photons = (30, 300, 3000)[index % 3]
        noisy = np.float32(
            camera.simulate_exposure(
                intensity * (peak_photons / np.quantile(intensity, 0.999)), rng
            )
        )
        gain, offset = fit_intensity(intensity, noisy)
        yield (
            peak_photons,
            noisy,
            np.float32(gain * apply_radial_filter(specimen, make_gaussian_transfer(1))),
            offset,
        )


def inject_distortions(signal):
    """Return the background-free `signal` unchanged, and with each kind of artifact."""
    y, x = np.indices(signal.shape)
    centre_row, centre_column = np.unravel_index(
        apply_radial_filter(signal, make_gaussian_transfer(24)).argmax(), signal.shape
    )
    radius = np.hypot(y - centre_row, x - centre_column)
    ring = np.exp(-0.5 * ((radius - 30) / 3) ** 2)
    return {
        "None": signal,
        "A ring, 50% brighter": signal * (1 + 0.5 * ring),
        "A mesh of 50% contrast": signal * (1 + 0.25 * (np.cos(x / 3) + np.cos(y / 3))),
        "A region, 30% dimmer": signal * (1 - 0.3 * np.exp(-((radius / 50) ** 4))),
    }


def print_grade_table(data_directory):
    """Print the distortion grades on the training images that determined the thresholds."""
    counts = defaultdict(Counter)
    for peak_photons, noisy, signal, offset in simulate_specimens(data_directory):
        for name, result in inject_distortions(signal).items():
            grade = w2s.check(noisy, result + offset, keep_haze=True).distortion_grade
            counts[name, f"Specimens, {peak_photons:,} photons"][grade] += 1
    for inputs in ("w2s/train/avg1", "w2s/train/avg400", "biosr/pairs/train/widefield"):
        paths = sorted((data_directory / inputs).iterdir())
        for path in paths[:: max(len(paths) // 12, 1)]:
            noisy = read_pixels(path)[128:384, 128:384]
            grade = w2s.check(noisy, w2s.restore(noisy), keep_haze=True).distortion_grade
            counts["None; the result of `restore`", f"`{inputs}`"][grade] += 1
    print_header("Artifact", "Images", "Pass", "Local difference", "Distorted")
    for labels, count in sorted(counts.items()):
        print_row(*labels, *(str(count[grade]) for grade in GRADES))


def print_suitability_table(data_directory):
    """Print how often the suitability checks warn when the optics are unknown."""
    rng, camera = np.random.default_rng(0), w2s.Camera()
    real_paths = [
        *data_directory.glob("w2s/test/avg*/*"),
        *data_directory.glob("biosr/pairs/*/widefield/*"),
    ]
    truths = [
        read_pixels(path)[:1000, :1000]
        for path in sorted(data_directory.glob("biosr/pairs/test/sim/*"))
    ]
    clean = [read_pixels(path) for path in sorted(data_directory.glob("w2s/test/avg400/*"))]
    noisy = [read_pixels(path)[:500, :500] for path in sorted((data_directory / BIOSR).iterdir())]
    defocused = w2s.Widefield(w2s.Optics(0.0626, 1.3, 525), defocus_um=3)

    def simulate_exposure(intensity):
        return camera.simulate_exposure(
            300 * (intensity - intensity.min()) / np.ptp(intensity), rng
        )

    sets = {
        "All of `w2s/test` and `biosr/pairs`": map(read_pixels, real_paths),
        "BioSR truths, 3 µm out of focus": (
            simulate_exposure(defocused.render_image(truth, 2)) for truth in truths
        ),
        "W2S, blurred by 6 pixels": (
            simulate_exposure(apply_radial_filter(plane, make_gaussian_transfer(6)))
            for plane in clean
        ),
        "BioSR widefield, binned 4x4": (bin_pixels(plane, 4) for plane in noisy),
        "W2S `avg400`, binned 4x4": (bin_pixels(plane, 4) for plane in clean),
    }
    print_header("Images", "Count", "No 2x detail reported", "Any other caution")
    for name, planes in sets.items():
        reports = [
            check_suitability([plane], measure_channel([plane]), is_upscaling=True)
            for plane in planes
        ]
        warning_count = sum(
            any(finding.grade == "warn" for finding in report.findings) for report in reports
        )
        print_row(
            name,
            str(len(reports)),
            str(sum(report.lacks_detail for report in reports)),
            str(warning_count),
        )


def print_overhead_table(_):
    print_header("Plane", "`restore`", "Of that, the checks", "With uncertainty", "`check`")
    for size in (64, 512, 2048):
        print_row(f"{size}x{size}", *measure_overheads(np.float32(*simulate_noisy_planes(1, size))))


def measure_overheads(plane):
    from w2s.estimation.sampling import sample_channel

    sample, result = sample_channel(w2s.Image(plane, "YX")), w2s.restore(plane)
    channel, repeat_count = measure_channel(sample), 2 if len(plane) > 512 else 20
    restore_s, suitability_s, uncertainty_s, check_s = (
        measure_best_seconds(call, repeat_count)
        for call in (
            lambda: w2s.restore(plane),
            lambda: check_suitability(sample, channel, is_upscaling=True),
            lambda: w2s.restore(plane, uncertainty=True),
            lambda: w2s.check(plane, result),
        )
    )
    ratios = (
        f"{suitability_s / restore_s:.1%}",
        f"{uncertainty_s / restore_s:.2f} times",
        f"{check_s / restore_s:.1f} times",
    )
    return f"{1000 * restore_s:.1f} ms", *ratios


def main():
    parts = {
        "uncertainty": print_uncertainty_table,
        "detection": print_detection_table,
        "grades": print_grade_table,
        "suitability": print_suitability_table,
        "overhead": print_overhead_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.parts or parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
