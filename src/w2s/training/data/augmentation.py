"""Rotates, pads and crops the planes of training scenes."""

import math

import numpy as np
import PIL.Image
from numpy.random import Generator

from w2s.core.array_types import Float32Array
from w2s.core.resampling import (
    resize_plane,
)


def crop_randomly(image: Float32Array, zoom: float, side: int, rng: Generator) -> Float32Array:
    """`side` x `side` non-negative pixels of `image`, rotated and magnified `zoom` times."""
    source_side = math.ceil(1.42 * side / zoom)  # contains the crop at any rotation
    top, left = (rng.integers(max(size - source_side, 0) + 1) for size in image.shape)
    image = rotate_plane(
        image[top : top + source_side, left : left + source_side], sample_rotation_degrees(rng)
    )
    image = pad_to_size(
        resize_plane(image, tuple(round(zoom * size) for size in image.shape)), side
    )
    top, left = (rng.integers(size - side + 1) for size in image.shape)
    return np.maximum(image[top : top + side, left : left + side], 0)


def sample_rotation_degrees(rng: Generator) -> float:
    """Draw an angle from -45 to 45 degrees. Flips and transposition cover the other angles."""
    return rng.uniform(-45, 45) * (rng.random() < 0.7)


def rotate_plane(plane: Float32Array, degrees: float) -> Float32Array:
    """Rotate `plane` about its centre, and fill the corners by reflection."""
    if not degrees:
        return plane
    padding = max(plane.shape) // 4
    padded = PIL.Image.fromarray(np.pad(plane, padding, mode="symmetric"))
    return np.array(padded.rotate(degrees, PIL.Image.Resampling.BICUBIC))[
        padding:-padding, padding:-padding
    ]


def pad_to_size(plane: Float32Array, min_size_px: int) -> Float32Array:
    return np.pad(plane, [(0, max(min_size_px - n, 0)) for n in plane.shape], mode="symmetric")
