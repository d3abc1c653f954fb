"""The report on a batch of restored images: one page, or an index of pages, worst first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from w2s import io
from w2s.batch.tasks import TaskOutcome, label_series
from w2s.core.errors import OutputError, W2SError
from w2s.diagnostics.suitability import GRADES, Grade
from w2s.execution.streaming import ProgressCallback
from w2s.reports.assessments import OutcomeAssessor
from w2s.reports.batch_files import BatchFiles
from w2s.reports.page import check_report_path, write_page
from w2s.reports.private_paths import shorten_paths
from w2s.reports.restoration import write_restoration_report


@dataclass(frozen=True)
class _IndexRow:
    """One line of the index. An input that failed has an `error`, and no page to `link` to."""

    name: str
    error: str = ""
    link: str = ""
    grade: Grade = "bad"
    severity: tuple[int, float, int] = (len(GRADES), 0.0, 0)
    headline: str = ""
    explanation: str = ""
    relative_error: float = 0.0
    removed_light_fractions: tuple[float, ...] = ()
    resolution: str = ""


def check_batch_report_paths(path: Path, files: BatchFiles) -> None:
    """Refuse, before processing, a `path` whose page or pages directory cannot be written."""
    check_report_path(path, overwrite=True)
    files.check_path("report", path, ".html")
    pages_directory = _get_pages_directory(path)
    pages = list(pages_directory.glob("*"))
    io.check_output_path(pages_directory, all(map(files.can_replace, pages)))
    if pages_directory.is_file() or any(page.suffix != ".html" for page in pages):
        raise OutputError(
            f"{pages_directory} contains non-HTML files. Choose another path for `report`."
        )


def write_batch_report(
    path: Path,
    assessor: OutcomeAssessor,
    outcomes: Sequence[TaskOutcome],
    files: BatchFiles,
    progress: ProgressCallback,
) -> str:
    """Report on all outcomes, the skipped ones too, and return a one-line summary."""
    if all(outcome.error for outcome in outcomes):
        return f"There is no result, so {path} was not written."
    input_names = shorten_paths(outcome.input for outcome in outcomes)
    names = [label_series(input_names[outcome.input], outcome.tag) for outcome in outcomes]
    if len(outcomes) == 1:
        assessment = assessor.assess_outcome(outcomes[0])
        with files.write_page(path) as temporary:
            write_restoration_report(temporary, assessment, names[0])
        return f"Wrote {path}. {assessment.verdict}"

    check_batch_report_paths(path, files)  # results may now occupy those paths
    pages_directory, rows = _get_pages_directory(path), []
    with io.write_atomically(pages_directory, overwrite=True) as temporary:
        temporary.mkdir()
        for number, (outcome, name) in enumerate(zip(outcomes, names, strict=True), start=1):
            stem = io.get_stem(outcome.input)[:30] + outcome.tag[:30]
            page = temporary / f"{number:0{len(str(len(outcomes)))}}_{stem}.html"
            link = quote(f"{pages_directory.name}/{page.name}", errors="surrogateescape")
            rows.append(_build_row(assessor, outcome, files, name, page, link))
            progress(number, len(outcomes))
    rows.sort(key=lambda row: row.severity, reverse=True)
    with files.write_page(path) as temporary:
        write_page(temporary, "batch.html", rows=rows, job=assessor.job.name)
    flagged_count = sum(row.grade != "good" for row in rows)
    summary = f"{flagged_count} of {len(rows)} need review."
    return f"Wrote {path} and its pages in {pages_directory}. {summary}"


def _build_row(
    assessor: OutcomeAssessor,
    outcome: TaskOutcome,
    files: BatchFiles,
    name: str,
    page: Path,
    link: str,
) -> _IndexRow:
    if outcome.error:
        return _IndexRow(name, files.describe_error(outcome, outcome.error))
    try:
        assessment = assessor.assess_outcome(outcome)
    except W2SError as error:
        return _IndexRow(name, files.describe_error(outcome, error))
    with files.write_page(page) as temporary:
        write_restoration_report(temporary, assessment, name)
    fractions = (channel.removed_light_fraction for channel in assessment.channels)
    return _IndexRow(
        name,
        link=link,
        grade=assessment.grade,
        severity=assessment.severity,
        headline=assessment.headline,
        explanation=assessment.explanation,
        relative_error=assessment.relative_error,
        removed_light_fractions=tuple(fraction for fraction in fractions if fraction is not None),
        resolution="; ".join(channel.resolution_text for channel in assessment.channels),
    )


def _get_pages_directory(path: Path) -> Path:
    return path.with_name(f"{path.stem}_pages")
