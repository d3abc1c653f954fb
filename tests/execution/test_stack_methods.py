"""A "ZYX" and a "TYX" method equal their untiled results through files, Dask and a batch."""

from dataclasses import dataclass, field

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import w2s
from w2s.batch.runner import Batch
from w2s.execution.workers import start_workers
from w2s.execution_context import ExecutionContext, MemoryBudget
from w2s.jobs.restoration import RestorationJob
from w2s.method import MethodSpec

AXES = "TZCYX"
SHAPE = (9, 11, 2, 21, 26)
PIXELS = np.random.default_rng(0).uniform(100, 200, SHAPE).astype(np.float32)
# Blocks get the minimum length along Z and T.
SMALL_CONTEXT = ExecutionContext(
    memory_budget=MemoryBudget(batch_pixel_count=1, stack_pixel_count=1)
)


@dataclass(frozen=True)
class VolumeFilter:
    """A 3D box filter at 2x, whose result depends on the alignment along Z."""

    block_shapes: list = field(default_factory=list)
    spec = MethodSpec(
        "ZYX",
        scale={"Y": 2, "X": 2},
        halo={"Z": 1, "Y": 3, "X": 2},
        alignment={"Z": 2, "Y": 4},
    )
    provenance = property(lambda self: {"method": "volume filter"})

    def filter_stack(self, volume):
        smoothed = ndimage.uniform_filter(volume.astype(float), (3, 7, 5))
        smoothed[1::2] += 10
        return {"result": np.float32(smoothed).repeat(2, 1).repeat(2, 2)}

    def process_block(self, block, statistics, context):
        self.block_shapes.append(block.pixels.shape)
        return self.filter_stack(block.pixels)


@dataclass(frozen=True)
class SeriesFilter:
    """A temporal box filter with two outputs, which returns only the requested region."""

    block_shapes: list = field(default_factory=list)
    spec = MethodSpec("TYX", halo={"T": 2, "X": 1}, outputs=("result", "uncertainty"))
    provenance = property(lambda self: {"method": "series filter"})

    def filter_stack(self, series):
        mean = np.float32(ndimage.uniform_filter(series.astype(float), (5, 1, 3)))
        return {"result": mean, "uncertainty": np.abs(series - mean)}

    def process_block(self, block, statistics, context):
        self.block_shapes.append(block.pixels.shape)
        outputs = self.filter_stack(block.pixels)
        return {name: outputs[name][block.requested] for name in block.outputs}


for_each_method = pytest.mark.parametrize("method_class", [VolumeFilter, SeriesFilter])


def select_pixels(method):
    """Shorten the one of T and Z that is not a core axis of `method`."""
    return PIXELS[:2] if method.spec.stack_axis == "Z" else PIXELS[:, :2]


def compute_untiled(method, pixels):
    """Apply `method` to each whole stack of `pixels` (T, Z, C, Y, X), without the executor."""
    dimension = AXES.index(method.spec.stack_axis)
    stacks = np.moveaxis(pixels, dimension, 2)
    outputs = [[method.filter_stack(stack) for stack in channels] for channels in stacks]
    return [
        np.moveaxis(np.array([[stack[name] for stack in row] for row in outputs]), 2, dimension)
        for name in method.spec.outputs
    ]


def create_job(method, tile=16, **options):
    uncertainty = len(method.spec.outputs) > 1
    return RestorationJob(
        "toy", method, tile=tile, uncertainty=uncertainty, context=SMALL_CONTEXT, **options
    )


def assert_equals_untiled(arrays, method):
    """Also check that the method's blocks were split along its first and last core axes."""
    for array, expected in zip(arrays, compute_untiled(method, select_pixels(method)), strict=True):
        np.testing.assert_allclose(np.asarray(array), expected, atol=1e-3)
    plane_count, _, width = np.max(method.block_shapes, axis=0)
    assert plane_count < SHAPE[AXES.index(method.spec.stack_axis)]
    assert width < SHAPE[-1]


@for_each_method
@pytest.mark.parametrize("suffix", [".ome.tif", ".ome.zarr"])
def test_streamed_file_equals_untiled_result(method_class, suffix, tmp_path):
    method = method_class()
    w2s.write(tmp_path / f"input{suffix}", w2s.Image(select_pixels(method), AXES))
    arrays = []
    for index, image in enumerate(create_job(method)(w2s.read(tmp_path / f"input{suffix}")).images):
        w2s.write(tmp_path / f"{index}{suffix}", image)
        arrays.append(read_pixels(tmp_path / f"{index}{suffix}"))
    assert_equals_untiled(arrays, method)


def read_pixels(path):
    image = w2s.read(path)
    return np.asarray(image.data).transpose([image.axes.index(axis) for axis in AXES])


@for_each_method
@pytest.mark.parametrize("chunks", [(3, 3, 2, 10, 15), (4, 5, 1, -1, -1), (1, 1, 2, -1, -1)])
def test_dask_result_equals_untiled_result(method_class, chunks):
    method = method_class()
    images = create_job(method)(
        w2s.Image(da.from_array(select_pixels(method), chunks), AXES)
    ).images
    assert all(isinstance(image.data, da.Array) for image in images)
    assert_equals_untiled([image.data.compute(scheduler="sync") for image in images], method)


@for_each_method
def test_batch_result_equals_untiled_result(method_class, tmp_path):
    method = method_class()
    inputs = [tmp_path / "a.ome.tif", tmp_path / "b.ome.zarr"]
    for path in inputs:
        w2s.write(path, w2s.Image(select_pixels(method), AXES))
    directories = [tmp_path / name for name in method.spec.outputs]
    with start_workers() as workers:
        outcomes = list(Batch(create_job(method), inputs, directories).run(workers))
    assert [outcome.status for outcome in outcomes] == ["done", "done"]
    for outcome in outcomes:
        assert_equals_untiled(map(read_pixels, outcome.outputs), method)


@for_each_method
@settings(max_examples=4)
@given(st.permutations(range(5)))
def test_result_is_independent_of_axis_order(method_class, order):
    method, pixels = method_class(), select_pixels(method_class)[..., :9, :10]
    image = w2s.Image(pixels.transpose(order), "".join(AXES[index] for index in order))
    result = create_job(method)(image).images[0].data
    expected = compute_untiled(method, pixels)[0].transpose(order)
    np.testing.assert_allclose(result, expected, atol=1e-3)


@for_each_method
def test_missing_core_axis_is_treated_as_length_one(method_class):
    method, plane = method_class(), PIXELS[0, 0, 0]
    result = create_job(method)(w2s.Image(plane, "YX")).images[0].data
    np.testing.assert_allclose(result, method.filter_stack(plane[None])["result"][0], atol=1e-3)


@for_each_method
def test_wrappers_apply_to_a_stack_method(method_class):
    method, pixels = method_class(), select_pixels(method_class).copy()
    pixels[1, 1, 1, 17, 20] = np.nan
    result = np.asarray(create_job(method, channels=[1])(w2s.Image(pixels, AXES)).images[0].data)
    scale = method.spec.lateral_scale
    expected_mask = np.isnan(pixels).repeat(scale, -2).repeat(scale, -1)
    np.testing.assert_array_equal(np.isnan(result), expected_mask)
    means = [array[:, :, 0].mean(axis=(2, 3)) for array in (result, pixels)]
    np.testing.assert_allclose(*means, rtol=1e-3)


@for_each_method
def test_neighbours_is_rejected_for_a_stack_method(method_class):
    with pytest.raises(w2s.SettingError) as error:
        create_job(method_class(), neighbours=True)
    assert error.value.parameters == ("neighbours",)
