import numpy as np
import pytest

from w2s import Camera, SettingError
from w2s.simulation.camera import CAMERA_PRESETS

DARK_FRAME = np.zeros((300, 300), np.float32)


@pytest.mark.parametrize("name", CAMERA_PRESETS)
@pytest.mark.parametrize("frames", [1, 4])
def test_counts_follow_the_cameras_noise_model(name, frames):
    camera = CAMERA_PRESETS[name]
    counts = camera.simulate_exposure(DARK_FRAME + 20, np.random.default_rng(0), frames)
    mean = camera.offset + 20 * camera.gain
    assert counts.mean() == pytest.approx(mean, rel=0.005)
    expected = camera.noise.gain * mean + camera.noise.variance
    assert counts.var() == pytest.approx(expected / frames, rel=0.03)


def test_counts_are_integers_and_clipped():
    counts = Camera(offset=0, bits=8).simulate_exposure(
        DARK_FRAME + np.arange(300), np.random.default_rng(0)
    )
    assert (counts.min(), counts.max()) == (0, 255)
    np.testing.assert_array_equal(counts, counts.round())


def test_column_offsets_are_fixed_and_row_offsets_vary():
    first, second = Camera(stripes=5).simulate_exposure(
        np.stack([DARK_FRAME, DARK_FRAME]), np.random.default_rng(0)
    )
    assert first.mean(axis=0).std() == pytest.approx(5, rel=0.15)
    assert (first - second).mean(axis=0).std() < 0.5
    assert (first - second).mean(axis=1).std() == pytest.approx(5 * 2**0.5, rel=0.15)


@pytest.mark.parametrize(
    ("name", "value"),
    [("gain", 0), ("offset", -1), ("bits", 25), ("excess_noise", 0.5), ("hot_pixels", 2)],
)
def test_invalid_camera_parameter_is_rejected(name, value):
    with pytest.raises(SettingError) as raised:
        Camera(**{name: value})
    assert raised.value.parameters == (name,)


def test_hot_pixels_are_the_same_in_every_frame():
    camera = Camera(read_noise=0, hot_pixels=0.01)
    first, second = (
        camera.simulate_exposure(DARK_FRAME, np.random.default_rng(seed)) for seed in (0, 1)
    )
    assert (first > 100).mean() == pytest.approx(0.01, rel=0.1)
    np.testing.assert_array_equal(first, second)
