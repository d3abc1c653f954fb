import numpy as np
import pytest

import w2s
from w2s.core.blocks import ComputedArray
from w2s.execution.streaming import OutputTarget, compute_and_save
from w2s.execution.workers import start_workers

VALUES = np.arange(40 * 4 * 6, dtype=np.float32).reshape(40, 4, 6)


def test_layers_are_computed_once_for_both_files(tmp_path):
    regions = []

    def compute_region(region):
        regions.append(region)
        return np.stack([VALUES[region], -VALUES[region]])

    layers = [
        ComputedArray(compute_region, VALUES.shape, (1, 4, 6), (1, 1, 1), layer)
        for layer in range(2)
    ]
    targets = [
        OutputTarget(w2s.Image(data, "TYX"), tmp_path / f"{data.layer}.tif", data.dtype)
        for data in layers
    ]
    with start_workers() as workers:
        compute_and_save(targets, workers)
    assert len(regions) == 40
    np.testing.assert_array_equal(w2s.read(tmp_path / "0.tif").data, VALUES)
    np.testing.assert_array_equal(w2s.read(tmp_path / "1.tif").data, -VALUES)


def test_progress_callback_receives_increasing_counts_and_can_cancel(tmp_path):
    regions, fractions = [], []
    data = ComputedArray(
        lambda region: regions.append(region) or VALUES[region], VALUES.shape, (1, 4, 6), (1, 1, 1)
    )

    def report_progress(done, total):
        fractions.append(done / total)
        if len(fractions) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        w2s.write(tmp_path / "a.tif", data, progress=report_progress)
    assert fractions == [1 / 40, 2 / 40, 3 / 40]
    assert len(regions) < 20
    assert not list(tmp_path.iterdir())
