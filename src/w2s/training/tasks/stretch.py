"""Trains on the 8-bit edition of W2S, in which each SIM image was stretched independently."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from w2s.core.array_types import Float32Array
from w2s.datasets.pairs import ImagePair
from w2s.networks.stretched import StretchedUNet, subtract_dark_level
from w2s.training.tasks.base import TensorBatch
from w2s.training.tasks.paired import PairTask, predict_result

# A target's gain must change more than a weight does, at the same learning rate.
_GAIN_RATE_FACTOR = 10.0
_RIDGE_WEIGHT = 1e-2


class StretchTask(PairTask):
    """The U-Net learns structure, and `gain_offset_embedding` each image's gain and offset.

    The embedding does not apply to new images. Each validation therefore first fits the network's
    own prediction of gain and offset, and then scores whole planes as the paper did.
    """

    def __init__(
        self, training: Sequence[ImagePair], validation: Sequence[ImagePair], *rest: Any
    ) -> None:
        items = dict.fromkeys(pair.item for pair in [*training, *validation])
        self.item_indices = {item: index for index, item in enumerate(items)}
        super().__init__(training, validation, *rest)
        self.gain_offset_embedding = nn.Embedding.from_pretrained(
            torch.zeros(len(items), 2), freeze=False
        )
        self.auxiliary_network = self.gain_offset_embedding
        self.scored_pairs = [pair for pair in self.channel_encodings if pair in validation] or None

    def build_batch(
        self, pairs: list[ImagePair], crops: list[tuple[Float32Array, Float32Array]]
    ) -> TensorBatch:
        item_indices = torch.tensor([self.item_indices[pair.item] for pair in pairs])
        return super().build_batch(pairs, crops) | {
            "item": item_indices.to(self.device, non_blocking=True)
        }

    def compute_loss(self, network: nn.Module, batch: TensorBatch) -> Tensor:
        log_gain, offset = self.gain_offset_embedding(batch["item"])[:, :, None, None].split(
            1, dim=1
        )
        result = (_GAIN_RATE_FACTOR * log_gain).exp() * predict_result(network, batch) + offset
        loss: Tensor = self.criterion(result, batch["result"])
        return loss

    def compute_validation_scores(self, network: nn.Module) -> dict[str, float]:
        assert isinstance(network, StretchedUNet)
        statistics, moments = self._measure_planes(network, _select_one_pair_per_item(self.pairs))
        _fit_stretch(network.stretch, statistics, moments)
        super().compute_validation_scores(network)
        if self.scored_pairs:
            statistics, moments = self._measure_planes(network, self.scored_pairs)
        return {self.score_name: float(_compute_mean_psnr(network.stretch(statistics), moments))}

    def _measure_planes(
        self, network: StretchedUNet, pairs: Sequence[ImagePair]
    ) -> tuple[Tensor, Tensor]:
        """Return each whole plane's statistics, and the second moments of (result, 1, target)."""
        statistics, moments = [], []
        for pair in pairs:
            batch = self.build_batch(
                [pair], [pair.read_central_crop(max(pair.shape), network.grid)]
            )
            channel = batch["channel"]
            result, plane_statistics = subtract_dark_level(
                network.predict_unstretched(batch["image"], channel), channel
            )
            terms = torch.cat([result, torch.ones_like(result), batch["result"]]).flatten(1)
            statistics.append(plane_statistics[0])
            moments.append(terms.double() @ terms.double().T / terms.shape[1])
        return torch.stack(statistics), torch.stack(moments)


def _select_one_pair_per_item(pairs: Sequence[ImagePair]) -> list[ImagePair]:
    """Select one pair per item, cycling through the noise levels."""
    by_item: dict[str, list[ImagePair]] = {}
    for pair in pairs:
        by_item.setdefault(pair.item.name, []).append(pair)
    return [
        item_pairs[index % len(item_pairs)] for index, item_pairs in enumerate(by_item.values())
    ]


def _compute_mean_psnr(stretches: Tensor, moments: Tensor) -> Tensor:
    log_gain, offset = stretches.double().unbind(dim=1)
    factors = torch.stack([log_gain.exp(), offset, -torch.ones_like(offset)], dim=1)
    return -10 * torch.einsum("ni,nij,nj->n", factors, moments, factors).log10().mean()


@torch.enable_grad()
def _fit_stretch(stretch: nn.Linear, statistics: Tensor, moments: Tensor) -> None:
    """Set the weights of `stretch` to maximise the mean PSNR."""
    centre = statistics.mean(dim=0)
    # A step of 1 in the offset's weights would be the whole range.
    parameter_scales = torch.tensor([1.0, 0.05], device=statistics.device)
    weight = torch.zeros_like(stretch.weight, requires_grad=True)
    bias = torch.zeros_like(stretch.bias, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def evaluate_loss() -> Tensor:
        optimiser.zero_grad()
        stretches = parameter_scales * nn.functional.linear(statistics - centre, weight, bias)
        value = _RIDGE_WEIGHT * weight.square().sum() - _compute_mean_psnr(stretches, moments)
        value.backward()
        return value

    optimiser.step(evaluate_loss)
    stretch.weight.copy_(parameter_scales[:, None] * weight.detach())
    stretch.bias.copy_(parameter_scales * bias.detach() - stretch.weight @ centre)
