import numpy as np
import pytest
from scipy import ndimage

import w2s
from w2s.core.resampling import apply_radial_filter, bin_pixels

SPECIMEN_SIDE_PX = 256
CENTRE = SPECIMEN_SIDE_PX // 2


def measure_fwhm(profile):
    """Return the full width at half maximum of `profile`, in samples."""
    fine = ndimage.map_coordinates(profile, [np.arange(0, len(profile) - 1, 0.02)], order=5)
    return 0.02 * np.sum(fine - fine[0] > (fine.max() - fine[0]) / 2)


def measure_central_fwhm(plane, scale):
    """Return the FWHM of the central bead, in camera pixels."""
    centre, radius = len(plane) // 2, 7 * scale
    return measure_fwhm(plane[centre, centre - radius : centre + radius]) / scale


@pytest.fixture(scope="module")
def surrounding_beads(beads):
    """Beads, with an empty central region for a test object."""
    specimen = beads((CENTRE, CENTRE), 200)
    specimen[CENTRE - 35 : CENTRE + 35, CENTRE - 35 : CENTRE + 35] = 0
    return specimen


@pytest.fixture(scope="module")
def bead(surrounding_beads):
    specimen = surrounding_beads.copy()
    specimen[CENTRE, CENTRE] = 1
    return specimen


@pytest.mark.parametrize("illumination_options", [{}, {"beams": 3, "phases": 5}, {"fineness": 0.8}])
def test_bead_fwhm_is_about_halved(acquire, bead, illumination_options):
    result = w2s.reconstruct_sim(acquire(bead, photons=3000, **illumination_options).image)
    assert measure_central_fwhm(result.image.data, 2) <= 0.55 * measure_central_fwhm(
        result.widefield.data, 1
    )
    assert result.quality.verdict == "good"
    assert 90 < result.quality.resolution_nm < 125


def test_two_lines_that_the_widefield_merges_are_resolved(acquire, surrounding_beads):
    specimen = surrounding_beads.copy()
    specimen[CENTRE - 20 : CENTRE + 20, [CENTRE - 2, CENTRE + 3]] = 0.2  # 160 nm apart
    result = w2s.reconstruct_sim(acquire(specimen, photons=2000).frames)
    sharp = result.image[CENTRE - 10 : CENTRE + 10, CENTRE - 2 : CENTRE + 4].mean(axis=0) - 100
    blurred = result.widefield[59:69, 62:67].mean(axis=0)
    assert blurred.argmax() == 2
    assert sharp[2:4].mean() < 0.5 * min(sharp[0], sharp[-1])


def test_nonlinear_sim_has_a_finer_grid_and_a_smaller_fwhm(acquire, bead):
    linear = w2s.reconstruct_sim(acquire(bead, photons=3000).frames)
    raw = acquire(bead, photons=3000, angles=5, phases=5, saturation=10, contrast=1)
    nonlinear = w2s.reconstruct_sim(raw.frames)
    assert nonlinear.image.shape == (3 * CENTRE, 3 * CENTRE)
    assert measure_central_fwhm(nonlinear.image, 3) < 0.85 * measure_central_fwhm(linear.image, 2)


@pytest.fixture(scope="module")
def volume(acquire):
    rng = np.random.default_rng(0)
    specimen = np.zeros((17, 128, 128), np.float32)
    specimen[rng.integers(4, 13, 80), *rng.integers(0, 128, (2, 80))] = 1
    specimen[:, 46:82, 46:82] = 0
    specimen[8, 64, 64] = 1
    return acquire(specimen, photons=3000, z_step_um=0.125, beams=3, phases=5)


def test_axial_resolution_is_about_doubled(volume):
    result = w2s.reconstruct_sim(volume.image)
    assert (result.image.axes, result.image.z_step_um) == ("ZYX", 0.125)
    gain = measure_fwhm(result.widefield.data[:, 32, 32]) / measure_fwhm(
        result.image.data[:, 64, 64]
    )
    assert 1.8 < gain < 2.3


def test_without_a_z_step_planes_are_reconstructed_in_2d(volume):
    with pytest.warns(UserWarning, match="`z_step_um`"):
        result = w2s.reconstruct_sim(volume.frames)
    assert result.image.shape == (17, 128, 128)
    assert volume.measure_vector_error(result) < 0.002


def test_a_bead_stack_serves_as_the_otf(volume, acquire, correlation):
    point = np.zeros((25, 128, 128), np.float32)
    point[12, 61, 66] = 1
    psf = acquire(point, photons=2e4, z_step_um=0.125, angles=1, contrast=0).frames[::3]
    otf = w2s.Image(psf, "ZYX", pixel_size_um=0.064, z_step_um=0.125)
    measured, ideal = (
        w2s.reconstruct_sim(volume.image, otf=bead_stack).image.data for bead_stack in (otf, None)
    )
    assert 0.97 < correlation(measured, ideal) < 1 - 1e-6


