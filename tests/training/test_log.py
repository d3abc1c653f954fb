import pytest

pytest.importorskip("torch")

from w2s.training.log import format_duration
from w2s.training.recipe import Schedule


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"minutes": 1}, "1 minute"),
        ({"minutes": 0.5}, "0.5 minutes"),
        ({"steps": 1}, "1 step"),
        ({"steps": 1_000_000, "minutes": 10}, "1,000,000 steps or 10 minutes"),
    ],
)
def test_duration_units_agree_with_their_counts(limits, expected):
    assert format_duration(Schedule(batch=1, patch=16, rate=1e-3, **limits)) == expected
