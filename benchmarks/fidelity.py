"""The errors of intensity measurements on each method's result, in simulation.

    python benchmarks/fidelity.py [--size 384] [--seed 0] [--specimens DIRECTORY]

The true value of a measurement is that on the noise-free image at the method's resolution: with the
PSF for a denoiser, and with half its width for `restore`. No gain or offset is fitted. With
`--specimens`, clean images also serve as specimens, for the gain over BM3D and the coverage of the
uncertainty.
"""

import argparse
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

import w2s
from w2s.core.resampling import (
    apply_radial_filter,
    bin_pixels,
    make_gaussian_transfer,
    resize_plane,
)
from w2s.simulation.specimens import generate_specimen

CAMERA = w2s.Camera()
OPTICS = w2s.Optics(pixel_size_um=0.08, na=1.4, wavelength_nm=525)
SPOT_SPACING_PX, APERTURE_RADIUS_PX = 20, 3.5
REGION_PX = 24
METHODS = {
    "input": lambda counts: counts,
    "restore": w2s.restore,
    "restore --remove-haze": partial(w2s.restore, keep_haze=False),
    "denoise": w2s.denoise,
    **{name: partial(w2s.denoise, method=name) for name in ("bm3d", "epll", "purelet")},
}


def render_specimen(density, *, is_sharpened=False):
    """Photons per camera pixel from a `density` on the 2x grid, with the PSF or with half of it."""
    microscope, density = w2s.Widefield(OPTICS, haze=0.2), np.float32(density)
    if not is_sharpened:
        return microscope.render_image(density, 2)
    sharp = bin_pixels(
        apply_radial_filter(density, make_gaussian_transfer(0.42 / OPTICS.cutoff)), 2
    )
    return sharp + microscope.render_haze(density, 2)


def run_method(method, densities, rng):
    """The ideal and the actual result of `method` on `densities`, in photons per camera pixel."""
    photons = np.stack([render_specimen(density) for density in densities])
    result = method(CAMERA.simulate_exposure(photons, rng))
    scale = result.shape[-1] // photons.shape[-1]
    expected = np.stack([render_specimen(density, is_sharpened=scale > 1) for density in densities])
    return expected, (bin_pixels(result, scale) - CAMERA.offset) / CAMERA.gain


def generate_density(structure, size, peak_photons, rng):
    density = generate_specimen(structure, (2 * size,) * 2, OPTICS.pixel_size_um / 2, rng)
    return density * np.float32(peak_photons / np.quantile(render_specimen(density), 0.995))


def add_cytoplasm(density):
    """Add 50 photons per pixel, except in a strip without specimen."""
    return (density + 50 / 1.2) * (np.arange(density.shape[1]) >= 16)


