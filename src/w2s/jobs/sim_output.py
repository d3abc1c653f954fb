"""The lazy output images of a SIM job, computed one stack at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.blocks import ComputedArray, Region, get_region_shape
from w2s.core.image import Image
from w2s.core.resampling import resize_plane
from w2s.jobs.sim_stacks import ChannelReconstructor, StackKey
from w2s.sim.layout import FrameLayout
from w2s.sim.quality import SimQuality
from w2s.sim.reconstructor import Reconstruction


class SimOutput:
    """The reconstruction and the widefield image, with the input's axes except angle and phase.

    Attributes
    ----------
    qualities, records
        The quality of each stack of the reconstructed channels, in channel order, as objects and as
        JSON records. An entry is None until its stack has been computed in this process.
    """

    def __init__(
        self,
        layout: FrameLayout,
        channels: tuple[ChannelReconstructor, ...],
        references: tuple[Reconstruction, ...],
    ) -> None:
        self._layout = layout
        self._channels = {channel.frames.channel: channel for channel in channels}
        self._scale = references[0].image.shape[-1] // layout.plane_shape[1]
        self._planes_per_block = max(len(channel.reference_key[1]) for channel in channels)
        keys = [key for channel in channels for key in channel.frames.stack_keys]
        self._positions = {key: position for position, key in enumerate(keys)}
        self.qualities: list[SimQuality | None] = [None] * len(keys)
        self.records: list[dict[str, Any] | None] = [None] * len(keys)
        self._reference_reconstructions = {
            channel.reference_key: reconstruction
            for channel, reconstruction in zip(channels, references, strict=True)
        }
        for key, reconstruction in self._reference_reconstructions.items():
            self._record_quality(key, reconstruction.quality)

        # The depth axis replaces the last frame axis.
        last_frame_axis = layout.frame_axes[-1:] if layout.depth > 1 else ""
        retained_axes = [
            axis for axis in layout.image.axes if axis in layout.outer_axes + last_frame_axis
        ]
        self._axes = "".join(
            layout.depth_axis if axis == last_frame_axis else axis for axis in retained_axes
        )

    def build_result_image(self) -> Image:
        return self._build_image(self._reconstruct_planes, self._scale)

    def build_widefield_image(self) -> Image:
        return self._build_image(self._compute_mean_frames, 1)

    def _build_image(self, compute_planes: Callable[[StackKey], Float32Array], scale: int) -> Image:
        layout, image = self._layout, self._layout.image
        sizes = image.sizes | {layout.depth_axis: layout.depth} if layout.depth > 1 else image.sizes
        plane = tuple(scale * n for n in layout.plane_shape)
        shape = (*(sizes[axis] for axis in self._axes), *plane)
        block = (*(self._planes_per_block if axis == "Z" else 1 for axis in self._axes), *plane)
        interval = image.frame_interval_s if "T" in self._axes else None
        if interval and "T" in layout.frame_axes:
            interval *= layout.frame_count // layout.depth
        return replace(
            image,
            data=ComputedArray(partial(self._compute_region, compute_planes), shape, block, block),
            axes=self._axes + "YX",
            pixel_size_um=image.pixel_size_um and image.pixel_size_um / scale,
            z_step_um=image.z_step_um if "Z" in self._axes else None,
            frame_interval_s=interval,
            provenance={"scale": scale},
        )

    def _compute_region(
        self, compute_planes: Callable[[StackKey], Float32Array], region: Region
    ) -> Float32Array:
        layout = self._layout
        spans = dict(zip(self._axes, region, strict=False))
        index = tuple(spans[axis].start for axis in layout.outer_axes)
        depths = spans[layout.depth_axis] if layout.depth > 1 else slice(0, 1)
        return compute_planes((index, range(depths.start, depths.stop))).reshape(
            get_region_shape(region)
        )

    def _compute_mean_frames(self, key: StackKey) -> Float32Array:
        index, planes = key
        means = [
            self._layout.read_stack(index, range(z, z + 1)).mean(axis=(0, 1, 2)) for z in planes
        ]
        return np.array(means, np.float32)

    def _reconstruct_planes(self, key: StackKey) -> Float32Array:
        index, planes = key
        channel = self._channels.get(self._get_coordinates(key).get("C", 0))
        if channel is None:
            shape = tuple(self._scale * n for n in self._layout.plane_shape)
            return np.array(
                [resize_plane(plane, shape) for plane in self._compute_mean_frames(key)]
            )
        if len(planes) > len(channel.reference_key[1]):
            return np.concatenate(
                [self._reconstruct_planes((index, range(z, z + 1))) for z in planes]
            )
        reconstruction = self._reference_reconstructions.get(key) or channel.reconstruct_stack(key)
        self._record_quality(key, reconstruction.quality)
        return reconstruction.image

    def _get_coordinates(self, key: StackKey) -> dict[str, int]:
        coordinates = dict(zip(self._layout.outer_axes, key[0], strict=True))
        if len(key[1]) < self._layout.depth:
            coordinates[self._layout.depth_axis] = key[1].start
        return coordinates

    def _record_quality(self, key: StackKey, quality: SimQuality) -> None:
        self.qualities[self._positions[key]] = quality
        self.records[self._positions[key]] = {
            "index": self._get_coordinates(key),
            **quality.to_record(),
        }
