"""`w2s sim`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from w2s.cli.options import BatchOptions
from w2s.jobs.options import SimOptions


def run_sim(
    batch: BatchOptions,
    options: SimOptions,
    report: Annotated[
        Path | None,
        Option(
            metavar="FILE.html",
            readable=False,
            help="Write a quality report with the spectra and the pattern's peaks.",
        ),
    ] = None,
    save_pattern: Annotated[
        Path | None,
        Option(
            metavar="FILE.json",
            readable=False,
            help="Save the illumination pattern for --pattern. In a batch, the most significant.",
        ),
    ] = None,
) -> None:
    """Reconstruct raw frames of structured illumination microscopy (SIM).

    Estimates the illumination pattern from the frames, and rates the quality of each result.

    Frames with no significant pattern are an error.
    """
    from w2s.cli.batch import run_batch
    from w2s.cli.sim_results import SimResultCollector
    from w2s.jobs.builders import build_sim_job

    job = build_sim_job(options)
    collector = SimResultCollector(job, options.axes, report, save_pattern, batch.quiet)
    run_batch(
        job,
        batch,
        axes=options.axes,
        threads=options.threads,
        on_result=collector.add_result,
        reporter=collector,
    )
