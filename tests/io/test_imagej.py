"""TIFFs as ImageJ itself reads and saves them. `IMAGEJ_JAR` overrides the path of Debian's jar."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from w2s import io
from w2s.core.image import Image

VALUES = np.random.default_rng(0).integers(0, 250, (2, 3, 2, 5, 6))
IMAGE = Image(
    (VALUES / 8).astype("float32"),
    "TZCYX",
    pixel_size_um=0.05,
    pixel_aspect=2.0,
    z_step_um=1.0,
    frame_interval_s=1.5,
    channel_names=("Müller", "细胞"),
    position_um=(-120.5, 3.0),
    channel_colours=((0, 128, 255), (255, 0, 255)),
    display_ranges=((5.0, 200.0), (10.0, 30.0)),
    description="Exposure: 100 ms\n37 °C",
    na=1.4,
)
SINGLE_CHANNEL = Image(
    VALUES[0, :, 0],
    "ZYX",
    channel_colours=((255, 128, 0),),
    display_ranges=((20.0, 90.0),),
    plane_labels=("a", "b\nnotes", "é"),
)
PIXELS = {
    "float32": IMAGE.data,
    "uint16": (VALUES * 257).astype("uint16"),
    "int16": (VALUES * 200 - 25000).astype("int16"),
    "uint8": VALUES.astype("uint8"),
}
COMPRESSIONS = ["none", "zlib", "lzw"]
RGB = VALUES[:, :, 0].astype("uint8").transpose(0, 2, 3, 1)
TWO_STRIPS = np.random.default_rng(0).integers(0, 2**16, (2, 70, 2000), "uint16")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    jar = Path(os.environ.get("IMAGEJ_JAR", "/usr/share/java/ij.jar"))
    if not jar.exists():
        pytest.skip("install ImageJ, or set IMAGEJ_JAR")
    directory = tmp_path_factory.mktemp("imagej")
    for compression in COMPRESSIONS:
        images = {dtype: replace(IMAGE, data=pixels) for dtype, pixels in PIXELS.items()}
        for name, image in (images | {"rgb": Image(RGB, "ZYXS")}).items():
            io.write_image(directory / f"{name}-{compression}.tif", image, compression=compression)
    for compression in COMPRESSIONS[1:]:
        path = directory / f"strips-{compression}.tif"
        io.write_image(path, Image(TWO_STRIPS, "ZYX"), compression=compression)
    for dtype in PIXELS:
        io.write_image(directory / f"single-{dtype}.tif", SINGLE_CHANNEL, dtype=dtype)
    calibration = {"cf": 1, "c0": -3.0, "c1": 0.5, "c2": 0.25, "vunit": "photons"}
    tifffile.imwrite(directory / "curve.tif", PIXELS["uint8"], imagej=True, metadata=calibration)
    io.write_image(directory / "plane.png", Image(PIXELS["uint16"][0, 0, 0], "YX"))
    paths = sorted(directory.iterdir())
    options = ["-Djava.awt.headless=true", "-XX:TieredStopAtLevel=1", f"-Duser.home={directory}"]
    program = Path(__file__).with_name("DumpImageJ.java")
    output = subprocess.check_output(["java", *options, "-cp", jar, program, *paths])
    return {
        path.stem: SimpleNamespace(path=path, saved_path=f"{path}.saved.tif", **json.loads(line))
        for path, line in zip(paths, output.splitlines(), strict=True)
    }


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("dtype", PIXELS)
def test_imagej_shows_the_pixels_calibration_and_display_settings(opened, dtype, compression):
    shown = opened[f"{dtype}-{compression}"]
    np.testing.assert_array_equal(np.reshape(shown.values, shown.shape), PIXELS[dtype])
    assert (shown.steps, shown.unit) == (pytest.approx([1.5, 1, 0.1, 0.05]), "µm")
    assert shown.corner == pytest.approx([-120.5 - 3 * 0.05, 3 - 2.5 * 0.1])
    if compression == "none":  # ImageJ reads no labels from a compressed stack.
        assert shown.labels == ["Müller", "细胞"] * 6
    assert shown.colours == [[0, 128, 255], [255, 0, 255]]
    assert shown.ranges == [[5, 200], [10, 30]]
    assert shown.info.endswith("\nExposure: 100 ms\n37 °C")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_imagej_shows_rgb_pixels(opened, compression):
    assert opened[f"rgb-{compression}"].values == (RGB @ [65536, 256, 1]).ravel().tolist()


@pytest.mark.parametrize("compression", COMPRESSIONS[1:])
def test_imagej_decodes_planes_of_several_strips(opened, compression):
    np.testing.assert_array_equal(opened[f"strips-{compression}"].values, TWO_STRIPS.ravel())


def test_imagej_shows_png_pixels(opened):
    assert opened["plane"].values == PIXELS["uint16"][0, 0, 0].ravel().tolist()


@pytest.mark.parametrize("dtype", PIXELS)
def test_single_channel_keeps_its_colour_range_and_labels_in_imagej(opened, dtype):
    shown = opened[f"single-{dtype}"]
    assert (shown.colours, shown.ranges) == ([[255, 128, 0]], [[20, 90]])
    assert tuple(shown.labels) == SINGLE_CHANNEL.plane_labels
    saved = io.read(shown.saved_path)
    np.testing.assert_array_equal(saved.data, SINGLE_CHANNEL.data.astype(dtype), strict=True)
    for name in ("channel_colours", "display_ranges", "plane_labels", "z_step_um"):
        assert getattr(saved, name) == getattr(SINGLE_CHANNEL, name)


@pytest.mark.parametrize("dtype", PIXELS)
def test_hyperstack_saved_by_imagej_reads_as_imagej_shows_it(opened, dtype):
    saved = io.read(opened[f"{dtype}-none"].saved_path)
    np.testing.assert_array_equal(saved.data, PIXELS[dtype], strict=True)
    for name in ("pixel_size_um", "z_step_um", "frame_interval_s", "position_um", "na"):
        assert getattr(saved, name) == pytest.approx(getattr(IMAGE, name)), name
    for name in ("channel_names", "channel_colours", "display_ranges", "description"):
        assert getattr(saved, name) == getattr(IMAGE, name)


def test_calibration_curve_gives_the_values_that_imagej_shows(opened):
    pixels = np.asarray(io.read(opened["curve"].path).data)
    assert pixels.dtype == "float32"
    np.testing.assert_allclose(pixels.ravel(), opened["curve"].values, rtol=1e-6)
