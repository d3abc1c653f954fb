"""Runs one task at a time off the UI thread, with progress reporting and cancellation."""

import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from threading import Event
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, Signal
from superqt.utils import create_worker

from w2s.core.errors import W2SError

CANCELLED_MESSAGE = "Cancelled."


class BackgroundWorker(QObject):
    """A task emits `succeeded` or `failed`, and then `finished`, on the UI thread.

    superqt can only abort a generator. The library reports progress through a callback, so a task
    is cancelled by raising from `report_progress`.
    """

    progressed = Signal(str, float, float)
    succeeded = Signal(object)
    failed = Signal(str)
    finished = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.is_busy = False
        self._cancel_requested = Event()
        QCoreApplication.instance().aboutToQuit.connect(self.cancel_task)

    def start_task(self, task: Callable[[], object]) -> None:
        self.is_busy = True
        self._cancel_requested.clear()
        slots = {
            "returned": self._on_return,
            "warned": self._on_warning,
            "errored": self._on_error,
            "finished": self._on_finished,
        }
        create_worker(task, _connect=slots, _start_thread=True)

    def cancel_task(self) -> None:
        self._cancel_requested.set()

    def report_progress(self, stage: str, completed: float, total: float) -> None:
        """Emit `progressed`, or raise `CancelledError` after `cancel_task`. The task calls this."""
        if self._cancel_requested.is_set():
            raise CancelledError
        self.progressed.emit(stage, completed, total)

    def _on_return(self, result: object) -> None:
        self.succeeded.emit(result)

    def _on_warning(self, arguments: tuple[Any, ...]) -> None:
        warnings.showwarning(*arguments)  # superqt discards a warning that no slot handles.

    def _on_error(self, error: Exception) -> None:
        if isinstance(error, CancelledError):
            self.failed.emit(CANCELLED_MESSAGE)
        elif isinstance(error, W2SError):
            self.failed.emit(str(error))
        else:
            self.failed.emit(f"Internal error in w2s: {error!r}")
            raise error  # napari displays it with its traceback.

    def _on_finished(self) -> None:
        self.is_busy = False
        self.finished.emit()
