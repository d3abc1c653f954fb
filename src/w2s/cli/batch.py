"""Runs a job on the files of a command line, and prints the outcomes."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import typer

from w2s.batch.runner import Batch
from w2s.batch.tasks import ResultCallback, TaskOutcome, label_series
from w2s.cli import console
from w2s.cli.options import BatchOptions
from w2s.core.errors import SettingError
from w2s.execution.workers import start_workers
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.clipping import describe_clipping
from w2s.jobs.job import Job
from w2s.reports.batch_files import BatchFiles
from w2s.reports.summary import AssessmentLookup, iterate_rows, write_summary

# A note is printed for this many images; further images with the same note are only counted.
_MAX_NOTE_REPEATS = 3
_MAX_FAILED_NAMES = 10
_STATUSES = ("done", "skipped", "failed")


class BatchReporter(Protocol):
    """Writes a command's own files on a whole batch, such as its report."""

    def check_paths(self, files: BatchFiles) -> None:
        """Called before any work. Raise if a file cannot be written."""

    def write_files(self, outcomes: Sequence[TaskOutcome], files: BatchFiles) -> None: ...


@dataclass(frozen=True)
class _SummaryWriter:
    """The `BatchReporter` for `--summary`."""

    path: Path
    acquisition: Acquisition
    get_assessment: AssessmentLookup | None
    quiet: bool

    def check_paths(self, files: BatchFiles) -> None:
        if self.path.suffix.lower() != ".csv":
            raise SettingError(f"`summary` must be a .csv file, but is {self.path}.")
        files.check_path("summary", self.path, ".csv")

    def write_files(self, outcomes: Sequence[TaskOutcome], files: BatchFiles) -> None:
        with console.show_progress("summary", quiet=self.quiet) as progress:
            rows = iterate_rows(outcomes, files, self.acquisition, self.get_assessment, progress)
            write_summary(self.path, rows, files, console.format_references)
        console.print_message(f"Wrote {self.path}.", quiet=self.quiet)


def run_batch(
    job: Job,
    options: BatchOptions,
    *,
    axes: str | None,
    threads: int | None,
    on_result: ResultCallback | None = None,
    reporter: BatchReporter | None = None,
    get_assessment: AssessmentLookup | None = None,
) -> None:
    """Run a `Batch` with a progress bar, write its other files, and exit on any failure.

    `get_assessment` supplies the summary's columns that compare a result with its input.
    """
    batch = Batch(
        job,
        options.inputs,
        [options.output, *options.secondary_outputs],
        series=options.series,
        axes=axes,
        dtype=options.dtype,
        overwrite=options.overwrite,
        auxiliary_paths=options.auxiliary_paths,
        format=options.format,
        compression=options.compression,
        sequence=options.sequence_pattern or options.sequence,
        on_result=on_result,
        on_message=partial(console.print_message, quiet=options.quiet),
    )
    files = BatchFiles.from_settings(batch)
    reporters = [reporter] if reporter else []
    if options.summary:
        acquisition = getattr(job, "acquisition", None) or Acquisition()
        reporters.append(
            _SummaryWriter(options.summary, acquisition, get_assessment, options.quiet)
        )
    for batch_reporter in reporters:
        batch_reporter.check_paths(files)
    quiet, start_time = options.quiet, time.perf_counter()
    outcomes = []
    note_counts: Counter[str] = Counter()
    with (
        start_workers(threads, options.scheduler) as workers,
        console.show_progress(job.name, quiet=quiet) as progress,
        closing(batch.run(workers, progress)) as outcome_iterator,
    ):
        for outcome in outcome_iterator:
            outcomes.append(outcome)
            _print_outcome(outcome, note_counts, quiet)
    elapsed_s = time.perf_counter() - start_time

    for note, image_count in note_counts.items():
        if image_count > _MAX_NOTE_REPEATS:
            count = console.format_count(image_count - _MAX_NOTE_REPEATS, "more image")
            console.print_message(f"{count}: {note}", quiet=quiet)
    errors = [outcome.error for outcome in outcomes if outcome.error]
    if len(outcomes) > 1 or not errors:
        console.print_message(_format_summary(outcomes, elapsed_s), quiet=quiet)
    for batch_reporter in reporters:
        batch_reporter.write_files(outcomes, files)
    if options.as_json:
        console.print_json(_build_json_document(outcomes, elapsed_s))
    if errors:
        raise typer.Exit(console.get_exit_status(errors) if len(errors) == len(outcomes) else 1)


def _print_outcome(outcome: TaskOutcome, note_counts: Counter[str], quiet: bool) -> None:
    if outcome.error:
        console.print_error(str(outcome.error))
    name = label_series(str(outcome.input), outcome.tag)
    for note in outcome.notes if outcome.status == "done" else ():
        note_counts[note] += 1
        if note_counts[note] <= _MAX_NOTE_REPEATS:
            console.print_message(f"{name}: {note}", quiet=quiet)
    if outcome.clipped_count:
        message = describe_clipping(outcome.clipped_count)
        console.print_message(f"{name}: {message}", quiet=quiet)


def _format_summary(outcomes: Sequence[TaskOutcome], elapsed_s: float) -> str:
    done, skipped, failed = (
        [outcome for outcome in outcomes if outcome.status == status] for status in _STATUSES
    )
    # The images of a plate share one path, which does not exist if one of them failed.
    all_paths = dict.fromkeys(path for outcome in done for path in outcome.outputs)
    paths = [path for path in all_paths if path.exists()]
    devices = {str(outcome.details["device"]) for outcome in done if "device" in outcome.details}
    timing = f"in {elapsed_s:.1f} s" + (f" on {' and '.join(sorted(devices))}" if devices else "")
    if len(outcomes) == 1 and 0 < len(paths) <= 2:
        return f"Wrote {' and '.join(map(str, paths))} {timing}."
    summary = (
        f"{len(done)} done, {len(skipped)} skipped as finished, {len(failed)} failed, {timing}."
    )
    if len(paths) == 1:
        summary += f" Wrote {paths[0]}."
    elif paths:
        summary += f" Wrote {console.format_count(len(paths), 'file')} in {paths[0].parent}."
    if failed:
        names = list(dict.fromkeys(outcome.input.name for outcome in failed))
        suffix = " and more" if len(names) > _MAX_FAILED_NAMES else ""
        summary += f" Failed: {', '.join(names[:_MAX_FAILED_NAMES])}{suffix}."
    return summary


def _build_json_document(outcomes: Sequence[TaskOutcome], elapsed_s: float) -> dict[str, Any]:
    """The record of every outcome. That of a single outcome is repeated at the top level."""
    records = [
        {
            **outcome.details,
            "input": outcome.input,
            "series": outcome.series,
            "well": outcome.metadata and outcome.metadata.well,
            "field": outcome.metadata and outcome.metadata.field_index,
            "status": outcome.status,
            "outputs": outcome.outputs,
            "notes": outcome.notes,
            "clipped": outcome.clipped_count,
            "error": outcome.error,
        }
        for outcome in outcomes
    ]
    counts = {status: sum(record["status"] == status for record in records) for status in _STATUSES}
    top_level = records[0] if len(records) == 1 else {}
    return {**top_level, **counts, "seconds": round(elapsed_s, 3), "results": records}
