"""Simulates an item's missing noise levels from its clean image."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.datasets.dataset import CLEAN, FRAME_COUNT_BY_LEVEL, SIM, Dataset, Split
from w2s.datasets.pairs import ImagePair
from w2s.estimation.channel_statistics import measure_channel
from w2s.simulation.camera import Camera

EXCESS_NOISE = 2.0  # an EMCCD's factor, which gives dim pixels a long-tailed distribution
MIN_GAIN = 1e-3


@dataclass(frozen=True, eq=False)
class SimulatedPair(ImagePair):
    """A pair whose input is `camera`'s exposure of the clean image, seeded by crop position."""

    camera: Camera

    @property
    def _clean_pair(self) -> ImagePair:
        return ImagePair(self.dataset, self.item, CLEAN, self.target)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._clean_pair.shape

    def read_crop(
        self, top: int, left: int, height: int, width: int
    ) -> tuple[Float32Array, Float32Array]:
        clean, target = self._clean_pair.read_crop(top, left, height, width)
        seed = zlib.crc32(f"{self.item.name}/{self.level}".encode(errors="replace"))
        photons = (clean - self.camera.offset) / self.camera.gain
        rng = np.random.default_rng([seed, top, left])
        return self.camera.simulate_exposure(photons, rng), target


def simulate_missing_pairs(
    dataset: Dataset, split: Split, levels: Sequence[str]
) -> list[ImagePair]:
    """Return a pair with `sim` for each missing noisy level, using the item's measured noise."""
    pairs: list[ImagePair] = []
    for item in dataset.select_items(split, "avg1", CLEAN, SIM):
        noise = measure_channel([dataset.read_plane(item, "avg1")]).noise
        dark_level = max(float(dataset.read_plane(item, CLEAN).min()), 0.0)
        dark_variance = noise.compute_variance(dark_level)
        for level in levels:
            if level in FRAME_COUNT_BY_LEVEL and level not in item.levels:
                # The mean of N frames equals one frame with N times the photons and gain / N.
                frame_count = FRAME_COUNT_BY_LEVEL[level]
                gain = max(noise.gain, MIN_GAIN) / EXCESS_NOISE / frame_count
                camera = Camera(
                    gain, dark_level, (dark_variance / frame_count) ** 0.5, EXCESS_NOISE, bits=24
                )
                pairs.append(SimulatedPair(dataset, item, level, SIM, camera))
    return pairs
