"""Measures one channel of an image and checks whether it suits the job."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.core.image import Image, get_stack_sizes, read_plane
from w2s.diagnostics.suitability import Suitability, check_suitability
from w2s.estimation.channel_statistics import ChannelStatistics, measure_channel
from w2s.estimation.sampling import iterate_additional_crops, sample_channel
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.channels import (
    find_cutoff,
    format_channel_label,
)
from w2s.sim.detection import looks_like_raw_sim

RAW_SIM_MESSAGE = "These look like raw SIM frames. Reconstruct them with `w2s sim`."


@dataclass(frozen=True, eq=False)
class ChannelMeasurement:
    """One channel's sample, statistics and suitability. `index` is along (C, S)."""

    index: tuple[int, int]
    sample: list[Float32Array]
    statistics: ChannelStatistics
    fixed_pattern: Float32Array | None
    notes: tuple[str, ...]
    suitability: Suitability

    @property
    def record(self) -> dict[str, Any]:
        noise = self.statistics.noise
        return {
            "channel": self.index[0],
            "colour": self.index[1],
            "noise": {"gain": float(noise.gain), "variance": float(noise.variance)},
            "background": float(self.statistics.background),
            "peak": float(self.statistics.peak),
            "cutoff": self.statistics.cutoff,
            "estimated_cutoff": self.suitability.estimated_cutoff,
            "checks": {finding.check: finding.grade for finding in self.suitability.findings},
        }


def measure_image_channel(
    image: Image, index: tuple[int, int], acquisition: Acquisition, *, is_upscaling: bool = True
) -> ChannelMeasurement:
    """Measure and check the channel at `index` along (C, S) of a calibrated image."""
    wavelength_nm = acquisition.get_wavelength_nm(image, index)
    cutoff, optics_warning = find_cutoff(image.pixel_size_um, image.na, wavelength_nm)
    pattern = acquisition.dark.get_fixed_pattern(image, index) if acquisition.dark else None
    sample = sample_channel(image, index, pattern)
    statistics = measure_channel(
        sample,
        noise=acquisition.noise,
        gain=acquisition.gain,
        offset=acquisition.offset,
        cutoff=cutoff,
    )
    additional_crops = iterate_additional_crops(image, index, pattern)
    suitability = check_suitability(
        sample, statistics, is_upscaling=is_upscaling, additional_crops=additional_crops
    )
    notes = (optics_warning,) if optics_warning else ()
    return ChannelMeasurement(index, sample, statistics, pattern, notes, suitability)


def list_channel_messages(
    image: Image, measurement: ChannelMeasurement, suffixes: Mapping[str, str] | None = None
) -> list[str]:
    """List a channel's messages. `suffixes` maps a check to the text after its "bad" finding."""
    prefix = get_message_prefix(image, measurement.index)
    messages = list(measurement.notes)
    for finding in measurement.suitability.findings:
        if finding.grade != "good":
            suffix = suffixes.get(finding.check, "") if suffixes and finding.grade == "bad" else ""
            messages.append(prefix + finding.text + suffix)
    return messages


def get_message_prefix(image: Image, index: tuple[int, int]) -> str:
    channel_count = image.sizes.get("C", 1) * image.sizes.get("S", 1)
    return f"{format_channel_label(image, index)}: " if channel_count > 1 else ""


def is_raw_sim(image: Image, channel_index: tuple[int, int]) -> bool:
    """Test whether the planes of a channel show a structured illumination pattern."""
    sizes, stack = image.sizes, get_stack_sizes(image)

    def read_crop(frame: int, rows: slice, columns: slice) -> Float32Array:
        stack_index = map(int, np.unravel_index(frame, tuple(stack.values())))
        plane = dict(zip([*stack, "C", "S"], [*stack_index, *channel_index], strict=True))
        return read_plane(image, {**plane, "Y": rows, "X": columns})

    return looks_like_raw_sim(read_crop, prod(stack.values()), (sizes["Y"], sizes["X"]))


def check_pixels(image: Image) -> None:
    if image.data.dtype.kind not in "buif":
        raise InputError(f"The pixel type is {image.data.dtype}, but must be a real number type.")
    if 0 in image.data.shape:
        raise InputError(f"The image has the shape {image.data.shape}, so it has no pixels.")
