"""No library writes ND2 files, so these tests modify copies of real ones."""

import re
import struct
import zlib

import nd2
import numpy as np
import pytest
from nd2.structures import Position, XYPosLoop, XYPosLoopParams

from w2s import io
from w2s.core.errors import InputError, UnsupportedFileError


@pytest.fixture
def source_path(real_data_directory):
    """3 time points, 10 slices and 2 channels of 31 x 38."""
    return real_data_directory / "formats" / "nikon_tzcyx.nd2"


def replace_attribute(content, name, value, section="SLxImageAttributes"):
    """Return `content` with the integer attribute `name` of `section` set to `value`."""
    key = f"{name}\0".encode("utf-16-le")
    offset = content.index(key, content.index(section.encode("utf-16-le"))) + len(key)
    return content[:offset] + struct.pack("<i", value) + content[offset + 4 :]


def test_pixels_match_the_nd2_library(real_data_directory):
    paths = list((real_data_directory / "formats").glob("*.nd2"))
    assert paths
    for path in paths:
        np.testing.assert_array_equal(io.read(path).data, nd2.imread(path))
    image = io.read(real_data_directory / "formats" / "nikon_cyx.nd2")
    assert (image.transmitted, image.wavelengths_nm, image.na) == ((True, False), (None, 512), 0.95)


def test_lossless_frames_are_decompressed(source_path, tmp_path):
    content = bytearray(replace_attribute(source_path.read_bytes(), "eCompression", 0))
    for match in re.finditer(rb"\xda\xce\xbe\x0a(.{12})ImageDataSeq\|", bytes(content), re.DOTALL):
        name_length, length = struct.unpack("<IQ", match[1])
        start = match.start() + 16 + name_length + 8
        compressed = zlib.compress(content[start : start + length - 8])
        content[start : start + len(compressed)] = compressed
        struct.pack_into("<Q", content, match.start() + 8, len(compressed) + 8)
    (tmp_path / "a.nd2").write_bytes(content)
    actual = io.read(tmp_path / "a.nd2").data[:, :, 1, 5:]
    np.testing.assert_array_equal(actual, nd2.imread(source_path)[:, :, 1, 5:])


def test_interrupted_acquisition_ends_at_its_last_time_point(source_path, tmp_path):
    content = re.sub(
        rb"ImageDataSeq\|(2\d|1[5-9])!", rb"OtherDataSeq|\1!", source_path.read_bytes()
    )
    (tmp_path / "a.nd2").write_bytes(replace_attribute(content, "uiSequenceCount", 15))
    expected = nd2.imread(source_path)[:2]
    expected[1, 5:] = 0
    np.testing.assert_array_equal(io.read(tmp_path / "a.nd2").data, expected)


def test_each_position_is_a_series(source_path, tmp_path, monkeypatch):
    pixels = nd2.imread(source_path)
    with nd2.ND2File(source_path) as file:
        loops = [file.experiment[0]]
    points = [Position((10.0 * p, 5.0, 0.0), name=f"well {p}") for p in range(10)]
    loops.append(XYPosLoop(10, 1, XYPosLoopParams(isSettingZ=False, points=points)))
    monkeypatch.setattr(nd2.ND2File, "experiment", loops)
    images = io.read_series(source_path)
    np.testing.assert_array_equal([image.data for image in images], pixels.swapaxes(0, 1))
    assert (images[3].axes, images[3].name, images[3].position_um) == ("TCYX", "well 3", (30, 5))


@pytest.mark.parametrize("name", ["uiHeight", "uiWidth", "uiWidthBytes"])
def test_oversized_dimension_is_rejected(source_path, tmp_path, name):
    (tmp_path / "a.nd2").write_bytes(replace_attribute(source_path.read_bytes(), name, 2**30))
    with pytest.raises(InputError, match=r"a\.nd2"):
        io.read(tmp_path / "a.nd2")


def test_frame_interval_comes_from_timestamps(source_path):
    with nd2.ND2File(source_path) as file:
        start, end = (file.frame_metadata(n).channels[0].time.relativeTimeMs for n in (0, 20))
    assert io.read(source_path).frame_interval_s == pytest.approx((end - start) / 2000)


def test_planned_frame_count_is_accepted_up_to_the_limit(source_path, tmp_path):
    path, content = tmp_path / "a.nd2", source_path.read_bytes()
    path.write_bytes(replace_attribute(content, "uiCount", 500_000, "SLxExperiment"))
    assert io.read(path).data.shape == (3, 10, 2, 31, 38)
    path.write_bytes(replace_attribute(content, "uiCount", 2**30, "SLxExperiment"))
    with pytest.raises(UnsupportedFileError, match=r"a\.nd2"):
        io.read(path)