def test_a_bead_image_serves_as_the_otf(raw, result, correlation):
    point = np.zeros((128, 128), np.float32)
    point[61, 66] = 1
    psf = w2s.simulate(point, photons=2e4).noisy.data
    assert 0.98 < correlation(w2s.reconstruct_sim(raw.frames, otf=psf).image, result.image) < 1


@pytest.mark.parametrize("otf", [np.zeros((32, 32)), np.full((32, 32), np.nan), np.ones((2,) * 4)])
def test_invalid_otf_is_rejected(raw, otf):
    with pytest.raises(w2s.InputError) as raised:
        w2s.reconstruct_sim(raw.frames, otf=otf)
    assert raised.value.parameters == ("otf",)


def test_result_matches_the_ground_truth_in_position_and_intensity(raw, correlation):
    result = w2s.reconstruct_sim(raw.frames, pixel_size_um=0.064, na=1.4, wavelength_nm=525)
    expected = apply_radial_filter(
        raw.truth, lambda k: np.maximum(1 - 2 * k / result.pattern.max_frequency, 0)
    )
    assert result.image.dtype == np.float32
    assert correlation(result.image, expected) > 0.97
    assert np.polyfit(expected.ravel(), result.image.ravel(), 1)[0] == pytest.approx(1, abs=0.15)
    assert result.image.mean() == pytest.approx(raw.frames.mean(), rel=2e-3)
    assert result.widefield == pytest.approx(raw.frames.mean(axis=0), rel=1e-5)


def test_each_input_pixel_covers_its_block(acquire, surrounding_beads):
    specimen = surrounding_beads.copy()
    specimen[CENTRE : CENTRE + 2, CENTRE : CENTRE + 2] = 0.3
    image = w2s.reconstruct_sim(acquire(specimen, photons=1e4).frames).image
    spot = image[CENTRE - 2 : CENTRE + 4, CENTRE - 2 : CENTRE + 4]
    assert ndimage.center_of_mass(spot - spot.min()) == pytest.approx((2.5, 2.5), abs=0.06)


@pytest.mark.parametrize(("factor", "shift"), [(16, 0), (1, 1000), (1e-7, 0), (1e12, 0), (1, -500)])
def test_result_is_equivariant_to_gain_and_offset(raw, result, factor, shift):
    rescaled = w2s.reconstruct_sim(raw.frames * np.float32(factor) + shift).image
    assert np.abs((rescaled - shift) / factor - result.image).max() < 2e-3 * np.ptp(result.image)


def test_frames_without_noise_reconstruct(raw, result, correlation):
    assert correlation(w2s.reconstruct_sim(raw.clean).image, result.image) > 0.98


def test_nan_pixel_masks_only_its_own_block(raw):
    frames = raw.frames.copy()
    frames[4, 10, 20] = np.nan
    missing = ~np.isfinite(w2s.reconstruct_sim(frames).image)
    assert np.argwhere(missing).tolist() == [[20, 40], [20, 41], [21, 40], [21, 41]]
    assert np.isnan(frames).sum() == 1


def test_attenuation_removes_haze(acquire, beads):
    specimen = beads((128, 128), 600)
    specimen[:, 128:] = 0
    raw = acquire(specimen, photons=2000, haze=3, beams=3, phases=5)

    def measure_haze(**settings):
        excess = w2s.reconstruct_sim(raw.image, **settings).image.data - raw.truth
        return bin_pixels(excess, 32).std()

    assert measure_haze() < 0.5 * measure_haze(attenuation=0)


def test_wiener_constant_adapts_to_noise_unless_given(acquire, raw, result):
    dim = w2s.reconstruct_sim(acquire(photons=25).frames)
    assert dim.quality.wiener > 2 * result.quality.wiener
    assert dim.quality.resolution_px > result.quality.resolution_px
    assert dim.quality.contrast_to_noise < 4 < result.quality.contrast_to_noise
    smooth = w2s.reconstruct_sim(raw.frames, wiener=0.5)
    assert smooth.quality.wiener == pytest.approx(0.5)
    assert smooth.image.max() < 0.6 * result.image.max()


@pytest.mark.parametrize(
    "setting",
    [
        {"angles": 0},
        {"phases": 2},
        {"wiener": 0},
        {"attenuation": 2},
        {"z_step_um": -1},
        {"excitation_nm": 0.488},
        {"frame_order": "aap"},
        {"offset": np.nan},
    ],
)
def test_invalid_option_is_rejected(raw, setting):
    with pytest.raises(w2s.SettingError) as raised:
        w2s.reconstruct_sim(raw.frames, **setting)
    assert raised.value.parameters == tuple(setting)
