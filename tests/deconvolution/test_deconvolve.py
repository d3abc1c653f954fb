import json
from dataclasses import replace

import numpy as np
import pytest

import w2s
from w2s.deconvolution import method
from w2s.deconvolution.psf import measure_fwhm

OFFSET = 100
BOTH_MODES = pytest.mark.parametrize("denoise", [True, False])


def measure_widths(stack):
    z, y, x = np.unravel_index(stack.argmax(), stack.shape)
    above = stack - OFFSET
    return np.array([measure_fwhm(above[:, y, x], z), measure_fwhm(above[z, y], x)])


def sum_object(stack, position):
    z, y, x = position
    return float((stack[z - 4 : z + 5, y - 6 : y + 7, x - 6 : x + 7] - np.median(stack)).sum())


@pytest.fixture(scope="module")
def bead_result(bead_stack):
    return w2s.deconvolve(bead_stack).data


@pytest.fixture(scope="module")
def nuclei():
    simulation = w2s.simulate("nuclei", size=128, planes=12, z_step_um=0.3, photons=600, seed=2)
    return replace(simulation.noisy, immersion_index=1.515)


@BOTH_MODES
def test_bead_narrows_in_place_and_keeps_its_light(bead_stack, denoise):
    original = bead_stack.data.copy()
    result = w2s.deconvolve(bead_stack, denoise=denoise).data
    assert np.array_equal(bead_stack.data, original)
    assert np.unravel_index(result.argmax(), result.shape) == (10, 24, 24)
    assert all(measure_widths(original) / measure_widths(result) > 1.5)
    assert sum_object(result, (10, 24, 24)) == pytest.approx(20 * 2 * 20_000, rel=0.1)


def test_object_sums_keep_their_ratios_across_channels_and_bleaching(simulate_beads):
    photons = {(8, 20, 18): 30_000, (11, 42, 44): 10_000}
    stacks = [
        [
            simulate_beads({p: dose * n for p, n in photons.items()}, (20, 64, 64), nm, seed)
            for nm in (460.0, 670.0)
        ]
        for seed, dose in enumerate((1, 0.1))
    ]
    pixels = np.array([[stack.data for stack in channels] for channels in stacks])
    image = replace(stacks[0][0], data=pixels, axes="TCZYX", wavelengths_nm=(460.0, 670.0))
    result = w2s.deconvolve(image).data
    ratios = np.array(
        [
            sum_object(result[t, c], position) / (dose * count)
            for t, dose in enumerate((1, 0.1))
            for c in range(2)
            for position, count in photons.items()
        ]
    )
    assert ratios == pytest.approx(ratios.mean(), rel=0.05)


@BOTH_MODES
@pytest.mark.parametrize(("level", "noise_std"), [(0, 0), (700, 0), (100, 3), (2000, 60)])
def test_flat_stack_stays_flat(bead_stack, level, noise_std, denoise):
    pixels = np.random.default_rng(0).normal(level, noise_std, (8, 40, 40))
    result = w2s.deconvolve(replace(bead_stack, data=pixels), denoise=denoise).data
    assert result.mean(axis=(1, 2)) == pytest.approx(level, abs=0.2 * noise_std + 0.01)
    assert result.std() <= 0.5 * noise_std + 1e-3


def test_uniform_dye_above_a_known_offset_has_no_bright_or_dark_faces(bead_stack):
    image = replace(bead_stack, data=np.full((10, 30, 37), 600.0))
    result = w2s.deconvolve(image, offset=OFFSET).data
    assert np.ptp(result) < 0.005 * 500


def test_bead_outside_the_stack_is_not_drawn_into_it(simulate_beads):
    image = simulate_beads({(-4, 24, 24): 100_000, (10, 14, 34): 5_000})
    result = w2s.deconvolve(image).data - OFFSET
    assert (result[:3] - np.median(result)).sum() < 0.05 * 20 * 2 * 100_000
    assert np.unravel_index(result.argmax(), result.shape) == (10, 14, 34)


