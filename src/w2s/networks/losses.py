"""The paper's perceptual, texture and adversarial losses."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from w2s.networks.layers import compute_centred_gram


def compute_perceptual_loss(result: list[Tensor], target: list[Tensor]) -> Tensor:
    """The mean squared errors between two images' VGG features, summed over the stages."""
    return torch.stack([mse_loss(*stage) for stage in zip(result, target, strict=True)]).sum()


def compute_texture_loss(result: Tensor, target: Tensor) -> Tensor:
    """The mean squared error between the centred Gram matrices of two images' features."""
    return mse_loss(compute_centred_gram(result), compute_centred_gram(target))


def compute_relativistic_loss(higher: Tensor, lower: Tensor) -> Tensor:
    """Penalise logits in `higher` below the mean of `lower`, and in `lower` above that of `higher`.

    The discriminator passes the targets' logits as `higher`; the generator passes its results'.
    """
    above, below = higher - lower.mean(), lower - higher.mean()
    return (
        binary_cross_entropy_with_logits(above, torch.ones_like(above))
        + binary_cross_entropy_with_logits(below, torch.zeros_like(below))
    ) / 2
