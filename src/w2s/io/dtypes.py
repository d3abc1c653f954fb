"""Pixel type conversion."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from w2s.core.array_types import AnyArray
from w2s.core.errors import SettingError


def resolve_dtype(dtype: DTypeLike | None, image_dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return `dtype` as a NumPy dtype, or `image_dtype` if it is None or "same"."""
    if dtype is None or (isinstance(dtype, str) and dtype == "same"):
        return image_dtype
    try:
        return np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise SettingError(
            f"`dtype` is {dtype!r}, but must be 'same' or a pixel type such as 'uint16'."
        ) from error


def convert_dtype(pixels: AnyArray, dtype: DTypeLike) -> tuple[AnyArray, int]:
    """Return `pixels` as `dtype`, and the number of clipped values.

    For an integer `dtype`, values are rounded and then clipped to its range: they never wrap.
    NaN becomes 0, and counts as clipped.
    """
    target_dtype = np.dtype(dtype)
    if target_dtype.kind not in "iu" or np.can_cast(pixels.dtype, target_dtype):
        return pixels.astype(target_dtype, copy=False), 0
    # Promote the type: float32 cannot distinguish the 32-bit maximum from that value plus one.
    rounded = np.rint(pixels, dtype=np.result_type(np.float32, pixels.dtype, target_dtype))
    limits = np.iinfo(target_dtype.name)
    max_value = limits.max if target_dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    clipped_pixels = np.clip(rounded, limits.min, max_value)
    clipped_count = int(np.count_nonzero(clipped_pixels != rounded))
    if clipped_count:
        clipped_pixels[np.isnan(clipped_pixels)] = 0
    return clipped_pixels.astype(target_dtype), clipped_count
