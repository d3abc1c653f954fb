"""Uncertainty, skipped super-resolution, `check` and `disagreement`, with the shipped networks."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import w2s
from w2s.api.demo import SIM_PATH, WIDEFIELD_PATH
from w2s.core.resampling import apply_radial_filter, resize_plane
from w2s.diagnostics import Z_SCORE_THRESHOLD
from w2s.estimation.outliers import find_outliers
from w2s.jobs.comparison import TILE_SIDE_PX
from w2s.metrics import fit_intensity, register_target


@pytest.fixture(scope="module")
def noisy():
    return np.asarray(w2s.read(WIDEFIELD_PATH).data, np.float32)


@pytest.fixture(scope="module")
def restored(noisy):
    return w2s.restore(noisy, uncertainty=True)


@pytest.fixture(scope="module")
def blurred(noisy):
    intensity = ndimage.gaussian_filter(noisy - noisy.min(), 6)
    return w2s.Camera().simulate_exposure(10 * intensity, np.random.default_rng(0))


def compute_high_pass_std(plane, period_px):
    return apply_radial_filter(plane, lambda frequency: frequency > 1 / period_px).std()


def test_uncertainty_interval_covers_real_sim_image(noisy):
    result, std = w2s.restore(noisy, uncertainty=True, keep_haze=False)
    sim = register_target(np.asarray(w2s.read(SIM_PATH).data), noisy)
    gain, offset = fit_intensity(result, sim)
    assert 0.8 < np.mean(np.abs(gain * result + offset - sim) < 1.645 * gain * std) < 0.97


def test_denoiser_uncertainty_matches_its_error():
    simulation = w2s.simulate(size=192, photons=50, seed=2)
    result, std = w2s.denoise(np.asarray(simulation.noisy.data), uncertainty=True)
    error = np.abs(result - np.asarray(simulation.clean.data))
    assert np.mean(error < 1.645 * std) > 0.85
    assert std.mean() < 3 * np.sqrt(np.mean(error**2))


def test_uncertainty_does_not_change_the_result_and_has_its_units(noisy, restored):
    np.testing.assert_allclose(restored[0], w2s.restore(noisy), atol=1e-3)
    _, std = w2s.restore(16 * noisy + 1000, uncertainty=True)
    np.testing.assert_allclose(std, 16 * restored[1], rtol=0.01, atol=1e-4 * std.mean())


def test_uncertainty_supports_axes_tiles_nan_and_dask(noisy):
    data = np.stack([noisy[:40, :150], noisy[40:80, :150]], axis=-1)
    data[5, 7, 0] = np.nan
    options = {"axes": "YXC", "channels": 0, "uncertainty": True}
    result, std = w2s.restore(data, **options)
    assert np.isfinite(result[..., 1]).all()
    assert np.isnan(std[..., 1]).all()
    np.testing.assert_array_equal(np.isnan(std[..., 0]), np.isnan(result[..., 0]))
    for source in (data, da.from_array(data, chunks=(30, 50, 1))):
        tiled = w2s.restore(source, tile=64, **options)
        np.testing.assert_allclose(list(map(np.asarray, tiled)), [result, std], atol=0.02)


def test_a_classical_method_has_no_uncertainty(noisy):
    with pytest.raises(w2s.SettingError) as error:
        w2s.denoise(noisy, method="bm3d", uncertainty=True)
    assert error.value.parameters == ("uncertainty",)


def test_defocused_image_gains_no_fine_structure(blurred, recwarn):
    restored = w2s.restore(w2s.Image(blurred, "YX"))
    assert recwarn.pop(UserWarning)
    assert restored.provenance["channels"][0]["checks"]["focus"] == "bad"
    result = restored.data
    assert compute_high_pass_std(result, 16) < 0.01 * np.ptp(result)
    assert result.mean() == pytest.approx(blurred.mean(), rel=0.002)


@pytest.fixture(scope="module")
def undersampled():
    microscope = w2s.Widefield(w2s.Optics(pixel_size_um=0.256))
    simulation = w2s.simulate(microscope=microscope, size=128, photons=1000, seed=2)
    return np.asarray(simulation.noisy.data)


def test_image_estimates_warn_but_do_not_select_the_algorithm(undersampled, blurred, recwarn):
    for pixels, check in ((undersampled, "sampling"), (blurred, "focus")):
        image = w2s.Image(pixels, "YX")
        recwarn.clear()
        result, forced = w2s.restore(image), w2s.restore(image, force_detail=True)
        assert recwarn.pop(UserWarning)
        (record,) = result.provenance["channels"]
        assert (record["checks"][check], record["detail_withheld"]) == ("bad", False)
        np.testing.assert_array_equal(result.data, forced.data)


def interpolate_denoised(image, **optics):
    """Denoise and interpolate `image`. The excess of each outlier fills its own 2x2 block."""
    denoised = w2s.denoise(image, **optics)
    (record,) = denoised.provenance["channels"]
    statistics = [record[key] for key in ("background", "peak", "cutoff")]
    planes = np.float32(image.data[None])
    outliers = find_outliers(planes, w2s.NoiseModel(**record["noise"]), *statistics)
    excess = np.zeros_like(planes)
    outliers.restore_excesses([excess], (0, 0, 0), 1)
    blocks = excess[0].repeat(2, axis=0).repeat(2, axis=1)
    return resize_plane(denoised.data - excess[0], blocks.shape) + blocks


def test_known_undersampling_selects_interpolation_unless_forced(undersampled, recwarn):
    image = w2s.Image(undersampled.copy(), "YX")
    image.data[60, 70] += 2500
    optics = {"pixel_size_um": 0.256, "na": 1.4, "wavelength_nm": 525}
    expected = interpolate_denoised(image, **optics)
    for keep_haze in (True, False):
        with pytest.warns(UserWarning, match="`force_detail"):
            result = w2s.restore(image, keep_haze=keep_haze, **optics)
        np.testing.assert_allclose(result.data, expected, atol=0.01)
    assert result.provenance["channels"][0]["removed_light_fraction"] == 0
    recwarn.clear()
    forced = w2s.restore(image, force_detail=True, **optics)
    assert recwarn.pop(UserWarning)
    assert not forced.provenance["channels"][0]["detail_withheld"]
    assert np.abs(forced.data - expected).max() > 1


def test_interpolation_is_selected_per_channel_and_has_no_seams(noisy):
    optics = {"pixel_size_um": 0.2, "na": 1.4}
    image = w2s.Image(np.stack([noisy, noisy]), "CYX", wavelengths_nm=(700, 450), **optics)
    with pytest.warns(UserWarning, match="^Channel 1.*`force_detail"):
        (whole, std), tiled = w2s.restore(image, uncertainty=True), w2s.restore(image, tile=128)
    assert [c["detail_withheld"] for c in whole.provenance["channels"]] == [False, True]
    expected = w2s.restore(noisy, wavelength_nm=700, **optics)
    np.testing.assert_allclose(whole.data[0], expected, atol=1e-3)
    np.testing.assert_allclose(tiled.data, whole.data, atol=0.02)
    assert (std.data > 0).all()


def test_focal_plane_outside_the_sample_is_detected(noisy, blurred):
    stack = np.repeat(blurred[None, :96, :96], 90, axis=0)
    stack[10:12] = stack[10] / 2 + 3 * noisy[:96, :96] - 300
    result = w2s.restore(w2s.Image(da.from_array(stack), "ZYX"))
    assert result.provenance["channels"][0]["checks"]["focus"] == "good"


def test_check_accepts_a_result_and_measures_its_resolution(noisy, restored):
    assessment = w2s.check(noisy, restored[0], pixel_size_um=0.0626)
    (channel,) = assessment.channels
    assert assessment.grade == "good"
    assert channel.flagged_share < 0.01
    assert 80 < channel.resolution_after_nm < 200 < channel.resolution_before_nm < 450


def test_check_finds_added_structure_in_any_plane_and_tile(noisy, restored):
    # An even number of mirrored copies on the left moves the original beyond the first tile.
    copy_count = 2 * -(-TILE_SIDE_PX // (2 * noisy.shape[1]))
    left = copy_count * noisy.shape[1]
    stack, results = (
        np.stack([np.pad(plane, ((0, 0), (copy_count * plane.shape[1], 0)), "symmetric")] * 2)
        for plane in (noisy, restored[0])
    )
    results[1, 400:404, 2 * left + 360 : 2 * left + 420] += 40
    assessment = w2s.check(stack, w2s.Image(results.transpose(0, 2, 1), "ZXY"), axes="TYX")
    first = assessment.channels[0].mismatches[0]
    assert (assessment.grade, first.kind, first.at["T"]) == ("warn", "invented", 1)
    assert first.at["Y"] in (200, 201)
    assert 180 <= first.at["X"] - left < 210

    lazy = w2s.disagreement(da.from_array(stack), results)
    assert lazy.block_shape == (1, TILE_SIDE_PX, TILE_SIDE_PX)
    assert lazy[1, 200, left + 195] > Z_SCORE_THRESHOLD > abs(lazy[0, 200, left + 195])


def test_nonfinite_pixels_are_excluded_from_the_comparison(noisy, restored):
    masked, result = noisy.copy(), restored[0].copy()
    masked[:, :20], result[100:140, 100:140] = np.nan, np.inf
    score = w2s.disagreement(masked, result)
    assert np.isnan(score).sum() == 256 * 20 + 20 * 20
    assert np.mean(np.abs(score) > Z_SCORE_THRESHOLD) < 0.01


def test_result_of_incompatible_shape_is_rejected(noisy, restored):
    for image, result in [(restored[0], noisy), (noisy, noisy[1:]), (noisy, np.stack([noisy] * 2))]:
        with pytest.raises(w2s.InputError):
            w2s.check(image, result)
