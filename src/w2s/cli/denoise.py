"""`w2s denoise`."""

from w2s.cli.options import BatchOptions, Report
from w2s.jobs.options import DenoiseOptions


def run_denoise(batch: BatchOptions, options: DenoiseOptions, report: Report = None) -> None:
    """Denoise images at their own pixel size, with intensities conserved."""
    from w2s.cli.restoration import run_restoration_batch
    from w2s.jobs.builders import build_denoise_job

    run_restoration_batch(build_denoise_job(options), options, batch, report)
