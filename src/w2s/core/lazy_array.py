"""The base class of lazy arrays: NumPy's basic indexing and shape attributes."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from w2s.core.image import PixelArray


class LazyArray(ABC):
    """An array that reads only what integers, slices and `...` select.

    `numpy.asarray` reads all of it. A subclass provides `shape`, `dtype` and `read_ranges`.
    """

    @abstractmethod
    def read_ranges(self, ranges: Sequence[range]) -> NDArray[Any]:
        """Read the pixels at `ranges`, with every axis kept. No range is empty."""

    @property
    def ndim(self: PixelArray) -> int:
        return len(self.shape)

    @property
    def size(self: PixelArray) -> int:
        return prod(self.shape)

    def __len__(self: PixelArray) -> int:
        return self.shape[0]

    def __getitem__(self: Any, key: Any) -> Any:
        selections = expand_index(key, self.shape)
        ranges = [
            selection if isinstance(selection, range) else range(selection, selection + 1)
            for selection in selections
        ]
        pixels = (
            self.read_ranges(ranges) if all(ranges) else np.empty([*map(len, ranges)], self.dtype)
        )
        return pixels[
            tuple(slice(None) if isinstance(selection, range) else 0 for selection in selections)
        ]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)


def convert_range_to_slice(indices: range) -> slice:
    return slice(indices.start, None if indices.stop < 0 else indices.stop, indices.step)


def expand_index(key: Any, shape: tuple[int, ...]) -> list[int | range]:
    """Expand a NumPy index of integers, slices and `...` to an int or range per dimension."""
    parts = list(key) if isinstance(key, tuple) else [key]
    ellipsis_index = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    explicit_parts = parts[:ellipsis_index] + parts[ellipsis_index + 1 :]
    if len(explicit_parts) > len(shape):
        raise IndexError(f"Got {len(explicit_parts)} indices for {len(shape)} dimensions.")
    explicit_parts[ellipsis_index:ellipsis_index] = [slice(None)] * (
        len(shape) - len(explicit_parts)
    )
    return [
        range(size)[part if isinstance(part, slice) else operator.index(part)]
        for part, size in zip(explicit_parts, shape, strict=True)
    ]
