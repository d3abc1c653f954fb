"""The description of an image that `w2s info` prints."""

from itertools import product
from typing import Any

from w2s.core.image import Image
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.measurement import list_channel_messages, measure_image_channel


def describe_image(image: Image) -> dict[str, Any]:
    """An image's metadata, and its channels as `restore` would measure them, as JSON values."""
    channels = []
    notes: dict[str, None] = {}
    for channel_index, sample_index in product(*(range(image.sizes.get(axis, 1)) for axis in "CS")):
        measurement = measure_image_channel(image, (channel_index, sample_index), Acquisition())
        if image.provenance.get("software") != "w2s":  # the checks are for raw frames
            notes.update(dict.fromkeys(list_channel_messages(image, measurement)))
        recorded: dict[str, Any] = {
            key: values and values[channel_index]
            for key, values in (
                ("name", image.channel_names),
                ("wavelength_nm", image.wavelengths_nm),
                ("pinhole_au", image.pinholes_au),
                ("display_colour", image.channel_colours),
                ("display_range", image.display_ranges),
            )
        }
        recorded["transmitted"] = bool(image.transmitted and image.transmitted[channel_index])
        channels.append({**recorded, **measurement.record})
    return {
        "name": image.name,
        "axes": image.axes,
        "shape": list(image.data.shape),
        "dtype": image.data.dtype.name,
        "pixel_size_um": image.pixel_size_um,
        "z_step_um": image.z_step_um,
        "frame_interval_s": image.frame_interval_s,
        "na": image.na,
        "immersion_index": image.immersion_index,
        "position_um": image.position_um,
        "well": image.well,
        "field_index": image.field_index,
        "description": image.description,
        "channel_names": image.channel_names,
        "channels": channels,
        "notes": list(notes),
        "provenance": dict(image.provenance),
    }
