"""`w2s deconvolve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from w2s.cli import console
from w2s.cli.options import BatchOptions, Report
from w2s.jobs.options import DeconvolveOptions

if TYPE_CHECKING:
    from w2s.batch.tasks import TaskOutcome
    from w2s.jobs.deconvolution import DeconvolutionJob
    from w2s.reports.batch_files import BatchFiles


def run_deconvolve(batch: BatchOptions, options: DeconvolveOptions, report: Report = None) -> None:
    """Deconvolve z-stacks or planes, with the PSF and all settings chosen from the data.

    Denoises each plane, then runs accelerated Richardson-Lucy iterations. In the input's units.
    """
    from w2s.cli.batch import run_batch
    from w2s.jobs.builders import build_deconvolve_job

    job = build_deconvolve_job(options)
    reporter = _ReportWriter(report, job, options.axes, batch.quiet) if report else None
    run_batch(job, batch, axes=options.axes, threads=options.threads, reporter=reporter)


@dataclass(frozen=True)
class _ReportWriter:
    """The `BatchReporter` for `--report`."""

    path: Path
    job: DeconvolutionJob
    axes: str | None
    quiet: bool

    def check_paths(self, files: BatchFiles) -> None:
        from w2s.reports.page import check_report_path

        check_report_path(self.path, overwrite=True)
        files.check_path("report", self.path, ".html")

    def write_files(self, outcomes: Sequence[TaskOutcome], files: BatchFiles) -> None:
        from w2s.reports.deconvolution import write_deconvolution_report

        with console.show_progress("report", quiet=self.quiet) as progress:
            summary = write_deconvolution_report(
                self.path, self.job, self.axes, outcomes, files, progress
            )
        console.print_message(summary, quiet=self.quiet)
