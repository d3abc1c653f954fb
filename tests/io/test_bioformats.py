"""Written files as Bio-Formats reads them. `BIOFORMATS_JAR` is the path of its package jar."""

import json
import os
import subprocess
import xml.etree.ElementTree as xml
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st

from w2s import io
from w2s.core.image import Image

IMAGE = Image(
    np.arange(3 * 10 * 2 * 5 * 6, dtype="float32").reshape(3, 10, 2, 5, 6),
    "TZCYX",
    pixel_size_um=0.0325,
    z_step_um=0.25,
    frame_interval_s=1.5,
    channel_names=('Müller <µ & "x"> &#181;', "细胞"),
    na=1.4,
    wavelengths_nm=(525.0, 610.0),
    position_um=(-120.5, 0.0),
    name="puits é\nB2",
    provenance={"input": "细胞 é &#181; <a>.tif"},
    channel_colours=((0, 128, 255), (255, 0, 255)),
    description="</Description> &#181; 37 °C",
    well="AB03",
    field_index=2,
    immersion_index=1.515,
)
RNG = np.random.default_rng(0)
# The planes span several strips, and the differences between neighbours overflow.
PIXELS = {
    "uint16": RNG.integers(0, 2**16, (2, 300, 500), "uint16"),
    "uint8": RNG.integers(0, 2**8, (2, 5, 6), "uint8"),
    "int16": RNG.integers(-(2**15), 2**15, (2, 5, 6), "int16"),
    "int32": RNG.integers(-(2**31), 2**31, (2, 5, 6), "int32"),
    "float32": RNG.random((2, 5, 6), "float32"),
    "float64": RNG.random((2, 5, 6)),
    "rgb": RNG.integers(0, 2**8, (2, 5, 6, 3), "uint8"),
}
COMPRESSED_FILES = [
    (kind, compression, suffix)
    for kind in PIXELS
    for compression in ("none", "zlib", "lzw", "zstd")
    for suffix in (".ome.tif", ".tif")
    if suffix == ".ome.tif" or (compression != "zstd" and kind not in ("int32", "float64"))
]


def read_description(path):
    with tifffile.TiffFile(path) as tiff:
        tag = tiff.pages.first.tags["ImageDescription"]
    return path.read_bytes()[tag.valueoffset : tag.valueoffset + tag.count]


