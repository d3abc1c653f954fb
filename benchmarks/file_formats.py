"""Times reading and writing versus each format's library, and measures a large plane's memory.

python benchmarks/file_formats.py          read and write times
python benchmarks/file_formats.py --huge   a plane of 40,000 x 40,000 float32 (needs 9 GB of disk)
"""

import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import zarr
from benchmark_utils import measure_best_seconds

from w2s import io
from w2s.core.image import Image


def make_unique_path(directory: Path, suffix: str) -> Path:
    """Return an unused path, because replacing a file makes some file systems flush it."""
    return directory / f"{time.perf_counter_ns()}{suffix}"


def print_comparison(label: str, count: int, w2s_call, library_call) -> None:
    milliseconds = [
        measure_best_seconds(call, 3) / count * 1e3 for call in (w2s_call, library_call)
    ]
    print(
        f"{label:48} w2s {milliseconds[0]:6.2f} ms   the format's library {milliseconds[1]:6.2f} ms"
    )


def write_planes(path: Path, planes: np.ndarray) -> None:
    with io.open_writer(path, Image(planes, "TYX", 0.05)) as writer:
        for index, plane in enumerate(planes):
            writer.write_block(index, plane)


def read_planes(path: Path) -> None:
    data = io.read(path).data
    for index in range(data.shape[0]):
        data[index]


def read_pages(path: Path) -> None:
    with tifffile.TiffFile(path) as tiff_file:
        for page in tiff_file.series[0]:
            page.asarray()


def print_io_times(directory: Path) -> None:
    rng = np.random.default_rng(0)
    planes = rng.random((25, 1024, 1024), np.float32)
    print_comparison(
        "write a 1024 x 1024 float32 plane, OME-TIFF",
        len(planes),
        lambda: write_planes(make_unique_path(directory, ".ome.tif"), planes),
        lambda: tifffile.imwrite(make_unique_path(directory, ".ome.tif"), planes),
    )
    print_comparison(
        "write it with a pyramid (library: without), Zarr",
        len(planes),
        lambda: write_planes(make_unique_path(directory, ".ome.zarr"), planes),
        lambda: zarr.create_array(
            make_unique_path(directory, ".zarr"),
            data=planes,
            chunks=(1, 1024, 1024),
            compressors=None,
        ),
    )
    tiff_path = directory / "a.ome.tif"
    write_planes(tiff_path, planes)
    print_comparison(
        "read it, OME-TIFF",
        len(planes),
        lambda: read_planes(tiff_path),
        lambda: read_pages(tiff_path),
    )
    counts, compressed_path = (
        rng.poisson(100, (50, 512, 512)).astype(np.uint16),
        directory / "zlib.tif",
    )
    tifffile.imwrite(compressed_path, counts, compression="zlib")
    print_comparison(
        "read a 512 x 512 uint16 plane, zlib TIFF",
        len(counts),
        lambda: read_planes(compressed_path),
        lambda: read_pages(compressed_path),
    )
    small_image = Image(planes[0, :128, :128].copy(), "YX", 0.05)
    paths = [directory / f"{index}.ome.tif" for index in range(300)]
    print_comparison(
        "write a file of 128 x 128, OME-TIFF",
        len(paths),
        lambda: [
            io.write_image(make_unique_path(directory, ".ome.tif"), small_image) for _ in paths
        ],
        lambda: [
            tifffile.imwrite(make_unique_path(directory, ".ome.tif"), small_image.data)
            for _ in paths
        ],
    )
    for path in paths:
        io.write_image(path, small_image)
    print_comparison(
        "open and read it",
        len(paths),
        lambda: [io.read(path).data[...] for path in paths],
        lambda: [tifffile.imread(path) for path in paths],
    )


def print_large_plane_memory(directory: Path, size: int = 40_000, tile_size: int = 2500) -> None:
    tile = np.random.default_rng(0).random((tile_size, tile_size), np.float32)
    template = Image(io.make_placeholder_array((size, size), "float32"), "YX")
    for name in ("a.ome.tif", "a.ome.zarr"):
        start = time.perf_counter()
        with io.open_writer(directory / "huge" / name, template) as writer:
            for y, x in np.ndindex(size // tile_size, size // tile_size):
                writer.write_block(
                    np.s_[y * tile_size : (y + 1) * tile_size, x * tile_size : (x + 1) * tile_size],
                    tile,
                )
        seconds = time.perf_counter() - start
        assert np.array_equal(io.read(writer.paths[0]).data[-tile_size:, -tile_size:], tile)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{name}: {seconds:.0f} s, peak memory so far {peak_mb:.0f} MB")
        shutil.rmtree(directory / "huge")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_directory:
        (print_large_plane_memory if "--huge" in sys.argv else print_io_times)(
            Path(scratch_directory)
        )
