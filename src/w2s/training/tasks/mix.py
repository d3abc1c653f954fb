"""The task of the shipped networks: one set of weights for any dose, camera and optics."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from w2s.models.card import WITHOUT_HAZE
from w2s.training.data.sources import Mix
from w2s.training.tasks.base import TensorBatch
from w2s.training.tasks.pool import PoolTask, stack_examples
from w2s.training.tasks.targets import compute_errors, compute_mean_square

_MAX_VALIDATION_EXAMPLES_PER_SOURCE = 48


class MixTask(PoolTask):
    """Trains on examples generated from a recipe's [mix], and scores each source separately."""

    def __init__(self, mix: Mix, root: Path, scale: int, seed: int, device: torch.device) -> None:
        training = mix.generate_training_examples(root, scale, seed)
        super().__init__(stack_examples(training, mix.fields, device))
        self.source_names = [source.name for source in mix.sources]
        count_per_source = min(_MAX_VALIDATION_EXAMPLES_PER_SOURCE, mix.fields)
        validation = mix.generate_validation_examples(root, scale, count_per_source)
        validation_count = count_per_source * len(self.source_names)
        self.held_out = stack_examples(validation, validation_count, device)

    def iterate_validation_batches(self) -> Iterator[TensorBatch]:
        for start in range(0, len(self.held_out["image"]), 8):
            batch = {name: values[start : start + 8] for name, values in self.held_out.items()}
            yield {
                name: values[:, None].float() if values.ndim == 3 else values
                for name, values in batch.items()
            }

    def compute_validation_scores(self, network: nn.Module) -> dict[str, float]:
        """The mean PSNR of each source's held-out fields, in dB below the input's peak.

        The output without haze gets one score, weighted by the sources' `haze_weight`.
        """
        psnr_db: dict[str, list[Tensor]] = defaultdict(list)
        for batch in self.iterate_validation_batches():
            outputs = network(batch["image"], batch["channel"])
            for name, error in compute_errors(outputs, batch).items():
                psnr_db[name].append(-10 * (compute_mean_square(error) + 1e-6).log10())
        source_means = torch.cat(psnr_db["result"]).reshape(len(self.source_names), -1).mean(dim=1)
        scores = dict(zip(self.source_names, source_means.tolist(), strict=True))
        if WITHOUT_HAZE in psnr_db and (weights := self.held_out["haze_weight"]).any():
            scores["haze removed"] = float(
                torch.cat(psnr_db[WITHOUT_HAZE]) @ weights / weights.sum()
            )
        return scores
