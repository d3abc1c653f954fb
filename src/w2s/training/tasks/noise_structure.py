"""Estimates stripes, noise variance and noise correlation from noisy images alone."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from w2s.core.array_types import Float32Array

# Differences of this order remove a well-sampled specimen.
DIFFERENCE_ORDER = 6
MIN_CORRELATION = 0.03
STRIPE_SIGMA_PX = 4.0


def remove_stripes(plane: Float32Array) -> Float32Array:
    """Subtract the constant offset of each row and of each column."""
    plane = plane - _estimate_row_offsets(plane)[:, None]
    return plane - _estimate_row_offsets(plane.T)


def _estimate_row_offsets(plane: Float32Array) -> Float32Array:
    """Estimate row offsets, shrunk by the correlation between the left and right halves.

    Stripes correlate between the halves, and a specimen does not.
    """
    high_pass = plane - ndimage.gaussian_filter1d(plane, STRIPE_SIGMA_PX, axis=0)
    left, right = (np.median(half, axis=1) for half in np.array_split(high_pass, 2, axis=1))
    offsets: Float32Array = (left + right) / 2
    # Ranks, so that one bright filament along a row is not mistaken for stripes.
    ranks = np.argsort(np.argsort([left, right]))
    rank_correlation = np.asarray(np.corrcoef(ranks))[0, 1]
    if rank_correlation < 4 / math.sqrt(len(plane)):
        return 0 * offsets
    return offsets * np.float32(2 * rank_correlation / (1 + rank_correlation))


def find_independent_axes(planes: Iterable[Float32Array]) -> tuple[int, ...]:
    """Return the axes along which the noise of neighbouring pixels is uncorrelated."""
    products: tuple[list[float], list[float]] = ([], [])
    pixel_count = 0
    for plane in planes:
        pixel_count += plane.size
        for axis, oriented in enumerate((plane, plane.T)):
            signs = np.sign(np.diff(oriented, DIFFERENCE_ORDER, axis=1))
            products[axis].append(float(np.mean(signs[1:] * signs[:-1])))
    # For Gaussian noise with a small correlation r, the signs have a correlation of 2 r / pi.
    threshold = max(2 / math.pi * MIN_CORRELATION, 6 / math.sqrt(pixel_count))
    return tuple(axis for axis in (0, 1) if abs(np.mean(products[axis])) < threshold)


def extract_noise(plane: Float32Array, axes: Sequence[int]) -> Float32Array:
    """High-pass filter `plane`, preserving the variance of noise independent along `axes`."""
    taps = np.array(
        [
            (-1) ** (DIFFERENCE_ORDER // 2 + k) * math.comb(DIFFERENCE_ORDER, k)
            for k in range(DIFFERENCE_ORDER + 1)
        ]
    )
    for axis in axes:
        plane = ndimage.correlate1d(plane, taps / np.linalg.norm(taps), axis=axis, mode="mirror")
    return plane
