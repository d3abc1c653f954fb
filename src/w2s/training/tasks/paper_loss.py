"""The weighted sum of the terms in a recipe's [loss] table."""

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, mse_loss

from w2s.core.errors import SettingError
from w2s.networks import discriminator, vgg
from w2s.networks.losses import (
    compute_perceptual_loss,
    compute_relativistic_loss,
    compute_texture_loss,
)
from w2s.training.recipe import LossWeights


class PaperLoss(nn.Module):
    """Compares results (N, steps, `side`, `side`) with targets (N, 1, `side`, `side`)."""

    def __init__(self, weights: LossWeights, side: int) -> None:
        super().__init__()
        min_side_px = max(
            vgg.MIN_SIDE_PX * weights.needs_vgg,
            discriminator.MIN_SIDE_PX * bool(weights.adversarial),
        )
        if side < min_side_px:
            raise SettingError(
                f"This loss requires target patches of at least {min_side_px} pixels, but "
                f"`schedule.patch` gives {side}."
            )
        self.weights = weights
        self.vgg = vgg.load_vgg(weights.vgg) if weights.needs_vgg else None
        self.discriminator = None
        if weights.adversarial:
            self.discriminator = discriminator.Discriminator(side, weights.discriminator_width)

    def forward(self, results: Tensor, target: Tensor) -> Tensor:
        weights, error = self.weights, results - target
        squared_weight = weights.mse + weights.half_sum * target[0].numel() / 2
        loss = weights.l1 * error.abs().mean() + squared_weight * error.square().mean()
        result = results[:, -1:]
        if self.vgg:
            loss = loss + self._compute_feature_loss(self.vgg(result), self.vgg(target))
        if self.discriminator:
            loss = loss + self._compute_adversarial_loss(self.discriminator, result, target)
        return loss

    def _compute_feature_loss(self, result: list[Tensor], target: list[Tensor]) -> Tensor:
        weights = self.weights
        return (
            weights.vgg_l1 * l1_loss(result[-1], target[-1])
            + weights.vgg_mse * mse_loss(result[-1], target[-1])
            + weights.perceptual * compute_perceptual_loss(result, target)
            + weights.texture * compute_texture_loss(result[-1], target[-1])
        )

    def _compute_adversarial_loss(
        self, critic: nn.Module, result: Tensor, target: Tensor
    ) -> Tensor:
        """Return the generator's loss, with the discriminator's gradient attached.

        One step therefore trains both. Each loss sees the other network detached, and the
        discriminator's loss adds nothing to the value.
        """
        target_logits = critic(target)
        frozen_weights = {name: weight.detach() for name, weight in critic.named_parameters()}
        generator_loss = compute_relativistic_loss(
            torch.func.functional_call(critic, frozen_weights, result), target_logits.detach()
        )
        discriminator_loss = compute_relativistic_loss(target_logits, critic(result.detach()))
        return self.weights.adversarial * generator_loss + (
            discriminator_loss - discriminator_loss.detach()
        )
