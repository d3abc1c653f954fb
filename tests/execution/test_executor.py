"""Tiling, axis order and non-finite pixels, with a "YX" method whose result is known exactly."""

from dataclasses import dataclass, field

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from w2s import Image, NoiseModel
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution.executor import BlockExecutor
from w2s.execution_context import ExecutionContext, MemoryBudget
from w2s.jobs.restoration import RestorationJob
from w2s.method import MethodSpec

STATISTICS = {(0, 0): ChannelStatistics(NoiseModel(0, 1), background=0, peak=1)}


@dataclass(frozen=True)
class BoxFilter:
    """Its result depends on its whole halo, on its alignment and on the statistics."""

    block_shapes: list = field(default_factory=list)
    spec = MethodSpec.for_planes(scale=2, halo=20, alignment=4)
    provenance = property(lambda self: {"method": "box"})

    def process_block(self, block, statistics, context):
        assert np.isfinite(block.pixels).all()
        self.block_shapes.append(block.pixels.shape)
        smoothed = ndimage.uniform_filter(block.pixels.astype(float), (1, 41, 41))
        y, x = np.indices(block.pixels.shape[1:]) % 4
        result = np.float32(smoothed + y + 10 * x + statistics.peak)
        return {"result": result.repeat(2, 1).repeat(2, 2)}


@dataclass(frozen=True)
class Identity:
    spec: MethodSpec
    provenance = property(lambda self: {"method": "identity"})

    def process_block(self, block, statistics, context):
        return {"result": block.pixels}


def run_job(data, axes, method=None, **options):
    job = RestorationJob("test", method or BoxFilter(), **options)
    return job(Image(data, axes)).images[0].data


def generate_noise(shape):
    return np.random.default_rng(0).normal(100, 20, shape).astype(np.float32)


@given(st.integers(1, 120), st.integers(1, 120), st.integers(12, 150))
def test_tiled_result_equals_untiled_result(height, width, tile):
    data = generate_noise((2, height, width))
    expected = np.asarray(run_job(data, "CYX", channels=[1]))
    np.testing.assert_allclose(run_job(data, "CYX", channels=[1], tile=tile), expected, atol=1e-3)


@given(st.permutations(range(5)))
def test_result_is_independent_of_axis_order(order):
    data = generate_noise((3, 2, 9, 11, 3)) * np.float32([1, 10, 100])
    axes = "".join("TCYXS"[index] for index in order)
    expected = np.asarray(run_job(data, "TCYXS")).transpose(order)
    np.testing.assert_array_equal(run_job(data.transpose(order), axes), expected)


@pytest.mark.parametrize("chunks", [(1, 50, 70, 1), (2, 13, 31, 2), -1])
def test_dask_input_gives_an_equal_dask_result(chunks):
    data = generate_noise((3, 50, 70, 2)) * np.float32([1, 10])
    result = run_job(da.from_array(data, chunks=chunks), "TYXC", tile=32)
    assert isinstance(result, da.Array)
    np.testing.assert_allclose(result.compute(), run_job(data, "TYXC"), atol=1e-3)


def test_small_planes_are_batched():
    method = BoxFilter()
    np.asarray(run_job(generate_noise((100, 32, 32)), "TYX", method))
    assert method.block_shapes == [(100, 32, 32)]


@pytest.mark.parametrize(("window_side", "tile_count"), [(2048, 3), (1000, 6)])
def test_memory_budget_bounds_the_window(window_side, tile_count):
    method = BoxFilter()
    context = ExecutionContext(memory_budget=MemoryBudget(window_pixel_count=window_side**2))
    np.asarray(run_job(generate_noise((8, 5000)), "YX", method, context=context))
    assert len(method.block_shapes) == tile_count
    assert max(shape[2] for shape in method.block_shapes) <= window_side


def test_nonfinite_pixels_are_filled_from_their_neighbourhood():
    data = np.full((60, 200), 100, np.float32)
    data[:, 100:] = 1000
    expected = np.asarray(run_job(data, "YX"))
    expected[60:66, 300:306] = np.nan
    data[30:33, 150:153] = np.nan
    np.testing.assert_allclose(run_job(data, "YX", tile=16), expected, atol=1e-3)


def test_executor_does_not_copy_a_single_block():
    data = generate_noise((3, 40, 50))
    executor = BlockExecutor(data.shape, "TYX", Identity(MethodSpec.for_planes(halo=4)), STATISTICS)
    (array,) = executor.build_lazy_outputs(data)
    region = np.s_[0:3, 10:20, 10:30]
    result = array.select_layer(array.compute_region(region))
    np.testing.assert_array_equal(result, data[region])
    assert np.shares_memory(result, data)


def test_output_that_contradicts_the_spec_is_rejected():
    data = generate_noise((5, 7))
    executor = BlockExecutor(data.shape, "YX", Identity(MethodSpec.for_planes(scale=2)), STATISTICS)
    with pytest.raises(ValueError, match=r"\(1, 10, 14\)"):
        np.asarray(executor.build_lazy_outputs(data)[0])
