"""Prints the quality of each result of `w2s sim`, and writes its report and pattern file."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from w2s.batch.reopening import InputReopener
from w2s.batch.tasks import TaskOutcome, label_series
from w2s.cli import console
from w2s.jobs.job import JobResult
from w2s.jobs.sim import SimJob, SimJobResult
from w2s.reports.batch_files import SIGNATURE_PLACEHOLDER, BatchFiles
from w2s.sim.pattern import Pattern, save_patterns

if TYPE_CHECKING:
    from w2s.reports.sim import SimReportSection

_MAX_SECTION_COUNT = 50


@dataclass
class SimResultCollector:
    """The `BatchReporter` of `w2s sim`. It measures skipped images again where it needs them."""

    job: SimJob
    axes: str | None
    report_path: Path | None
    pattern_path: Path | None
    quiet: bool
    _sections: list[SimReportSection] = field(default_factory=list)
    _patterns_by_outcome_id: dict[int, tuple[Pattern, ...]] = field(default_factory=dict)

    def check_paths(self, files: BatchFiles) -> None:
        if self.report_path:
            files.check_path("report", self.report_path, ".html")
            reserved_paths = (*files.reserved_paths, self.report_path.resolve())
            files = replace(files, reserved_paths=reserved_paths)
        if self.pattern_path:
            files.check_path("save_pattern", self.pattern_path, ".json")

    def add_result(self, outcome: TaskOutcome, result: JobResult) -> None:
        assert isinstance(result, SimJobResult)
        names = _list_channel_names(outcome, result)
        for name, reconstruction in zip(names, result.references, strict=True):
            console.print_message(f"{name}: {reconstruction.quality}.", quiet=self.quiet)
        if len(result.qualities) > len(result.channels):
            counts = Counter(quality.verdict for quality in result.qualities if quality)
            summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            name = _get_result_name(outcome)
            console.print_message(f"{name}, all stacks: {summary}.", quiet=self.quiet)
        self._collect_result(outcome, result)

    def write_files(self, outcomes: Sequence[TaskOutcome], files: BatchFiles) -> None:
        finished = [outcome for outcome in outcomes if not outcome.error]
        most_significant = max(finished, key=_get_significance, default=None)
        inputs = InputReopener(self.axes)
        for outcome in finished:
            needs_pattern = self.pattern_path and outcome is most_significant
            if outcome.status == "skipped" and (needs_pattern or self._needs_section):
                self._collect_result(outcome, self.job(inputs.open_image(outcome)))
        if self.pattern_path and finished:
            with files.write_file(self.pattern_path) as temporary:
                save_patterns(temporary, self._patterns_by_outcome_id[id(most_significant)])
                document = json.loads(temporary.read_bytes()) | {"signature": SIGNATURE_PLACEHOLDER}
                temporary.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
        if self.report_path and finished:
            from w2s.reports.sim import write_sim_report

            with files.write_page(self.report_path) as temporary:
                write_sim_report(temporary, self._sections, len(finished), overwrite=False)
        for path in filter(None, (self.pattern_path, self.report_path)):
            message = f"Wrote {path}." if finished else f"No result: {path} was not written."
            console.print_message(message, quiet=self.quiet)

    @property
    def _needs_section(self) -> bool:
        return self.report_path is not None and len(self._sections) < _MAX_SECTION_COUNT

    def _collect_result(self, outcome: TaskOutcome, result: SimJobResult) -> None:
        self._patterns_by_outcome_id[id(outcome)] = result.patterns
        names = _list_channel_names(outcome, result)
        for name, channel, reference in zip(names, result.channels, result.references, strict=True):
            if self._needs_section:
                from w2s.reports.sim import build_section

                self._sections.append(build_section(name, channel, reference, result))


def _get_result_name(outcome: TaskOutcome) -> str:
    name = outcome.outputs[0].name
    return name if outcome.tag in name else label_series(name, outcome.tag)


def _list_channel_names(outcome: TaskOutcome, result: SimJobResult) -> list[str]:
    name = _get_result_name(outcome)
    if len(result.channels) == 1:
        return [name]
    return [f"{name}, channel {channel.frames.channel}" for channel in result.channels]


def _get_significance(outcome: TaskOutcome) -> float:
    """Return the lowest significance of the patterns that the outcome records."""
    return min(float(record["quality"]["significance"]) for record in outcome.details["channels"])
