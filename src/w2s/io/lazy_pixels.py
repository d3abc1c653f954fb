"""The lazy array that every reader returns."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from w2s.core.array_types import AnyArray
from w2s.core.errors import DamagedFileError, InputError, UnsupportedFileError, W2SError
from w2s.core.lazy_array import LazyArray
from w2s.io.file_states import FileState, check_file_state

FrameIndex = tuple[int, ...]
FrameRegion = tuple[slice, ...]

MAX_SIDE_PX = 500_000
MAX_PLANE_COUNT = 10**7
MAX_PIXEL_COUNT = 10**13


class FileFormatError(Exception):
    """Raised by readers. `translate_input_errors` converts it to `error_type`.

    `reason` is a clause that completes "Cannot read PATH: ".
    """

    def __init__(self, reason: str, error_type: type[InputError] = DamagedFileError) -> None:
        super().__init__(reason)
        self.error_type = error_type


@contextmanager
def translate_input_errors(path: Path | str) -> Iterator[None]:
    """Convert any parser or codec exception to a one-line `InputError` that names `path`."""
    try:
        yield
    except W2SError:
        raise
    except Exception as error:
        error_type: type[InputError] = DamagedFileError
        if isinstance(error, FileFormatError):
            reason, error_type = str(error), error.error_type
        elif isinstance(error, OSError) and error.strerror:
            reason, error_type = error.strerror.lower(), InputError
        elif isinstance(error, MemoryError):
            reason = "its header declares more data than fits in memory"
        else:
            detail = " ".join(str(error).split())[:160] or type(error).__name__
            reason = f"it is truncated, damaged or not in the format of its suffix ({detail})"
        raise error_type(f"Cannot read {path}: {reason}.") from error


def check_size_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise FileFormatError(
            f"its header declares {count:,} {unit}, above the limit of {limit:,}",
            UnsupportedFileError,
        )


@dataclass(frozen=True, eq=False, repr=False)
class LazyPixels(LazyArray):
    """Pixels that are read from a file when they are indexed.

    Attributes
    ----------
    stored_shape
        The shape in the file: the leading dimensions, then the `frame_ndim` of one frame.
    read_frame
        Returns a region (slices with step 1) of the frame at a leading index. It leaves no file
        open.
    fixed_indices
        (dimension, index) for each stored dimension that `select_index` has removed.
    files
        The files that hold the pixels, for formats that can span several.
    path, reopen
        The path for messages, and a picklable callable that opens the pixels in another process.
    file_states
        The state of each file at opening. Pixels from a file that has changed since are an error.
    get_frame_path
        Returns the one of `files` that holds a frame, so that a read checks only that file.
    """

    stored_shape: tuple[int, ...]
    stored_dtype: np.dtype[Any]
    frame_ndim: int
    read_frame: Callable[[FrameIndex, FrameRegion], AnyArray]
    fixed_indices: tuple[tuple[int, int], ...] = ()
    files: frozenset[Path] = frozenset()
    path: Path | None = None
    reopen: Callable[[], LazyPixels] | None = None
    file_states: dict[Path, FileState] = field(default_factory=dict)
    get_frame_path: Callable[[FrameIndex], Path | None] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored_shape[dimension] for dimension in self._visible_dimensions)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored_dtype.newbyteorder("=")

    @property
    def _visible_dimensions(self) -> list[int]:
        hidden_dimensions = dict(self.fixed_indices)
        return [d for d in range(len(self.stored_shape)) if d not in hidden_dimensions]

    def select_index(self, axis: int, index: int) -> LazyPixels:
        """Return the lazy subarray at `index` along `axis`."""
        return replace(
            self, fixed_indices=(*self.fixed_indices, (self._visible_dimensions[axis], index))
        )

    def __repr__(self) -> str:
        return f"<{self.dtype} pixels of shape {self.shape} in {self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_pixels, (self.reopen, self.fixed_indices)

    def read_ranges(self, ranges: Sequence[range]) -> AnyArray:
        shape = tuple(map(len, ranges))
        stored_ranges = dict(zip(self._visible_dimensions, ranges, strict=True))
        stored_ranges |= {
            dimension: range(index, index + 1) for dimension, index in self.fixed_indices
        }
        ranges = [stored_ranges[dimension] for dimension in sorted(stored_ranges)]
        leading_ranges, frame_ranges = ranges[: -self.frame_ndim], ranges[-self.frame_ndim :]
        region = tuple(slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in frame_ranges)
        steps = tuple(slice(None, None, r.step) for r in frame_ranges)
        frame_count = math.prod(map(len, leading_ranges))
        frames = (
            self.read_frame(index, region)[steps] for index in itertools.product(*leading_ranges)
        )
        with (
            translate_input_errors(self.path or "the image"),
            self._check_files_afterwards(itertools.product(*leading_ranges)),
        ):
            if frame_count == 1:
                return np.require(next(frames), self.dtype, ["C", "W"]).reshape(shape)
            out = np.empty((frame_count, *map(len, frame_ranges)), self.dtype)
            for frame_number, pixels in enumerate(frames):
                out[frame_number] = pixels
        return out.reshape(shape)

    @contextmanager
    def _check_files_afterwards(self, indices: Iterable[FrameIndex]) -> Iterator[None]:
        """Check the files after a read, also a failed one, whose cause a change would be."""
        try:
            yield
        finally:
            paths: Iterable[Path | None] = self.file_states
            if self.get_frame_path and self.file_states:
                paths = set(map(self.get_frame_path, indices))
            for path in filter(None, paths):
                check_file_state(self.file_states[path])


def _unpickle_pixels(
    reopen: Callable[[], LazyPixels], fixed_indices: tuple[tuple[int, int], ...]
) -> LazyPixels:
    return replace(reopen(), fixed_indices=fixed_indices)


def get_acquired_shape(
    frame_numbers: Sequence[int], planned_shape: Sequence[int]
) -> tuple[int, ...]:
    """Return the part of `planned_shape` that `frame_numbers` span, for an interrupted run."""
    if not planned_shape:
        return ()
    return tuple(int(index.max()) + 1 for index in np.unravel_index(frame_numbers, planned_shape))


def get_frame_number(index: FrameIndex, shape: Sequence[int]) -> int:
    return int(np.ravel_multi_index(index, shape)) if shape else 0
