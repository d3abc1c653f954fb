"""An input and its result, compared tile by tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import ComputedArray, Region, get_region_shape
from w2s.core.errors import InputError
from w2s.core.image import Image, read_plane
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.channels import select_channels
from w2s.jobs.measurement import ChannelMeasurement, check_pixels, measure_image_channel
from w2s.jobs.tile_comparison import TileComparison

TILE_SIDE_PX = 768
_MARGIN_PX = 48


@dataclass(frozen=True, eq=False)
class AlignedResult:
    """A result `scale` times finer than its input. `axis_map` maps its axes to the input's."""

    image: Image
    scale: int
    axis_map: Mapping[str, str]

    @classmethod
    def from_images(cls, result: Image, source: Image) -> Self:
        """Match the axes by name, or else by order: many tools do not keep their names."""
        check_pixels(result)
        result_sizes, source_sizes = (
            {axis: size for axis, size in image.sizes.items() if axis not in "YX" and size > 1}
            for image in (result, source)
        )
        scale = max(result.sizes["Y"] // source.sizes["Y"], 1)
        same_field = all(result.sizes[axis] == scale * source.sizes[axis] for axis in "YX")
        if not same_field or not (
            result_sizes == source_sizes or [*result_sizes.values()] == [*source_sizes.values()]
        ):
            raise InputError(
                f"The input is {_format_shape(source)}, and the result {_format_shape(result)}. "
                "A result needs the same planes, and the same or an integer multiple of the rows "
                "and columns. Give the input first."
            )
        return cls(
            result,
            scale,
            dict(
                zip(
                    result_sizes,
                    result_sizes if result_sizes == source_sizes else source_sizes,
                    strict=True,
                )
            ),
        )

    def read_window(self, origin: Mapping[str, int], rows: slice, columns: slice) -> Float32Array:
        selection: dict[str, int | slice] = {
            axis: origin[source_axis] for axis, source_axis in self.axis_map.items()
        }
        for axis, span in zip("YX", (rows, columns), strict=True):
            selection[axis] = slice(self.scale * span.start, self.scale * span.stop)
        return read_plane(self.image, selection)


@dataclass(frozen=True, eq=False)
class Comparison:
    """A calibrated image, its result, and the channels to compare by their index along (C, S)."""

    image: Image
    result: AlignedResult
    measurements: Mapping[tuple[int, int], ChannelMeasurement]

    @classmethod
    def from_images(
        cls,
        image: Image,
        result: Image,
        acquisition: Acquisition,
        channels: Sequence[int | str] | None,
    ) -> Self:
        check_pixels(image)
        aligned, image = (
            AlignedResult.from_images(result, image),
            acquisition.apply_calibration(image),
        )
        selected, _ = select_channels(image, channels)
        if not selected:
            raise InputError("All channels are transmitted light. Select some with `channels`.")
        is_upscaling = aligned.scale > 1
        return cls(
            image,
            aligned,
            {
                index: measure_image_channel(image, index, acquisition, is_upscaling=is_upscaling)
                for index in selected
            },
        )

    def build_disagreement_image(self) -> Image:
        """The disagreement on the input's grid. It is NaN in the channels that are not selected."""
        tile = tuple(TILE_SIDE_PX if axis in "YX" else 1 for axis in self.image.axes)
        data = ComputedArray(self._compute_score, self.image.data.shape, tile, tile)
        return replace(self.image, data=data, provenance={"content": "disagreement"})

    def compare_tile(self, origin: Mapping[str, int]) -> TileComparison:
        """Compare the tile whose first pixel has the index `origin`."""
        measurement, sizes = (
            self.measurements[origin.get("C", 0), origin.get("S", 0)],
            self.image.sizes,
        )
        rows, columns = window = [_add_margin(origin[axis], sizes[axis]) for axis in "YX"]
        plane = read_plane(self.image, {**origin, "Y": rows, "X": columns})
        if measurement.fixed_pattern is not None:
            plane = plane - measurement.fixed_pattern[rows, columns]
        result = self.result.read_window(origin, rows, columns)
        window_origin = {**origin, "Y": rows.start, "X": columns.start}
        top, left = (origin[axis] - span.start for axis, span in zip("YX", window, strict=True))
        core = slice(top, top + TILE_SIDE_PX), slice(left, left + TILE_SIDE_PX)
        return TileComparison.create(window_origin, plane, result, measurement.statistics, core)

    def _compute_score(self, region: Region) -> Float32Array:
        axes = self.image.axes
        origin = {axis: span.start for axis, span in zip(axes, region, strict=True)}
        if (origin.get("C", 0), origin.get("S", 0)) not in self.measurements:
            return np.full(get_region_shape(region), np.nan, np.float32)
        score = self.compare_tile(origin).view.score
        return (score if axes.index("Y") < axes.index("X") else score.T).reshape(
            get_region_shape(region)
        )


def _add_margin(start: int, size: int) -> slice:
    """A tile and its margin. A narrow last tile gets more, so that the blur can be fitted."""
    return slice(
        max(min(start - _MARGIN_PX, size - TILE_SIDE_PX), 0),
        min(start + TILE_SIDE_PX + _MARGIN_PX, size),
    )


def _format_shape(image: Image) -> str:
    return f"{image.axes} {'x'.join(map(str, image.data.shape))}"
