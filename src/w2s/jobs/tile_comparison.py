"""One tile of an input and its result, without the pixels that hold no measurement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.core.resampling import bin_pixels
from w2s.diagnostics import distortion
from w2s.diagnostics.assessment import ComparisonView
from w2s.diagnostics.residual import Residual, compute_residual, has_input_units, score_residual
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.methods.defects import correct_defects
from w2s.methods.nonfinite import fill_nonfinite

_MIN_CONTRAST_RATIO = 0.05  # of the result's standard deviation to the input's


@dataclass(frozen=True, eq=False)
class TileComparison:
    """A tile with its margin (`extended`), and `view`, its part within `core`."""

    extended: ComparisonView
    core: tuple[slice, slice]
    view: ComparisonView
    residual: Residual
    channel: ChannelStatistics

    @classmethod
    def create(
        cls,
        origin: Mapping[str, int],
        plane: Float32Array,
        result: Float32Array,
        channel: ChannelStatistics,
        core: tuple[slice, slice],
    ) -> Self:
        """Compare `plane` and `result` (Y, X), whose first pixel has the input index `origin`.

        Non-finite pixels and padding get a NaN score. They and hot pixels are filled in both images
        alike, so that a result may keep or remove a hot pixel.
        """
        scale = len(result) // len(plane)
        with np.errstate(over="ignore", invalid="ignore"):
            binned_result = bin_pixels(result, scale)
        is_missing = ~(np.isfinite(plane) & np.isfinite(binned_result))
        corrected = correct_defects(plane[None], [channel])
        is_missing |= corrected.is_padding[0]
        excluded = is_missing | (corrected.planes[0] != plane)
        if excluded.any():
            plane = _fill_pixels(plane, excluded)
            mask, fill = (
                array.repeat(scale, 0).repeat(scale, 1)
                for array in (excluded, _fill_pixels(binned_result, excluded))
            )
            result = np.where(mask, fill, result)

        residual = compute_residual(plane, result, channel)
        score = np.where(is_missing, np.float32(np.nan), score_residual(residual))
        extended = ComparisonView(origin, plane, result, score)
        return cls(extended, core, extended.crop(*core), residual, channel)

    @property
    def has_input_units(self) -> bool:
        """Whether the result has the input's dark level, and a range of the same magnitude."""
        plane, result = self.view.plane, self.view.result
        min_noise = float(self.residual.noise.min()) * self.residual.unit
        is_normalized = result.std(dtype=float) < _MIN_CONTRAST_RATIO * plane.std(dtype=float)
        return not is_normalized and has_input_units(result, self.channel, min_noise)

    def map_structure(self) -> distortion.DistortionMap:
        plane, channel = self.extended.plane, self.channel
        return self._crop(distortion.map_structure_distortion(self.residual, plane, channel))

    def map_means(self) -> distortion.DistortionMap:
        images = self.extended.plane, self.extended.result
        return self._crop(distortion.map_mean_distortion(self.residual, *images, self.channel))

    def measure_intensity_change(self) -> float | None:
        return distortion.measure_intensity_change(self.view.plane, self.view.result, self.channel)

    def _crop(self, extended_map: distortion.DistortionMap) -> distortion.DistortionMap:
        return extended_map.crop(self.core, np.isnan(self.extended.score))


def _fill_pixels(plane: Float32Array, mask: NDArray[np.bool_]) -> Float32Array:
    # The mean, unlike the median, is the same for an input and a result that conserves its light.
    typical = 0.0 if mask.all() else float(plane[~mask].mean(dtype=np.float64))
    filled: Float32Array = fill_nonfinite(plane[None], mask[None], typical)[0]
    return filled
