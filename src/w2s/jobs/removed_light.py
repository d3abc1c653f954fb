"""Measures the fraction of a channel's light that haze removal subtracts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import ComputedArray, Region
from w2s.core.image import Image, PixelArray, get_stack_sizes, read_plane
from w2s.core.resampling import bin_pixels
from w2s.estimation.block_statistics import NO_DATA_THRESHOLD
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.sampling import subtract_fixed_pattern
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.jobs.measurement import ChannelMeasurement
from w2s.jobs.single_plane import process_plane
from w2s.method import Method
from w2s.methods.padding import find_padding

# The summed signal must exceed this many standard errors for a fraction of it to be defined.
_MIN_SIGNAL_Z_SCORE = 5.0
# A channel up to this many times its sample is computed whole, and its result is kept.
_MAX_SAMPLE_MULTIPLE = 3
_MAX_PRECOMPUTED_PIXEL_COUNT = 32 * 1024 * 1024  # of all outputs and channels

type PlanePairs = Iterator[tuple[Float32Array, Float32Array]]
"""Planes or crops (Y, X) of an input, each with its result."""


@dataclass(frozen=True, eq=False)
class _PrecomputedRegions:
    """Copies regions from `layers`. A pickled copy has none, and computes them instead."""

    compute_region: Callable[[Region], Float32Array]
    layers: Float32Array | None = field(default=None, repr=False)

    def __call__(self, region: Region) -> Float32Array:
        return (
            self.compute_region(region) if self.layers is None else self.layers[:, *region].copy()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.compute_region,)


def precompute_small_outputs(
    outputs: list[PixelArray], image: Image, sample: list[Float32Array]
) -> list[PixelArray]:
    """Compute the lazy `outputs` of `image` now, if a pass over `sample` would cost nearly as much.

    Returns lazy arrays that read the kept pixels, or an empty list if `outputs` are large or Dask.
    """
    layers = [output for output in outputs if isinstance(output, ComputedArray)]
    if (
        not layers
        or count_channel_pixels(image) > _MAX_SAMPLE_MULTIPLE * sum(crop.size for crop in sample)
        or len(layers) * layers[0].size > _MAX_PRECOMPUTED_PIXEL_COUNT
    ):
        return []
    pixels = np.empty((len(layers), *layers[0].shape), np.float32)
    for region in layers[0].iterate_regions():
        pixels[:, *region] = layers[0].compute_region(region)
    regions = _PrecomputedRegions(layers[0].compute_region, pixels)
    return [replace(layer, compute_region=regions) for layer in layers]


def count_channel_pixels(image: Image) -> int:
    return prod(size for axis, size in image.sizes.items() if axis not in "CS")


def iterate_result_planes(
    image: Image, result: PixelArray, measurement: ChannelMeasurement
) -> PlanePairs:
    """Pair each plane of the measured channel with its plane in `result`."""
    stack, result_image = get_stack_sizes(image), Image(result, image.axes)
    for stack_index in np.ndindex(*stack.values()):
        index = dict(zip([*stack, "C", "S"], [*stack_index, *measurement.index], strict=True))
        plane = read_plane(image, index)
        if measurement.fixed_pattern is not None:
            plane = subtract_fixed_pattern(plane, measurement.fixed_pattern)
        yield plane, read_plane(result_image, index)


def process_sample(
    method: Method,
    sample: Iterable[Float32Array],
    statistics: ChannelStatistics,
    context: ExecutionContext = DEFAULT_CONTEXT,
) -> PlanePairs:
    """Pair each crop of `sample` with the result of `method`."""
    for crop in sample:
        masked_crop = np.where(np.abs(crop) < NO_DATA_THRESHOLD, crop, np.float32(np.nan))
        yield crop, process_plane(method, masked_crop, statistics, context)


def measure_removed_fraction(pairs: PlanePairs, statistics: ChannelStatistics) -> float | None:
    """Compare the sums above the background, without non-finite pixels and padding.

    Returns 1 - result / input, clipped to [0, 1], or None if the input has no significant signal.
    """
    input_sum = removed_sum = 0.0
    pixel_count = 0
    for plane, result in pairs:
        with np.errstate(over="ignore", invalid="ignore"):
            binned = bin_pixels(result, len(result) // len(plane))
        is_valid = (np.abs(plane) < NO_DATA_THRESHOLD) & np.isfinite(binned)
        is_valid &= ~find_padding(plane[None], statistics)[0]
        values = plane[is_valid]
        input_sum += float(np.sum(values - statistics.background, dtype=float))
        removed_sum += float(np.sum(values - binned[is_valid], dtype=float))
        pixel_count += values.size
    noise_std = statistics.noise.compute_variance(statistics.background) ** 0.5
    if input_sum <= _MIN_SIGNAL_Z_SCORE * noise_std * pixel_count**0.5:
        return None
    return min(max(removed_sum / input_sum, 0.0), 1.0)


def describe_removed_fraction(fraction: float | None, *, is_sampled: bool) -> str:
    """The message for one channel. `is_sampled` means that only some of its pixels were used."""
    if fraction is None:
        return "There is too little signal above the background to measure the light removed."
    basis = ", measured on a sample of the channel" if is_sampled else ""
    return (
        f"Haze removal subtracted {fraction:.0%} of the light above the background{basis}. "
        "Use `keep_haze=True` to measure intensities."
    )
