"""Averages frames into noise levels and accumulates their moments, in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.datasets.dataset import CLEAN, FRAME_COUNT_BY_LEVEL

# The paper's `avg1` is frame 249 of 400.
SINGLE_FRAME_POSITION = 249 / 400


@dataclass(frozen=True)
class Moments:
    """Pixel count, mean and sum of squared deviations. `+` pools two samples."""

    count: int = 0
    mean: float = 0.0
    squared_deviation_sum: float = 0.0

    @classmethod
    def from_plane(cls, plane: NDArray[Any]) -> Self:
        values = np.asarray(plane, np.float64).ravel()
        mean = values.mean()
        centred = values - mean
        return cls(values.size, float(mean), float(np.einsum("i,i", centred, centred)))

    def __add__(self, other: Moments) -> Moments:
        count, mean_difference = self.count + other.count, other.mean - self.mean
        weight = other.count / max(count, 1)
        squared_deviation_sum = (
            self.squared_deviation_sum
            + other.squared_deviation_sum
            + mean_difference * mean_difference * self.count * weight
        )
        return Moments(count, self.mean + mean_difference * weight, squared_deviation_sum)

    @property
    def std(self) -> float:
        return float(np.sqrt(self.squared_deviation_sum / self.count))


@dataclass(frozen=True)
class ItemPlanes:
    """An item's planes by level, before registration and intensity matching.

    Attributes
    ----------
    moments
        Statistics of the raw frames.
    frame_count
        The number of frames averaged into `clean`; see `DatasetItem.frames`.
    half_means
        The means of the first and second half of a burst, for drift detection.
    """

    levels: dict[str, Float32Array]
    moments: Moments
    frame_count: int | None = None
    half_means: tuple[Float32Array, Float32Array] | None = None


def wrap_single_frame(plane: NDArray[Any]) -> ItemPlanes:
    return ItemPlanes({"avg1": np.asarray(plane, np.float32)}, Moments.from_plane(plane))


def average_burst(frames: Iterable[NDArray[Any]], frame_count: int) -> ItemPlanes:
    """Average a burst of `frame_count` frames (at least 2), with one frame in memory at a time.

    Each level averages the first frames, at most half of the burst, so `clean` has less noise than
    every level.
    """
    levels: dict[str, Float32Array] = {}
    means_by_count: dict[int, Float32Array] = {}
    frame_sum: Any = np.float64(0)
    moments, half_count = Moments(), frame_count // 2
    for index, frame in enumerate(frames):
        frame_sum = frame_sum + frame
        moments += Moments.from_plane(frame)
        if index == min(round(SINGLE_FRAME_POSITION * frame_count), frame_count - 1):
            levels["avg1"] = np.array(frame, np.float32)
        if index + 1 in (*FRAME_COUNT_BY_LEVEL.values(), half_count, frame_count):
            means_by_count[index + 1] = (frame_sum / (index + 1)).astype(np.float32)
    levels |= {
        level: means_by_count[averaged_count]
        for level, averaged_count in FRAME_COUNT_BY_LEVEL.items()
        if 1 < averaged_count <= half_count
    }
    second_half_mean = (
        frame_count * means_by_count[frame_count] - half_count * means_by_count[half_count]
    ) / (frame_count - half_count)
    return ItemPlanes(
        levels | {CLEAN: means_by_count[frame_count]},
        moments,
        frame_count,
        (means_by_count[half_count], second_half_mean),
    )
