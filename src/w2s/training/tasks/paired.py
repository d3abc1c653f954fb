"""The paper's task: patches on a grid over a data set's pairs, in fixed units."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from w2s.core.array_types import Float32Array
from w2s.datasets.pairs import ImagePair, subsample_pairs
from w2s.models.normalization import Normalization
from w2s.networks.layers import Network
from w2s.reports.training import ValidationSample
from w2s.training.data.channels import measure_channels
from w2s.training.recipe import DataOptions
from w2s.training.tasks.base import TensorBatch, TrainingTask
from w2s.training.tasks.paper_loss import PaperLoss

VALIDATION_SIDE_PX = 128


class PairTask(TrainingTask):
    """Reads patches from the files on demand, so a data set may exceed the memory."""

    def __init__(
        self,
        training: Sequence[ImagePair],
        validation: Sequence[ImagePair],
        network: Network,
        normalization: Normalization,
        data: DataOptions,
        criterion: PaperLoss,
        device: torch.device,
    ) -> None:
        self.pairs, self.normalization, self.data, self.device = (
            training,
            normalization,
            data,
            device,
        )
        self.criterion = criterion.to(device)
        self.auxiliary_network = criterion.discriminator
        self.shapes: NDArray[np.int64] = np.array([pair.shape for pair in training])
        # The paper's protocol has no validation set, and its test set must stay unseen.
        split = "validation" if validation else "training"
        self.score_name, self.scored_on = f"{split} PSNR", f"{split} fields"
        scored_pairs = subsample_pairs(validation or training, data.validation_crops)
        self.channel_encodings: dict[ImagePair, Float32Array] = {}
        if network.takes_statistics:
            all_pairs = [*training, *scored_pairs]
            self.channel_encodings = dict(
                zip(
                    all_pairs,
                    map(normalization.encode_statistics, measure_channels(all_pairs)),
                    strict=True,
                )
            )
        self.validation_batches = [
            self.build_batch([pair], [pair.read_central_crop(VALIDATION_SIDE_PX, network.grid)])
            for pair in scored_pairs
        ]

    def count_patches(self, patch: int) -> int:
        """Count the patches of side `patch` in one epoch."""
        return int(self._compute_grid_shapes(patch).prod(axis=1).sum())

    def _compute_grid_shapes(self, patch: int) -> NDArray[np.int64]:
        """Count each plane's patch rows and columns. As in the paper, the last is omitted."""
        return np.ceil((self.shapes - patch) / self.data.stride).clip(min=1).astype(np.int64)

    def sample_batch(self, count: int, patch: int, generator: torch.Generator) -> TensorBatch:
        rng = np.random.default_rng(generator.initial_seed())
        grid_shapes = self._compute_grid_shapes(patch)
        indices = rng.choice(
            len(grid_shapes), count, p=grid_shapes.prod(axis=1) / grid_shapes.prod(axis=1).sum()
        )
        corners = self.data.stride * rng.integers(grid_shapes[indices])
        orientations = np.where(
            rng.random(count) < self.data.augmented, rng.integers(8, size=count), 0
        )
        pairs, crops = [self.pairs[index] for index in indices], []
        for pair, (top, left), orientation in zip(pairs, corners, orientations, strict=True):
            image, target = pair.read_crop(top, left, patch, patch)
            crops.append((_orient_plane(image, orientation), _orient_plane(target, orientation)))
        return self.build_batch(pairs, crops)

    def build_batch(
        self, pairs: list[ImagePair], crops: list[tuple[Float32Array, Float32Array]]
    ) -> TensorBatch:
        images, targets = (
            self.normalization.normalize_values(np.stack(planes_of_kind))
            for planes_of_kind in zip(*crops, strict=True)
        )
        arrays = {"image": images[:, None], "result": targets[:, None]}
        if self.channel_encodings:
            arrays["channel"] = np.stack([self.channel_encodings[pair] for pair in pairs])
        return {
            name: torch.from_numpy(values).to(self.device, non_blocking=True)
            for name, values in arrays.items()
        }

    def compute_loss(self, network: nn.Module, batch: TensorBatch) -> Tensor:
        loss: Tensor = self.criterion(predict_result(network, batch).float(), batch["result"])
        return loss

    def compute_validation_scores(self, network: nn.Module) -> dict[str, float]:
        """Compute the PSNR over all crops, without a fit, relative to the targets' range."""
        self.validation_samples = [
            build_validation_sample(network, batch) for batch in self.validation_batches
        ]
        error = np.mean(
            [np.square(sample.result - sample.target).mean() for sample in self.validation_samples]
        )
        peak = np.ptp(
            [(sample.target.min(), sample.target.max()) for sample in self.validation_samples]
        )
        return {self.score_name: 10 * math.log10(peak**2 or 1) - 10 * float(np.log10(error))}


def predict_result(network: nn.Module, batch: TensorBatch) -> Tensor:
    """Return the network's result, passing the channel statistics if `batch` has them."""
    takes_statistics = "channel" in batch
    result: Tensor = (
        network(batch["image"], batch["channel"])["result"]
        if takes_statistics
        else network(batch["image"])
    )
    return result


def build_validation_sample(network: nn.Module, batch: TensorBatch) -> ValidationSample:
    planes = batch["image"], predict_result(network, batch), batch["result"]
    return ValidationSample(*(plane[0, 0].cpu().numpy() for plane in planes))


def _orient_plane(plane: Float32Array, orientation: int) -> Float32Array:
    """Apply one of the eight symmetries of a square. `orientation` 0 is the identity."""
    flipped = plane[:: -1 if orientation & 1 else 1, :: -1 if orientation & 2 else 1]
    return flipped.T if orientation & 4 else flipped
