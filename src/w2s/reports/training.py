"""The HTML page of a training run: its curves and example images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from w2s.core.array_types import Float32Array
from w2s.models.card import ModelCard
from w2s.reports.page import compute_display_limits, encode_figure, encode_plane, write_page

DISPLAYED_SAMPLE_COUNT = 3


@dataclass(frozen=True)
class ValidationSample:
    """A held-out crop. Where training has no target, `target` is the input again."""

    image: Float32Array
    result: Float32Array
    target: Float32Array


def write_training_page(
    path: Path,
    card: ModelCard,
    verdict: str,
    history: Sequence[Mapping[str, float]],
    samples: Sequence[ValidationSample],
    loss_description: str,
) -> None:
    """Write or replace the page at `path`. `history` has one entry per validation."""
    displayed_samples = samples[:: max(len(samples) // DISPLAYED_SAMPLE_COUNT, 1)][
        :DISPLAYED_SAMPLE_COUNT
    ]
    write_page(
        path,
        "training.html",
        overwrite=True,
        name=card.name,
        verdict=verdict,
        curves=_plot_curves(history),
        loss_description=loss_description,
        columns=list(history[-1]),
        history=history,
        rows=[_encode_sample(sample) for sample in displayed_samples],
        about=card.about,
    )


def _plot_curves(history: Sequence[Mapping[str, float]]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.4), layout="constrained")
    loss_axes, score_axes = figure.subplots(1, 2)
    for name in history[-1]:
        if name not in ("step", "seconds"):
            points = [(entry["step"], entry[name]) for entry in history if name in entry]
            axes = loss_axes if name == "loss" else score_axes
            axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=name)
    loss_axes.set(xlabel="step", ylabel="training loss (lower is better)")
    score_axes.set(xlabel="step", ylabel="PSNR in dB (higher is better)")
    score_axes.legend(frameon=False)
    return encode_figure(figure)


def _encode_sample(sample: ValidationSample) -> dict[str, str]:
    limits = compute_display_limits(sample.target)
    row = {"Input": encode_plane(sample.image), "Result": encode_plane(sample.result, limits)}
    return (
        row
        if sample.target is sample.image
        else row | {"Target": encode_plane(sample.target, limits)}
    )
