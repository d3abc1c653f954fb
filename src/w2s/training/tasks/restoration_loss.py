"""The loss of the shipped networks. `MixSource` documents the weights of its terms."""

import torch
from torch import Tensor
from torch.nn import functional

from w2s.models.card import WITHOUT_HAZE
from w2s.training.tasks.base import TensorBatch
from w2s.training.tasks.targets import compute_errors, compute_mean_square
from w2s.training.tasks.uncertainty import compute_output_std, compute_pinball_loss

_UNCERTAINTY_WEIGHT = 0.1
_PHOTOMETRY_BLOCK_PX = 8
_PHOTOMETRY_REGION_BLOCKS = 3
_MAX_UNPENALIZED_ERROR_RATIO = 0.75


def compute_restoration_loss(outputs: TensorBatch, batch: TensorBatch) -> Tensor:
    """Average the log of each patch's squared error, so that 1 dB counts equally at any dose.

    A further term applies only if `batch` has its key.
    """
    errors, tolerance = compute_errors(outputs, batch), batch["tolerance"]
    loss = _compute_output_loss(errors["result"], outputs["uncertainty"], tolerance)
    if "photometry" in batch:
        block_size = _PHOTOMETRY_BLOCK_PX * errors["result"].shape[-1] // batch["image"].shape[-1]
        block_errors = functional.avg_pool2d(errors["result"], block_size)
        # The log is taken per region, so that the errors of a bright spot do not mask a dim one's.
        regional_errors = functional.avg_pool2d(
            block_errors.square(), _PHOTOMETRY_REGION_BLOCKS, ceil_mode=True
        )
        log_errors = (regional_errors + tolerance[:, None, None, None] / 30).log()
        loss = loss + batch["photometry"] * log_errors.mean(dim=(1, 2, 3))
    if "baseline_error" in batch:
        baseline = compute_mean_square(batch["baseline_error"]) + tolerance
        ratio = (compute_mean_square(errors["result"]) + tolerance) / baseline
        # Linear up to about 5 times the baseline's error, so that outliers do not dominate.
        excess = 5 * ((ratio - _MAX_UNPENALIZED_ERROR_RATIO).relu() / 5).log1p()
        loss = loss + batch["baseline_weight"] * excess
    if "skewness_weight" in batch and batch["skewness_weight"].any():
        difference = _compute_skewness(outputs["result"]) - _compute_skewness(batch["result"])
        penalty = functional.huber_loss(difference, 0 * difference.detach(), "none", delta=0.5)
        loss = loss + batch["skewness_weight"] * penalty
    if WITHOUT_HAZE in errors:
        std = compute_output_std(outputs, WITHOUT_HAZE)
        haze_loss = _compute_output_loss(errors[WITHOUT_HAZE], std, tolerance)
        loss = loss + batch["haze_weight"] * haze_loss
    return torch.mean(loss * batch.get("weight", 1))


def _compute_output_loss(error: Tensor, std: Tensor, tolerance: Tensor) -> Tensor:
    """Per patch, the log of the squared `error` plus the relative pinball loss of `std`."""
    squared_error = compute_mean_square(error) + tolerance
    pinball = compute_pinball_loss(error, std)
    return squared_error.log() + _UNCERTAINTY_WEIGHT * pinball * squared_error.detach().rsqrt()


def _compute_skewness(planes: Tensor) -> Tensor:
    """Compute the skewness of each plane's Laplacian, after 2x2 binning."""
    binned = functional.avg_pool2d(planes, 2)
    laplacian = binned[..., 1:-1, 1:-1] - functional.avg_pool2d(binned, 3, stride=1)
    third_moment: Tensor = laplacian.pow(3).mean(dim=(1, 2, 3))
    return third_moment * (compute_mean_square(laplacian) + 1e-9).pow(-1.5)
