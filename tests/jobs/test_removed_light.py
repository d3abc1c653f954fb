"""The fraction of light removed, with a method whose fraction is known exactly."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2s import Image, NoiseModel
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.padding import Padding
from w2s.jobs import removed_light
from w2s.jobs.restoration import RestorationJob
from w2s.method import MethodSpec
from w2s.models import load_method
from w2s.models.session import OnnxSession

STATISTICS = ChannelStatistics(
    NoiseModel(gain=0.0, variance=4.0), background=100.0, peak=600.0, padding=Padding(0.0)
)


@dataclass(frozen=True)
class Attenuation:
    """Subtracts `fraction` of the signal above the background."""

    fraction: float
    spec = MethodSpec.for_planes(scale=2)

    def process_block(self, block, statistics, context):
        signal = block.pixels - np.float32(statistics.background)
        result = block.pixels - np.float32(self.fraction) * signal
        return {"result": result.repeat(2, 1).repeat(2, 2)}


def measure_removed_fraction(method, sample, statistics):
    pairs = removed_light.process_sample(method, sample, statistics)
    return removed_light.measure_removed_fraction(pairs, statistics)


def make_crop(shape, seed=0):
    """A uniform signal with the noise of `STATISTICS`, so that no pixel is an outlier."""
    return np.random.default_rng(seed).normal(200 + 100 * seed, 2, shape).astype(np.float32)


@given(
    st.floats(-0.5, 1.5),
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=4),
)
def test_fraction_matches_the_method_within_the_unit_interval(fraction, shapes):
    sample = [make_crop(shape, seed) for seed, shape in enumerate(shapes)]
    measured = measure_removed_fraction(Attenuation(fraction), sample, STATISTICS)
    assert measured == pytest.approx(np.clip(fraction, 0, 1), abs=1e-4)


@pytest.mark.parametrize("padding", [0, np.nan, np.inf, np.finfo(np.float32).max])
def test_padding_and_nonfinite_pixels_are_excluded(padding):
    crop = make_crop((40, 40))
    crop[:35] = padding
    sample = [crop, np.full((8, 8), padding, np.float32)]
    assert measure_removed_fraction(Attenuation(0.3), sample, STATISTICS) == pytest.approx(0.3)


def test_small_image_passes_through_the_network_once(monkeypatch, make_filaments, simulate_frames):
    plane_counts, run = [], OnnxSession.run

    def count_planes(session, outputs, inputs):
        plane_counts.append(len(inputs["image"]))
        return run(session, outputs, inputs)

    monkeypatch.setattr(OnnxSession, "run", count_planes)
    image = Image(simulate_frames(make_filaments((3, 32, 32))), "TYX")
    method = load_method("restore", keep_haze=False)
    images = RestorationJob("restore", method, keep_haze=False, uncertainty=True)(image).images
    outputs = [np.asarray(output.data) for output in images]
    assert sum(plane_counts) == 3
    for output, expected in zip(images, outputs, strict=True):
        serialised = pickle.dumps(output.data)
        assert len(serialised) < expected.nbytes  # a cluster's scheduler receives no result
        np.testing.assert_allclose(np.asarray(pickle.loads(serialised)), expected, rtol=1e-5)


def test_fraction_is_undefined_without_signal():
    noise = np.random.default_rng(0).normal(100, 2, (64, 64)).astype(np.float32)
    for sample in ([noise], [np.full((9, 9), 100, np.float32)], []):
        assert measure_removed_fraction(Attenuation(0.3), sample, STATISTICS) is None
