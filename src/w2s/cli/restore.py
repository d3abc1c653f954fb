"""`w2s restore`."""

from w2s.cli.options import BatchOptions, Report
from w2s.jobs.options import RestoreOptions


def run_restore(batch: BatchOptions, options: RestoreOptions, report: Report = None) -> None:
    """Denoise widefield images and restore them at 2x, with intensities conserved.

    Processes each plane in 2D, in the input's units. The added detail is predicted, not measured.
    """
    from w2s.cli.restoration import run_restoration_batch
    from w2s.jobs.builders import build_restore_job

    run_restoration_batch(build_restore_job(options), options, batch, report)
