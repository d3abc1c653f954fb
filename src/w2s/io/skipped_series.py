"""The message for the parts of a file that a reader cannot open as images."""

import warnings
from collections.abc import Mapping
from pathlib import Path

from w2s.core.errors import UnsupportedFileError
from w2s.io.lazy_pixels import FileFormatError

_MAX_LISTED_COUNT = 10


class SkippedSeriesWarning(UserWarning):
    """A file holds data that is not among its series."""


def report_skipped_series(path: Path, reasons: Mapping[str, str], *, remaining_count: int) -> None:
    """Warn with the reason for each skipped name, or raise if no series remains."""
    if not reasons:
        return
    entries = [f"{name!r} ({reason})" for name, reason in reasons.items()]
    listing = ", ".join(entries[:_MAX_LISTED_COUNT])
    if len(entries) > _MAX_LISTED_COUNT:
        listing += f" and {len(entries) - _MAX_LISTED_COUNT:,} more"
    if not remaining_count:
        raise FileFormatError(f"it has no image to read, only {listing}", UnsupportedFileError)
    warnings.warn(f"{path.name}: skipped {listing}.", SkippedSeriesWarning, stacklevel=2)
