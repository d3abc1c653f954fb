"""The interface between a training task and the code that runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from w2s.models.card import ModelCard
from w2s.reports.training import ValidationSample
from w2s.training.history import HistoryEntry, compute_mean_score
from w2s.training.verdict import Verdict

TensorBatch = dict[str, Tensor]


class TrainingTask(ABC):
    """Defines the batches, the loss and the scores of a run, and what it records in the card.

    Attributes
    ----------
    loss_description
        Tells the user how to read the loss, in the terminal and on the training page.
    scored_on
        Describes the fields that `compute_validation_scores` uses.
    validation_samples
        The crops of the latest validation, for the training page.
    auxiliary_network
        A module that the loss also trains but the model omits, such as a discriminator.
    """

    loss_description = "The loss is the error on training patches: lower is better."
    scored_on = "validation fields"
    validation_samples: Sequence[ValidationSample] = ()
    auxiliary_network: nn.Module | None = None

    @abstractmethod
    def sample_batch(self, count: int, patch: int, generator: torch.Generator) -> TensorBatch:
        """Draw `count` patches of side `patch`. `generator` is reseeded per step and process."""

    @abstractmethod
    def compute_loss(self, network: nn.Module, batch: TensorBatch) -> Tensor:
        """Compute the scalar to minimise."""

    @abstractmethod
    def compute_validation_scores(self, network: nn.Module) -> dict[str, float]:
        """Compute scores in dB on held-out data, by name. Higher is better."""

    def evaluate_training(
        self,
        initial: nn.Module,
        trained: nn.Module,
        history: Sequence[HistoryEntry],
        keep_best: bool,
    ) -> Verdict:
        """Decide whether `trained` replaces `initial`. By default only `history` is used."""
        before, *later_scores = map(compute_mean_score, history)
        after = max(later_scores) if keep_best else later_scores[-1]
        return Verdict(self.scored_on, before, after, kept_start=keep_best and after <= before)

    def update_card(self, card: ModelCard, trained: nn.Module) -> ModelCard:
        """Return the card to export with `trained`. Not called if the initial weights are kept."""
        return card
