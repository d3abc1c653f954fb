import tracemalloc

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import w2s
from w2s import io
from w2s.core.errors import SettingError
from w2s.core.image import Image

CODECS = [
    *((".ome.tif", name) for name in ("zlib", "lzw", "zstd")),
    *((".tif", name) for name in ("zlib", "lzw")),
    *((".ome.zarr", name) for name in ("zlib", "zstd")),
]


def read_with_reference_library(path):
    return zarr.open_array(path / "0", mode="r")[:] if path.is_dir() else tifffile.imread(path)


def measure_size(path):
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


@pytest.mark.parametrize(("suffix", "compression"), CODECS)
@settings(max_examples=6)
@given(
    dtype=st.sampled_from(["uint8", "uint16", "int16", "float32"]),
    shape=st.tuples(st.just(2), st.integers(2, 40), st.integers(2, 40)),
    split=st.integers(0, 40),
)
def test_compression_keeps_every_bit(tmp_path_factory, suffix, compression, dtype, shape, split):
    content = np.random.default_rng(split).bytes(np.prod(shape) * np.dtype(dtype).itemsize)
    pixels = np.frombuffer(content, dtype).reshape(shape)
    path = tmp_path_factory.mktemp("codec") / f"a{suffix}"
    with io.open_writer(path, Image(pixels, "TYX"), compression=compression) as writer:
        for key in (np.s_[..., split:], np.s_[..., :split]):
            writer.write_block(key, pixels[key])
    assert read_with_reference_library(path).tobytes() == content
    assert np.asarray(io.read(path).data).tobytes() == content
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("suffix", "compression"), [*CODECS, (".png", "zlib")])
def test_compression_shrinks_a_smooth_image(tmp_path, suffix, compression):
    pixels = np.add.outer(np.arange(400), np.arange(400)).astype("uint16")
    for name in ("none", compression):
        w2s.write(tmp_path / f"{name}{suffix}", pixels, compression=name)
    path = tmp_path / f"{compression}{suffix}"
    assert measure_size(path) < measure_size(tmp_path / f"none{suffix}") / 4
    np.testing.assert_array_equal(io.read(path).data, pixels)


@pytest.mark.parametrize(
    ("name", "shape", "compression"),
    [
        ("a.tif", (4, 4), "zstd"),
        ("a.ome.zarr", (4, 4), "lzw"),
        ("a.ome.tif", (4, 4), "jpeg"),
        ("a.tif", (5000, 1000, 1000), "zlib"),
    ],
)
def test_unsupported_compression_is_rejected_before_writing(
    tmp_path, monkeypatch, name, shape, compression
):
    monkeypatch.setattr("w2s.io.writing._check_disk_space", lambda *_: None)
    with pytest.raises(SettingError) as caught:
        w2s.write(tmp_path / name, np.broadcast_to(np.uint8(0), shape), compression=compression)
    assert caught.value.parameters == ("compression",)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".ome.tif", ".ome.zarr"])
def test_compressing_a_large_plane_takes_bounded_memory(tmp_path, suffix):
    image = Image(io.make_placeholder_array((4000, 4000), "float32"), "YX")
    io.write_image(tmp_path / f"import{suffix}", Image(image.data[:2, :2], "YX"))
    tracemalloc.start()
    io.write_image(tmp_path / f"a{suffix}", image, compression="zstd")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.data.nbytes * 0.9
