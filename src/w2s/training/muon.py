"""Muon (Jordan et al. 2024): momentum that is orthogonalised per layer before the update.

Torch's implementation accepts only matrices; this one flattens convolution kernels.
"""

from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ADAM_RMS = 0.2  # of a typical Adam update, so that both take the same rate and weight decay


class Muon(torch.optim.Optimizer):
    """Optimises hidden layers. It needs fewer steps than Adam, each slightly more expensive.

    `use_bf16` is accurate enough, but many times slower on a device that only emulates bfloat16.
    """

    def __init__(self, weights: Iterable[Tensor], weight_decay: float, use_bf16: bool) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = torch.bfloat16 if use_bf16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights_by_shape: dict[torch.Size, list[Tensor]] = {}
            for weight in group["params"]:
                weights_by_shape.setdefault(weight.shape, []).append(weight)
            for weights in weights_by_shape.values():
                gradient = torch.stack([cast(Tensor, weight.grad) for weight in weights]).flatten(2)
                momentum = self.state[weights[0]].setdefault("momentum", gradient.clone())
                momentum.lerp_(gradient, 1 - _MOMENTUM)
                updates = _orthogonalize(gradient.lerp(momentum, _MOMENTUM), self.dtype)
                rate = group["lr"] * _ADAM_RMS * max(updates.shape[1:]) ** 0.5
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update.reshape(weight.shape), alpha=rate)


def _orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push each matrix's singular values towards 1, by five Newton-Schulz steps."""
    x: Tensor = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x
