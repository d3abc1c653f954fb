"""Worker pools that compute blocks: threads of this process, or a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass

from w2s.core.cpu import count_usable_cores
from w2s.core.errors import MissingExtraError, SettingError
from w2s.execution_context import MAX_LOCAL_WORKER_COUNT

_CONNECT_TIMEOUT_S = 10
_MAX_CLUSTER_QUEUED_WEIGHT = 1024


@dataclass(frozen=True)
class WorkItem[Tag, Value]:
    """A task for a worker, or only a marker in the queue if `function` is None.

    `weight` is its memory requirement, relative to restoring a 512x512 plane.
    """

    tag: Tag
    function: Callable[[], Value] | None = None
    weight: float = 0


@dataclass(frozen=True)
class WorkerPool:
    """An executor whose pending items are limited to a total weight of `max_queued_weight`."""

    executor: Executor
    max_queued_weight: int
    is_remote: bool = False

    def submit_in_order[Tag, Value](
        self, items: Iterable[WorkItem[Tag, Value]]
    ) -> Generator[tuple[Tag, Future[Value] | None]]:
        """Submit `items` with a bounded lookahead, and yield their tags and futures in order.

        After the generator ends, for any reason, no item is still running in this process.
        """
        pending: deque[tuple[WorkItem[Tag, Value], Future[Value] | None]] = deque()
        weight = 0.0
        try:
            for item in items:
                pending.append((item, item.function and self.executor.submit(item.function)))
                weight += item.weight
                # Two items always overlap, so that one computes while the other reads or writes.
                while pending and (
                    pending[0][1] is None
                    or (weight >= self.max_queued_weight and weight > item.weight)
                ):
                    yield pending[0][0].tag, pending[0][1]
                    weight -= pending.popleft()[0].weight
            while pending:
                yield pending[0][0].tag, pending[0][1]
                pending.popleft()
        finally:
            wait([future for _, future in pending if future and not future.cancel()])


@contextmanager
def start_workers(threads: int | None = None, scheduler: str | None = None) -> Iterator[WorkerPool]:
    """Yield a pool on the Dask `scheduler`, or on local threads if that is None."""
    if scheduler is not None:
        with _connect_to_scheduler(scheduler) as executor:
            yield WorkerPool(executor, _MAX_CLUSTER_QUEUED_WEIGHT, is_remote=True)
        return
    if threads is not None and threads < 1:
        raise SettingError(f"`threads` is {threads}, but must be at least 1.")
    worker_count = min(threads or count_usable_cores(), MAX_LOCAL_WORKER_COUNT)
    with ThreadPoolExecutor(worker_count, "w2s") as executor:
        yield WorkerPool(executor, worker_count + 3)


@contextmanager
def _connect_to_scheduler(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise MissingExtraError("`scheduler`", "cluster") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingError(
            f"Cannot connect to a Dask scheduler at {address}: {error}. Set `scheduler` to the "
            "address that `dask scheduler` printed."
        ) from error
    with client:
        yield client.get_executor(pure=False)
