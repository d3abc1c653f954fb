"""Converts the arrays and paths that a caller passes to an `Image`."""

import os
from typing import Any

import numpy as np

from w2s.core.errors import SettingError
from w2s.core.image import Image, assign_axis_letters
from w2s.jobs.caller_warnings import warn_caller
from w2s.jobs.options import ImageSource

# A last dimension of 3 or 4 may be RGB(A) if the third-last is longer than this.
_MAX_UNAMBIGUOUS_LENGTH = 16


def convert_to_image(data: Any, axes: str | None = None) -> Image:
    """Wrap an array in an `Image`, with Y and X last unless `axes` is given.

    An `Image` is returned unchanged, or relabelled with `axes`. Masked pixels become NaN.
    """
    if isinstance(data, Image):
        return data if axes is None else data.with_axes(axes)
    if isinstance(data, str | os.PathLike):
        raise SettingError(f"Expected an image, but got the path {data}. Open it with `w2s.read`.")
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float32), np.nan)
    elif isinstance(data, np.ndarray) or not isinstance(getattr(data, "dtype", None), np.dtype):
        data = np.asarray(data)
    shape = data.shape
    if len(shape) < 2:
        raise SettingError(f"An image requires 2 or more dimensions; got the shape {shape}.")
    if axes is not None:
        return Image(data, axes)
    if len(shape) > 2 and shape[-1] in (3, 4) and shape[-3] > _MAX_UNAMBIGUOUS_LENGTH:
        warn_caller(
            f"An array of shape {shape} is interpreted as planes of {shape[-1]} columns. "
            'If the last dimension holds RGB colours, pass `axes="YXS"`.'
        )
    return Image(data, assign_axis_letters("Q" * (len(shape) - 2) + "YX"))


def load_image(source: ImageSource, axes: str | None = None) -> Image:
    """Read `source` if it is a path, and otherwise convert it to an `Image`."""
    if isinstance(source, str | os.PathLike):
        from w2s import io

        source = io.read(source)
    return convert_to_image(source, axes)


def find_matching_axes(source: ImageSource, reference: Image) -> str | None:
    """The axes of `reference`, if `source` is an array with as many dimensions; otherwise None."""
    is_array = not isinstance(source, Image)
    has_same_rank = len(getattr(source, "shape", ())) == len(reference.axes)
    return reference.axes if is_array and has_same_rank else None
