"""An input level of an item, paired with its target level."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.datasets.dataset import CLEAN, FRAME_COUNT_BY_LEVEL, Dataset, DatasetItem, Split

# Each memory map keeps a file descriptor open, and macOS limits a process to 256.
_open_plane = lru_cache(maxsize=128)(Dataset.read_plane)


@dataclass(frozen=True, eq=False)
class ImagePair:
    """An item's input `level` and `target` level. They are equal if the item has no target."""

    dataset: Dataset
    item: DatasetItem
    level: str
    target: str

    @property
    def shape(self) -> tuple[int, ...]:
        return _open_plane(self.dataset, self.item, self.level).shape

    def read_crop(
        self, top: int, left: int, height: int, width: int
    ) -> tuple[Float32Array, Float32Array]:
        """Return the input and the target in a region that is given in input pixels."""
        image = _open_plane(self.dataset, self.item, self.level)
        target = _open_plane(self.dataset, self.item, self.target)
        scale = len(target) // len(image)
        image = np.array(image[top : top + height, left : left + width])
        target = np.array(
            target[scale * top : scale * (top + height), scale * left : scale * (left + width)]
        )
        if self.target == CLEAN and self.item.frames:
            # Remove the input's frames from the mean, or a network would learn to keep their noise.
            input_fraction = np.float32(FRAME_COUNT_BY_LEVEL[self.level] / self.item.frames)
            target += (target - image) * (input_fraction / (1 - input_fraction))
        return image, target

    def read_central_crop(
        self, max_size: int, alignment: int = 1
    ) -> tuple[Float32Array, Float32Array]:
        """Return a central crop whose sizes are multiples of `alignment`, at most `max_size`."""
        height, width = (min(size, max_size) // alignment * alignment for size in self.shape)
        return self.read_crop(
            (self.shape[0] - height) // 2, (self.shape[1] - width) // 2, height, width
        )


def list_pairs(
    dataset: Dataset, split: Split, levels: Sequence[str], target: str | None
) -> list[ImagePair]:
    """Return a pair for each of `levels` and each item of `split` that has the level."""
    return [
        ImagePair(dataset, item, level, target or level)
        for level in levels
        for item in dataset.select_items(split, level, target or level)
    ]


def subsample_pairs(pairs: Sequence[ImagePair], max_count: int) -> list[ImagePair]:
    """Return at most `max_count` evenly spaced pairs."""
    count = min(max_count, len(pairs))
    return [pairs[index * len(pairs) // count] for index in range(count)]
