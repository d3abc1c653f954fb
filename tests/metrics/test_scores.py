import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2s.core.errors import InputError
from w2s.metrics import (
    Score,
    average_scores,
    compute_fitted_score,
    compute_paper_score,
    fit_intensity,
)

TARGET = np.random.default_rng(0).uniform(0, 255, (64, 64))
NOISY = TARGET + np.random.default_rng(1).normal(0, 5, TARGET.shape)


@given(gain=st.floats(0.01, 100), offset=st.floats(-1000, 1000))
def test_fitted_score_is_invariant_to_gain_and_offset(gain, offset):
    assert fit_intensity(TARGET, gain * TARGET + offset) == pytest.approx((gain, offset), abs=1e-6)
    score = compute_fitted_score(gain * NOISY + offset, TARGET)
    assert score.psnr == pytest.approx(20 * np.log10(255 / 5), abs=0.3)


def test_border_is_excluded():
    corrupted = NOISY.copy()
    corrupted[:16] = 1e6
    assert compute_fitted_score(corrupted, TARGET) == compute_fitted_score(NOISY, TARGET)


def test_the_papers_protocol_clips_and_does_not_fit():
    target = np.full((16, 16), 250, np.uint8)
    score = compute_paper_score(np.full((16, 16), 300.0), target)
    assert (score.rmse, score.psnr) == pytest.approx((5, 20 * np.log10(51)))
    c1 = (0.01 * 510) ** 2
    assert score.ssim == pytest.approx((2 * 250 * 255 + c1) / (250**2 + 255**2 + c1), abs=1e-9)
    assert compute_paper_score(np.full((16, 16), 300.0), target, clip=False).rmse == 50


def test_scores_are_averaged_per_metric():
    assert average_scores([Score(20, 0.5, 3), Score(30, 1, 1)]) == Score(25, 0.75, 2)


@pytest.mark.parametrize(
    ("result", "target", "offending_value"),
    [
        (TARGET, TARGET[:60], "60, 64"),
        (TARGET[:30], TARGET[:30], "30, 64"),
        (TARGET, 0 * TARGET + 17, "17"),
    ],
)
def test_invalid_input_is_rejected(result, target, offending_value):
    with pytest.raises(InputError, match=offending_value):
        compute_fitted_score(result, target)
