"""NumPy `.npy` files. Object arrays are rejected, so nothing is unpickled."""

from pathlib import Path

from numpy.lib import format as npy_format

from w2s.core.errors import UnsupportedFileError
from w2s.core.image import Image
from w2s.io import raw
from w2s.io.lazy_pixels import FileFormatError
from w2s.io.metadata import build_image, infer_axes


def read_images(path: Path) -> list[Image]:
    with path.open("rb") as file:
        if npy_format.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = npy_format.read_array_header_2_0(file)
        offset = file.tell()
    if dtype.hasobject:
        raise FileFormatError("it contains Python objects, not pixels", UnsupportedFileError)
    axes = infer_axes(shape)
    strides = raw.compute_c_strides(shape[::-1], dtype.itemsize)[::-1] if fortran_order else None
    pixels = raw.open_raw_pixels(path, offset, shape, dtype, len(axes) - axes.index("Y"), strides)
    return [build_image(pixels, axes, squeeze=False)]
