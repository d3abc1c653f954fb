"""The Numba decorators that compile kernels.

Kernels release the GIL and run on Python threads. Numba's threading layers are not used:
its workqueue aborts the process when two threads enter it, and GNU OpenMP aborts after a fork.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

from numba import njit
from numba.core import event

_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    compiled = njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory is writable
        compiled.enable_caching()
    return cast("Function", compiled)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast("Function", njit(**options, **_OPTIONS)(function))


@cache
def _log_compilation_once() -> None:
    logging.getLogger("w2s").warning(
        "Compiling this method for your CPU. This takes a few seconds, on the first run only."
    )


class _CompilationListener(event.Listener):
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith(__package__):
            _log_compilation_once()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
