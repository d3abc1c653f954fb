"""Times `deconvolve` beside RedLionfish (CPU) and scikit-image.

    python benchmarks/deconvolution.py [small] [series] [real] [large]

Each peer gets w2s's PSF and the true camera offset. On the small stack, its iterations double until
it reaches w2s's PSNR or stops improving; it keeps that count on the other inputs. On the large
stack its time is extrapolated from one iteration. `real` requires W2S_DATA, and `large` about 16 GB
for the peers. Requires `pip install --no-deps RedLionfish`.
"""

import os
import resource
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from benchmark_utils import measure_best_seconds, run_command
from RedLionfishDeconv import doRLDeconvolutionFromNpArrays
from scipy import fft, ndimage
from skimage.restoration import richardson_lucy

import w2s
from w2s.core.resampling import bin_pixels
from w2s.deconvolution.psf import TheoreticalPsf, VoxelSize, render_psf
from w2s.physics.psf import PsfModel

OPTICS, Z_STEP_UM, OFFSET = w2s.Optics(0.08, 1.35, 560), 0.25, w2s.Camera().offset
PSF = TheoreticalPsf(PsfModel(1.35, 560, 1.515), VoxelSize(Z_STEP_UM, 0.08, 0.08))
MAX_PEER_ITERATIONS = 320
PEERS = {
    "RedLionfish": lambda stack, kernel, count: doRLDeconvolutionFromNpArrays(
        stack, kernel, niter=count, method="cpu"
    ),
    "scikit-image": partial(richardson_lucy, clip=False),
}


def simulate_small_stack():
    """Return a crop from the inside of a larger acquisition, and its truth at half the PSF."""
    microscope = w2s.Widefield(OPTICS, spherical_waves=0.2)
    simulation = w2s.simulate(
        "membranes", microscope=microscope, size=176, planes=40, z_step_um=Z_STEP_UM, photons=300
    )
    lateral_um, axial_um = PSF.widths_um
    sigmas = np.array([axial_um / Z_STEP_UM, lateral_um / 0.04, lateral_um / 0.04]) / 2 / 2.355
    truth = bin_pixels(ndimage.gaussian_filter(simulation.truth.data, sigmas), 2)
    crop = np.s_[4:-4, 24:-24, 24:-24]
    return replace(simulation.noisy, data=simulation.noisy.data[crop].copy()), truth[crop]


def compute_fitted_psnr(result, truth):
    correlation = np.corrcoef(result.ravel(), truth.ravel())[0, 1]
    return 10 * np.log10(np.ptp(truth) ** 2 / (truth.var() * (1 - correlation**2)))


def run_peer(name, stack, count):
    kernel = render_psf(PSF, min(len(stack) // 2 - 1, 15), 31).clip(min=0)
    return PEERS[name]((stack - np.float32(OFFSET)).clip(min=1e-3), kernel / kernel.sum(), count)


def compare_small_stack(image, truth):
    """Print each tool's PSNR and time, and return the peers' iteration counts."""
    psnr = compute_fitted_psnr(w2s.deconvolve(image).data, truth)
    seconds = measure_best_seconds(lambda: w2s.deconvolve(image), 3)
    print(f"{image.data.shape}: input {compute_fitted_psnr(image.data, truth):.1f} dB")
    print(f"  w2s {psnr:.1f} dB, {seconds:.2f} s")
    best_peer_psnr = -np.inf
    counts = {}
    for name in PEERS:
        best, count = (-np.inf, 0, 0.0), 5
        while count <= MAX_PEER_ITERATIONS and best[0] < psnr:
            start = time.perf_counter()
            result = run_peer(name, image.data, count)
            trial_seconds = time.perf_counter() - start
            if (trial_psnr := compute_fitted_psnr(result, truth)) < best[0]:
                break
            best, count = (trial_psnr, count, trial_seconds), 2 * count
        counts[name], best_peer_psnr = best[1], max(best_peer_psnr, best[0])
        print(f"  {name} {best[0]:.1f} dB, {best[1]} iterations, {best[2] / seconds:.2f}x the time")
    for count in range(1, 10):
        run_short = partial(w2s.deconvolve, image, iterations=count, denoise=False)
        if (short_psnr := compute_fitted_psnr(run_short().data, truth)) >= best_peer_psnr:
            break
    ratio = measure_best_seconds(run_short, 3) / seconds
    print(f"  w2s without denoising {short_psnr:.1f} dB, {count} iterations, {ratio:.2f}x the time")
    return counts


def compare_series(image, counts, time_point_count=4):
    series = replace(image, data=np.stack([image.data] * time_point_count), axes="TZYX")
    seconds = measure_best_seconds(lambda: w2s.deconvolve(series))
    print(f"{series.data.shape}: w2s {seconds:.1f} s")
    for name, count in counts.items():
        start = time.perf_counter()
        for stack in series.data:
            run_peer(name, stack, count)
        print(f"  {name} {(time.perf_counter() - start) / seconds:.1f}x the time")


def time_real_stack():
    directory = Path(os.environ["W2S_DATA"]) / "volumes"
    image, confocal = (w2s.read(directory / n / "actin.ome.tif") for n in ("widefield", "confocal"))
    image = replace(image, data=np.asarray(image.data, np.float32))
    correlation = np.corrcoef(w2s.deconvolve(image).data.ravel(), np.ravel(confocal.data))[0, 1]
    seconds = measure_best_seconds(lambda: w2s.deconvolve(image), 2)
    pass_seconds = measure_best_seconds(
        lambda: fft.irfftn(fft.rfftn(image.data, workers=-1), workers=-1), 10
    )
    print(
        f"Real {image.data.shape}: correlation {correlation:.3f}, {seconds:.1f} s, or "
        f"{seconds / pass_seconds:.0f} forward and inverse FFTs"
    )


def compare_large_stack(image, counts, shape=(60, 2048, 2048)):
    padding = [(0, size - old_size) for size, old_size in zip(shape, image.data.shape, strict=True)]
    pixels = np.pad(image.data.round().astype(np.uint16), padding, "symmetric")
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "in.ome.tif"), Path(directory, "out.ome.tif")
        w2s.write(source, replace(image, data=pixels), dtype="uint16")
        seconds = measure_best_seconds(lambda: run_command("deconvolve", source, "-o", output))
    peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(f"{shape}, file to file: w2s {seconds:.0f} s, {peak_gb:.1f} GB", flush=True)
    for name, count in counts.items():
        setup_seconds, first_seconds = (
            measure_best_seconds(partial(run_peer, name, pixels, iterations))
            for iterations in (0, 1)
        )
        total = setup_seconds + count * (first_seconds - setup_seconds)
        print(f"  {name} {total / seconds:.1f}x the time, extrapolated", flush=True)


def main():
    warnings.simplefilter("ignore")
    sections = sys.argv[1:] or ["small", "series", "real"]
    if "real" in sections:
        time_real_stack()
    if sections == ["real"]:
        return
    image, truth = simulate_small_stack()
    counts = compare_small_stack(image, truth)
    if "series" in sections:
        compare_series(image, counts)
    if "large" in sections:
        compare_large_stack(image, counts)


if __name__ == "__main__":
    main()