@given(st.text(st.characters(), min_size=1))
@example("well\tB2\r\n细胞 &#181;")
def test_ome_xml_is_utf8_without_character_references(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("utf8") / "a.ome.tif"
    io.write_image(
        path, replace(IMAGE, name=text, channel_names=(text, "é"), provenance={"input": text})
    )
    description = read_description(path)
    assert b"&#" not in description
    assert b'PhysicalSizeXUnit="\xc2\xb5m"' in description
    image = io.read(path)
    assert (image.name, image.channel_names) == (text, (text, "é"))
    assert image.provenance == {"input": text}


def test_names_edited_in_the_xml_override_the_record(tmp_path):
    path = tmp_path / "a.ome.tif"
    io.write_image(path, replace(IMAGE, name="old", channel_names=("GFP", "RFP")))
    edited = path.read_bytes().replace(b'Name="GFP"', b'Name="YFP"')
    path.write_bytes(edited.replace(b'Name="old"', b'Name="new"'))
    assert (io.read(path).name, io.read(path).channel_names) == ("new", ("YFP", "RFP"))


@pytest.fixture(scope="module")
def bioformats_results(tmp_path_factory):
    if "BIOFORMATS_JAR" not in os.environ:
        pytest.skip("set BIOFORMATS_JAR to read results with Bio-Formats")
    directory = tmp_path_factory.mktemp("bioformats")
    images = {
        "tzc.ome.tif": IMAGE,
        "czt.ome.tif": replace(IMAGE, data=IMAGE.data.swapaxes(0, 2), axes="CZTYX"),
        "imagej.tif": IMAGE,
        "converted.ome.tif": io.read(Path(__file__).parent / "samples" / "record-1.ome.tif"),
    }
    for name, image in images.items():
        io.write_image(directory / name, image)
    for kind, compression, suffix in COMPRESSED_FILES:
        image = Image(PIXELS[kind], "TYXS"[: PIXELS[kind].ndim])
        io.write_image(directory / f"{kind}-{compression}{suffix}", image, compression=compression)
    io.write_image(directory / "plane.png", Image(PIXELS["uint8"][0], "YX"))
    program = Path(__file__).with_name("DumpMetadata.java")
    paths = sorted(directory.iterdir())
    output = subprocess.check_output(
        ["java", "-XX:TieredStopAtLevel=1", "-cp", os.environ["BIOFORMATS_JAR"], program, *paths],
        encoding="utf-8",
    )
    rows = [line.split("\t", 2) for line in output.splitlines()]
    return {
        path.name: SimpleNamespace(reader=reader, checksum=int(checksum), root=xml.fromstring(text))
        for path, (reader, checksum, text) in zip(paths, rows, strict=True)
    }


@pytest.mark.parametrize("name", ["tzc.ome.tif", "czt.ome.tif", "imagej.tif"])
def test_bioformats_reads_axes_pixels_and_calibration(bioformats_results, name):
    result = bioformats_results[name]
    pixels = result.root.find(".//{*}Pixels").attrib
    assert [int(pixels[f"Size{axis}"]) for axis in "TZCYX"] == [3, 10, 2, 5, 6]
    assert result.checksum == zlib.crc32(IMAGE.data.tobytes())
    steps = [float(pixels[key]) for key in ("PhysicalSizeX", "PhysicalSizeZ", "TimeIncrement")]
    assert steps == pytest.approx([0.0325, 0.25, 1.5])
    assert pixels["PhysicalSizeXUnit"] == "µm"


def test_bioformats_reads_names_optics_and_provenance(bioformats_results):
    root = bioformats_results["tzc.ome.tif"].root
    channels = root.findall(".//{*}Channel")
    assert tuple(channel.get("Name") for channel in channels) == IMAGE.channel_names
    assert [float(channel.get("EmissionWavelength")) for channel in channels] == [525, 610]
    assert root.find("{*}Image").get("Name") == "puits é B2"
    assert root.find(".//{*}Objective").get("LensNA") == "1.4"
    assert root.find(".//{*}StageLabel").get("X") == "-120.5"
    assert json.loads(root.findtext(".//{*}Value"))["provenance"] == IMAGE.provenance


def test_bioformats_reads_colours_notes_and_the_well(bioformats_results):
    root = bioformats_results["tzc.ome.tif"].root
    colours = [int(channel.get("Color")) % 2**32 for channel in root.findall(".//{*}Channel")]
    assert colours == [0x0080FFFF, 0xFF00FFFF]
    assert root.findtext("{*}Image/{*}Description") == IMAGE.description
    assert root.find(".//{*}ObjectiveSettings").get("RefractiveIndex") == "1.515"
    assert root.find(".//{*}Plane").get("PositionX") == "-120.5"
    well = root.find("{*}Plate/{*}Well")
    assert (well.get("Row"), well.get("Column")) == ("27", "2")
    assert well.find(".//{*}ImageRef").get("ID") == root.find("{*}Image").get("ID")


@pytest.mark.parametrize(("kind", "compression", "suffix"), COMPRESSED_FILES)
def test_bioformats_decodes_each_compression(bioformats_results, kind, compression, suffix):
    result = bioformats_results[f"{kind}-{compression}{suffix}"]
    pixels = np.moveaxis(PIXELS[kind], -1, 1) if kind == "rgb" else PIXELS[kind]
    assert result.checksum == zlib.crc32(pixels.tobytes())
    assert result.root.find(".//{*}Pixels").get("SizeT") == "2"


def test_bioformats_reads_png(bioformats_results):
    assert bioformats_results["plane.png"].checksum == zlib.crc32(PIXELS["uint8"][0].tobytes())


def test_rewriting_an_old_file_makes_it_readable(bioformats_results):
    assert bioformats_results["converted.ome.tif"].reader == "OME-TIFF"
