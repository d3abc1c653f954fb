"""Raises a plane's SNR with the adjacent planes, where they show the same structure.

The method runs on each plane's average with its neighbours. Where the neighbours disagreed, that
average is noisier than the method assumes, so it also runs on the plane alone, only in those
regions. The two outputs are blended per pixel.

The averaging is imported on first use, because it loads Numba.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import lcm

import numpy as np

from w2s.core.array_types import BoolArray, Float32Array
from w2s.core.blocks import expand_slice
from w2s.core.errors import InputError
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext
from w2s.method import Block, MethodSpec, Outputs, run_method, scale_region, shift_slice
from w2s.methods.wrapper import MethodWrapper, concatenate_outputs
from w2s.physics.noise import NoiseModel

type Bounds = tuple[int, int]


def find_fusion_axis(sizes: Mapping[str, int]) -> str:
    """Return "T" if it has several planes, and otherwise "Z"."""
    for axis in "TZ":
        if sizes.get(axis, 1) > 1:
            return axis
    raise InputError(
        "`neighbours` requires a time series or a Z stack, but the image has the axes "
        f"{', '.join(f'{axis} ({size})' for axis, size in sizes.items())}. Set `axes` if these "
        "labels are wrong, or omit `neighbours`."
    )


@dataclass(frozen=True, eq=False)
class TemporalFusion(MethodWrapper):
    """Fuses each plane with its neighbours along `axis`, for a "YX" `method`.

    The pixels in `Block.is_missing` do not contribute to other planes.
    """

    axis: str

    @cached_property
    def spec(self) -> MethodSpec:
        from w2s.methods.cell_maps import CELL_SIDE_PX
        from w2s.methods.plane_averaging import DEPENDENCY_RADIUS_PX, TEMPORAL_RADIUS

        spec = self.method.spec
        halo = {axis: spec.get_halo(axis) + DEPENDENCY_RADIUS_PX for axis in "YX"}
        return replace(
            spec,
            core_axes=f"{self.axis}YX",
            halo={self.axis: TEMPORAL_RADIUS, **halo},
            alignment={axis: lcm(spec.get_alignment(axis), CELL_SIDE_PX) for axis in "YX"},
        )

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        from w2s.methods.plane_averaging import average_planes, list_neighbours

        span = block.requested[0]
        averages, confidence = average_planes(block.pixels, block.is_missing, span, statistics)
        parts, noise = [], statistics.noise
        for frame_count, group in groupby(
            range(len(averages)),
            lambda index: 1 + len(list_neighbours(span.start + index, len(block.pixels))),
        ):
            indices = list(group)
            fused_block = _replace_planes(block, averages[indices[0] : indices[-1] + 1])
            fused_noise = NoiseModel(noise.gain / frame_count, noise.variance / frame_count)
            fused_statistics = replace(statistics, noise=fused_noise)
            parts.append(run_method(self.method, fused_block, fused_statistics, context))
        outputs = concatenate_outputs(parts)
        self._blend_single_planes(outputs, confidence, block, statistics, context)
        return outputs

    def _blend_single_planes(
        self,
        outputs: Outputs,
        confidence: Float32Array,
        block: Block,
        statistics: ChannelStatistics,
        context: ExecutionContext,
    ) -> None:
        """Move `outputs` in place towards those of the planes alone, by 1 - `confidence`."""
        from w2s.methods.cell_maps import dilate_cells, upsample_cells

        weights = 1 - confidence
        is_required = dilate_cells(weights > 0)  # the interpolated weight extends that far
        indices_by_box = defaultdict(list)
        for index in np.flatnonzero(is_required.any(axis=(1, 2))):
            for box in self._find_boxes(is_required[index], block):
                indices_by_box[box].append(index)

        scale, planes = self.spec.lateral_scale, block.pixels[block.requested[0]]
        for box, indices in indices_by_box.items():
            region = slice(0, len(indices)), *(slice(*bounds) for bounds in box)
            single_block = replace(_replace_planes(block, planes[indices]), requested=region)
            singles = run_method(self.method, single_block, statistics, context)
            weight = upsample_cells(weights[indices], 2 * scale)[scale_region(region, scale)]
            starts = (span.start for span in block.requested)
            output_region = tuple(map(shift_slice, region, starts, strict=True))
            _, rows, columns = scale_region(output_region, scale)
            for name, single in singles.items():
                for position, index in enumerate(indices):
                    fused = outputs[name][index, rows, columns]
                    fused += weight[position] * (single[position] - fused)

    def _find_boxes(self, mask: BoolArray, block: Block) -> Iterator[tuple[Bounds, Bounds]]:
        """Cover `mask` (Y / 2, X / 2) in the requested region with boxes whose halos are apart."""
        _, rows, columns = block.requested
        band = mask[:, columns.start // 2 : -(-columns.stop // 2)]
        for top, bottom in self._find_runs(band.any(axis=1), "Y", rows):
            band = mask[top // 2 : -(-bottom // 2)]
            for bounds in self._find_runs(band.any(axis=0), "X", columns):
                yield (top, bottom), bounds

    def _find_runs(self, mask: BoolArray, axis: str, span: slice) -> Iterator[Bounds]:
        """Yield the aligned pixel bounds in `span` of the runs in a half-resolution `mask`."""
        halo, step = self.method.spec.get_halo(axis), self.spec.get_alignment(axis)
        pixels = span.start + np.flatnonzero(mask.repeat(2)[span])
        if not pixels.size:
            return
        (gaps,) = np.nonzero(np.diff(pixels) > 2 * (halo + step))
        for first, last in zip([0, *gaps + 1], [*gaps, -1], strict=True):
            run = expand_slice(slice(int(pixels[first]), int(pixels[last]) + 1), step, span.stop)
            # A run extends to an edge that its halo reaches, so that small planes are batched.
            start = span.start if run.start <= halo else max(run.start, span.start)
            yield start, span.stop if run.stop + halo >= 2 * len(mask) else run.stop


def _replace_planes(block: Block, planes: Float32Array) -> Block:
    """Return a block that requests all of `planes`, at the rows and columns of `block`."""
    block = replace(block, pixels=planes, plane_statistics=None, is_missing=None)
    return block.request_planes(slice(0, len(planes)))
