import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

import w2s
from w2s import io
from w2s.core.errors import InputError

PIXELS = np.arange(3 * 4 * 37 * 45, dtype="uint16").reshape(3, 4, 37, 45)
GRAYSCALE = {"photometric": "minisblack"}
FILE_WRITERS = {
    "plain.tif": lambda path: tifffile.imwrite(path, PIXELS, **GRAYSCALE),
    "big-endian.tif": lambda path: tifffile.imwrite(path, PIXELS, byteorder=">", **GRAYSCALE),
    "strips.tif": lambda path: tifffile.imwrite(
        path, PIXELS, compression="lzw", predictor=True, rowsperstrip=5, byteorder=">", **GRAYSCALE
    ),
    "tiles.tif": lambda path: tifffile.imwrite(
        path, PIXELS, compression="zstd", tile=(16, 16), bigtiff=True, **GRAYSCALE
    ),
    "planar.tif": lambda path: tifffile.imwrite(
        path, PIXELS, photometric="rgb", planarconfig="separate", compression="zlib", rowsperstrip=8
    ),
    "c.npy": lambda path: np.save(path, PIXELS.astype(">u2")),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(PIXELS)),
    "deep.zarr": lambda path: zarr.create_array(path, data=PIXELS, chunks=(2, 3, 20, 30)),
}


@pytest.fixture(scope="module", params=FILE_WRITERS)
def data(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("lazy") / request.param
    FILE_WRITERS[request.param](path)
    return io.read(path).data


@given(key=basic_indices(PIXELS.shape))
def test_basic_indexing_matches_numpy(data, key):
    np.testing.assert_array_equal(data[key], PIXELS[key], strict=True)


def test_pickled_copy_is_small_and_thread_safe(data):
    pickled = pickle.dumps(data)
    copy = pickle.loads(pickled)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda y: copy[:, :, y], range(37)))
    assert len(pickled) < 1000
    np.testing.assert_array_equal(np.stack(rows, axis=2), PIXELS)


def test_mutating_a_result_does_not_affect_later_reads(data):
    data[0, 0, :3, :3][:] = 9
    np.testing.assert_array_equal(data[0, 0], PIXELS[0, 0])


def test_region_of_a_3_gigapixel_array_is_read_in_bounded_memory(tmp_path):
    path = tmp_path / "slide.npy"
    slide = np.lib.format.open_memmap(path, "w+", "uint8", (2, 40_000, 40_000))
    slide[1, 39_990, 39_995] = 7
    del slide
    tracemalloc.start()
    region = io.read(path).data[1, -512:, -512:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert (region[-10, -5], region.sum()) == (7, 7)
    assert peak < 4e6


def test_lazy_images_keep_no_file_handles(tmp_path):
    process = pytest.importorskip("psutil").Process()
    FILE_WRITERS["tiles.tif"](tmp_path / "a.tif")
    initial_open_files = process.open_files()
    images = [io.read(tmp_path / "a.tif") for _ in range(5)]
    assert all(image.data[0, 0, 0, 1] == 1 for image in images)
    assert process.open_files() == initial_open_files


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.ome.tif", "a.ome.zarr"])
@pytest.mark.parametrize("new_pixels", [PIXELS[:1], PIXELS[::-1]], ids=["shorter", "same size"])
def test_file_modified_after_opening_raises_with_its_name(tmp_path, name, new_pixels):
    path = tmp_path / name
    save = np.save if name == "a.npy" else partial(w2s.write, overwrite=True)
    save(path, PIXELS)
    for file in (path, *path.glob(".z*")):
        os.utime(file, (0, 0))  # Two writes can fall within one tick of the file system's clock.
    data = io.read(path).data
    save(path, new_pixels)
    with pytest.raises(InputError, match=f"{name}: it has changed"):
        data[2]
    with pytest.raises(InputError, match=f"{name}: it has changed"):
        pickle.loads(pickle.dumps(data))
