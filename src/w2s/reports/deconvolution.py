"""The report on a batch of deconvolved images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import w2s
from w2s.batch.reopening import InputReopener
from w2s.batch.sources import InputSource
from w2s.batch.tasks import TaskOutcome, label_series
from w2s.core.errors import W2SError
from w2s.core.image import Image, select_evenly_spaced_indices
from w2s.deconvolution.psf import Psf, render_psf
from w2s.execution.streaming import ProgressCallback
from w2s.jobs.channels import format_channel_label
from w2s.jobs.deconvolution import ChannelPlan, DeconvolutionJob
from w2s.jobs.deconvolution_sample import ChannelSample, sample_deconvolution
from w2s.reports.batch_files import BatchFiles
from w2s.reports.page import compute_display_limits, encode_figure, encode_plane, write_page
from w2s.reports.private_paths import shorten_paths

MAX_SHOWN_IMAGE_COUNT = 8
_PSF_RADIUS_WIDTHS, _PSF_REACH_WIDTHS = 7, 3
_PSF_GAMMA = 0.4


def write_deconvolution_report(
    path: Path,
    job: DeconvolutionJob,
    axes: str | None,
    outcomes: Sequence[TaskOutcome],
    files: BatchFiles,
    progress: ProgressCallback,
) -> str:
    """Write one page with evenly spaced images of the batch, and return a one-line summary."""
    input_names = shorten_paths(outcome.input for outcome in outcomes)
    named = [(label_series(input_names[o.input], o.tag), o) for o in outcomes]
    failures = [(name, files.describe_error(o, o.error)) for name, o in named if o.error]
    if not (finished := [(name, outcome) for name, outcome in named if not outcome.error]):
        return f"There is no result, so {path} was not written."
    indices = select_evenly_spaced_indices(len(finished), MAX_SHOWN_IMAGE_COUNT)
    inputs, results, sections = InputReopener(axes), InputReopener(None), []
    for number, index in enumerate(indices, start=1):
        name, outcome = finished[index]
        try:
            saved = results.open_all_series(InputSource(outcome.outputs[0]))
            result = saved[outcome.series or 0] if len(saved) > 1 else saved[0]
            sections.append((name, _build_section(job, inputs.open_image(outcome), result)))
        except W2SError as error:
            failures.append((name, files.describe_error(outcome, error)))
        progress(number, len(indices))
    with files.write_page(path) as temporary:
        write_page(
            temporary,
            "deconvolution.html",
            sections=sections,
            failures=failures,
            image_count=len(finished),
            job=job,
            version=w2s.__version__,
        )
    return f"Wrote {path}."


def _build_section(job: DeconvolutionJob, source: Image, result: Image) -> dict[str, Any]:
    image, plans, notes = job.plan_channels(source)
    channels = [
        _render_channel(image, plan, sample_deconvolution(image, result, plan, job.context))
        for plan in plans
    ]
    return {"notes": notes, "channels": channels}


def _render_channel(image: Image, plan: ChannelPlan, sample: ChannelSample) -> dict[str, Any]:
    psf, (z, row, _) = plan.psf.psf, sample.centre
    voxel, (depth, height, width) = psf.voxel, sample.before.shape
    views = []
    for label, stack in (("Before", sample.before), ("After", sample.after)):
        plane, section = stack[z], stack[:, row * plan.method.scale]
        limits = compute_display_limits(np.concatenate([plane, section]))
        views.append(
            {
                "label": label,
                "limits": limits,
                "xy": encode_plane(plane, limits),
                "xz": encode_plane(section, limits) if voxel.z else None,
            }
        )
    psfs = [psf, *filter(None, [plan.psf.theoretical])]
    return {
        "label": format_channel_label(image, plan.measurement.index),
        "views": views,
        "z": sample.origin[0] + z,
        "row": sample.origin[1] + row,
        "xy_aspect": width * voxel.x / (height * voxel.y),
        "xz_aspect": width * voxel.x / (depth * (voxel.z or 1)),
        "settings": plan.method.settings,
        "psfs": [_render_psf_views(item, psf) for item in psfs],
        "convergence": encode_figure(_plot_convergence(sample.misfits)),
    }


def _render_psf_views(psf: Psf, reference: Psf) -> dict[str, Any]:
    """Render `psf` over an extent that suits `reference`."""
    voxel, (lateral_um, axial_um) = reference.voxel, reference.widths_um
    radius_px = int(np.clip(_PSF_RADIUS_WIDTHS * lateral_um / voxel.x, 4, 64))
    reach = int(np.clip(_PSF_REACH_WIDTHS * axial_um / voxel.z, 2, 64)) if voxel.z else 0
    kernel = render_psf(psf, reach, radius_px).clip(min=0) ** _PSF_GAMMA
    return {
        "record": psf.record,
        "xy": encode_plane(kernel[reach], (0, 1), "magma"),
        "xz": encode_plane(kernel[:, radius_px], (0, 1), "magma") if voxel.z else None,
        "xz_aspect": (2 * radius_px + 1) * voxel.x / ((2 * reach + 1) * (voxel.z or 1)),
    }


def _plot_convergence(misfits: dict[int, list[float]]) -> Figure:
    figure = Figure(figsize=(5.4, 3.4), dpi=110)
    figure.subplots_adjust(0.15, 0.15, 0.98, 0.97)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    first = 0
    for binning, values in misfits.items():
        label = f"binned {binning}x{binning}" if binning > 1 else "full resolution"
        axes.plot(range(first, first + len(values)), np.maximum(values, 1e-6), label=label)
        first += len(values)
    axes.axhline(1, color="#59636e", linestyle=":", label="noise of the raw image")
    axes.set(xlabel="iteration", ylabel="squared residual / noise variance", yscale="log")
    axes.legend(frameon=False)
    return figure
