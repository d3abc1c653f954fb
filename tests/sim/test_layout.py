import numpy as np
import pytest

import w2s
from w2s.sim.layout import reorder_frames
from w2s.sim.search import PatternNotFoundError


@pytest.mark.parametrize(("angles", "phases", "beams"), [(2, 4, 2), (3, 3, 2), (3, 5, 3)])
def test_both_frame_orders_reconstruct_and_a_wrong_one_is_diagnosed(
    acquire, beads, angles, phases, beams
):
    raw = acquire(beads((97, 130)), angles=angles, phases=phases, beams=beams)
    stacks = {"ap": raw.frames, "pa": reorder_frames(raw.image, angles, phases, "pza").data}
    counts = {"angles": angles, "phases": phases}
    first, second = (
        w2s.reconstruct_sim(stack, frame_order=order, **counts) for order, stack in stacks.items()
    )
    assert first.image.shape == (194, 260)
    assert raw.measure_vector_error(first) < 0.001
    assert np.array_equal(first.image, second.image)
    for (actual, frames), declared in zip(stacks.items(), ("pa", "ap"), strict=True):
        with pytest.raises(PatternNotFoundError, match=f"`frame_order='{actual}'`") as raised:
            w2s.reconstruct_sim(frames, frame_order=declared, **counts)
        assert raised.value.parameters == ("frame_order",)


def test_frame_order_of_a_volume_is_diagnosed(acquire, beads):
    raw = acquire(np.array([beads(seed=seed) for seed in range(3)]), beams=3, phases=5)
    with pytest.raises(PatternNotFoundError, match="`frame_order='zap'`"):
        w2s.reconstruct_sim(reorder_frames(raw.image, 3, 5, "zap"))


def test_wrong_frame_counts_are_diagnosed(acquire):
    with pytest.raises(PatternNotFoundError, match=r"`angles=5`.*`phases=3`"):
        w2s.reconstruct_sim(acquire(angles=5, phases=3).frames)


def test_missing_frame_is_rejected():
    with pytest.raises(w2s.InputError, match=r"14.*15") as raised:
        w2s.reconstruct_sim(np.zeros((14, 96, 96)), angles=3, phases=5)
    assert raised.value.parameters == ("angles", "phases")


@pytest.mark.parametrize(
    ("frames", "offending_value"),
    [
        (np.zeros((9, 8, 8)), "8 x 8"),
        (np.zeros((0, 64, 64)), "0, 64, 64"),
        (np.zeros((9, 64, 64), complex), "complex128"),
    ],
)
def test_invalid_shape_or_dtype_is_rejected(frames, offending_value):
    with pytest.raises(w2s.InputError, match=offending_value):
        w2s.reconstruct_sim(frames)


def test_mosaic_equals_stacked_frames(acquire):
    raw = acquire(beams=3, phases=5)
    mosaic = raw.frames.reshape(3, 5, 96, 96).swapaxes(1, 2).reshape(3 * 96, 5 * 96)
    assert np.array_equal(reorder_frames(raw.image, 3, 5, "mosaic").data[0], mosaic)
    assert np.array_equal(w2s.reconstruct_sim(mosaic).image, w2s.reconstruct_sim(raw.frames).image)


@pytest.mark.parametrize(
    ("axes", "arrange"),
    [
        (None, lambda frames: frames.reshape(3, 3, 96, 96)),
        ("PAYX", lambda frames: frames.reshape(3, 3, 96, 96).swapaxes(0, 1)),
        ("YXZ", lambda frames: np.moveaxis(frames, 0, -1)),
        ("TYX", lambda frames: frames.astype(">u2")),
        ("CYX", lambda frames: frames),
    ],
)
def test_frames_are_found_along_any_axes(raw, result, axes, arrange):
    assert np.array_equal(w2s.reconstruct_sim(arrange(raw.frames), axes=axes).image, result.image)


def test_a_flat_time_series_has_time_slowest(raw, result):
    series = w2s.Image(np.concatenate([raw.frames] * 2), "TYX", frame_interval_s=0.1)
    image = w2s.reconstruct_sim(series).image
    assert (image.axes, image.frame_interval_s) == ("TYX", pytest.approx(0.9))
    assert np.array_equal(image.data[1], result.image)


def test_each_channel_has_its_own_pattern(acquire, raw):
    red = acquire(optics=w2s.Optics(wavelength_nm=670))
    data = np.stack([raw.frames, red.frames, raw.frames * 0 + 7], axis=1)
    image = w2s.Image(data, "ZCYX", channel_names=("a", "b", "dic"), transmitted=(0, 0, 1))
    with pytest.warns(UserWarning, match="`channels`"):
        result = w2s.reconstruct_sim(image)
    assert (result.image.axes, result.image.channel_names) == ("CYX", ("a", "b", "dic"))
    assert raw.measure_vector_error(result.patterns[0]) < 0.001
    assert red.measure_vector_error(result.patterns[1]) < 0.001
    assert result.image.data[2] == pytest.approx(7)
    with pytest.raises(PatternNotFoundError, match=r"^\w+ 2:"):
        w2s.reconstruct_sim(image, channels=["dic"])
