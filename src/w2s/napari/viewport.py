"""Finds the region of a layer that is visible in the canvas."""

from typing import Any

import numpy as np
from pint import get_application_registry

from w2s.napari.results import PlaneRegion
from w2s.napari.sources import LayerSource

MAX_PREVIEW_SIDE_PX = 2048
"""A larger visible region is cropped to its centre."""


def get_visible_region(viewer: Any, layer: Any, source: LayerSource) -> PlaneRegion | None:
    """Return the visible pixels of `layer`, or None if no part of a YX plane is displayed."""
    dims, axes = viewer.dims, source.geometry.axes
    if sorted(dims.displayed) != [dims.ndim - 2, dims.ndim - 1]:
        return None
    height, width = viewer.canvas.viewbox_size(viewer.layers)
    corners = np.tile(dims.point, (4, 1))
    corners[:, dims.displayed] = [
        viewer.canvas_to_world((y, x))[list(dims.displayed)]
        for y in (0, height)
        for x in (0, width)
    ]
    corners = corners[:, -len(axes) :] * _get_unit_ratios(viewer, layer)
    # Pixel i spans the data coordinates from i - 0.5 to i + 0.5.
    coordinates = np.array([layer.world_to_data(corner) for corner in corners]) + 0.5
    sizes = [axis.size for axis in axes.values()]
    starts = np.clip(np.floor(coordinates.min(axis=0)), 0, sizes).astype(int).tolist()
    stops = np.clip(np.floor(coordinates.max(axis=0)) + 1, 0, sizes).astype(int).tolist()
    if any(start >= stop for start, stop in zip(starts, stops, strict=True)):
        return None
    rows, columns = map(_crop_to_max_side, starts[-2:], stops[-2:], strict=True)
    return PlaneRegion(dict(zip(list(axes)[:-2], starts, strict=False)), rows, columns)


def _get_unit_ratios(viewer: Any, layer: Any) -> list[float]:
    """Return each world unit in the layer's unit. They differ if another layer is in nm, say."""
    world_units = (viewer.layers.units or layer.units)[-layer.ndim :]
    quantity = get_application_registry().Quantity
    return [
        quantity(1, world_unit).m_as(layer_unit)
        for world_unit, layer_unit in zip(world_units, layer.units, strict=True)
    ]


def _crop_to_max_side(start: int, stop: int) -> slice:
    start += max(stop - start - MAX_PREVIEW_SIDE_PX, 0) // 2
    return slice(start, min(stop, start + MAX_PREVIEW_SIDE_PX))
