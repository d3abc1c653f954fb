"""The HTML report of `w2s sim`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.core.image import get_central_slice
from w2s.io.atomic import PathLike
from w2s.jobs.sim import SimJobResult
from w2s.jobs.sim_stacks import ChannelReconstructor
from w2s.reports.page import encode_figure, encode_plane, write_page
from w2s.sim.calibration import create_pattern_search
from w2s.sim.frame_spectra import BandCorrelator
from w2s.sim.pattern import Pattern
from w2s.sim.quality import SimQuality
from w2s.sim.reconstructor import Reconstruction

_CROP_SIDE_PX = 512
_MAP_SIDE_PX = 200


@dataclass(frozen=True)
class SimReportSection:
    """The report's content for one channel of one result. `images` holds `src` values."""

    name: str
    quality: SimQuality
    pattern: Pattern
    notes: tuple[str, ...]
    stacks: list[dict[str, Any]]
    images: dict[str, str]


def build_section(
    name: str, channel: ChannelReconstructor, reconstruction: Reconstruction, result: SimJobResult
) -> SimReportSection:
    pattern = channel.reconstructor.pattern
    z = int(reconstruction.image[:, ::4, ::4].var(axis=(1, 2)).argmax())
    scale = reconstruction.image.shape[-1] // reconstruction.widefield.shape[-1]
    spans = [get_central_slice(n, _CROP_SIDE_PX) for n in reconstruction.widefield.shape[1:]]
    widefield = reconstruction.widefield[z][*spans]
    image = reconstruction.image[z][
        *(slice(scale * span.start, scale * span.stop) for span in spans)
    ]
    images = {
        "widefield": encode_plane(widefield),
        "image": encode_plane(image),
        "spectra": encode_figure(_plot_spectra(widefield, image, pattern, reconstruction.quality)),
        "peaks": encode_figure(
            _plot_correlation_maps(
                channel.frames.read_sharpest_plane(channel.reference_key), pattern
            )
        ),
    }
    stacks = [
        record
        for record in result.details["stacks"]
        if record and record["index"].get("C", 0) == channel.frames.channel
    ]
    return SimReportSection(name, reconstruction.quality, pattern, result.notes, stacks, images)


def write_sim_report(
    path: PathLike, sections: list[SimReportSection], result_count: int, overwrite: bool
) -> None:
    ordered = sorted(sections, key=lambda section: section.name)
    write_page(path, "sim.html", overwrite=overwrite, sections=ordered, result_count=result_count)


def _plot_spectra(
    widefield: Float32Array, image: Float32Array, pattern: Pattern, quality: SimQuality
) -> Figure:
    figure = Figure(figsize=(10, 5), dpi=90, layout="constrained")
    max_frequency = 1.08 * pattern.max_frequency
    panels = [
        ("Widefield", widefield, quality.widefield_resolution_px),
        ("SIM", image, quality.resolution_px),
    ]
    for axes, (name, plane, resolution_px) in zip(figure.subplots(1, 2), panels, strict=True):
        title = f"{name} spectrum: resolution {quality.format_length(resolution_px)}"
        window = np.outer(np.hanning(plane.shape[0]), np.hanning(plane.shape[1]))
        spectrum = np.abs(fft.fft2(np.nan_to_num(plane - np.nanmean(plane)) * window))
        log_spectrum = np.log10(spectrum / (spectrum.max() or 1) + 1e-6)
        _draw_frequency_map(
            axes, fft.fftshift(log_spectrum), len(plane) / len(widefield) / 2, (-5, -0.5), title
        )
        axes.add_patch(Circle((0, 0), pattern.cutoff, fill=False, color="cyan", linestyle="--"))
        axes.add_patch(Circle((0, 0), 1 / resolution_px, fill=False, color="white"))
        axes.set(
            xlim=(-max_frequency, max_frequency),
            ylim=(max_frequency, -max_frequency),
            facecolor="black",
        )
    orders = [m for m in range(-pattern.orders, pattern.orders + 1) if m]
    peaks = np.concatenate([order * pattern.wave_vectors for order in orders])
    axes.scatter(*peaks.T, s=60, facecolors="none", edgecolors="lime")
    return figure


def _plot_correlation_maps(stack: Float32Array, pattern: Pattern) -> Figure:
    correlator = BandCorrelator(create_pattern_search(stack, pattern.cutoff).spectra)
    order_count, column_count = min(pattern.orders, 2), max(pattern.angles, 3)
    figure = Figure(figsize=(11, 11 * order_count / column_count), dpi=90, layout="constrained")
    grid = figure.subplots(order_count, pattern.angles, squeeze=False)
    for (row, angle), axes in np.ndenumerate(grid):
        heights = fft.fftshift(correlator.compute_map(angle, row + 1).heights)
        # Downsample with a maximum filter, because averaging would erase a peak one bin wide.
        for axis, size in enumerate(heights.shape):
            starts = np.unique(np.arange(_MAP_SIDE_PX) * size // _MAP_SIDE_PX)
            heights = np.maximum.reduceat(heights, starts, axis)
        _draw_frequency_map(axes, heights, 0.5, (1, 8), f"Angle {angle + 1}, order {row + 1}")
        peak = ((row + 1) * pattern.wave_vectors[angle] + 0.5) % 1 - 0.5
        axes.scatter(*peak, s=300, facecolors="none", edgecolors="lime")
    return figure


def _draw_frequency_map(
    axes: Axes, values: Any, max_frequency: float, limits: tuple[float, float], title: str
) -> None:
    extent = (-max_frequency, max_frequency, max_frequency, -max_frequency)
    axes.imshow(values, "magma", vmin=limits[0], vmax=limits[1], extent=extent)
    axes.set(title=title, xlabel="kx (cycles per pixel)", ylabel="ky")
