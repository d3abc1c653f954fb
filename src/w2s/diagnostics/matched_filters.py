"""Finds spots and short lines in noise, by a bank of matched filters."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.diagnostics.spectrum import compute_radial_frequencies

FILTER_RADIUS_PX = 24
"""Pixels farther apart than this hardly affect each other's score."""

_ANGLE_COUNT = 12
_LINE_SIGMA_PX = 6.0  # of a line filter, along its line


def compute_filter_scores(
    plane: Float32Array, band: Callable[[Float32Array], Float32Array]
) -> Float32Array:
    """The strongest response at each pixel, with its sign, in standard deviations of unit noise.

    `band` is the filters' response to each frequency across a line, in cycles per pixel.
    """
    from scipy import fft  # on first use, since few runs of `restore` need it

    rows, columns = (slice(FILTER_RADIUS_PX, FILTER_RADIUS_PX + n) for n in plane.shape)
    shape = tuple(2 * fft.next_fast_len(-(-n // 2) + FILTER_RADIUS_PX, True) for n in plane.shape)
    padding = [
        (FILTER_RADIUS_PX, shape[0] - rows.stop),
        (FILTER_RADIUS_PX, shape[1] - columns.stop),
    ]
    spot = band(compute_radial_frequencies(shape))
    spectrum, power = fft.rfft2(np.pad(plane, padding, mode="symmetric")) * spot, spot**2
    maxima, minima = np.zeros((2, *plane.shape), np.float32)
    for envelope in _build_envelopes(shape):
        gain = np.sqrt(np.einsum("yx,yx,yx->y", power, envelope, envelope).sum() / power.size)
        filtered = fft.ifft(spectrum * (envelope / gain), axis=0, overwrite_x=True)
        response = fft.irfft(filtered[rows], overwrite_x=True)[:, columns]
        np.maximum(maxima, response, out=maxima)
        np.minimum(minima, response, out=minima)
    # Near an edge, the mirror image repeats the same noise.
    y, x = (np.minimum(np.arange(n), np.arange(n)[::-1]) / _LINE_SIGMA_PX for n in plane.shape)
    edge_noise_factor = np.sqrt(np.outer(1 + np.exp(-y * y), 1 + np.exp(-x * x)), dtype=np.float32)
    return np.asarray(np.where(maxima > -minima, maxima, minima) / edge_noise_factor, np.float32)


def remove_stripes(plane: Float32Array) -> Float32Array:
    """Subtract row and column offsets, clipped to their typical size so that one line stays."""
    for _ in range(2):
        profile = plane.mean(axis=0)
        smooth = np.convolve(np.pad(profile, 8, mode="edge"), np.full(17, 1 / 17), "valid")
        stripes = (profile - smooth).astype(np.float32)
        max_stripe = 4 * np.median(np.abs(stripes))
        plane = (plane - stripes.clip(-max_stripe, max_stripe) * (len(plane) >= 64)).T
    return plane


@lru_cache(maxsize=2)
def _build_envelopes(shape: tuple[int, ...]) -> list[Float32Array]:
    """The factors on a plane's `rfft2` that select a spot, and a line at each angle."""
    rows = np.fft.fftfreq(shape[0]).astype(np.float32)[:, None]
    columns = np.fft.rfftfreq(shape[1]).astype(np.float32)
    envelopes = [np.ones((len(rows), len(columns)), np.float32)]
    for angle in np.arange(_ANGLE_COUNT, dtype=np.float32) * np.float32(np.pi / _ANGLE_COUNT):
        axial_frequency = rows * np.sin(angle) + columns * np.cos(angle)
        exponent = -2 * (np.pi * _LINE_SIGMA_PX * axial_frequency) ** 2
        envelopes.append(np.exp(np.maximum(exponent, -20)))  # subnormal numbers would be slow
    return envelopes
