import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from w2s.benchmark.scoring import (
    FREQUENCIES,
    MEASURES,
    ScoringTarget,
    compute_frc_cutoff,
    compute_ring_curves,
)
from w2s.core.resampling import apply_radial_filter


def make_noise(seed, size=256):
    return np.random.default_rng(seed).standard_normal((size, size), np.float32)


def compute_scores(result, target, limits=(0, 255), z_units=(10, 20)):
    values, _ = ScoringTarget(target, target, limits, z_units, is_upscaled=True).compute_scores(
        result
    )
    return dict(zip(MEASURES, values, strict=True))


def test_offset_gives_the_expected_score_in_each_protocol():
    target = 100 + 10 * make_noise(0, 64)
    scores = compute_scores(target + 5, target)
    assert scores["png_psnr"] == pytest.approx(20 * np.log10(255 / 5), abs=1e-4)
    assert scores["z_rmse"] == pytest.approx(5 / 20, rel=1e-5)
    assert scores["fitted_psnr"] > 100


def test_perfect_and_blank_results_have_finite_scores():
    target = 100 + 10 * make_noise(0, 48)
    assert np.isfinite([*compute_scores(target, target).values()]).all()
    blank_scores = compute_scores(np.zeros_like(target), target)
    assert np.isfinite([*blank_scores.values()]).all()
    assert blank_scores["frc_cutoff"] == 0


@given(st.floats(0.01, 100), st.floats(-1000, 1000))
def test_scores_are_invariant_to_intensity_units(gain, offset):
    target = ndimage.gaussian_filter(make_noise(0, 48).astype(float), 1) * 100 + 128
    result = target + 8 * make_noise(1, 48)
    rescaled_scores = compute_scores(
        gain * result + offset,
        gain * target + offset,
        (offset, 255 * gain + offset),
        (10 * gain + offset, 20 * gain),
    )
    for name in ("png_psnr", "png_ssim", "z_rmse", "z_ssim", "fitted_psnr"):
        assert rescaled_scores[name] == pytest.approx(
            compute_scores(result, target)[name], rel=1e-4
        )


def test_unit_snr_gives_the_expected_correlation_error_and_power():
    frc, error, power = compute_ring_curves(make_noise(0) + make_noise(1), make_noise(0))[
        :, 10:
    ].mean(axis=1)
    assert (frc, error, power) == pytest.approx((0.5**0.5, 1, 2), rel=0.03)


def test_frc_cutoff_equals_the_bandwidth_shared_with_the_target():
    low_frequencies = apply_radial_filter(
        make_noise(0), lambda frequency: np.float32(frequency < 0.2)
    )
    unrelated_detail = apply_radial_filter(
        make_noise(1), lambda frequency: np.float32(frequency >= 0.2)
    )
    frc = compute_ring_curves(low_frequencies + unrelated_detail, make_noise(0))[0]
    assert compute_frc_cutoff(frc) == pytest.approx(0.2, abs=0.01)
    assert abs(frc[FREQUENCIES > 0.25].mean()) < 0.03