def test_result_follows_the_input_units(bead_stack, bead_result):
    result = w2s.deconvolve(replace(bead_stack, data=16 * bead_stack.data + 1000)).data
    assert np.abs((result - 1000) / 16 - bead_result).max() < 2e-3 * bead_result.max()


def test_scale_2_bins_to_about_scale_1(bead_stack, bead_result):
    result = w2s.deconvolve(bead_stack, scale=2)
    assert (result.pixel_size_um, result.z_step_um) == (0.04, 0.2)
    binned = result.data.reshape(20, 48, 2, 48, 2).mean(axis=(2, 4))
    assert np.corrcoef(binned.ravel(), bead_result.ravel())[0, 1] > 0.98
    assert binned.sum() == pytest.approx(bead_result.sum(), rel=0.02)


def test_tiles_leave_no_seam(nuclei):
    whole, tiled = (w2s.deconvolve(nuclei, tile=tile).data for tile in (None, 64))
    steps = np.abs(np.diff(tiled - whole, axis=2)).mean(axis=(0, 1))
    assert steps[63] < 0.4 * np.abs(np.diff(whole, axis=2)).mean()
    assert np.std(tiled - whole) < 0.05 * np.std(whole)


def test_stack_that_is_split_along_z_keeps_the_scale_of_intensities(simulate_beads, monkeypatch):
    image = simulate_beads({(8, 20, 20): 20_000}, (40, 40, 40))
    whole = w2s.deconvolve(image, denoise=False).data
    monkeypatch.setattr(method, "MAX_WHOLE_DEPTH", 16)
    monkeypatch.setattr(method, "_Z_HALO", 6)
    budget = replace(method.MEMORY_BUDGET, stack_pixel_count=14 * 40 * 40, batch_pixel_count=1)
    monkeypatch.setattr("w2s.jobs.deconvolution.MEMORY_BUDGET", budget)
    split = w2s.deconvolve(image, denoise=False).data
    assert not np.array_equal(split, whole)
    assert sum_object(split, (8, 20, 20)) == pytest.approx(sum_object(whole, (8, 20, 20)), rel=0.1)


def test_dask_and_other_axis_orders_give_the_same_result(bead_stack, bead_result):
    da = pytest.importorskip("dask.array")
    chunked = da.from_array(bead_stack.data.transpose(1, 2, 0), chunks=(16, 48, 5))
    result = w2s.deconvolve(replace(bead_stack, data=chunked, axes="YXZ")).data
    assert result.compute().transpose(2, 0, 1) == pytest.approx(bead_result, rel=1e-3, abs=0.1)


def test_missing_pixels_and_hot_pixels_stay_local(bead_stack, bead_result):
    pixels = np.pad(bead_stack.data, [(0, 0), (0, 0), (0, 24)])
    pixels[2], pixels[12, :6], pixels[15, 40, 8] = np.nan, np.inf, 60_000
    result = w2s.deconvolve(replace(bead_stack, data=pixels)).data
    assert np.array_equal(np.isnan(result), ~np.isfinite(pixels))
    assert not np.nan_to_num(result[..., 48:]).any()
    result[15, 40, 8] = OFFSET
    assert np.nanmax(result[13:18, 34:46, 2:14]) < OFFSET + 50
    core = np.s_[7:14, 18:31, 18:31]
    assert result[core].sum() == pytest.approx(bead_result[core].sum(), rel=0.03)


def test_saturated_pixels_are_lower_bounds(simulate_beads):
    image = simulate_beads({(10, 24, 24): 1_000_000})
    clipped = replace(image, data=image.data.clip(max=65535).astype(np.uint16))
    assert image.data.max() > 2 * 65535
    expected, actual = (w2s.deconvolve(stack, denoise=False).data for stack in (image, clipped))
    assert actual.max() == pytest.approx(expected.max(), rel=0.2)


