import numpy as np
import pytest

from w2s import Image
from w2s.estimation.sampling import sample_channel


@pytest.mark.parametrize(
    ("stack", "bright"),
    [((7,), (1,)), ((41,), (20,)), ((500,), (250,)), ((500,), (249,)), ((6, 31), (3, 15))],
)
def test_sample_contains_the_only_plane_with_signal(stack, bright):
    data = np.full((*stack, 16, 16), 100, np.uint8)
    data[bright][4:8, 4:8] = 200
    sample = sample_channel(Image(data, "TZYX"[-data.ndim :]))
    assert max(crop.max() for crop in sample) == 200


def test_sample_contains_the_corners_of_a_frame():
    data = np.zeros((3, 2048, 2048), np.uint8)
    data[1, -6:, :6] = 9
    assert max(crop.max() for crop in sample_channel(Image(data, "ZYX"))) == 9


def test_the_sample_does_not_depend_on_the_order_of_axes():
    data = np.random.default_rng(0).random((9, 12, 2, 20, 600), np.float32)
    expected = sample_channel(Image(data, "TZCYX"), (1, 0))
    transposed = sample_channel(Image(data.transpose(4, 1, 3, 2, 0), "XZYCT"), (1, 0))
    for expected_crop, crop in zip(expected, transposed, strict=True):
        np.testing.assert_array_equal(expected_crop, crop)


class CountingArray:
    dtype = np.dtype(np.uint8)

    def __init__(self, shape):
        self.shape, self.pixels_read = shape, 0

    def __getitem__(self, key):
        pixels = np.broadcast_to(np.uint8(1), self.shape)[key]
        self.pixels_read += pixels.size
        return pixels


@pytest.mark.parametrize("shape", [(1, 20_000, 20_000), (10**6, 2048, 2048), (10**6, 64, 64)])
def test_reading_is_bounded(shape):
    data = CountingArray(shape)
    sample = sample_channel(Image(data, "TYX"))
    assert 0 < data.pixels_read < 9e6
    assert sum(crop.size for crop in sample) < 2e6
