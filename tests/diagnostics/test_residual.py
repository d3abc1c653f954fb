"""The result is the true specimen, so that the tests do not depend on a network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from w2s.diagnostics import Z_SCORE_THRESHOLD
from w2s.diagnostics.local_noise import compute_local_noise
from w2s.diagnostics.matched_filters import compute_filter_scores
from w2s.diagnostics.residual import compute_residual, score_residual
from w2s.estimation.channel_statistics import measure_channel

PHOTONS = 60
MAX_NOISE_SCORE = 6.0


@pytest.fixture
def noisy(render_image, simulate_counts):
    return simulate_counts(PHOTONS * render_image(haze=1) + 5, hot_pixels=1e-4, stripes=0.7)


@pytest.fixture
def truth(specimen, render_image):
    sharp = ndimage.gaussian_filter(specimen, 1.2)
    return 110 + sharp * PHOTONS * render_image(haze=1).mean() / sharp.mean()


def compute_score(noisy, result):
    residual = compute_residual(noisy, np.asarray(result, np.float32), measure_channel([noisy]))
    return score_residual(residual)


def draw_filament(row, column, angle):
    """60 pixels long and 3 wide on the fine grid, with a height of 1."""
    y, x = np.ogrid[-row : 512 - row, -column : 512 - column]
    along, across = y * np.sin(angle) + x * np.cos(angle), y * np.cos(angle) - x * np.sin(angle)
    return np.exp(-(across**2 + (np.abs(along) - 30).clip(min=0) ** 2) / (2 * 1.3**2))


def test_a_true_result_agrees_in_any_units_and_with_a_small_shift(noisy, truth):
    shifted = ndimage.shift(truth, (0.5, -0.5), mode="nearest")
    for result in (truth, (truth - 110) / 1000, 300 * truth, shifted):
        score = compute_score(noisy, result)
        assert np.mean(np.abs(score) > Z_SCORE_THRESHOLD) < 0.01
        assert np.abs(score).max() < MAX_NOISE_SCORE


@pytest.mark.parametrize("sign", [1, -1])
def test_filaments_of_three_times_the_noise_are_flagged(noisy, truth, sign):
    rng, noise = np.random.default_rng(1), compute_local_noise(noisy, measure_channel([noisy]))
    for angle in np.arange(10) * np.pi / 10:
        row, column = rng.integers(40, 472, 2)
        drawn = draw_filament(row, column, angle)
        filament_mask = drawn[::2, ::2] > 0.5
        score = compute_score(noisy, truth + sign * 3 * noise[filament_mask].mean() * drawn)
        assert (sign * score)[filament_mask].max() > Z_SCORE_THRESHOLD


def test_a_line_across_the_whole_field_is_not_taken_for_a_stripe(noisy, truth):
    truth[200:204] += 30
    score = compute_score(noisy, truth)
    assert np.unravel_index(np.abs(score).argmax(), score.shape)[0] in (100, 101)
    assert score.max() > MAX_NOISE_SCORE


@pytest.mark.parametrize("glow", [0, 100])
def test_the_fitted_blur_cannot_hide_the_only_detail(simulate_counts, glow):
    smooth = 5 + glow * np.outer(*[np.hanning(512)] * 2)
    noisy = simulate_counts(smooth[::2, ::2])
    score = compute_score(noisy, 100 + 2 * smooth + 20 * draw_filament(60, 100, 0.5))
    assert score[30, 50] > Z_SCORE_THRESHOLD


def test_another_field_or_an_empty_one_disagrees_widely(noisy, truth):
    for result in (truth[::-1], np.zeros_like(truth)):
        assert np.mean(np.abs(compute_score(noisy, result)) > Z_SCORE_THRESHOLD) > 0.1


def test_scores_of_noise_are_in_standard_deviations():
    noise = np.random.default_rng(0).standard_normal((300, 200), np.float32)
    scores = np.abs(compute_filter_scores(noise, lambda frequency: np.exp(-30 * frequency**2)))
    # Each is the largest of 13 related filters.
    assert 1 < np.median(scores) < 2
    assert scores.max() < MAX_NOISE_SCORE


@given(
    st.integers(1, 40), st.integers(1, 40), st.integers(1, 3), st.sampled_from([0, 1e-9, 1, 1e9])
)
def test_an_image_agrees_with_itself(rows, columns, scale, unit):
    plane = np.float32(unit * np.random.default_rng(0).normal(100, 5, (rows, columns)))
    score = compute_score(plane, plane.repeat(scale, 0).repeat(scale, 1))
    assert score.shape == plane.shape
    assert np.abs(score).max() < Z_SCORE_THRESHOLD
