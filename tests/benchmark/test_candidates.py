"""The output of a w2s model that the benchmark scores."""

from types import SimpleNamespace

import numpy as np

import w2s
from w2s.benchmark import load_preset
from w2s.benchmark.candidates import CandidateFactory


def test_restore_is_scored_against_sim_with_haze_removed(simulate_frames, make_filaments):
    plane = simulate_frames(make_filaments()).astype(np.float32)
    testbed = SimpleNamespace(dataset=SimpleNamespace(scale=2))
    (candidate,) = CandidateFactory(load_preset("shipped"), testbed, "cpu")(
        ["w2s-restore"], "joint", "avg1"
    )
    result, _ = candidate.load_function()(plane, None)
    np.testing.assert_allclose(result, w2s.restore(plane, keep_haze=False), atol=0.01)
