import re
import shutil
import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr

from w2s import io
from w2s.core.errors import DamagedFileError, InputError, UnsupportedFileError
from w2s.core.image import Image
from w2s.io.formats import READERS

GRAYSCALE = {"photometric": "minisblack"}


@pytest.fixture
def sample_paths(tmp_path, make_pixels, vendor_writers):
    """A stack of 5 planes of 40 x 50 in every format that the tests can write."""
    pixels = make_pixels(5, 40, 50)
    for name, options in {
        "plain.tif": {"metadata": None},
        "shaped.tif": {},
        "imagej.tif": {"imagej": True},
        "tifffile.ome.tif": {},
        "strips.tif": {"compression": "zlib", "rowsperstrip": 8, "metadata": None},
        "big.tif": {"bigtiff": True, "tile": (16, 16)},
    }.items():
        tifffile.imwrite(tmp_path / name, pixels, **GRAYSCALE, **options)
    io.write_image(tmp_path / "ours.ome.tif", Image(pixels, "ZYX"))
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels[0]))
    np.save(tmp_path / "a.npy", pixels)
    vendor_writers.write_dv(tmp_path / "a.dv", pixels[None, None])
    vendor_writers.write_mrc(tmp_path / "a.mrc", pixels)
    vendor_writers.write_lif(tmp_path / "a.lif", pixels, "ZYX")
    vendor_writers.write_czi(
        tmp_path / "a.czi", [(p, {"X": 0, "Y": 0, "Z": z}) for z, p in enumerate(pixels)]
    )
    return sorted(tmp_path.iterdir())


def assert_rejected(path, error_type=DamagedFileError):
    with pytest.raises(InputError, match=re.escape(path.name)) as caught:
        io.read_series(path)
    assert caught.type is error_type
    assert "\n" not in str(caught.value)


def check_truncations(path, copy_path):
    """Assert that each truncated copy is rejected on opening, unless only unused bytes are lost."""
    content, complete_images = path.read_bytes(), io.read_series(path)
    for fraction in (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.999):
        copy_path.write_bytes(content[: max(9, int(len(content) * fraction))])
        try:
            images = io.read_series(copy_path)
        except InputError:
            assert_rejected(copy_path)
            continue
        assert fraction > 0.9, path.name
        for truncated_image, image in zip(images, complete_images, strict=True):
            assert (truncated_image.axes, truncated_image.pixel_size_um) == (
                image.axes,
                image.pixel_size_um,
            )
            np.testing.assert_array_equal(truncated_image.data, image.data)


def test_truncated_files_are_rejected_without_log_output(sample_paths, caplog):
    assert sample_paths
    for path in sample_paths:
        check_truncations(path, path.with_name(f"cut-{path.name}"))
    assert not caplog.records


def test_truncated_real_files_are_refused(real_data_directory, tmp_path):
    directory = real_data_directory / "formats"
    paths = [path for path in directory.iterdir() if path.is_file() and io.is_image_path(path)]
    assert {path.suffix for path in paths} >= {
        ".czi",
        ".dv",
        ".lif",
        ".lsm",
        ".nd2",
        ".png",
        ".tif",
    }
    for path in [*paths, real_data_directory / "failures" / "zeiss_mosaic_gaps.czi"]:
        check_truncations(path, tmp_path / path.name)


def test_truncated_zarr_is_rejected(tmp_path, make_pixels):
    path = tmp_path / "a.ome.zarr"
    io.write_image(path, Image(make_pixels(40, 50), "YX"))
    (path / "0/0/0").write_bytes(b"\0" * 100)
    with pytest.raises(DamagedFileError, match=r"a\.ome\.zarr"):
        io.read(path).data[...]
    shutil.rmtree(path / "0")
    assert_rejected(path)
    (path / ".zattrs").write_text('{"multisca')
    assert_rejected(path)


