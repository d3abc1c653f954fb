"""Accumulates the distorted regions of one channel over its tiles, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from w2s.diagnostics.assessment import ComparisonView, DistortionSummary, Mismatch
from w2s.diagnostics.distortion import DistortedRegion, DistortionMap, find_distorted_regions

_MAX_MISMATCH_COUNT = 10
_CROP_SIDE_PX = 64
_DUPLICATE_AREA_RATIO = 3


@dataclass(eq=False)
class DistortionAccumulator:
    """Running sums for a channel with this `background`.

    `mismatches` holds the regions with the largest errors, and `worst_view` the tile whose regions
    have the largest error in all.
    """

    background: float
    mismatches: list[Mismatch] = field(default_factory=list)
    worst_view: ComparisonView | None = None
    _worst_error: float = 0.0
    _region_count: int = 0
    _pixel_count: int = 0
    _distorted_pixel_count: int = 0
    _light: float = 0.0
    _distorted_light: float = 0.0
    _error: float = 0.0

    def add_view(self, view: ComparisonView, distortions: Sequence[DistortionMap]) -> None:
        """Add one tile, as judged by the tests in `distortions`."""
        is_valid = np.isfinite(view.score)
        is_distorted = np.zeros_like(is_valid)
        error = np.zeros_like(view.plane)
        for distortion in distortions:
            regions, mask = find_distorted_regions(distortion)
            # A thin artifact also changes the mean around it. It is listed once, by the first test.
            max_pixel_count = _DUPLICATE_AREA_RATIO * int(is_distorted.sum())
            regions = [
                region
                for region in regions
                if not is_distorted[region.row, region.column]
                or region.pixel_count > max_pixel_count
            ]
            is_distorted |= mask
            error = np.maximum(error, np.abs(distortion.error) * mask)
            self._region_count += len(regions)
            regions.sort(key=lambda region: -region.error_sum)
            self.mismatches += [
                _create_mismatch(view, distortion, region)
                for region in regions[:_MAX_MISMATCH_COUNT]
            ]
        self.mismatches.sort(key=lambda mismatch: -mismatch.error_sum)
        del self.mismatches[_MAX_MISMATCH_COUNT:]

        light = np.maximum(view.plane.astype(np.float64) - self.background, 0)
        error_sum = float(error.sum(dtype=np.float64))
        self._pixel_count += int(is_valid.sum())
        self._distorted_pixel_count += int(is_distorted.sum())
        self._light += float(light[is_valid].sum())
        self._distorted_light += float(light[is_distorted].sum())
        self._error += error_sum
        if error_sum > self._worst_error:
            self.worst_view, self._worst_error = view, error_sum

    def summarize(self) -> DistortionSummary:
        return DistortionSummary(
            region_count=self._region_count,
            area_fraction=self._distorted_pixel_count / max(self._pixel_count, 1),
            light_fraction=self._distorted_light / self._light if self._light else 0.0,
            relative_error=self._error / max(self._light, self._error) if self._error else 0.0,
        )


def _create_mismatch(
    view: ComparisonView, distortion: DistortionMap, region: DistortedRegion
) -> Mismatch:
    peak = region.row, region.column
    starts = [
        max(min(index - _CROP_SIDE_PX // 2, size - _CROP_SIDE_PX), 0)
        for index, size in zip(peak, view.plane.shape, strict=True)
    ]
    crop = view.crop(*(slice(start, start + _CROP_SIDE_PX) for start in starts))
    scores = view.score if region.kind in ("invented", "lost") else distortion.score
    return Mismatch(
        at={
            **view.origin,
            "Y": view.origin["Y"] + region.row,
            "X": view.origin["X"] + region.column,
        },
        score=float(scores[peak]),
        kind=region.kind,
        pixel_count=region.pixel_count,
        error_sum=region.error_sum,
        crop=crop,
    )