def test_two_planes_are_deconvolved_one_by_one(bead_stack):
    with pytest.warns(UserWarning, match="on its own"):
        result = w2s.deconvolve(replace(bead_stack, data=bead_stack.data[9:11])).data
    assert result[1].max() > 1.8 * bead_stack.data[10].max()
    assert (result - OFFSET).sum() == pytest.approx(2 * 2 * 20_000, rel=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (4, 1, 3)])
def test_tiny_images_keep_their_shape(shape):
    pixels = np.random.default_rng(0).poisson(200, shape)
    optics = {"pixel_size_um": 0.1, "na": 1.2, "wavelength_nm": 520, "refractive_index": 1.33}
    result = w2s.deconvolve(pixels, z_step_um=0.3, **optics)
    assert result.shape == shape
    assert result.mean() == pytest.approx(200, rel=0.15)


def test_coarse_z_step_is_named_and_keeps_the_bead_in_its_plane(simulate_beads):
    image = simulate_beads({(16, 24, 24): 20_000}, (33, 48, 48))
    with pytest.warns(UserWarning, match="Undersampled along Z"):
        result = w2s.deconvolve(replace(image, data=image.data[::8], z_step_um=1.6)).data
    assert (result[2] - OFFSET).sum() == pytest.approx(5 * 2 * 20_000, rel=0.15)


@pytest.mark.parametrize(
    ("changes", "options", "expected"),
    [
        ({"na": None, "wavelengths_nm": None}, {}, {"na", "wavelength_nm", "psf"}),
        ({"z_step_um": None}, {}, {"z_step_um", "axes", "psf"}),
        ({"pixel_size_um": 6.5}, {}, {"pixel_size_um"}),
        ({"z_step_um": 200.0}, {}, {"z_step_um"}),
        ({}, {"refractive_index": 1.0}, {"na", "refractive_index"}),
        ({}, {"depth_um": 5}, {"depth_um", "sample_index"}),
        ({}, {"scale": 3}, {"scale"}),
    ],
)
def test_missing_or_invalid_optics_name_the_options(bead_stack, changes, options, expected):
    with pytest.raises(w2s.SettingError) as error:
        w2s.deconvolve(replace(bead_stack, **changes), denoise=False, **options)
    assert set(error.value.parameters) == expected


def test_command_equals_the_call_and_writes_a_report(
    run_command, bead_stack, bead_result, tmp_path
):
    source, report = tmp_path / "<b>.ome.tif", tmp_path / "report.html"
    w2s.write(source, bead_stack)
    arguments = ["deconvolve", source, "-o", tmp_path / "out.ome.tif", "--report", report, "--json"]
    outcome = run_command(*arguments)
    assert outcome.status == 0, outcome.err
    assert np.asarray(w2s.read(tmp_path / "out.ome.tif").data) == pytest.approx(bead_result)
    assert json.loads(outcome.out)["channels"][0]["psf"]["na"] == 1.3
    page = report.read_text(encoding="utf-8")
    assert "&lt;b&gt;.ome.tif" in page
    for name in ("Before, XZ", "After, XZ", "PSF, XY", "Convergence"):
        assert f'alt="{name}"' in page


def test_haze_removal_on_a_stack_points_to_deconvolve(bead_stack):
    with pytest.warns(UserWarning) as warnings:  # noqa: PT030
        w2s.restore(replace(bead_stack, data=bead_stack.data[8:13]), keep_haze=False)
    assert any("w2s deconvolve" in str(warning.message) for warning in warnings)


def test_real_stack_approaches_its_confocal_image(real_data_directory):
    widefield, confocal = (
        w2s.read(real_data_directory / "volumes" / name / "actin.ome.tif")
        for name in ("widefield", "confocal")
    )
    crop = np.s_[:, 60:156, 40:136]
    pixels, expected = widefield.data[crop], confocal.data[crop].ravel()
    result = w2s.deconvolve(replace(widefield, data=pixels)).data
    before, after = (np.corrcoef(stack.ravel(), expected)[0, 1] for stack in (pixels, result))
    assert after > before + 0.12