def draw_spots(size, rng):
    """The positions (N, 2) in camera pixels of unit spots on a jittered grid, and their density."""
    grid = np.arange(SPOT_SPACING_PX + 4, size - SPOT_SPACING_PX // 2, SPOT_SPACING_PX)
    indices = 2 * np.array(list(product(grid, grid))) + rng.integers(-3, 4, (len(grid) ** 2, 2))
    density = np.zeros((2 * size, 2 * size))
    density[tuple(indices.T)] = 4
    return indices / 2 - 0.25, density


def compute_aperture_flux(planes, positions):
    """Each spot's sum above its annulus, as (spot, ...) for `planes` (..., Y, X)."""
    rows, columns = np.indices(planes.shape[-2:])
    fluxes = []
    for row, column in positions:
        distance = np.hypot(rows - row, columns - column)
        background = planes[..., (distance > 6) & (distance < 9)].mean(axis=-1, keepdims=True)
        fluxes.append((planes[..., distance < APERTURE_RADIUS_PX] - background).sum(axis=-1))
    return np.array(fluxes)


def measure_spot_error(method, size, rng, spot_photons):
    """The relative error of the mean flux of spots on a cytoplasm of 50 photons per pixel."""
    positions, density = draw_spots(size, rng)
    expected, actual = run_method(method, [add_cytoplasm(spot_photons * density)], rng)
    true_flux, flux = (
        compute_aperture_flux(planes, positions).mean() for planes in (expected, actual)
    )
    return flux / true_flux - 1


def measure_region_error(method, size, rng):
    """The largest relative error of the mean of a bright region, over four structures."""
    errors = []
    for structure in ("diffuse", "speckle", "membranes", "filaments"):
        expected, actual = run_method(method, [generate_density(structure, size, 150, rng)], rng)
        true_means, means = bin_pixels(expected, REGION_PX), bin_pixels(actual, REGION_PX)
        is_bright = true_means > true_means.max() / 3
        errors.extend(means[is_bright] / true_means[is_bright] - 1)
    return max(errors, key=abs)


def measure_ratio_error(method, size, rng):
    """The largest relative error of a nucleus-to-cytoplasm ratio of 0.5 or 3."""
    rows, columns = (np.indices((2 * size, 2 * size)) + 0.5) / 2 % 48 - 24
    radius = np.hypot(rows, columns)
    pixel_radius = bin_pixels(np.float32(radius), 2)
    in_nucleus, in_cytoplasm = pixel_radius < 7, (pixel_radius > 13) & (pixel_radius < 18)
    errors = []
    for ratio in (0.5, 3):
        texture = ndimage.gaussian_filter(rng.standard_normal(radius.shape), 3)
        density = np.select([radius < 10, radius < 21], [ratio, 1], 0) * np.exp(1.5 * texture)
        true_ratio, measured_ratio = (
            plane[in_nucleus].mean() / plane[in_cytoplasm].mean()
            for (plane,) in run_method(method, [60 * density], rng)
        )
        errors.append(measured_ratio / true_ratio - 1)
    return max(errors, key=abs)


def measure_bleaching_error(method, size, rng):
    """The largest relative error of a field's curve, normalised to frame 0, as it fades tenfold."""
    curve = np.geomspace(1, 0.1, 5, dtype=np.float32)
    density = sum(generate_density(name, size, 150, rng) for name in ("speckle", "networks"))
    means = run_method(method, curve[:, None, None] * density, rng)[1].mean(axis=(1, 2))
    return max(means / means[0] / curve - 1, key=abs)


def measure_spot_trace_error(method, size, rng):
    """The largest relative error of the mean trace of spots that flash, normalised to its peak."""
    positions, density = draw_spots(size, rng)
    trace = np.array([1, 4, 2, 1]) / 4
    _, actual = run_method(method, [add_cytoplasm(2400 * level * density) for level in trace], rng)
    flux = compute_aperture_flux(actual, positions).mean(axis=0)
    return max(flux / flux.max() / trace - 1, key=abs)


MEASUREMENTS = {
    "Spots, 350 photons": partial(measure_spot_error, spot_photons=350),
    "Spots, 1,500 photons": partial(measure_spot_error, spot_photons=1500),
    "Regional mean": measure_region_error,
    "Nucleus / cytoplasm": measure_ratio_error,
    "Bleaching curve": measure_bleaching_error,
    "Spot trace": measure_spot_trace_error,
}


def measure_specimen(density, cutoff, peak_photons, has_optics, rng, model=None):
    """The gain in dB of `restore` over interpolated BM3D, and the coverage of its 90% interval."""
    optics = w2s.Optics(OPTICS.pixel_size_um * cutoff / OPTICS.cutoff, OPTICS.na)
    photons = np.float32(density * (peak_photons / density.max()))
    counts = CAMERA.simulate_exposure(w2s.Widefield(optics).render_direct_light(photons, 2), rng)
    truth = CAMERA.compute_mean_counts(
        apply_radial_filter(photons, make_gaussian_transfer(0.42 / cutoff))
    )
    optics_options = {"pixel_size_um": optics.pixel_size_um, "na": optics.na, "wavelength_nm": 525}
    result, std = w2s.restore(
        counts, model=model, uncertainty=True, **optics_options if has_optics else {}
    )
    baseline = resize_plane(w2s.denoise(counts, method="bm3d"), truth.shape)
    gain_db = 10 * np.log10(np.mean((baseline - truth) ** 2) / np.mean((result - truth) ** 2))
    return gain_db, np.mean(np.abs(result - truth) < 1.645 * std)


def read_density(path):
    pixels = np.asarray(w2s.read(path).data, np.float32)
    rows, columns = (min(size, 640) // 2 * 2 for size in pixels.shape)
    top, left = (pixels.shape[0] - rows) // 2, (pixels.shape[1] - columns) // 2
    pixels = pixels[top : top + rows, left : left + columns]
    return np.maximum(pixels - np.quantile(pixels, 0.02), 0)


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_specimen_table(paths, seed):
    print_row("Optics", "Mean gain", "Least gain", "90% interval covers", "Range over images")
    print_row(*["---"] * 5)
    for has_optics in (True, False):
        rng = np.random.default_rng(seed)
        cases = product(map(read_density, paths), (0.3, 0.45, 0.75), (30, 800))
        gains_db, coverage = np.transpose(
            [measure_specimen(*case, has_optics, rng) for case in cases]
        )
        print_row(
            "known" if has_optics else "unknown",
            f"{gains_db.mean():.2f} dB",
            f"{gains_db.min():.2f} dB",
            f"{coverage.mean():.1%}",
            f"{coverage.min():.0%} to {coverage.max():.0%}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=384, help="A multiple of 48 pixels.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--specimens", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_row("Method", *MEASUREMENTS)
    print_row(*["---"] * (len(MEASUREMENTS) + 1))
    for name, method in METHODS.items():
        errors = (
            measure(method, arguments.size, np.random.default_rng(arguments.seed))
            for measure in MEASUREMENTS.values()
        )
        print_row(name, *(f"{error:+.1%}" for error in errors))
    if arguments.specimens:
        print()
        print_specimen_table(sorted(arguments.specimens.glob("*.tif")), arguments.seed)


if __name__ == "__main__":
    main()
