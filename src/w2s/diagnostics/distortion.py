"""Finds regions whose difference from the input is both significant and large enough to matter.

Each test divides a difference by a tolerance: the camera noise, plus a fixed fraction of the local
intensity. Noise alone would flag a 1% error in a bright image as strongly as an artifact.
`python benchmarks/trust.py DATA grades` measures the thresholds on training images.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from w2s.core.array_types import Float32Array
from w2s.core.resampling import apply_radial_filter, bin_pixels, make_gaussian_transfer
from w2s.diagnostics import Z_SCORE_THRESHOLD
from w2s.diagnostics.residual import Residual, score_residual
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.physics.optics import compute_ideal_otf

DistortionKind = Literal["invented", "lost", "brighter", "dimmer"]

PEAK_SCORE_THRESHOLD = 8.0
"""The minimum peak score of a region. It extends to where that falls to `Z_SCORE_THRESHOLD`."""

_STRUCTURE_TOLERANCE = 0.07  # per pixel, as a fraction of the local intensity
_MEAN_TOLERANCE = 0.015  # as a fraction of the regional mean
_INTENSITY_FLOOR = 0.15  # of the channel's range: dimmer regions get this intensity's tolerance
_MIN_REGION_SIGMA_PX = 4.0
_REGION_SIGMA_PERIODS = 1.2  # in periods of the cut-off frequency
_MERGE_SIZE_PX = 5
_DENSITY_WINDOW_PX = 49
_DENSITY_THRESHOLD = 0.15  # the flagged fraction of such a window; noise alone gives about 0.02


@dataclass(frozen=True, eq=False)
class DistortionMap:
    """One test's outcome on the input's grid.

    `score` is in multiples of the tolerance and NaN where data is missing. `error` is the
    difference in the input's units. `kinds` names a positive and a negative score.
    """

    score: Float32Array
    error: Float32Array
    kinds: tuple[DistortionKind, DistortionKind]

    def crop(self, window: tuple[slice, slice], is_missing: NDArray[np.bool_]) -> DistortionMap:
        """Cut out `window`, with a NaN score at `is_missing`, which has the uncropped shape."""
        score = np.where(is_missing, np.float32(np.nan), self.score)
        return DistortionMap(score[window], self.error[window], self.kinds)


@dataclass(frozen=True)
class DistortedRegion:
    """A connected region: its strongest pixel, its size, and its summed absolute error."""

    kind: DistortionKind
    row: int
    column: int
    pixel_count: int
    error_sum: float


def map_structure_distortion(
    residual: Residual, plane: Float32Array, channel: ChannelStatistics
) -> DistortionMap:
    """Test for spots and lines that the result adds or lacks. The result may be in any units."""
    signal = ndimage.gaussian_filter(plane - np.float32(channel.background), 1.0)
    intensity = np.maximum(ndimage.maximum_filter(signal, 5), _get_intensity_floor(channel))
    intensity = np.maximum(intensity / np.float32(residual.unit), residual.local_intensity)
    score = score_residual(residual, np.hypot(residual.noise, _STRUCTURE_TOLERANCE * intensity))
    error = ndimage.gaussian_filter(residual.difference, 1.0) * np.float32(residual.unit)
    return DistortionMap(score, error, ("invented", "lost"))


def map_mean_distortion(
    residual: Residual, plane: Float32Array, result: Float32Array, channel: ChannelStatistics
) -> DistortionMap:
    """Test the Gaussian-weighted regional means of a result that is in the input's units.

    Deconvolution moves light towards bright structures. The input's mean may therefore lie anywhere
    between the result's and that of the result blurred by the optics.
    """
    cutoff = np.float32(residual.cutoff)
    sigma = max(_MIN_REGION_SIGMA_PX, _REGION_SIGMA_PERIODS / residual.cutoff)
    input_mean, result_mean = _compute_regional_means(plane, result, channel, sigma)
    blurred_mean = apply_radial_filter(
        result_mean, lambda frequency: compute_ideal_otf(frequency / cutoff)
    )
    bounds = np.minimum(result_mean, blurred_mean), np.maximum(result_mean, blurred_mean)
    error = np.clip(input_mean, *bounds) - input_mean

    # Mirroring doubles the variance of a mean at an edge, and a small plane has fewer samples.
    sample_count = np.prod(np.minimum(plane.shape, 2 * np.sqrt(np.pi) * sigma)) / 2
    standard_error = residual.noise * np.float32(residual.unit / np.sqrt(sample_count))
    intensity = np.maximum(input_mean, _get_intensity_floor(channel))
    score = error / np.hypot(standard_error, _MEAN_TOLERANCE * intensity)
    return DistortionMap(score, error, ("brighter", "dimmer"))


def measure_intensity_change(
    plane: Float32Array, result: Float32Array, channel: ChannelStatistics
) -> float | None:
    """Return the median relative change of the regional means, or None if no region is bright."""
    input_mean, result_mean = _compute_regional_means(
        plane, result, channel, 2 * _MIN_REGION_SIGMA_PX
    )
    is_bright = input_mean > _get_intensity_floor(channel)
    if not is_bright.any():
        return None
    return float(np.median(result_mean[is_bright] / input_mean[is_bright])) - 1


def find_distorted_regions(
    distortion: DistortionMap,
) -> tuple[list[DistortedRegion], NDArray[np.bool_]]:
    """Return the distorted regions, and the mask of their pixels.

    A flagged patch counts if it reaches `PEAK_SCORE_THRESHOLD`, or if it lies among many others.
    Nearby patches are merged, so that a line with its side lobes, or a mesh, is one region.
    """
    strength = np.nan_to_num(np.abs(distortion.score))
    is_flagged = strength > Z_SCORE_THRESHOLD
    labels = ndimage.label(ndimage.maximum_filter(is_flagged, _MERGE_SIZE_PX))[0] * is_flagged
    density = ndimage.uniform_filter(is_flagged, _DENSITY_WINDOW_PX, np.float32, mode="constant")
    is_seed = (strength > PEAK_SCORE_THRESHOLD) | (is_flagged & (density > _DENSITY_THRESHOLD))
    selected_labels = np.unique(labels[is_seed])
    boxes, regions = ndimage.find_objects(labels), []
    for label in selected_labels:
        rows, columns = box = boxes[label - 1]
        is_inside = labels[box] == label
        row, column = divmod(int((strength[box] * is_inside).argmax()), is_inside.shape[1])
        row, column = row + rows.start, column + columns.start
        kind = distortion.kinds[int(distortion.score[row, column] < 0)]
        error_sum = float(np.abs(distortion.error[box][is_inside]).sum(dtype=np.float64))
        regions.append(DistortedRegion(kind, row, column, int(is_inside.sum()), error_sum))
    return regions, np.isin(labels, selected_labels)


def _compute_regional_means(
    plane: Float32Array, result: Float32Array, channel: ChannelStatistics, sigma: float
) -> tuple[Float32Array, Float32Array]:
    """Gaussian-weighted means above the background, both on the input's grid."""
    input_mean, result_mean = (
        apply_radial_filter(pixels - np.float32(channel.background), make_gaussian_transfer(sigma))
        for pixels in (plane, bin_pixels(result, len(result) // len(plane)))
    )
    return input_mean, result_mean


def _get_intensity_floor(channel: ChannelStatistics) -> np.float32:
    return np.float32(_INTENSITY_FLOOR * (channel.peak - channel.background))
