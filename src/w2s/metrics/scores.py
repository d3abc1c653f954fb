"""PSNR and SSIM by two protocols: after an intensity fit, and as in the W2S paper."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

from w2s.core.errors import InputError

BORDER_PX = 16
SSIM_WINDOW = 7

_Float64Plane = NDArray[np.float64]


@dataclass(frozen=True)
class Score:
    """The similarity of a result to its target. `rmse` is in the target's units."""

    psnr: float
    ssim: float
    rmse: float


def fit_intensity(source: NDArray[Any], target: NDArray[Any]) -> tuple[float, float]:
    """Return the least-squares gain and offset that map `source` to `target`."""
    source, target = np.asarray(source, np.float64), np.asarray(target, np.float64)
    centred = source - source.mean()
    energy = np.sum(centred * centred)
    gain = float(np.sum(centred * target) / energy) if energy else 0.0
    return gain, float(target.mean() - gain * source.mean())


def compute_fitted_score(
    result: NDArray[Any], target: NDArray[Any], *, border: int = BORDER_PX
) -> Score:
    """Score `result` in any units: crop `border` pixels, then fit its intensity to `target`.

    The peak is the range of `target`. The fit hides errors of gain and offset.
    """
    result, target, peak = _crop_and_fit(result, target, border)
    return _compute_score(result, target, peak, ssim_range=peak)


def compute_fitted_psnr(
    result: NDArray[Any], target: NDArray[Any], *, border: int = BORDER_PX
) -> float:
    """Return the PSNR of `compute_fitted_score`, without the cost of computing the SSIM."""
    result, target, peak = _crop_and_fit(result, target, border)
    return _compute_psnr(_compute_rmse(result, target), peak)


def compute_paper_score(
    result: NDArray[Any],
    target: NDArray[Any],
    *,
    peak: float = 255.0,
    clip: bool = True,
    ssim_peaks: float = 2.0,
) -> Score:
    """Score a plane as the W2S paper did: no border, no fit, and an SSIM range of twice the peak.

    The defaults suit its 8-bit edition. For its z-scored one, pass `peak=1, clip=False` and read
    `rmse`. For its denoisers, whose SSIM had the true range, pass `ssim_peaks=1`.
    """
    _check_shapes(result, target, border=0)
    result, target = np.asarray(result, np.float64), np.asarray(target, np.float64)
    return _compute_score(
        np.clip(result, 0, peak) if clip else result, target, peak, ssim_peaks * peak
    )


def average_scores(scores: Iterable[Score]) -> Score:
    """Average each metric over images, as is usual in the literature."""
    return Score(*map(float, np.mean([astuple(score) for score in scores], axis=0)))


def _check_shapes(result: NDArray[Any], target: NDArray[Any], border: int) -> None:
    if result.shape != target.shape:
        raise InputError(
            f"The result has shape {result.shape}, but its target has shape {target.shape}."
        )
    min_side = 2 * border + SSIM_WINDOW
    if target.ndim != 2 or min(target.shape) < min_side:
        raise InputError(
            f"The image has shape {target.shape}; scoring requires a 2D plane of at least "
            f"{min_side}x{min_side} pixels."
        )


def _crop_and_fit(
    result: NDArray[Any], target: NDArray[Any], border: int
) -> tuple[_Float64Plane, _Float64Plane, float]:
    _check_shapes(result, target, border)
    inner = tuple(slice(border, length - border) for length in target.shape)
    result, target = np.asarray(result[inner], np.float64), np.asarray(target[inner], np.float64)
    peak = float(np.ptp(target))
    if not peak:
        raise InputError(
            f"The target has the constant value {target.flat[0]:g}, so its PSNR is undefined."
        )
    gain, offset = fit_intensity(result, target)
    return gain * result + offset, target, peak


def _compute_rmse(result: _Float64Plane, target: _Float64Plane) -> float:
    return float(np.sqrt(np.mean((result - target) ** 2)))


def _compute_psnr(rmse: float, peak: float) -> float:
    return float(20 * np.log10(peak / rmse)) if rmse else np.inf


def _compute_score(
    result: _Float64Plane, target: _Float64Plane, peak: float, ssim_range: float
) -> Score:
    rmse = _compute_rmse(result, target)
    ssim = structural_similarity(result, target, win_size=SSIM_WINDOW, data_range=ssim_range)
    return Score(_compute_psnr(rmse, peak), float(ssim), rmse)
