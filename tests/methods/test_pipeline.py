"""The composed wrappers give the same outputs in tiles as on the whole image."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import ndimage

from w2s import NoiseModel
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution.executor import BlockExecutor
from w2s.execution_context import ExecutionContext, MemoryBudget
from w2s.method import MethodSpec
from w2s.methods.pipeline import build_pipeline

STATISTICS = {(0, 0): ChannelStatistics(NoiseModel(0, 4), background=100, peak=110)}


@dataclass(frozen=True)
class BoxFilter:
    spec = MethodSpec.for_planes(halo=2, outputs=("result", "uncertainty"))

    def process_block(self, block, statistics, context):
        result = np.float32(ndimage.uniform_filter(block.pixels.astype(float), (1, 5, 5)))
        return {"result": result, "uncertainty": np.abs(result - block.pixels)}


def compute_outputs(pipeline, pixels, tile=None):
    budget = MemoryBudget(batch_pixel_count=1, stack_pixel_count=1) if tile else MemoryBudget()
    context = ExecutionContext(memory_budget=budget)
    executor = BlockExecutor(
        pixels.shape, "TYX", pipeline, STATISTICS, context, pipeline.spec.outputs
    )
    return np.array(executor.build_lazy_outputs(pixels, tile))


@pytest.mark.parametrize("fusion_axis", [None, "T"])
@pytest.mark.parametrize("interpolation_scale", [1, 2])
def test_tiles_equal_the_whole_and_the_fixed_pattern_is_removed(fusion_axis, interpolation_scale):
    rng = np.random.default_rng(0)
    pixels = np.float32(rng.normal(105, 2, (5, 16, 900)).round())
    pixels[4, 8, 700], pixels[3, 5, 610] = 5000, np.nan
    pattern = np.float32(rng.integers(-20, 20, pixels.shape[1:]))
    options = {"fusion_axis": fusion_axis, "interpolation_scale": interpolation_scale}
    expected = compute_outputs(build_pipeline(BoxFilter(), **options), pixels)
    pipeline = build_pipeline(BoxFilter(), fixed_pattern=pattern, **options)
    actual = compute_outputs(pipeline, pixels + pattern, tile=304)
    np.testing.assert_allclose(actual, expected, atol=1e-2)
    assert np.nanmin(actual[1]) >= 0
