"""Filtering and resizing of planes, with mirrored edges and no shift.

SciPy and Pillow are loaded on first use, since a plain `restore` needs only `bin_pixels`.
"""

from collections.abc import Callable

import numpy as np

from w2s.core.array_types import Float32Array

TransferFunction = Callable[[Float32Array], Float32Array]
"""A filter's response to radial frequencies in cycles per pixel."""

_TABLE_SIZE = 1024


def apply_radial_filter(plane: Float32Array, transfer: TransferFunction) -> Float32Array:
    """Apply a radially symmetric filter. The mean is preserved if `transfer(0)` is 1."""
    from scipy import fft

    # Tabulated over the frequency's square root, which resolves the narrow peak of a wide blur.
    roots = np.linspace(0, 0.85, _TABLE_SIZE, dtype=np.float32)
    table = transfer(roots**2)
    rows, columns = (np.arange(n, dtype=np.float32) / (2 * n) for n in plane.shape)
    index = np.sqrt(np.sqrt(rows[:, None] ** 2 + columns**2)) / roots[1] + 0.5
    spectrum = fft.dctn(plane) * table[index.astype(np.intp)]
    return np.asarray(fft.idctn(spectrum, overwrite_x=True), dtype=np.float32)


def make_gaussian_transfer(sigma: float) -> TransferFunction:
    """Return the transfer function of a Gaussian with a `sigma` in pixels."""
    return lambda frequency: np.exp(np.float32(-2 * (np.pi * sigma) ** 2) * frequency**2)


def bin_pixels(planes: Float32Array, factor: int) -> Float32Array:
    """Average `factor` x `factor` blocks of the last two axes, which `factor` must divide."""
    *leading_shape, height, width = planes.shape
    rows = planes.reshape(*leading_shape, height // factor, factor, width).sum(axis=-2)
    blocks = rows.reshape(*rows.shape[:-1], width // factor, factor)
    means: Float32Array = blocks @ np.full(factor, factor**-2, np.float32)
    return means


def bin_whole_blocks(planes: Float32Array, factor: int) -> Float32Array:
    """Crop `planes` to a multiple of `factor`, then apply `bin_pixels`."""
    rows, columns = (size // factor * factor for size in planes.shape[-2:])
    return bin_pixels(planes[..., :rows, :columns], factor)


def resize_plane(
    plane: Float32Array, shape: tuple[int, ...], *, linear: bool = False
) -> Float32Array:
    """Resample `plane` to `shape`: bicubic unless `linear`, and antialiased when downscaling."""
    import PIL.Image

    kernel = PIL.Image.Resampling.BILINEAR if linear else PIL.Image.Resampling.BICUBIC
    pillow_image = PIL.Image.fromarray(plane.astype(np.float32, copy=False))
    return np.array(pillow_image.resize((shape[1], shape[0]), kernel))
