"""The report's charts."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from w2s.benchmark.results import BenchmarkResults, ResultRow
from w2s.benchmark.scoring import FRC_THRESHOLD
from w2s.benchmark.summary import RANKING_SIGNS
from w2s.benchmark.tables import ScoringProtocol
from w2s.datasets.dataset import FRAME_COUNT_BY_LEVEL
from w2s.reports.page import encode_figure

MAX_LINE_COUNT = 10
_MAX_LABEL_LENGTH = 36
_MARKERS = "osD^v<>PX*"


def render_quality_chart(
    results: BenchmarkResults, rows: Sequence[ResultRow], protocol: ScoringProtocol
) -> str:
    """Plot quality versus run time at the noisiest level, and versus light dose."""
    measure, noisiest_rows = protocol.measure, [row for row in rows if row.level == rows[0].level]

    def draw_panels(time_axes: Axes, dose_axes: Axes) -> dict[str, Any]:
        timed_rows = [row for row in noisiest_rows if row.seconds]
        means = [row.scores[measure].mean for row in timed_rows]
        time_axes.scatter(np.array([row.seconds for row in timed_rows]), means, s=14, color="0.7")
        lines = {}
        for index, selected_row in enumerate(_select_plotted_rows(noisiest_rows, measure)):
            style: dict[str, Any] = {"color": f"C{index}", "marker": _MARKERS[index]}
            if selected_row.seconds:
                time_axes.plot(
                    selected_row.seconds, selected_row.scores[measure].mean, ms=7, **style
                )
            method_rows = [
                row
                for row in rows
                if row.name == selected_row.name and row.level in FRAME_COUNT_BY_LEVEL
            ]
            frame_counts = [FRAME_COUNT_BY_LEVEL[row.level] for row in method_rows]
            (lines[selected_row.name],) = dose_axes.plot(
                frame_counts, [row.scores[measure].mean for row in method_rows], **style
            )
        time_axes.set(xlabel="seconds per image (one thread)", ylabel=protocol.unit)
        time_axes.set(
            title=f"Quality versus time at {rows[0].level}",
            xscale="log" if timed_rows else "linear",
        )
        dose_axes.set(title="Quality versus light dose", xlabel="frames averaged", xscale="log")
        doses = sorted(
            {
                FRAME_COUNT_BY_LEVEL[row.level]
                for row in results.rows
                if row.level in FRAME_COUNT_BY_LEVEL
            }
        )
        dose_axes.set_xticks(doses or [1], map(str, doses or [1]))
        dose_axes.minorticks_off()
        return lines

    return _render_chart(2, draw_panels)


def render_frequency_chart(results: BenchmarkResults, rows: Sequence[ResultRow]) -> str:
    """Plot Fourier ring correlation, error and amplitude by frequency, at the noisiest level."""
    noisiest_rows = [row for row in rows if row.level == rows[0].level]

    def draw_panels(frc_axes: Axes, error_axes: Axes, power_axes: Axes) -> dict[str, Any]:
        lines = {}
        for row in _select_plotted_rows(noisiest_rows, "fitted_psnr"):
            (lines[row.name],) = frc_axes.plot(results.frequencies, row.curves["frc"])
            error_axes.plot(results.frequencies, np.sqrt(row.curves["error"]))
            power_axes.plot(results.frequencies, np.sqrt(row.curves["power"]))
        frc_axes.axhline(FRC_THRESHOLD, color="0.6", linestyle=":")
        power_axes.axhline(1, color="0.6", linestyle=":")
        frc_axes.set(title="Fourier ring correlation")
        error_axes.set(title="RMS error (z-score units)", yscale="log")
        power_axes.set(title="Amplitude relative to the target", yscale="log")
        for axes in (frc_axes, error_axes, power_axes):
            axes.set(xlabel="spatial frequency (cycles per result pixel)", xlim=(0, 0.5))
        return lines

    return _render_chart(3, draw_panels)


def _select_plotted_rows(rows: Sequence[ResultRow], measure: str) -> list[ResultRow]:
    """Select the baseline, the joint models, and the best chain of each denoiser and SR method."""
    ranked = sorted(rows, key=lambda row: -RANKING_SIGNS[measure] * row.scores[measure].mean)
    chains = [row for row in ranked if row.kind != "joint"]
    selected_rows = [rows[0], *chains[:1], *(row for row in ranked if row.kind == "joint")]
    for role in ("denoiser", "sr"):
        selected_rows += reversed({getattr(row, role): row for row in reversed(chains)}.values())
    return list({row.name: row for row in selected_rows}.values())[:MAX_LINE_COUNT]


def _render_chart(panel_count: int, draw_panels: Callable[..., dict[str, Any]]) -> str:
    # Method names may contain glyphs that the font lacks.
    with warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(11, 4.4), dpi=120, layout="constrained")
        lines = draw_panels(*figure.subplots(1, panel_count))
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        # Matplotlib omits a label that starts with "_", and parses "$name$" as math text.
        labels = [" " + name[:_MAX_LABEL_LENGTH].replace("$", r"\$") for name in lines]
        figure.legend([*lines.values()], labels, loc="outside lower center", ncols=5, frameon=False)
        return encode_figure(figure)
