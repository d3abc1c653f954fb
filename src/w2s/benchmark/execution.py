"""Trains and scores locally or on a cluster. A method's failure affects only its own cells."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from w2s.benchmark.candidates import Candidate
from w2s.benchmark.cells import TableCell
from w2s.benchmark.isolation import CandidateError
from w2s.benchmark.testbed import Testbed
from w2s.core.errors import OutputError, W2SError
from w2s.execution.streaming import ProgressCallback
from w2s.execution.workers import WorkerPool, WorkItem

ProgressBarFactory = Callable[[str], AbstractContextManager[ProgressCallback]]
"""Opens a progress bar with the given label."""


@dataclass(frozen=True)
class BenchmarkExecutor:
    """Runs the pending work. `errors` has the message for each failed candidate or cell."""

    testbed: Testbed
    workers: WorkerPool
    progress: ProgressBarFactory
    errors: dict[Candidate | TableCell, str] = field(default_factory=dict)

    def train_candidates(
        self, candidates: Sequence[Candidate], threads: int | None, device: str
    ) -> None:
        if not (untrained := [candidate for candidate in candidates if candidate.is_untrained]):
            return
        from w2s.benchmark.training import train_candidate

        if self.workers.is_remote:
            work_items = [
                WorkItem(
                    candidate, partial(train_candidate, candidate, self.testbed, threads, device), 1
                )
                for candidate in untrained
            ]
            self._run_work_items("Training", work_items)
            return
        for number, candidate in enumerate(untrained, 1):
            with self.progress(
                f"Training {candidate.name} ({number} of {len(untrained)})"
            ) as update_progress:
                try:
                    train_candidate(candidate, self.testbed, threads, device, update_progress)
                except CandidateError as error:
                    self.errors[candidate] = f"{candidate.name}: {error}"

    def prepare_targets(self) -> list[Any]:
        """Register the SIM images, and return the blur kernel of each."""
        work_items = [
            WorkItem(item, partial(self.testbed.prepare_target, item), 1)
            for item in self.testbed.items
        ]
        with self.progress("Registering") as update_progress:
            kernels = []
            for _, future in self.workers.submit_in_order(work_items):
                kernels.append(future and future.result())
                update_progress(len(kernels), len(work_items))
        return kernels

    def score_cells(self, cells: Sequence[TableCell]) -> None:
        """Score the denoiser cells first, because the chains read their results."""
        self._score_group("Denoising", [cell for cell in cells if cell.kind == "denoiser"], {})
        denoiser_cells = {
            (cell.level, cell.candidate): cell for cell in cells if cell.kind == "denoiser"
        }
        upscaling_cells = [cell for cell in cells if cell.kind != "denoiser"]
        # Group the cells by network, so that each network is loaded once.
        self._score_group(
            "Scoring", sorted(upscaling_cells, key=lambda cell: cell.candidate.name), denoiser_cells
        )

    def _score_group(
        self, label: str, cells: list[TableCell], denoiser_cells: dict[Any, TableCell]
    ) -> None:
        for cell in cells:
            for dependency in (*cell.candidates, denoiser_cells.get((cell.level, cell.denoiser))):
                if dependency and dependency in self.errors:
                    self.errors.setdefault(cell, self.errors[dependency])
        work_items = [
            WorkItem(cell, shard.compute_scores, 1)
            for cell in cells
            if cell not in self.errors
            for shard in cell.list_shards(self.testbed)
            if not shard.is_done
        ]
        self._run_work_items(label, work_items)

    def _run_work_items(self, label: str, work_items: Sequence[WorkItem[Any, None]]) -> None:
        with self.progress(label) as update_progress:
            for completed_count, (tag, future) in enumerate(
                self.workers.submit_in_order(work_items), 1
            ):
                if future and (error := _get_error_message(future)):
                    name = tag.candidate.name if isinstance(tag, TableCell) else tag.name
                    self.errors.setdefault(tag, f"{name}: {error}")
                update_progress(completed_count, len(work_items))


def _get_error_message(future: Future[None]) -> str | None:
    try:
        future.result()
    except OutputError:
        raise
    except (CandidateError, W2SError) as error:
        return str(error)
    except Exception as error:  # for example, a terminated worker or a MemoryError
        return f"{type(error).__name__}: {error}"
    return None
