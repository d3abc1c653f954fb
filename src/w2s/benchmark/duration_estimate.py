"""Estimates the duration of the remaining work from a short trial of each method."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from w2s.benchmark.candidates import Candidate
from w2s.benchmark.cells import TableCell
from w2s.benchmark.grid import list_candidates, read_sample_image
from w2s.benchmark.isolation import CandidateError
from w2s.benchmark.scoring import ScoringTarget
from w2s.benchmark.testbed import Testbed, crop_centre
from w2s.core.array_types import Float32Array

_TRIAL_SIZE_PX = 128


@dataclass(frozen=True)
class DurationEstimate:
    """The remaining work, with durations for the local machine."""

    network_count: int
    training_seconds: float
    cell_count: int
    scoring_seconds: float

    @property
    def text(self) -> str:
        if not self.cell_count:
            return "All cells were scored in an earlier run."
        total = format_duration(self.training_seconds + self.scoring_seconds)
        return (
            f"Estimated duration on this computer: {total}. "
            f"Networks to train: {self.network_count}. Cells to score: {self.cell_count}."
        )


def estimate_duration(
    cells: Sequence[TableCell], testbed: Testbed, core_count: int, threads: int | None, device: str
) -> DurationEstimate:
    pending_pixel_counts = {
        cell: sum(
            testbed.read_image(item, cell.level).size
            for shard in cell.list_shards(testbed)
            if not shard.is_done
            for item in shard.items
        )
        for cell in cells
    }
    pending_cells = [cell for cell, pixel_count in pending_pixel_counts.items() if pixel_count]
    sample = crop_centre(read_sample_image(testbed), _TRIAL_SIZE_PX)
    training_seconds, seconds_per_pixel = {}, {}
    for candidate in list_candidates(pending_cells):
        seconds_per_pixel[candidate] = candidate.seconds_per_pixel
        with suppress(CandidateError):  # the candidate's cells report the error
            if candidate.is_untrained:
                from w2s.benchmark.training import estimate_training_cost

                training_seconds[candidate], seconds_per_pixel[candidate] = estimate_training_cost(
                    candidate, testbed, threads, device
                )
            elif candidate.method:
                seconds_per_pixel[candidate] = _measure_method_speed(candidate, sample)
    scoring_seconds_per_pixel = _measure_scoring_speed(sample)
    seconds = sum(
        pending_pixel_counts[cell]
        * (seconds_per_pixel[cell.candidate] + scoring_seconds_per_pixel * cell.candidate.scale**2)
        for cell in pending_cells
    )
    return DurationEstimate(
        len(training_seconds),
        sum(training_seconds.values()),
        len(pending_cells),
        seconds / core_count,
    )


def format_duration(seconds: float) -> str:
    for unit, unit_seconds, limit in (
        ("seconds", 1, 90),
        ("minutes", 60, 120),
        ("hours", 3600, 48),
    ):
        if seconds / unit_seconds < limit:
            return f"{max(seconds / unit_seconds, 2):.0f} {unit}"
    return f"{seconds / 86400:,.0f} days"


def _measure_method_speed(candidate: Candidate, sample: Float32Array) -> float:
    """Return seconds per input pixel, timed after a warm-up call that may compile or load."""
    function = candidate.load_function()
    function(crop_centre(sample, _TRIAL_SIZE_PX // 2), None)
    return function(sample, None)[1] / sample.size


def _measure_scoring_speed(sample: Float32Array) -> float:
    target = ScoringTarget(sample, sample, (0, 255), (0, 1), is_upscaled=True)
    target.compute_scores(sample[::-1])
    start = time.perf_counter()
    target.compute_scores(sample[::-1])
    return (time.perf_counter() - start) / sample.size
