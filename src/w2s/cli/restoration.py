"""Runs the batch of a `RestorationJob`, with its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from w2s.batch.tasks import TaskOutcome
from w2s.cli import console
from w2s.cli.batch import run_batch
from w2s.cli.options import BatchOptions
from w2s.jobs.options import RestorationOptions
from w2s.jobs.restoration import RestorationJob
from w2s.reports.batch_files import BatchFiles

if TYPE_CHECKING:
    from w2s.reports.assessments import OutcomeAssessor


@dataclass(frozen=True)
class _ReportWriter:
    """The `BatchReporter` for `--report`."""

    path: Path
    assessor: OutcomeAssessor
    quiet: bool

    def check_paths(self, files: BatchFiles) -> None:
        from w2s.reports.batch import check_batch_report_paths

        check_batch_report_paths(self.path, files)

    def write_files(self, outcomes: Sequence[TaskOutcome], files: BatchFiles) -> None:
        from w2s.reports.batch import write_batch_report

        with console.show_progress("report", quiet=self.quiet) as progress:
            summary = write_batch_report(self.path, self.assessor, outcomes, files, progress)
        console.print_message(summary, quiet=self.quiet)


def run_restoration_batch(
    job: RestorationJob, options: RestorationOptions, batch: BatchOptions, report: Path | None
) -> None:
    if report is None and batch.summary is None:
        run_batch(job, batch, axes=options.axes, threads=options.threads)
        return
    from w2s.reports.assessments import OutcomeAssessor

    assessor = OutcomeAssessor(job, options.axes)
    run_batch(
        job,
        batch,
        axes=options.axes,
        threads=options.threads,
        reporter=_ReportWriter(report, assessor, batch.quiet) if report else None,
        get_assessment=assessor.get_record,
    )
