"""Reports a run's progress as messages and on the training page."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from w2s.io.atomic import PathLike
from w2s.models.card import ModelCard
from w2s.reports.training import write_training_page
from w2s.training.history import HistoryEntry, get_scores
from w2s.training.plan import TrainingPlan
from w2s.training.recipe import Schedule


@dataclass(frozen=True)
class TrainingLog:
    """Appends validations to `history`, and reports them to `print_message` and on `page`."""

    plan: TrainingPlan
    card: ModelCard
    history: list[HistoryEntry]
    page: PathLike | None = None
    print_message: Callable[[str], None] = lambda message: None

    def report_start(self, devices: str) -> None:
        plan, card = self.plan, self.plan.card
        weight_count = sum(weight.numel() for weight in plan.network.parameters())
        self.print_message(
            f"{card.name}: {card.network['name']} at {card.scale}x with {weight_count:,} weights, "
            f"for {format_duration(plan.schedule)} on {devices}. "
            f"{card.about.get('data', '')}".strip()
        )
        self.print_message(plan.task.loss_description)

    def record_validation(self, entry: HistoryEntry) -> None:
        self.history.append(entry)
        self.print_message(_format_entry(entry))
        self.write_page(f"Not finished. {_format_entry(entry)}")

    def write_page(self, status: str) -> None:
        if self.page:
            task = self.plan.task
            write_training_page(
                Path(self.page),
                self.card,
                status,
                self.history,
                task.validation_samples,
                task.loss_description,
            )


def format_duration(schedule: Schedule) -> str:
    """Describe the limits at which a run ends.

    >>> format_duration(Schedule(batch=1, patch=16, rate=0.001, steps=2000, minutes=1))
    '2,000 steps or 1 minute'
    """
    limits = {"step": schedule.steps or math.inf, "minute": schedule.minutes}
    return " or ".join(
        f"{count:,.10g} {unit}{'' if count == 1 else 's'}"
        for unit, count in limits.items()
        if count < math.inf
    )


def _format_entry(entry: HistoryEntry) -> str:
    values = [f"loss {entry['loss']:.4g}"] if "loss" in entry else []
    values += [f"{name} {score:.2f} dB" for name, score in get_scores(entry).items()]
    return f"Step {entry['step']:,.0f} ({entry['seconds']:.0f} s): {', '.join(values)}"
