"""Estimation of the camera offset and of the relative brightness of each frame."""

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array


def compute_patch_means(stack: Float32Array) -> NDArray[np.float64]:
    """Return the means (angle, phase, patch) of square patches of (angle, phase, z, y, x)."""
    side = int(np.clip(min(stack.shape[-2:]) // 16, 4, 16))
    rows, columns = (n // side for n in stack.shape[-2:])
    strips = stack[..., : rows * side, :].reshape(*stack.shape[:3], rows, side, -1)
    sums = (np.ones(side, np.float32) @ strips)[..., : columns * side].astype(np.float64)
    return np.asarray(sums.reshape(*stack.shape[:2], -1, side) @ np.full(side, side**-2.0))


def estimate_camera_offset(patches: NDArray[np.float64]) -> float:
    """Return the 1st percentile of `patches`, which is the offset if part of the field is empty."""
    return float(np.percentile(patches.mean(axis=(0, 1)), 1))


def estimate_frame_brightness(patches: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each frame's brightness (angle, phase), with mean 1, independent of the offset.

    The pattern itself changes the total intensity of a sparse specimen, so equalising frame sums
    would be wrong. A frame departs from its angle's mean only as far as its patches agree on the
    ratio.
    """
    centred_patches = patches - patches.mean(axis=-1, keepdims=True)
    angle_means = centred_patches.mean(axis=1)
    brightness = _estimate_intensity_ratios(angle_means)[:, None] * np.array(
        [_estimate_intensity_ratios(frames) for frames in centred_patches]
    )
    return np.asarray(brightness / brightness.mean())


def _estimate_intensity_ratios(frames: NDArray[np.float64]) -> NDArray[np.float64]:
    """Regress each row of `frames` on the mean row, and shrink uncertain slopes towards 1."""
    mean = frames.mean(axis=0)
    if not mean.any():
        return np.ones(len(frames))
    leverage = mean / (mean @ mean)
    slopes = frames @ leverage
    residuals = (frames - slopes[:, None] * mean) * leverage / (1.001 - leverage * mean)
    # Neighbouring patches are correlated, so the variance is underestimated about twofold.
    variance = 2 * np.mean((residuals**2).sum(axis=1))
    shrinkage_weight = max(1 - 2 * variance / (np.mean((slopes - 1) ** 2) + 1e-30), 0)
    return np.asarray(np.clip(1 + shrinkage_weight * (slopes - 1), 0.1, None))
