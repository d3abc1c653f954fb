"""The W2S paper's estimate of the blur between a SIM image and its widefield image."""

import numpy as np
from scipy import fft, ndimage

from w2s.core.array_types import Float32Array

KERNEL_SIDE_PX = 36
# The paper's 2500, which is for unnormalised transforms of 1024x1024 pixels.
_RIDGE_PER_PIXEL = 2500 / 1024**2
_ZOOM = 8


def estimate_blur_kernel(sim: Float32Array, widefield: Float32Array) -> Float32Array:
    """Estimate the kernel that blurs `sim` into `widefield`, in pixels of `sim`.

    Both images must be scaled from 0 to 1. The kernel sums to 1, and zero shift is at index
    `KERNEL_SIDE_PX // 2`.
    """
    zoom = len(sim) // len(widefield)
    upsampled = ndimage.zoom(widefield, zoom, order=1, mode="nearest", grid_mode=True)
    sim_spectrum, widefield_spectrum = fft.rfft2(sim), fft.rfft2(upsampled)
    transfer = (
        sim_spectrum.conj()
        * widefield_spectrum
        / (np.abs(sim_spectrum) ** 2 + _RIDGE_PER_PIXEL * sim.size)
    )
    offsets = np.arange(KERNEL_SIDE_PX) - KERNEL_SIDE_PX // 2
    kernel = fft.irfft2(transfer, sim.shape)[np.ix_(offsets, offsets)]
    return np.asarray(kernel / kernel.sum(), np.float32)


def measure_kernel_width(kernel: Float32Array) -> float:
    """Return the FWHM of `kernel`: the diameter of a disc with its area above half maximum."""
    fine = ndimage.zoom(kernel, _ZOOM, order=3, mode="nearest", grid_mode=True)
    return float(2 * np.sqrt(np.sum(fine >= fine.max() / 2) / np.pi) / _ZOOM)
