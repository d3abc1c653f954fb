"""Per-plane statistics and defect corrections are independent of tiles, axis order and Dask."""

from dataclasses import dataclass, field

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from w2s import Image, NoiseModel
from w2s.estimation.channel_statistics import measure_channel
from w2s.estimation.plane_statistics import PlaneEstimator
from w2s.jobs.restoration import RestorationJob
from w2s.method import MethodSpec


@dataclass(frozen=True)
class BoxFilter:
    """Its result depends on every pixel of its halo and on the noise model."""

    spec = MethodSpec.for_planes(halo=8, alignment=4)
    provenance: dict = field(default_factory=lambda: {"method": "box"})

    def process_block(self, block, statistics, context):
        smooth = ndimage.uniform_filter(block.pixels.astype(float), (1, 17, 17))
        return {"result": np.float32(smooth + statistics.noise.gain + statistics.background)}


class CountingArray:
    def __init__(self, array):
        self.array, self.shape, self.dtype, self.pixel_count = array, array.shape, array.dtype, 0

    def __getitem__(self, key):
        self.pixel_count += self.array[key].size
        return self.array[key]


def run_filter(data, axes="TYX", **options):
    return RestorationJob("test", BoxFilter(), **options)(Image(data, axes)).images[0].data


@pytest.fixture(scope="module")
def make_stack(simulate_frames, make_filaments):
    def make(width, seed=0):
        rng = np.random.default_rng(seed)
        stack = np.float32(simulate_frames(make_filaments((4, 40, width), seed=seed) + 5))
        stack[1] *= 100
        stack.flat[rng.choice(stack.size, 40)] *= rng.uniform(5, 500, 40)
        stack.flat[rng.choice(stack.size, 5)] = np.nan
        y, x = np.indices(stack.shape[1:])
        stack[2][np.sin((x + y) / rng.uniform(10, 60)) > 0.2] = 0
        return stack

    return make


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(20, 150))
def test_tiles_equal_the_whole(make_stack, seed, tile):
    stack = make_stack(500, seed)
    np.testing.assert_allclose(run_filter(stack, tile=tile), run_filter(stack), rtol=1e-5)


@pytest.mark.parametrize(("width", "neighbours"), [(2200, False), (800, True)])
def test_dask_tiles_equal_the_whole_in_any_axis_order(make_stack, width, neighbours):
    stack = make_stack(width)
    expected = np.asarray(run_filter(stack, neighbours=neighbours))
    channels = np.stack([stack, stack], axis=-1).transpose(2, 0, 3, 1)
    source = da.from_array(channels, chunks=(500, 1, 1, 25))
    result = run_filter(source, "XTCY", tile=400, neighbours=neighbours).compute()
    np.testing.assert_allclose(result[:, :, 1].transpose(1, 2, 0), expected, rtol=1e-4)


def test_a_tile_of_a_huge_plane_reads_one_bounded_sample():
    source = CountingArray(np.broadcast_to(np.uint8(9), (3, 20_000, 20_000)))
    result = run_filter(source)
    source.pixel_count = 0
    for start in (0, 5000, 10_000):
        assert result[1, start, start] == 18
    assert source.pixel_count < 5e6


@pytest.mark.parametrize("size", [8, 24, 128])
def test_planes_of_a_bleaching_series_share_their_statistics(size, simulate_frames, make_filaments):
    doses = np.geomspace(1, 0.1, 20)[:, None, None]
    planes = np.float32(simulate_frames(doses * (make_filaments((size, size)) + 10)))
    channel = measure_channel(planes)
    assert PlaneEstimator().measure_planes(planes, channel) == [channel] * 20


def test_the_users_settings_apply_to_an_atypical_plane(simulate_frames, make_filaments):
    planes = np.float32(simulate_frames(np.stack([np.zeros((64, 64)), make_filaments() + 20])))
    noise = NoiseModel(3, -200)
    channel = measure_channel(planes[:1], noise=noise, offset=90)
    _, measured = PlaneEstimator(noise, offset=90).measure_planes(planes, channel)
    assert (measured.noise, measured.background) == (noise, 90)
    assert measured.peak > 300
