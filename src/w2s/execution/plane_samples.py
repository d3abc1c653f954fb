"""Reads the samples that a method's `PlaneSampler` selects, and passes them to it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from w2s.core.blocks import Region, get_region_shape
from w2s.core.image import PixelArray, convert_to_float32
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.plane_statistics import get_cached_statistics
from w2s.execution.layout import BlockLayout
from w2s.method import ChannelIndex, PlaneSampler

StatisticsArray = NDArray[np.object_]
"""A `ChannelStatistics` for each plane. It has the image's axes, with length 1 along Y and X."""


@dataclass(frozen=True, eq=False)
class PlaneSampleReader:
    """Applies `sampler` to the planes of an image, whose channels have these `statistics`."""

    layout: BlockLayout
    sampler: PlaneSampler
    statistics: Mapping[ChannelIndex, ChannelStatistics]

    def is_sample(self, window: Region) -> bool:
        """Test whether `window` equals the sample of its planes, so that one read serves both."""
        return all(
            [span] == self.sampler.select_spans(size)
            for axis, span, size in zip(self.layout.axes, window, self.layout.shape, strict=True)
            if axis in "YX"
        )

    def read_sample(self, source: PixelArray, window: Region) -> PixelArray:
        """Concatenate the sampled crops of the planes in `window`. A Dask array stays lazy."""
        y, x = (self.layout.axes.index(axis) for axis in "YX")
        key, bands = list(window), []
        for rows in self.sampler.select_spans(self.layout.shape[y]):
            crops = []
            for columns in self.sampler.select_spans(self.layout.shape[x]):
                key[y], key[x] = rows, columns
                crops.append(source[tuple(key)])
            bands.append(np.concatenate(crops, x))
        sample: PixelArray = np.concatenate(bands, y)
        return sample

    def measure_sample(self, sample: PixelArray, window: Region) -> StatisticsArray:
        """Measure the planes in `window`, given their `sample` from `read_sample`."""
        channels = self.layout.split_stacks(convert_to_float32(sample))
        measurements = [
            self.sampler.measure_planes(
                stacks.reshape(-1, *stacks.shape[-2:]), index, self.statistics[index]
            )
            for index, stacks in zip(self.layout.list_channels(window), channels, strict=True)
        ]
        shape = self._get_statistics_shape(sample.shape)
        merged: StatisticsArray = self.layout.merge_stacks(np.array(measurements, object), shape)[0]
        return merged

    def measure_window(
        self, source: PixelArray, source_id: Hashable, window: Region
    ) -> StatisticsArray:
        """Read and measure the planes in `window` one at a time, cached under `source_id`."""
        measurements = np.empty(self._get_statistics_shape(get_region_shape(window)), object)
        for offsets in np.ndindex(measurements.shape):
            plane_index = tuple(
                0 if axis in "YX" else span.start + offset
                for axis, span, offset in zip(self.layout.axes, window, offsets, strict=True)
            )
            measure = partial(self._measure_plane, source, plane_index)
            measurements[offsets] = get_cached_statistics((source_id, plane_index), measure)
        return measurements

    def _measure_plane(self, source: PixelArray, plane_index: Sequence[int]) -> ChannelStatistics:
        window = tuple(slice(index, index + 1) for index in plane_index)
        sample = self.read_sample(source, window)
        statistics: ChannelStatistics = self.measure_sample(sample, window).item()
        return statistics

    def _get_statistics_shape(self, shape: Sequence[int]) -> list[int]:
        axes = self.layout.axes
        return [1 if axis in "YX" else size for axis, size in zip(axes, shape, strict=True)]
