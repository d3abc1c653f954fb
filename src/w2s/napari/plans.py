"""Runs a panel's job on an image, to obtain lazy outputs for a preview or for a full run."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from w2s.core.image import Image
from w2s.jobs.builders import (
    build_deconvolve_job,
    build_denoise_job,
    build_restore_job,
    build_sim_job,
)
from w2s.jobs.comparison import Comparison
from w2s.jobs.options import DeconvolveOptions, SimOptions
from w2s.jobs.restoration import RestorationJob
from w2s.napari.options import DenoisePanelOptions, RestorationPanelOptions, RestorePanelOptions

if TYPE_CHECKING:
    from w2s.jobs.sim import SimJobResult


@dataclass(frozen=True, eq=False)
class LayerOutput:
    """A lazy `image`, upsampled `scale` times. `role` is the suffix of its layer and file names."""

    role: str
    image: Image
    scale: int


@dataclass(frozen=True, eq=False)
class JobPlan:
    """A job's outputs, after the input is measured and before any pixel is computed.

    Attributes
    ----------
    outputs
        The main result, followed by any additional outputs.
    get_notes
        Returns the messages for the user. There may be more after all pixels are computed.
    create_comparison
        Compares a result, lazy or computed, with the input. None if no comparison is requested.
    """

    outputs: tuple[LayerOutput, ...]
    get_notes: Callable[[], Sequence[str]]
    create_comparison: Callable[[Image], Comparison] | None = None


def plan_restore(image: Image, options: RestorePanelOptions) -> JobPlan:
    return _plan_restoration(build_restore_job(options), "restored", image, options)


def plan_denoise(image: Image, options: DenoisePanelOptions) -> JobPlan:
    return _plan_restoration(build_denoise_job(options), "denoised", image, options)


def plan_deconvolve(image: Image, options: DeconvolveOptions) -> JobPlan:
    result = build_deconvolve_job(options)(image)
    output = LayerOutput("deconvolved", result.images[0], options.scale)
    return JobPlan((output,), lambda: result.notes)


def plan_sim(image: Image, options: SimOptions) -> JobPlan:
    # The widefield image is lazy. Its width gives the scale, also for a mosaic of frames.
    result = build_sim_job(replace(options, widefield=True))(image)
    reconstruction, widefield = result.images
    scale = reconstruction.sizes["X"] // widefield.sizes["X"]
    outputs = [LayerOutput("SIM", reconstruction, scale)]
    if options.widefield:
        outputs.append(LayerOutput("widefield", widefield, 1))
    return JobPlan(tuple(outputs), lambda: [*_describe_sim_quality(result), *result.notes])


def _plan_restoration(
    job: RestorationJob, role: str, image: Image, options: RestorationPanelOptions
) -> JobPlan:
    result = job(image)
    scale = result.images[0].sizes["X"] // image.sizes["X"]
    outputs = tuple(
        LayerOutput(output_role, output_image, scale)
        for output_role, output_image in zip((role, "uncertainty"), result.images, strict=False)
    )
    compare = partial(Comparison.from_images, image, acquisition=job.acquisition, channels=None)
    return JobPlan(outputs, lambda: result.notes, cache(compare) if options.disagreement else None)


def _describe_sim_quality(result: SimJobResult) -> list[str]:
    """Describe each channel's reference stack, and count the verdicts once all are computed."""
    is_multichannel = len(result.channels) > 1
    messages = []
    for channel, reference in zip(result.channels, result.references, strict=True):
        subject = f"Channel {channel.frames.channel}" if is_multichannel else "The result"
        messages.append(f"{subject} is {reference.quality}.")
    verdict_counts = Counter(quality.verdict for quality in result.qualities if quality)
    if verdict_counts.total() == len(result.qualities) > len(result.channels):
        summary = ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.items())
        messages.append(f"Quality of all stacks: {summary}.")
    return messages
