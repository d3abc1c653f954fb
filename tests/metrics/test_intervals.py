import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from w2s.metrics.intervals import MeanEstimate, estimate_mean


@given(st.integers(2, 12), st.integers(1, 3), st.integers(0, 99))
def test_interval_equals_students_t_over_field_means(field_count, channel_count, seed):
    values = np.random.default_rng(seed).normal(30, 2, (field_count, channel_count))
    estimate = estimate_mean(
        values.ravel(), [f"field {n // channel_count}" for n in range(values.size)]
    )
    expected = stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()
    assert (estimate.mean, estimate.low, estimate.high) == pytest.approx((values.mean(), *expected))


def test_one_field_gives_no_interval():
    assert estimate_mean([1, 2, 3], ["a"] * 3) == MeanEstimate(2.0)
