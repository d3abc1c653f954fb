"""Speed by image size, and quality, of BM3D, EPLL and PURE-LET versus PyPI's `bm3d`.

Run: pip install ".[peers]"; python benchmarks/classical_denoisers.py [SIDE...] [--data DIRECTORY]

DIRECTORY contains the W2S, FMD and Hagen images. With it, quality is scored instead of speed.
"""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import bm3d
import numpy as np
from benchmark_utils import measure_best_seconds
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import w2s
from w2s.metrics import compute_fitted_score

METHODS = ("bm3d", "epll", "purelet")
REAL_SETS = {"w2s/test/avg1": "avg400", "fmd/raw": "gt", "hagen/noisy": "clean"}


def add_gaussian_noise(clean: np.ndarray, sigma: float) -> np.ndarray:
    return (clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).astype(np.float32)


def run_peer_bm3d(image: np.ndarray, sigma: float) -> np.ndarray:
    return 255 * bm3d.bm3d(image / 255, sigma / 255)


def print_speed(size: int) -> None:
    """Time a warm `w2s.denoise` call, including noise estimation. The peer is given sigma."""
    image = add_gaussian_noise(
        np.pad(data.camera(), (0, max(size - 512, 0)), "symmetric")[:size, :size], 25
    )
    seconds = {}
    for method in METHODS:
        seconds[method] = measure_best_seconds(partial(w2s.denoise, image, method=method), 5)
    peer_seconds = measure_best_seconds(partial(run_peer_bm3d, image, 25))
    print(f"{size}x{size}: PyPI bm3d {peer_seconds:.2f} s")
    for method, duration in seconds.items():
        per_pixel = f"{duration / size**2 * 1e9:.0f} ns per pixel"
        print(
            f"  {method:8}{duration * 1000:8.1f} ms, {per_pixel}, "
            f"{peer_seconds / duration:.0f} times faster"
        )


def print_synthetic_quality(sigma: float) -> None:
    clean = data.camera().astype(np.float32)
    image, noise = add_gaussian_noise(clean, sigma), w2s.NoiseModel(gain=0.0, variance=sigma**2)
    results = {method: w2s.denoise(image, method=method, noise=noise) for method in METHODS}
    results["PyPI bm3d"] = run_peer_bm3d(image, sigma)
    scores = (
        f"{name} {peak_signal_noise_ratio(clean, result, data_range=255):.2f}"
        for name, result in results.items()
    )
    print(f"camera, sigma {sigma}, PSNR in dB: {', '.join(scores)}")


def print_real_quality(input_directory: Path, target_directory: Path) -> None:
    scores = []
    for path in sorted(input_directory.iterdir()):
        image, target = (
            np.asarray(w2s.read(file).data) for file in (path, target_directory / path.name)
        )
        scores.append(
            [
                compute_fitted_score(w2s.denoise(image, method=method), target).psnr
                for method in METHODS
            ]
        )
    means = map("{} {:.2f}".format, METHODS, np.mean(scores, axis=0), strict=True)
    print(f"{input_directory}, PSNR in dB: {', '.join(means)}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", type=int, default=[128, 512, 2048])
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if not arguments.data:
        for size in arguments.sides:
            print_speed(size)
        return
    for sigma in (10, 25, 50):
        print_synthetic_quality(sigma)
    for name, target_directory in REAL_SETS.items():
        print_real_quality(
            arguments.data / name, (arguments.data / name).with_name(target_directory)
        )


if __name__ == "__main__":
    main()
