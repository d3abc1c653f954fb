"""Corrects non-finite pixels, padding and outliers before a method, and restores them after it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from w2s.core.array_types import BoolArray, Float32Array
from w2s.core.blocks import Region
from w2s.estimation import outliers
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.plane_statistics import group_planes
from w2s.execution_context import ExecutionContext
from w2s.method import Block, MethodSpec, Outputs, run_method
from w2s.methods import padding
from w2s.methods.nonfinite import fill_nonfinite, mask_nonfinite
from w2s.methods.wrapper import MethodWrapper

_CORRECTION_RADIUS_PX = padding.DEPENDENCY_RADIUS_PX + outliers.RADIUS
"""The largest distance at which an input pixel affects a corrected pixel."""


@dataclass(frozen=True, eq=False)
class DefectCorrection(MethodWrapper):
    """Passes corrected pixels to `method`. `nonfinite_only` skips padding and outliers."""

    nonfinite_only: bool = False

    @cached_property
    def spec(self) -> MethodSpec:
        spec = self.method.spec
        halo_px = spec.preprocessing_halo_px + _CORRECTION_RADIUS_PX
        return replace(spec, preprocessing_halo_px=halo_px)

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        plane_count = len(block.pixels)
        plane_statistics = block.plane_statistics or [statistics] * plane_count
        corrected = correct_defects(
            block.pixels, [None] * plane_count if self.nonfinite_only else plane_statistics
        )
        corrected_block = replace(block, pixels=corrected.planes, is_missing=corrected.is_missing)
        outputs = run_method(self.method, corrected_block, statistics, context)
        restored = corrected.restore_defects(
            [*outputs.values()], block.requested, self.spec.lateral_scale
        )
        return dict(zip(outputs, restored, strict=True))


@dataclass(frozen=True, eq=False)
class CorrectedPlanes:
    """Finite `planes` (N, Y, X) for a method, with the defects to restore in its outputs.

    Attributes
    ----------
    outlier_groups
        Pairs of a plane index and the outliers whose indices are relative to that plane.
    """

    planes: Float32Array
    originals: Float32Array
    is_nonfinite: BoolArray
    is_padding: BoolArray
    outlier_groups: list[tuple[int, outliers.Outliers]]

    @property
    def is_missing(self) -> BoolArray | None:
        """The pixels that hold no measurement, or None if there are none."""
        mask = self.is_nonfinite | self.is_padding
        return mask if mask.any() else None

    def restore_defects(
        self, outputs: Sequence[Float32Array], region: Region, scale: int
    ) -> Sequence[Float32Array]:
        """Restore the defects in the result and any uncertainty of `region`. Alters `outputs`."""
        plane, row, column = (span.start for span in region)
        for first_plane, group in self.outlier_groups:
            group.restore_excesses(outputs, (plane - first_plane, row, column), scale)
        if (mask := self.is_padding[region]).any():
            outputs = padding.restore_padding(outputs, self.originals[region], mask, scale)
        if (mask := self.is_nonfinite[region]).any():
            outputs = [mask_nonfinite(output, mask, scale) for output in outputs]
        return outputs


def correct_defects(
    planes: Float32Array, plane_statistics: Iterable[ChannelStatistics | None]
) -> CorrectedPlanes:
    """Correct `planes` (N, Y, X). In a plane without statistics, only fill non-finite pixels."""
    corrected = planes.copy()
    is_nonfinite, is_padding = ~np.isfinite(planes), np.zeros(planes.shape, bool)
    outlier_groups = []
    for span, statistics in group_planes(plane_statistics, slice(0, len(planes))):
        view, nonfinite_mask, padding_mask = corrected[span], is_nonfinite[span], is_padding[span]
        background = statistics.background if statistics else 0.0
        if has_nonfinite := nonfinite_mask.any():
            view[nonfinite_mask] = np.nan
        if statistics:
            padding_mask[...] = padding.find_padding(view, statistics)
            if has_padding := padding_mask.any():
                view[padding_mask] = np.nan
            if group := outliers.find_outliers(
                view, statistics.noise, background, statistics.peak, statistics.cutoff
            ):
                view[*group.indices] = group.replacements
                outlier_groups.append((span.start, group))
            if has_padding:
                view[...] = padding.fill_padding(view, padding_mask, background)
        if has_nonfinite:
            view[...] = fill_nonfinite(view, nonfinite_mask, background)
    return CorrectedPlanes(corrected, planes, is_nonfinite, is_padding, outlier_groups)
