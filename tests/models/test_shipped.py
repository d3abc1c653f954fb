"""The resolution, flux conservation and PSNR of the shipped weights."""

from functools import cache

import numpy as np
import pytest

import w2s
from w2s import models
from w2s.core.resampling import (
    apply_radial_filter,
    bin_pixels,
    make_gaussian_transfer,
    resize_plane,
)
from w2s.metrics import compute_fitted_psnr, register_target

PIXEL_SIZE_UM = 0.064
SIDE_PX = 128
KNOWN_OPTICS = {"pixel_size_um": PIXEL_SIZE_UM, "na": 1.4, "wavelength_nm": 525}
with_and_without_haze = pytest.mark.parametrize("keep_haze", [False, True])
for_each_angle = pytest.mark.parametrize("angle", [0, 0.4, np.pi / 4, np.pi / 2])


def compute_line_distances(angle, scale):
    """Return each pixel's distance in µm from a line, on a grid `scale` times finer."""
    y, x = (
        np.indices((SIDE_PX * scale,) * 2) + 0.5
    ) * PIXEL_SIZE_UM / scale - SIDE_PX * PIXEL_SIZE_UM / 2
    return x * np.cos(angle) + y * np.sin(angle) - 0.01


def simulate_lines(positions_um, angle, photons, width_um=0.016):
    specimen = sum(
        np.exp(-(((compute_line_distances(angle, 4) - position) / width_um) ** 2))
        for position in positions_um
    )
    return np.asarray(w2s.simulate(specimen, scale=4, photons=photons).noisy.data)


