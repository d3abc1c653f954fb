"""Compressing the strips of a TIFF, in parallel and in bounded memory."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from w2s.io.stores import ENCODER_THREAD_COUNT, RawStore

_STRIP_BYTES = 2**18
# LZW emits at most one 12-bit code per byte. The other codecs store incompressible data as it is.
MAX_EXPANSION = {"none": 1.0, "zlib": 1.001, "zstd": 1.001, "lzw": 1.501}
_ENCODERS = {
    "zlib": imagecodecs.deflate_encode,
    "lzw": imagecodecs.lzw_encode,
    "zstd": imagecodecs.zstd_encode,
}


def compress_store(
    store: RawStore, compression: str, use_predictor: bool, tiff_options: dict[str, Any]
) -> None:
    """Replace the interleaved raw pixels at `store.path` with a compressed TIFF.

    `use_predictor` selects horizontal differencing (TIFF 6.0, section 14).
    """
    y_axis = store.axes.index("Y")
    height, row_shape = store.shape[y_axis], store.shape[y_axis + 1 :]
    row_size = math.prod(row_shape)
    rows_per_strip = min(height, max(1, _STRIP_BYTES // (row_size * store.dtype.itemsize)))

    def iterate_strips() -> Iterator[np.ndarray]:
        with store.path.open("rb") as file:
            for _ in range(math.prod(store.shape[:y_axis])):
                for top in range(0, height, rows_per_strip):
                    row_count = min(rows_per_strip, height - top)
                    yield np.fromfile(file, store.dtype, row_count * row_size).reshape(
                        row_count, *row_shape
                    )

    def encode_strip(strip: np.ndarray) -> bytes:
        if use_predictor:
            strip = np.diff(strip, axis=1, prepend=strip.dtype.type(0))
        return bytes(_ENCODERS[compression](strip.tobytes()))

    compressed_path = store.path.with_name("compressed")
    with ThreadPoolExecutor(ENCODER_THREAD_COUNT) as pool:
        tifffile.imwrite(
            compressed_path,
            pool.map(encode_strip, iterate_strips(), buffersize=2 * ENCODER_THREAD_COUNT),
            compression=compression,
            predictor=use_predictor,
            rowsperstrip=rows_per_strip,
            **tiff_options,
        )
    compressed_path.replace(store.path)
