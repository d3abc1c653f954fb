"""Thread limits for the FFT and BLAS during a reconstruction."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from scipy import fft
from threadpoolctl import ThreadpoolController

from w2s.core.cpu import count_usable_cores

_MIN_PARALLEL_PIXEL_COUNT = 2**20

_lock = Lock()
_blas_limit = ExitStack()
_reference_count = 0


@contextmanager
def limit_threads(pixel_count: int, threads: int | None) -> Iterator[None]:
    """Use `threads` FFT workers (None for all cores) if `pixel_count` is large enough to benefit.

    BLAS is limited to one thread: the matrix products are so small that more threads slow them
    severalfold. That limit is process-wide, so it is reference-counted and the last exit restores
    it.
    """
    global _reference_count
    with _lock:
        if not _reference_count:
            _blas_limit.enter_context(_get_threadpool_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        with fft.set_workers(
            (threads or count_usable_cores()) if pixel_count >= _MIN_PARALLEL_PIXEL_COUNT else 1
        ):
            yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _blas_limit.close()


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()
