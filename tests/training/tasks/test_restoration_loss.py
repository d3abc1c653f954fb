import math

import pytest

torch = pytest.importorskip("torch")

from w2s.training.tasks.restoration_loss import compute_restoration_loss  # noqa: E402

SIDE_PX = 24


def compute_added_loss(result, target, **terms):
    """The increase of the loss when `terms` are added to the batch."""
    outputs = {"result": result, "uncertainty": torch.ones_like(result)}
    batch = {"image": target, "result": target, "tolerance": torch.tensor([1e-9])}
    base_loss = compute_restoration_loss(outputs, batch)
    return float(compute_restoration_loss(outputs, batch | terms) - base_loss)


@pytest.mark.parametrize(
    ("squared_error_ratio", "expected"),
    [(0.5, 0), (0.75, 0), (1, 5 * math.log(1.05)), (5.75, 5 * math.log(2))],
)
def test_harm_penalty_starts_at_three_quarters_of_baseline_error(squared_error_ratio, expected):
    target = torch.zeros(1, 1, SIDE_PX, SIDE_PX)
    added_loss = compute_added_loss(
        target + 0.5 * math.sqrt(squared_error_ratio),
        target,
        baseline_error=target + 0.5,
        baseline_weight=torch.tensor([2.0]),
    )
    assert added_loss == pytest.approx(2 * expected, abs=1e-4)


@pytest.mark.parametrize(("contrast", "skewness_multiple"), [(3, 0), (0, 1), (-1, 2)])
def test_skewness_penalty_is_huber_loss_of_skewness_difference(contrast, skewness_multiple):
    target = torch.zeros(1, 1, SIDE_PX, SIDE_PX)
    target[..., 12:14, 12:14] = 1
    # After binning, the Laplacian has 10 x 10 pixels: one of 8/9, eight of -1/9, the others 0.
    skewness = ((8**3 - 8) / 9**3 / 100) / ((8**2 + 8) / 9**2 / 100) ** 1.5
    expected = 0.5 * max(skewness_multiple * skewness - 0.25, 0)
    added_loss = compute_added_loss(
        contrast * target + 0.1, target, skewness_weight=torch.tensor([1.5])
    )
    assert added_loss == pytest.approx(1.5 * expected, abs=0.01)
