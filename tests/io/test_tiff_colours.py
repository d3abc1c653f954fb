import numpy as np
import pytest
import tifffile
from PIL import Image as PillowImage

from w2s import io
from w2s.core.errors import UnsupportedFileError

RAMP = np.arange(256)
INDICES = np.random.default_rng(0).integers(0, 256, (20, 30), "uint8")
SMOOTH_TABLE = np.array([RAMP, RAMP**2 // 255, 255 - RAMP], "uint16") * 257


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True}])
def test_palette_reads_as_pillow_shows_it(tmp_path, options):
    table = np.random.default_rng(1).integers(0, 256, (3, 256), "uint16") * 256
    tifffile.imwrite(tmp_path / "a.tif", INDICES, colormap=table, **options)
    image = io.read(tmp_path / "a.tif")
    with PillowImage.open(tmp_path / "a.tif") as picture:
        expected = np.asarray(picture.convert("RGB"))
    assert image.axes == "YXS"
    np.testing.assert_array_equal(image.data, expected, strict=True)
    np.testing.assert_array_equal(image.data[3:9, 5:, 1], expected[3:9, 5:, 1])


@pytest.mark.parametrize(
    ("table", "options", "expected", "colours"),
    [
        (np.outer([0, 257, 0], RAMP), {}, INDICES, ((0, 255, 0),)),
        (np.outer([257] * 3, 255 - RAMP), {}, 255 - INDICES, None),
        (SMOOTH_TABLE, {"imagej": True}, INDICES, None),
    ],
)
def test_palette_of_intensities_stays_one_channel(tmp_path, table, options, expected, colours):
    tifffile.imwrite(tmp_path / "a.tif", INDICES, colormap=table.astype("uint16"), **options)
    image = io.read(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.data, expected, strict=True)
    assert image.channel_colours == colours


@pytest.mark.parametrize(
    ("dtype", "options", "white"),
    [
        ("uint8", {}, 255),
        (">u2", {"compression": "lzw"}, 65535),
        ("uint16", {"bitspersample": 12}, 4095),
        ("int16", {}, -1),
    ],
)
def test_min_is_white_is_inverted(tmp_path, dtype, options, white):
    tifffile.imwrite(tmp_path / "a.tif", INDICES.astype(dtype), photometric="miniswhite", **options)
    np.testing.assert_array_equal(io.read(tmp_path / "a.tif").data, white - INDICES.astype(int))


@pytest.mark.parametrize(
    ("shape", "photometric", "cause"),
    [((8, 9), "miniswhite", "MinIsWhite"), ((8, 9, 4), "separated", "CMYK")],
)
def test_unsupported_colour_space_is_named(tmp_path, shape, photometric, cause):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, "float32"), photometric=photometric)
    with pytest.raises(UnsupportedFileError, match=cause):
        io.read(tmp_path / "a.tif")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("shape", "axes"), [((40, 50, 2), "YXC"), ((3, 40, 50, 5), "ZYXC"), ((2, 40, 50), "ZYX")]
)
def test_short_last_axis_holds_channels(tmp_path, make_pixels, shape, axes, compression):
    pixels = make_pixels(*shape)
    tifffile.imwrite(tmp_path / "a.tif", pixels, compression=compression)
    image = io.read(tmp_path / "a.tif")
    assert image.axes == axes
    np.testing.assert_array_equal(image.data[..., 1:, 7:, 1], pixels[..., 1:, 7:, 1])
