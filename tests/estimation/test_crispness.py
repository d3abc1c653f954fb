import numpy as np
import pytest

import w2s
from w2s.estimation.channel_statistics import measure_channel
from w2s.estimation.crispness import DEFAULT_CRISPNESS


def measure_crispness(haze=0, photons=500, gain=1, offset=0):
    simulation = w2s.simulate(microscope=w2s.Widefield(haze=haze), photons=photons, seed=1)
    return measure_channel([gain * np.asarray(simulation.noisy.data) + offset]).crispness


def test_haze_lowers_crispness():
    assert measure_crispness(haze=4) < measure_crispness() / 2


def test_crispness_is_invariant_to_dose_gain_and_offset():
    assert measure_crispness(photons=50) == pytest.approx(measure_crispness(), rel=0.2)
    assert measure_crispness(gain=16, offset=1000) == pytest.approx(measure_crispness(), rel=1e-3)


def test_empty_field_has_the_default_crispness():
    noise = np.random.default_rng(0).normal(100, 3, (512, 512))
    assert measure_channel([noise]).crispness == pytest.approx(DEFAULT_CRISPNESS, abs=0.03)
    assert measure_channel([np.full((32, 32), 7)]).crispness == DEFAULT_CRISPNESS
