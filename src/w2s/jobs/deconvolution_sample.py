"""Samples of a deconvolution for its report: sections through the stack, and the convergence."""

from dataclasses import dataclass, replace

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import get_full_region
from w2s.core.image import Image, get_stack_sizes, read_plane, select_evenly_spaced_indices
from w2s.core.resampling import bin_whole_blocks
from w2s.execution_context import ExecutionContext
from w2s.jobs.deconvolution import ChannelPlan
from w2s.method import Block
from w2s.methods.defects import correct_defects

_MAX_VIEW_SIDE_PX, _MAX_VIEW_DEPTH = 512, 128
_CONVERGENCE_SIDE_PX, _CONVERGENCE_DEPTH = 96, 48
_SEARCHED_PLANE_COUNT = 7
_SEARCH_BINNING = 4


@dataclass(frozen=True, eq=False)
class ChannelSample:
    """The part of a channel around its brightest structure, at the first time point.

    Attributes
    ----------
    before, after
        The input and the result (Z, Y, X).
    origin, centre
        The crop's first voxel in the input, and the brightest structure's within the crop.
    misfits
        By binning, the reduced chi-square before each iteration, on a smaller crop.
    """

    before: Float32Array
    after: Float32Array
    origin: tuple[int, ...]
    centre: tuple[int, ...]
    misfits: dict[int, list[float]]


def sample_deconvolution(
    image: Image, result: Image, plan: ChannelPlan, context: ExecutionContext
) -> ChannelSample:
    index, sizes, scale = plan.measurement.index, image.sizes, plan.method.scale
    channel = dict(zip("CS", index, strict=True))
    shape = (get_stack_sizes(image).get("Z", 1), sizes["Y"], sizes["X"])
    brightest = _find_brightest_voxel(image, channel)
    limits = _MAX_VIEW_DEPTH, _MAX_VIEW_SIDE_PX, _MAX_VIEW_SIDE_PX
    region = tuple(map(_centre_span, brightest, limits, shape, strict=True))

    def read_crop(source: Image, factor: int) -> Float32Array:
        rows, columns = (slice(factor * span.start, factor * span.stop) for span in region[1:])
        planes = range(region[0].start, region[0].stop)
        return np.stack(
            [read_plane(source, {**channel, "Z": z, "Y": rows, "X": columns}) for z in planes]
        )

    before, origin = read_crop(image, 1), tuple(span.start for span in region)
    centre = tuple(position - start for position, start in zip(brightest, origin, strict=True))
    misfits = _measure_convergence(before, centre, plan, context)
    return ChannelSample(before, read_crop(result, scale), origin, centre, misfits)


def _centre_span(centre: int, max_length: int, size: int) -> slice:
    start = max(min(centre - max_length // 2, size - max_length), 0)
    return slice(start, min(start + max_length, size))


def _find_brightest_voxel(image: Image, channel: dict[str, int]) -> tuple[int, ...]:
    """Search some planes, away from the first and the last. Binning suppresses hot pixels."""
    depth, candidates = image.sizes.get("Z", 1), []
    binning = min(_SEARCH_BINNING, image.sizes["Y"], image.sizes["X"])
    for z in select_evenly_spaced_indices(depth, _SEARCHED_PLANE_COUNT + 2)[1:-1] or [0]:
        binned = np.nan_to_num(bin_whole_blocks(read_plane(image, {**channel, "Z": z}), binning))
        row, column = (
            binning * int(i) + binning // 2 for i in np.unravel_index(binned.argmax(), binned.shape)
        )
        candidates.append((float(binned.max()), z, row, column))
    return max(candidates)[1:]


def _measure_convergence(
    stack: Float32Array, centre: tuple[int, ...], plan: ChannelPlan, context: ExecutionContext
) -> dict[int, list[float]]:
    method, statistics = plan.method, plan.measurement.statistics
    depth = _CONVERGENCE_DEPTH if method.spec.stack_axis else 1
    limits = depth, _CONVERGENCE_SIDE_PX, _CONVERGENCE_SIDE_PX
    crop = stack[tuple(map(_centre_span, centre, limits, stack.shape, strict=True))]
    corrected = correct_defects(crop, [statistics] * len(crop))
    block = Block(corrected.planes, get_full_region(crop.shape), is_missing=corrected.is_missing)
    misfits = replace(method, scale=1).deconvolve_block(block, statistics, context)[1]
    settings = method.settings
    # The misfit divides by the intensity plus the pedestal, to which the variance is proportional.
    peak_variance = statistics.noise.compute_variance(settings.offset + settings.unit)
    factor = settings.unit**2 * (1 + settings.pedestal) / (peak_variance or 1)
    return {binning: [factor * value for value in values] for binning, values in misfits.items()}