def measure_profile(plane, angle):
    """Return the mean above the offset at distances from -0.4 to 0.4 µm, in steps of 2 nm."""
    inner = (slice(len(plane) // 8, -len(plane) // 8),) * 2
    distances, values = (
        compute_line_distances(angle, len(plane) // SIDE_PX)[inner].ravel(),
        plane[inner].ravel(),
    )
    _, bin_indices = np.unique(np.round(distances / 0.01), return_inverse=True)
    means = (
        np.bincount(bin_indices, weights) / np.bincount(bin_indices)
        for weights in (distances, values - 100)
    )
    return np.interp(np.linspace(-0.4, 0.4, 401), *means)


@with_and_without_haze
@for_each_angle
@pytest.mark.parametrize(("gap_um", "photons"), [(0.18, 200), (0.15, 1000)])
def test_filaments_below_the_widefield_resolution_are_resolved(keep_haze, angle, gap_um, photons):
    def measure_dip(plane):
        profile = measure_profile(plane, angle)
        return 1 - profile[190:211].min() / min(profile[:200].max(), profile[200:].max())

    noisy = simulate_lines([-gap_um / 2, gap_um / 2], angle, photons)
    assert measure_dip(noisy) < 0.08
    assert measure_dip(w2s.restore(noisy, keep_haze=keep_haze, **KNOWN_OPTICS)) > 0.2


@with_and_without_haze
@for_each_angle
@pytest.mark.parametrize("photons", [200, 1000])
@pytest.mark.parametrize("optics", [KNOWN_OPTICS, {}], ids=["known", "unknown"])
def test_single_filament_narrows_and_does_not_split(keep_haze, angle, photons, optics):
    noisy = simulate_lines([0], angle, photons)
    input_profile = measure_profile(noisy, angle)
    result_profile = measure_profile(w2s.restore(noisy, keep_haze=keep_haze, **optics), angle)
    max_width_ratio = 0.65 if optics else 0.7
    assert np.sum(result_profile > result_profile.max() / 2) < max_width_ratio * np.sum(
        input_profile > input_profile.max() / 2
    )
    assert measure_max_dip(result_profile) < 0.03


@for_each_angle
@pytest.mark.parametrize("width_um", [0.06, 0.11])
@pytest.mark.parametrize("optics", [KNOWN_OPTICS, {}], ids=["known", "unknown"])
def test_thick_filament_does_not_split(angle, width_um, optics):
    noisy = simulate_lines([0], angle, 1000, width_um)
    assert measure_max_dip(measure_profile(w2s.restore(noisy, **optics), angle)) < 0.03


def measure_max_dip(profile):
    ridge = profile[profile > profile.max() / 4]
    envelope = np.minimum(np.maximum.accumulate(ridge), np.maximum.accumulate(ridge[::-1])[::-1])
    return np.max(envelope - ridge) / profile.max()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("job", [w2s.denoise, w2s.restore])
@pytest.mark.parametrize("structure", ["filaments", "puncta", "diffuse"])
@pytest.mark.parametrize("photons", [5, 2000])
def test_light_is_conserved(job, structure, photons):
    hazy = w2s.Widefield(haze=1)
    noisy = np.asarray(
        w2s.simulate(structure, microscope=hazy, photons=photons, size=192).noisy.data
    )
    result = job(noisy)
    blocks = bin_pixels(result, len(result) // 3) - bin_pixels(noisy, 64)
    assert np.abs(blocks).max() < 0.02 * np.ptp(noisy)
    assert result.mean(dtype=float) - 100 == pytest.approx(noisy.mean(dtype=float) - 100, rel=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_removing_haze_adds_no_light():
    dark = w2s.Camera().simulate_exposure(
        np.zeros((128, 128), np.float32), np.random.default_rng(0)
    )
    assert w2s.restore(dark, keep_haze=False).mean(dtype=float) == pytest.approx(
        dark.mean(dtype=float), abs=0.01
    )
    bead = 1000 * np.exp(-np.square(np.indices((64, 64)) - 32).sum(axis=0) / (2 * 1.3**2))
    assert (
        0.8
        < (w2s.restore(100 + bead, keep_haze=False).mean(dtype=float) - 100) / bead.mean()
        < 1.01
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(4))
def test_haze_removal_preserves_the_flux_of_sparse_puncta(seed):
    noisy = np.asarray(w2s.simulate("puncta", photons=500, size=128, seed=seed).noisy.data)
    flux_ratio = (w2s.restore(noisy, keep_haze=False) - 100).mean(dtype=float) / (noisy - 100).mean(
        dtype=float
    )
    assert 0.85 < flux_ratio < 1.01


def test_denoise_preserves_fine_texture_at_high_snr():
    rng = np.random.default_rng(0)
    cells = np.asarray(w2s.simulate("networks", photons=3000, size=256, seed=1).clean.data) - 100
    texture = apply_radial_filter(
        rng.standard_normal(cells.shape, dtype=np.float32), make_gaussian_transfer(0.6)
    )
    clean = 100 + cells * np.exp(0.16 * texture)
    noisy = w2s.Camera().simulate_exposure((clean - 100) / w2s.Camera().gain, rng)
    assert np.std(w2s.denoise(noisy) - clean) < np.std(noisy - clean)


def test_restore_removes_haze():
    simulation = w2s.simulate(
        "puncta", microscope=w2s.Widefield(haze=2), photons=500, size=192, seed=1
    )
    in_focus, total = (np.mean(image.data) - 100 for image in (simulation.truth, simulation.clean))
    remaining = np.mean(w2s.restore(simulation.noisy.data, keep_haze=False, offset=100)) - 100
    assert 0.8 * in_focus < remaining < total - (total - in_focus) / 3


def test_weights_are_small_and_have_complete_cards():
    paths = list(models.SHIPPED_DIRECTORY.glob("*.onnx"))
    assert sum(path.stat().st_size for path in paths) < 10e6
    for job in ("restore", "denoise"):
        card = models.load_method(job).session.card
        assert {"data", "licences", "recipe", "suits", "unsuited"} <= card.about.keys()
        assert "result" in card.calibration


def read_planes(directory):
    return [np.asarray(w2s.read(path).data, np.float32) for path in sorted(directory.iterdir())]


@cache
def read_registered_targets(target_directory, reference_directory):
    planes = read_planes(target_directory), read_planes(reference_directory)
    return list(map(register_target, *planes, strict=True))


@pytest.mark.parametrize(
    ("inputs", "targets", "registration_reference", "keep_haze", "min_psnr", "min_gain"),
    [
        ("w2s/test/avg1", "w2s/test/sim", "w2s/test/avg400", False, 26.8, 1),
        ("w2s/test/avg16", "w2s/test/sim", "w2s/test/avg400", False, 28.5, 1.5),
        ("biosr/pairs/test/widefield", "biosr/pairs/test/sim", None, True, 27.7, 1),
        ("biosr/pairs/dose/widefield", "biosr/pairs/dose/sim", None, True, 28.8, 0.8),
    ],
)
def test_restore_reaches_minimum_psnr(
    real_data_directory, inputs, targets, registration_reference, keep_haze, min_psnr, min_gain
):
    scores, gains = [], []
    sim_planes = read_registered_targets(
        real_data_directory / targets, real_data_directory / (registration_reference or inputs)
    )
    for noisy, sim in zip(read_planes(real_data_directory / inputs), sim_planes, strict=True):
        scores.append(compute_fitted_psnr(w2s.restore(noisy, keep_haze=keep_haze), sim))
        gains.append(scores[-1] - compute_fitted_psnr(resize_plane(noisy, sim.shape), sim))
    assert np.mean(scores) > min_psnr
    assert min(gains) > min_gain


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("inputs", "targets", "min_psnr"),
    [
        ("w2s/test/avg1", "w2s/test/avg400", 32.8),
        ("fmd/raw", "fmd/gt", 33.8),
        ("hagen/noisy", "hagen/clean", 34.2),
    ],
)
def test_denoise_reaches_minimum_psnr(real_data_directory, inputs, targets, min_psnr):
    pairs = zip(
        read_planes(real_data_directory / inputs),
        read_planes(real_data_directory / targets),
        strict=True,
    )
    scores = [compute_fitted_psnr(w2s.denoise(noisy), clean) for noisy, clean in pairs]
    assert np.mean(scores) > min_psnr
