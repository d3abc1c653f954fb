"""Resolution from one image, by decorrelation analysis.

Descloux, Grußmayer and Radenovic, Nature Methods 16, 918 (2019), doi:10.1038/s41592-019-0515-7.
"""

import numpy as np

from w2s.core.array_types import Float32Array, Float64Array
from w2s.diagnostics.spectrum import RINGS_PER_CYCLE, compute_radial_frequencies, make_taper_window
from w2s.estimation.noise_fit import EPSILON

_RING_COUNT = 100
_FILTER_COUNT = 30
_MIN_SIDE_PX = 32
_MIN_PEAK_HEIGHT = 0.05
_MIN_PEAK_PROMINENCE = 0.001
_MIN_SHARPENING_RATIO = 1.1  # denoising and interpolation give 1.0


def measure_resolution(plane: Float32Array) -> float | None:
    """The finest period, in pixels, at which a finite plane still has more than noise.

    The spectrum is correlated with its own phases within a growing radius. The correlation peaks
    where noise begins to dominate. Increasing high-pass filters move the peak outwards, and the
    outermost is used. The result is None if no curve has a peak.
    """
    if min(plane.shape) < _MIN_SIDE_PX:
        return None
    tapered = (plane - plane.mean(dtype=np.float64)) * make_taper_window(plane.shape)
    magnitudes = np.abs(np.fft.rfft2(tapered)).ravel()
    rings = (2 * _RING_COUNT * compute_radial_frequencies(plane.shape)).astype(np.intp).ravel()
    counts, sums, squares = (
        np.bincount(rings, magnitudes**n, _RING_COUNT)[:_RING_COUNT] for n in range(3)
    )
    radius = (np.arange(_RING_COUNT) + 0.5) / _RING_COUNT
    peaks = []
    for width in np.geomspace(min(plane.shape) / 2, 0.15, _FILTER_COUNT):
        transfer = 1 - np.exp(-2 * (width * radius) ** 2)
        norms = np.sqrt(np.sum(transfer**2 * squares) * counts.cumsum()) + EPSILON
        peaks.append(_find_peak_ring((transfer * sums).cumsum() / norms))
    return 2 * _RING_COUNT / max(peaks) if max(peaks) else None


def is_sharpened(blur: Float64Array, cutoff: float, input_resolution: float | None) -> bool:
    """Whether a result must be blurred to match its input, as a deconvolved one must.

    `blur` is the fitted transfer from result to input by ring. It is compared between the lowest
    frequencies and the upper part of the band in which the input has signal. Decorrelation analysis
    alone cannot tell: it credits an interpolated image with the frequency at which its noise ends.
    """
    frequency = min(max(0.4 * cutoff, 0.75 / (input_resolution or np.inf)), 0.375)
    ring = min(int(frequency * RINGS_PER_CYCLE), len(blur) - 1)
    return bool(len(blur) > 2 and blur[1:3].mean() > _MIN_SHARPENING_RATIO * blur[ring])


def _find_peak_ring(curve: Float64Array) -> int:
    """The ring count up to the highest maximum of `curve` that a drop follows; 0 if none."""
    lowest_after = np.minimum.accumulate(curve[::-1])[::-1]
    highest_before = np.maximum.accumulate(curve)
    peaks = (curve == highest_before) & (
        curve > np.maximum(lowest_after + _MIN_PEAK_PROMINENCE, _MIN_PEAK_HEIGHT)
    )
    return int(np.flatnonzero(peaks)[-1]) + 1 if peaks.any() else 0
