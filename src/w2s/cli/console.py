"""Terminal output: messages and progress on standard error, results on standard output."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from w2s.core.errors import SettingError, W2SError
from w2s.core.messages import ParameterFormatter, format_parameters

_FIRST_LOG_DELAY_S = 5.0
_MAX_LOG_INTERVAL_S = 60.0

# Not a `ContextVar`, because worker threads print too.
_formatters: list[ParameterFormatter] = []


@contextmanager
def use_parameter_formatter(formatter: ParameterFormatter) -> Iterator[None]:
    """Apply `formatter` to the parameter references in all output within this context."""
    _formatters.append(formatter)
    try:
        yield
    finally:
        _formatters.pop()


def format_references(text: str) -> str:
    """Replace the parameter references in `text` with the flags of the running command."""
    return format_parameters(text, _formatters[-1]) if _formatters else text


def print_message(message: str, *, quiet: bool = False) -> None:
    """Print `message` on standard error, with no markup and no wrapping."""
    if not quiet:
        print(format_references(message), file=sys.stderr)


def print_error(message: str) -> None:
    """Print `message` as one line, even with `--quiet`."""
    print_message("Error: " + " ".join(message.splitlines()))


def print_lines(lines: Sequence[str]) -> None:
    """Print a command's result on standard output."""
    print(format_references("\n".join(lines)))


def print_json(document: object) -> None:
    """Print the document of `--json`. Paths, errors and other objects become strings."""
    print(json.dumps(_format_strings(document), indent=2, default=str))


def _format_strings(value: object) -> object:
    if isinstance(value, dict):
        return {key: _format_strings(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_format_strings(item) for item in value]
    return format_references(str(value)) if isinstance(value, str | W2SError) else value


def format_count(count: int, noun: str) -> str:
    """`count` and `noun`, in the plural unless `count` is 1.

    >>> format_count(1, "file"), format_count(1200, "pixel")
    ('1 file', '1,200 pixels')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def get_exit_status(errors: Sequence[W2SError]) -> int:
    """2 if all `errors` are invalid arguments, and 1 if an input or output failed."""
    return 2 if all(isinstance(error, SettingError) for error in errors) else 1


@contextmanager
def show_progress(
    label: str, *, quiet: bool = False, clock: Callable[[], float] = time.monotonic
) -> Iterator[Callable[[float, float], None]]:
    """Show a progress bar, and yield its thread-safe callback for `(done, total)`.

    If standard error is not a terminal, log lines that are timed by `clock` replace the bar.
    """
    if quiet:
        yield lambda done, total: None
        return
    if not sys.stderr.isatty():
        yield _create_progress_logger(label, clock)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _create_progress_logger(
    label: str, clock: Callable[[], float]
) -> Callable[[float, float], None]:
    """A callback that logs at intervals that double, up to `_MAX_LOG_INTERVAL_S`.

    The rate is measured from the first call, because a job may have a long setup before it.
    """
    start_time, next_log_s = clock(), _FIRST_LOG_DELAY_S
    first_update: tuple[float, float] | None = None

    def log_progress(done: float, total: float) -> None:
        nonlocal next_log_s, first_update
        elapsed_s = clock() - start_time
        first_s, first_done = first_update = first_update or (elapsed_s, done)
        if elapsed_s >= next_log_s and elapsed_s - first_s >= 1 and first_done < done < total:
            next_log_s = elapsed_s + min(elapsed_s, _MAX_LOG_INTERVAL_S)
            remaining_s = (elapsed_s - first_s) * (total - done) / (done - first_done)
            remaining = timedelta(seconds=round(remaining_s))
            print_message(f"{label}: {done / total:.0%} done, {remaining} left")

    return log_progress
