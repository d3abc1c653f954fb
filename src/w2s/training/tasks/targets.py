"""The targets and errors of a U-Net's outputs, with and without haze."""

from torch import Tensor
from torch.nn import functional

from w2s.models.card import WITHOUT_HAZE
from w2s.training.tasks.base import TensorBatch


def build_targets(batch: TensorBatch) -> TensorBatch:
    """The target of each of the network's results, by the output's name."""
    if "haze" not in batch:
        return {"result": batch["result"]}
    haze = functional.interpolate(batch["haze"], batch["result"].shape[-2:], mode="bilinear")
    return {"result": batch["result"], WITHOUT_HAZE: batch["result"] - haze}


def compute_errors(outputs: TensorBatch, batch: TensorBatch) -> TensorBatch:
    return {name: outputs[name] - target for name, target in build_targets(batch).items()}


def compute_mean_square(planes: Tensor) -> Tensor:
    return planes.square().mean(dim=(1, 2, 3))