@pytest.mark.parametrize("suffix", READERS)
def test_missing_empty_and_wrong_format_files_are_rejected(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    assert_rejected(path, InputError)
    path.touch()
    assert_rejected(path)
    path.write_text("name,value\n" * 200)
    assert_rejected(path)


def test_unknown_suffix_is_unsupported(tmp_path):
    (tmp_path / "a.txt").write_text("text")
    assert_rejected(tmp_path / "a.txt", UnsupportedFileError)


def write_oversized_header(path):
    content = bytearray(path.read_bytes())
    max_int32 = 2**31 - 1
    if path.name.endswith(".ome.tif"):
        text = tifffile.tiffcomment(path)
        tifffile.tiffcomment(path, re.sub(r'SizeT="1"', f'SizeT="{max_int32}"', text))
        return
    if path.suffix == ".tif":
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for code in (256, 257):
                tiff.pages.first.tags[code].overwrite(400_000, dtype=4)
        return
    if path.suffix == ".png":
        struct.pack_into(">II", content, 16, max_int32, max_int32)
    elif path.suffix == ".npy":
        content = content.replace(b"(5, 40, 50), }      ", b"(5, 40000, 50000), }")
    elif path.suffix == ".lif":
        old, new = (f'NumberOfElements="{n}'.encode("utf-16-le") for n in ('40" Origin="0"', ""))
        content = content.replace(old, new + '9999999999999"'.encode("utf-16-le"))
    elif path.suffix == ".czi":
        old, new = (struct.pack("<4siifi", b"X", 0, n, 0, n) for n in (50, max_int32))
        content = content.replace(old, new)
    else:
        struct.pack_into("<2i", content, 0, max_int32, max_int32)
    path.write_bytes(content)


@pytest.mark.skipif(sys.platform != "linux", reason="requires the RLIMIT_DATA of Linux")
def test_oversized_headers_are_rejected_under_a_memory_limit(sample_paths, tmp_path):
    for path in sample_paths:
        write_oversized_header(path)
    for name, shape, chunks in (
        ("wide.zarr", (10**9, 10**9), (100, 100)),
        ("long.zarr", (10**9, 9, 9), (1, 9, 9)),
        ("single-chunk.zarr", (10**5, 10**5), (10**5, 10**5)),
    ):
        zarr.create_array(tmp_path / name, shape=shape, chunks=chunks, dtype="uint16")
        sample_paths.append(tmp_path / name)
    script = (
        "import resource, sys; from w2s import W2SError, io\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))\n"
        "for path in sys.argv[1:]:\n"
        "    try: print(io.read(path))\n"
        "    except W2SError as error:\n"
        "        print(type(error).__name__, isinstance(error.__cause__, MemoryError), error)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, *sample_paths], capture_output=True, text=True
    )
    assert run.stderr == ""
    for path, line in zip(sample_paths, run.stdout.splitlines(), strict=True):
        error_name, is_memory_error, message = line.split(" ", 2)
        assert error_name in ("DamagedFileError", "UnsupportedFileError"), line
        assert is_memory_error == "False", line
        assert str(path) in message


def test_upper_case_and_non_ascii_file_names_are_read(sample_paths):
    for path in sample_paths:
        expected = io.read(path).data[...]
        renamed = path.rename(path.with_name(f"细胞 é [1] {path.name.upper()}"))
        assert io.is_image_path(renamed)
        np.testing.assert_array_equal(io.read(renamed).data, expected)


def test_suffix_matching_and_stems(tmp_path):
    for directory_name in ("a.ome.zarr", "b.tif"):
        (tmp_path / directory_name).mkdir()
    for file in ("c.ND2", "._c.nd2", "notes.txt"):
        (tmp_path / file).touch()
    image_paths = sorted(filter(io.is_image_path, tmp_path.iterdir()))
    assert [io.get_stem(path) for path in image_paths] == ["a", "c"]
    assert io.get_stem("day 1.5.OME.TIFF") == "day 1.5"
    assert [io.has_writable_suffix(name) for name in ("a.TIF", "a.nd2", "out")] == [
        True,
        False,
        False,
    ]


def test_tiff_does_not_import_other_format_libraries(tmp_path):
    script = (
        "import sys, numpy; from w2s import io; from w2s.core.image import Image\n"
        "io.write_image(sys.argv[1], Image(numpy.ones((4, 4)), 'YX'))\n"
        "io.read(sys.argv[1]).data[...]\n"
        "libraries = {'zarr', 'dask', 'nd2', 'scipy', 'liffile', 'czifile', 'mrc', 'PIL'}\n"
        "print(libraries & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.ome.tif"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["a.png", "strips.tif"])
def test_corrupt_compressed_pixels_raise_on_reading(sample_paths, tmp_path, name):
    content = bytearray((tmp_path / name).read_bytes())
    content[1000] ^= 1
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DamagedFileError, match=name):
        io.read(tmp_path / name).data[...]
