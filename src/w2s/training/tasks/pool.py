"""The base of the tasks that train a U-Net on a pool of examples held on the device."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from w2s.models.card import ModelCard
from w2s.training.data.examples import Example
from w2s.training.tasks.base import TensorBatch, TrainingTask
from w2s.training.tasks.restoration_loss import compute_restoration_loss
from w2s.training.tasks.uncertainty import calibrate_uncertainty


class PoolTask(TrainingTask):
    """Samples patches from `pool`, trains all outputs, and calibrates the uncertainty."""

    loss_description = (
        "The loss is the logarithm of the error on training patches, so it is usually negative: "
        "lower (more negative) is better."
    )

    def __init__(self, pool: TensorBatch) -> None:
        self.pool = pool

    @abstractmethod
    def iterate_validation_batches(self) -> Iterator[TensorBatch]:
        """Yield the held-out examples."""

    def sample_batch(self, count: int, patch: int, generator: torch.Generator) -> TensorBatch:
        """Random crops, each flipped and transposed at random."""
        example_count, size, _ = self.pool["image"].shape
        device = generator.device

        def sample_integers(limit: int, *shape: int) -> Tensor:
            return torch.randint(limit, shape, generator=generator, device=device)

        indices, max_offset = sample_integers(example_count, count), size - patch
        corner = (
            sample_integers(max_offset + 2 * (patch // 3) + 1, 2, count, 1) - patch // 3
        ).clamp(0, max_offset)
        flipped, transposed = (
            sample_integers(2, 2, count, 1).bool(),
            sample_integers(2, count, 1, 1).bool(),
        )

        def crop_planes(planes: Tensor) -> Tensor:
            scale = planes.shape[-1] // size
            offsets = torch.arange(scale * patch, device=device)
            rows, columns = scale * corner + torch.where(flipped, offsets.flip(0), offsets)
            crops = planes[indices[:, None, None], rows[:, :, None], columns[:, None, :]]
            return torch.where(transposed, crops.mT, crops)[:, None].float()

        return {
            name: crop_planes(values) if values.ndim == 3 else values[indices]
            for name, values in self.pool.items()
        }

    def compute_loss(self, network: nn.Module, batch: TensorBatch) -> Tensor:
        return compute_restoration_loss(network(batch["image"], batch["channel"]), batch)

    def update_card(self, card: ModelCard, trained: nn.Module) -> ModelCard:
        calibration = calibrate_uncertainty(trained, self.iterate_validation_batches())
        return replace(card, calibration=calibration)


def stack_examples(examples: Iterable[Example], count: int, device: torch.device) -> TensorBatch:
    """Stack `count` examples into one preallocated tensor per key on `device`."""
    pool: TensorBatch = {}
    for index, example in enumerate(examples):
        for name, values in example.items():
            tensor = torch.as_tensor(values)
            if name not in pool:
                pool[name] = tensor.new_empty((count, *tensor.shape), device=device)
            pool[name][index] = tensor
    return pool
