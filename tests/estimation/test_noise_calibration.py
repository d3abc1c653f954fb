import json

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import w2s

GAIN, OFFSET = 2.0, 100.0
VALUES = np.float32([110, 300, 1000])
TRUE_STD = np.sqrt(GAIN * (VALUES - OFFSET) + 4)


def simulate_stack(count, brightness=1.0):
    """A ramp times texture as fine as noise, which no single frame could tell from it."""
    rng = np.random.default_rng(0)
    photons = np.linspace(0, 20, 128) ** 2 * rng.uniform(0.2, 1.8, (128, 128))
    expected_photons = np.broadcast_to(
        np.reshape(brightness, (-1, 1, 1)) * photons, (count, 128, 128)
    )
    return GAIN * rng.poisson(expected_photons) + rng.normal(OFFSET, 2, expected_photons.shape)


@pytest.mark.parametrize(("count", "tolerance"), [(2, 0.04), (30, 0.015)])
def test_repeated_frames_give_the_noise(count, tolerance):
    assert w2s.calibrate_noise(simulate_stack(count)).compute_std(VALUES) == pytest.approx(
        TRUE_STD, rel=tolerance
    )


def test_flicker_bleaching_padding_saturation_and_nan_cause_no_bias():
    brightness = np.geomspace(1, 0.6, 20) * np.resize([1, 1.15], 20)
    stack = np.pad(np.minimum(simulate_stack(20, brightness), 900), ((0, 0), (11, 0), (0, 0)))
    stack[3, 50, 50], stack[4, 70, 20] = np.nan, np.inf
    assert w2s.calibrate_noise(stack).compute_std(VALUES) == pytest.approx(TRUE_STD, rel=0.04)


def test_correlated_noise_gives_its_total_variance():
    stack = ndimage.uniform_filter(simulate_stack(20), (1, 2, 2))
    assert w2s.calibrate_noise(stack).compute_std(VALUES) == pytest.approx(TRUE_STD / 2, rel=0.03)


def test_channel_must_be_selected():
    stack = np.stack([simulate_stack(5), 10 * simulate_stack(5)], axis=1)
    assert w2s.calibrate_noise(stack, axes="TCYX", channel=1).gain == pytest.approx(20, rel=0.04)
    with pytest.raises(w2s.SettingError) as raised:
        w2s.calibrate_noise(stack, axes="TCYX")
    assert "channel" in raised.value.parameters


@pytest.mark.parametrize(
    "stack",
    [np.ones((32, 32)), np.ones((1, 32, 32)), np.ones((5, 6, 6)), np.full((5, 32, 32), np.nan)],
)
def test_too_few_or_invalid_frames_are_refused(stack):
    with pytest.raises(w2s.InputError):
        w2s.calibrate_noise(stack)


def test_calibrate_command_reports_the_gain(tmp_path, run_command):
    path = tmp_path / "still.tif"
    tifffile.imwrite(path, simulate_stack(10).round().astype(np.uint16))
    (channel,) = json.loads(run_command("calibrate", path, "--json").out)["channels"]
    assert channel["gain"] == pytest.approx(GAIN, rel=0.03)
    assert f"--gain {channel['gain']:.5g}" in run_command("calibrate", path).out
