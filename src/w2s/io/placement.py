"""Converting between `Image.position_um`, the centre of the field, and an origin.

Resampling keeps the centre and the edges of a field, but moves the centre of its first pixel.
"""

from collections.abc import Mapping
from typing import Any

from w2s.core.image import Image


def get_cumulative_scale(provenance: Any) -> int:
    """Return the product of the upsampling factors of all w2s jobs recorded in `provenance`."""
    scale = provenance.get("scale") if isinstance(provenance, Mapping) else None
    if not isinstance(scale, int) or scale < 1:
        return 1
    return scale * get_cumulative_scale(provenance.get("input_provenance"))


def compute_edge_px(image: Image) -> tuple[float, float] | None:
    """Return the (x, y) of the top left corner in pixels, or None without a calibrated position."""
    if not (image.position_um and image.pixel_size_um):
        return None
    x_um, y_um = image.position_um
    return (
        x_um / image.pixel_size_um - image.sizes["X"] / 2,
        y_um / (image.pixel_size_um * image.pixel_aspect) - image.sizes["Y"] / 2,
    )
