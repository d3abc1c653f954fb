"""Runs a job on many files. A failed file does not stop the batch; a rerun skips finished files.

The blocks of all images form one queue, so the workers are not idle between files.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from w2s.batch.planning import BatchPlan, ContainerCompletion, WeightedStep
from w2s.batch.settings import BatchSettings
from w2s.batch.sources import find_sources
from w2s.batch.tasks import BatchTask, ResultCallback, TaskOutcome
from w2s.core.errors import InputError, W2SError
from w2s.execution.streaming import BlockResult, ProgressCallback
from w2s.execution.workers import WorkerPool, WorkItem
from w2s.jobs.job import JobResult

_JOB_CALL_WEIGHT = 8


@dataclass(frozen=True)
class Batch(BatchSettings):
    """A batch that can be run.

    Attributes
    ----------
    on_result
        Called with the outcome and the result of each image after its files are written.
    on_message
        Called with each message on the inputs as a whole.
    """

    on_result: ResultCallback | None = None
    on_message: Callable[[str], None] | None = None

    def run(
        self, workers: WorkerPool, progress: ProgressCallback | None = None
    ) -> Generator[TaskOutcome]:
        """Run the job, and yield the outcomes in input order."""
        sources, errors = find_sources(
            self.inputs, self.sequence, self.auxiliary_paths, self.on_message or (lambda _: None)
        )
        for path, message in errors.items():
            yield TaskOutcome(path, None, "failed", error=InputError(message))
        if sources:
            run = _BatchRun(self, BatchPlan(self, sources), workers, progress)
            yield from run.iterate_outcomes()


@dataclass
class _BatchRun:
    batch: Batch
    plan: BatchPlan
    workers: WorkerPool
    progress: ProgressCallback | None
    active_tasks: dict[int, BatchTask] = field(default_factory=dict)

    def iterate_outcomes(self) -> Iterator[TaskOutcome]:
        completed_weight = 0.0
        try:
            with closing(self.workers.submit_in_order(self._iterate_block_items())) as futures:
                for (step, progress_weight), future in futures:
                    if isinstance(step, TaskOutcome):
                        yield step
                    elif isinstance(step, ContainerCompletion):
                        try:
                            step.container.publish()
                        except W2SError as error:
                            yield TaskOutcome.from_error(step.path, None, error)
                    elif future:
                        with step.capture_errors():
                            assert step.transaction
                            step.transaction.record_block(future.result())
                    else:
                        yield self._finish_task(step)
                    completed_weight += progress_weight
                    if self.progress:
                        self.progress(completed_weight, self.plan.total_weight)
        finally:
            for task in self.active_tasks.values():
                task.discard_outputs()

    def _finish_task(self, task: BatchTask) -> TaskOutcome:
        with task.capture_errors():
            task.commit_outputs(self.batch.on_result)
        self.active_tasks.pop(id(task), None)
        assert task.outcome
        return task.outcome

    def _iterate_block_items(self) -> Iterator[WorkItem[WeightedStep, BlockResult]]:
        """Yield each image's blocks, followed by an item without a function that marks its end."""
        for (task, progress_weight), result in self._iterate_job_results():
            remaining_weight = progress_weight
            if isinstance(task, BatchTask) and result:
                self.active_tasks[id(task)] = task
                with task.capture_errors():
                    task.open_outputs(result, self.batch.dtype, self.batch.compression)
                for block in task.transaction.iterate_block_calls() if task.transaction else ():
                    if task.outcome or not task.transaction:
                        break
                    block_weight = progress_weight * block.tag / task.transaction.pixel_count
                    remaining_weight -= block_weight
                    yield WorkItem((task, block_weight), block.function, block.weight)
            yield WorkItem((task, remaining_weight))

    def _iterate_job_results(self) -> Iterator[tuple[WeightedStep, JobResult | None]]:
        """Run the job on each unfinished image: on a cluster's workers, or else in this thread.

        Local threads would only contend for the GIL.
        """
        work_items = map(self._create_job_item, self.plan.iterate_steps())
        getters: Iterator[tuple[WeightedStep, Callable[[], JobResult] | None]]
        if self.workers.is_remote:
            futures = self.workers.submit_in_order(work_items)
            getters = ((step, future.result if future else None) for step, future in futures)
        else:
            getters = ((work_item.tag, work_item.function) for work_item in work_items)
        for (task, progress_weight), get_result in getters:
            result = None
            if isinstance(task, BatchTask) and get_result:
                with task.capture_errors():
                    result = get_result()
            yield (task, progress_weight), result

    def _create_job_item(self, step: WeightedStep) -> WorkItem[WeightedStep, JobResult]:
        task = step[0]
        if isinstance(task, BatchTask):
            with task.capture_errors():
                task.skip_if_finished()
            if not task.outcome:
                return WorkItem(step, partial(self.batch.job, task.image), _JOB_CALL_WEIGHT)
        return WorkItem(step)
