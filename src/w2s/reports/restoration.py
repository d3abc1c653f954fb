"""The report on one result of `restore`, `denoise` or another tool."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from w2s.core.array_types import Float32Array
from w2s.core.resampling import bin_pixels
from w2s.diagnostics import Z_SCORE_THRESHOLD
from w2s.diagnostics.assessment import Assessment, ChannelAssessment, ComparisonView, Mismatch
from w2s.diagnostics.spectrum import FREQUENCIES, RadialSpectrum
from w2s.estimation.block_statistics import measure_blocks
from w2s.io.atomic import PathLike
from w2s.metrics.scores import fit_intensity
from w2s.reports.methods_text import build_methods_paragraph
from w2s.reports.page import compute_display_limits, encode_figure, encode_plane, write_page

_INPUT_COLOUR, _RESULT_COLOUR = "#59636e", "#0b62c4"
_INTENSITY_BIN_COUNT = 24
_MAX_ENLARGED_REGIONS = 4


def write_restoration_report(
    path: PathLike, assessment: Assessment, name: str, *, overwrite: bool = False
) -> None:
    """Write one self-contained page. `name` is its title."""
    write_page(
        path,
        "restoration.html",
        overwrite=overwrite,
        name=name,
        assessment=assessment,
        sections=[(channel, _render_images(channel)) for channel in assessment.channels],
        methods=build_methods_paragraph(assessment),
        flag_level=Z_SCORE_THRESHOLD,
    )


def _render_images(channel: ChannelAssessment) -> dict[str, Any]:
    view = channel.view
    gain, offset = 1.0, 0.0
    if not channel.has_input_units:
        gain, offset = fit_intensity(bin_pixels(view.result, view.scale), view.plane)
    pictures = {
        **_render_pair(view, gain, offset),
        "agreement": _render_score(view.score),
        "means": None if channel.mean_score is None else _render_score(channel.mean_score),
        "outlined": [
            mismatch for mismatch in channel.mismatches if _contains_index(view, mismatch.at)
        ],
        "regions": [
            (mismatch, _render_pair(mismatch.crop, gain, offset))
            for mismatch in _select_distinct_regions(channel.mismatches)
        ],
        "uncertainty": None,
        "spectra": encode_figure(_plot_spectra(channel)),
        "noise": encode_figure(_plot_noise_fit(channel)),
    }
    if view.uncertainty is None:
        return pictures
    max_uncertainty = compute_display_limits(view.uncertainty)[1]
    return pictures | {
        "uncertainty": encode_plane(view.uncertainty, (0, max_uncertainty), "magma"),
        "max_uncertainty": max_uncertainty,
    }


def _render_pair(view: ComparisonView, gain: float, offset: float) -> dict[str, Any]:
    """Render the input, and `gain` x result + `offset`, with one display range. NaN is black."""
    is_missing = np.isnan(view.score)
    before = np.where(is_missing, np.nan, view.plane)
    is_missing_in_result = is_missing.repeat(view.scale, 0).repeat(view.scale, 1)
    after = np.where(is_missing_in_result, np.nan, gain * view.result + offset)
    lows, highs = zip(compute_display_limits(before), compute_display_limits(after), strict=True)
    limits = min(lows), max(highs)
    return {
        "before": encode_plane(before, limits),
        "after": encode_plane(after, limits),
        "limits": limits,
    }


def _render_score(score: Float32Array) -> str:
    score = np.nan_to_num(score)
    # Scores below the threshold are attenuated, so that noise does not look like a finding.
    displayed = np.where(np.abs(score) > Z_SCORE_THRESHOLD, score, score / 4)
    return encode_plane(displayed, (-2 * Z_SCORE_THRESHOLD, 2 * Z_SCORE_THRESHOLD), "RdBu_r")


def _select_distinct_regions(mismatches: Sequence[Mismatch]) -> list[Mismatch]:
    """The first few `mismatches`, without those that an earlier one's crop shows."""
    selected: list[Mismatch] = []
    for mismatch in mismatches:
        if not any(_contains_index(earlier.crop, mismatch.at) for earlier in selected):
            selected.append(mismatch)
    return selected[:_MAX_ENLARGED_REGIONS]


def _contains_index(view: ComparisonView, index: Mapping[str, int]) -> bool:
    sizes = dict(zip("YX", view.plane.shape, strict=True))
    return all(0 <= index[axis] - start < sizes.get(axis, 1) for axis, start in view.origin.items())


def _create_figure() -> Figure:
    figure = Figure(figsize=(5.4, 3.6), dpi=120)
    figure.subplots_adjust(0.14, 0.14, 0.98, 0.97)
    figure.add_subplot().spines[["top", "right"]].set_visible(False)
    return figure


def _plot_spectra(channel: ChannelAssessment) -> Figure:
    view, figure = channel.view, _create_figure()
    (axes,) = figure.axes
    pixels_per_unit = 1 / (channel.pixel_size_um or 1)
    for label, plane, colour, resolution in (
        ("before", view.plane, _INPUT_COLOUR, channel.resolution_before),
        ("after", view.result, _RESULT_COLOUR, channel.resolution_after),
    ):
        scale = len(plane) // len(view.plane)
        power = RadialSpectrum.from_plane(plane).power / scale**2
        is_plotted = (FREQUENCIES < 0.5) & (power > 0) & np.isfinite(power)
        frequencies = FREQUENCIES[is_plotted] * scale * pixels_per_unit
        axes.plot(frequencies, np.log10(power[is_plotted]), color=colour, label=label)
        if resolution:
            axes.axvline(pixels_per_unit / resolution, color=colour, linestyle=":")
    if channel.statistics.cutoff:
        axes.axvline(
            channel.statistics.cutoff * pixels_per_unit, color="#b57d00", label="optics' cut-off"
        )
    unit = "µm" if channel.pixel_size_um else "input pixel"
    axes.set(xlabel=f"cycles per {unit}", ylabel="power (log10)")
    axes.legend(frameon=False)
    return figure


def _plot_noise_fit(channel: ChannelAssessment) -> Figure:
    figure, statistics = _create_figure(), channel.statistics
    (axes,) = figure.axes
    levels = np.linspace(
        statistics.background, statistics.peak, _INTENSITY_BIN_COUNT + 1, dtype=np.float32
    )
    if blocks := measure_blocks(channel.sample):
        valid_blocks = blocks.select_by_mask(~blocks.has_spike)
        bins = np.digitize(valid_blocks.level, levels[1:])
        counts = np.bincount(bins)
        level, variance = (
            np.bincount(bins, values)[counts >= 3] / counts[counts >= 3]
            for values in (valid_blocks.level, valid_blocks.high_band_energy)
        )
        axes.plot(level, variance, "o", color=_INPUT_COLOUR, markersize=4, label="measured")
    axes.plot(
        levels, statistics.noise.compute_std(levels) ** 2, color=_RESULT_COLOUR, label="noise model"
    )
    axes.set(xlabel="intensity", ylabel="variance")
    axes.legend(frameon=False)
    return figure
