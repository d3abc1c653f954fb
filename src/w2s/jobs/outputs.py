"""Builds a job's lazy outputs from the methods of an image's channels."""

from collections.abc import Sequence
from itertools import product

from w2s.core.image import Image, PixelArray
from w2s.execution.dask_arrays import build_dask_outputs, is_dask_array
from w2s.execution.executor import BlockExecutor
from w2s.execution_context import ExecutionContext
from w2s.jobs.measurement import ChannelMeasurement
from w2s.method import RESULT, Method
from w2s.methods.pipeline import UNMEASURED_STATISTICS


def build_outputs(
    image: Image,
    router: Method,
    measurements: Sequence[ChannelMeasurement],
    context: ExecutionContext,
    tile: int | None,
    names: tuple[str, ...] = (RESULT,),
) -> dict[str, PixelArray]:
    """Return an array for each of `names`: a Dask array if `image` has one, and else a lazy one."""
    channels, samples = (range(image.sizes.get(axis, 1)) for axis in "CS")
    statistics = dict.fromkeys(product(channels, samples), UNMEASURED_STATISTICS)
    statistics |= {measurement.index: measurement.statistics for measurement in measurements}
    executor = BlockExecutor(image.data.shape, image.axes, router, statistics, context, names)
    if is_dask_array(image.data):
        arrays = build_dask_outputs(executor, image.data, tile)
    else:
        arrays = [*executor.build_lazy_outputs(image.data, tile)]
    return dict(zip(names, arrays, strict=True))
