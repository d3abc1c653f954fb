"""The loss and the calibration of a network's estimate of its own error."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from w2s.models.calibration import UncertaintyCalibration
from w2s.models.card import WITHOUT_HAZE
from w2s.training.data.examples import DEFAULT_HAZE_WEIGHT
from w2s.training.tasks.base import TensorBatch
from w2s.training.tasks.targets import compute_errors

COVERAGE = 0.9
Z_SCORE = 1.645
"""A normally distributed error is within this many standard deviations with `COVERAGE`."""


def compute_output_std(outputs: TensorBatch, name: str) -> Tensor:
    """Return the predicted standard deviation of the output `name`.

    The output without haze trains only "haze_uncertainty", so "uncertainty" is detached for it.
    """
    if name != WITHOUT_HAZE:
        return outputs["uncertainty"]
    std = outputs["uncertainty"].detach()
    if "haze_uncertainty" not in outputs:
        return std
    return (std.square() + outputs["haze_uncertainty"].square() + 1e-20).sqrt()


def compute_pinball_loss(error: Tensor, std: Tensor) -> Tensor:
    """Per patch, a loss that is minimal when `Z_SCORE * std` bounds `COVERAGE` of the errors."""
    excess = error.detach().abs() - Z_SCORE * std
    return (excess.relu() - (1 - COVERAGE) * excess).mean(dim=(1, 2, 3))


@torch.no_grad()
def calibrate_uncertainty(
    network: nn.Module, batches: Iterable[TensorBatch]
) -> dict[str, UncertaintyCalibration]:
    """Fit each output's variance factor so that its interval has `COVERAGE` on `batches`."""
    ratios: dict[str, list[Tensor]] = defaultdict(list)
    for batch in batches:
        outputs = network(batch["image"], batch["channel"])
        for name, error in compute_errors(outputs, batch).items():
            ratio = (error.abs() / (compute_output_std(outputs, name) + 1e-9))[..., ::3, ::3]
            if name == WITHOUT_HAZE:  # only examples whose haze target is reliable
                ratio = ratio[batch["haze_weight"] >= DEFAULT_HAZE_WEIGHT]
            ratios[name].append(ratio.flatten().cpu())
    samples = {name: torch.cat(parts).numpy() for name, parts in ratios.items()}
    return {
        name: UncertaintyCalibration(own=float(np.quantile(values, COVERAGE) / Z_SCORE) ** 2)
        for name, values in samples.items()
        if values.size
    }
