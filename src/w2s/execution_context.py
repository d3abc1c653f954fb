"""The resources with which a method runs: device, sessions, threads and memory budget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Condition, Lock
from typing import Self, cast

from w2s.core.cpu import count_usable_cores

DEVICES = ("auto", "cpu", "cuda", "gpu")
"""The values of `device`. "gpu" is any vendor's, through WebGPU."""

MAX_LOCAL_WORKER_COUNT = 8
"""The limit on concurrent blocks in one process, since each has its own working memory."""

type SessionLoader[Session] = Callable[[Path, str, int | None], Session]
"""Opens a model file, given its path, the device and the thread count."""

# Reservations are per process, because a worker receives a copy of the context with every block.
_reserved_pixel_counts: list[int] = []
_reservations_changed = Condition()
_session_cache_lock = Lock()  # concurrent blocks would otherwise each load the session


@dataclass(frozen=True)
class MemoryBudget:
    """Limits on working memory, in input pixels. They change the tiling, not the result.

    Attributes
    ----------
    window_pixel_count
        The limit for one plane of a tile with its halo, unless the user sets `tile`. A larger
        window spends less time on halos. The default holds a usual sCMOS frame.
    batch_pixel_count
        Smaller planes are processed together, up to this total.
    stack_pixel_count
        A block of a "ZYX" or "TYX" method has up to this many pixels without its halo, so that a
        plane is not read again for each adjacent plane.
    concurrent_pixel_count
        The limit for the sum over concurrent method calls. A larger call runs alone.
    """

    window_pixel_count: int = 2048 * 2048
    batch_pixel_count: int = 512 * 512
    stack_pixel_count: int = 8 * 512 * 512
    concurrent_pixel_count: int = 2_200_000


@dataclass(frozen=True)
class ExecutionContext:
    """Where and with which resources a method runs. It can be pickled.

    Attributes
    ----------
    device
        One of `DEVICES`.
    threads
        The thread count of one method call. None uses every usable core.
    is_cpu_shared
        Set by `reserve_memory` if concurrent calls can occupy all cores.
    """

    device: str = "auto"
    threads: int | None = None
    memory_budget: MemoryBudget = MemoryBudget()
    is_cpu_shared: bool = False

    def get_session[Session](self, load_session: SessionLoader[Session], path: Path) -> Session:
        """Return the session for `path`, cached in this process until the file changes."""
        try:
            status = path.stat()
        except OSError:
            return load_session(path, self.device, self.threads)  # it reports the error
        file_version = status.st_mtime_ns, status.st_size
        with _session_cache_lock:
            session = _load_cached_session(
                load_session, path, self.device, self.threads, file_version
            )
        return cast(Session, session)

    @contextmanager
    def reserve_memory(self, pixel_count: int) -> Iterator[Self]:
        """Wait until a call on `pixel_count` pixels fits the budget, and yield its context."""
        limit = self.memory_budget.concurrent_pixel_count
        with _reservations_changed:
            _reservations_changed.wait_for(
                lambda: (
                    not _reserved_pixel_counts or sum(_reserved_pixel_counts) + pixel_count <= limit
                )
            )
            is_concurrent = bool(_reserved_pixel_counts)
            _reserved_pixel_counts.append(pixel_count)
        try:
            max_call_count = min(limit // pixel_count, MAX_LOCAL_WORKER_COUNT)
            is_cpu_shared = is_concurrent and count_usable_cores() <= max_call_count
            yield replace(self, is_cpu_shared=is_cpu_shared)
        finally:
            with _reservations_changed:
                _reserved_pixel_counts.remove(pixel_count)
                _reservations_changed.notify_all()


DEFAULT_CONTEXT = ExecutionContext()


@lru_cache(maxsize=8)
def _load_cached_session(
    load_session: SessionLoader[object],
    path: Path,
    device: str,
    threads: int | None,
    _file_version: tuple[int, int],
) -> object:
    return load_session(path, device, threads)
