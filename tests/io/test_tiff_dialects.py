import json
import struct

import numpy as np
import pytest
import tifffile

from w2s import io

MOVIE = {"hStackManager.numSlices": 1, "hStackManager.framesPerSlice": 500}
SLOW_STACK = {"hStackManager.numSlices": 3, "hStackManager.framesPerSlice": 2}
FAST_STACK = {
    "hStackManager.numSlices": 3,
    "hStackManager.framesPerSlice": 1,
    "hFastZ.enable": "true",
    "hFastZ.numDiscardFlybackFrames": 1,
}


def write_scanimage(path, frame_count, settings):
    """Write a BigTIFF with ScanImage's header block, whose pages hold their own number."""
    settings = {
        "hChannels.channelSave": 2,
        "hChannels.channelName": "{'green' 'red' 'far red'}",
        "hRoiManager.scanFramePeriod": 0.04,
        "hRoiManager.imagingFovUm": "[-9 -8;9 -8;9 8;-9 8]",
        "hStackManager.stackZStepSize": -5,
    } | settings
    text = "".join(f"SI.{key} = {value}\n" for key, value in settings.items())
    block = struct.pack("<4I", 117637889, 3, len(text) + 1, 0) + text.encode() + b"\0"
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        tiff.filehandle.write(block)
        for number in range(frame_count):
            tiff.write(np.full((8, 9), number, "int16"), software=text, metadata=None)


@pytest.mark.parametrize(
    ("settings", "frame_count", "axes", "page_numbers", "interval_s"),
    [
        (MOVIE, 6, "TYX", range(6), 0.04),
        (MOVIE | {"hStackManager.framesPerSlice": 1}, 6, "TYX", range(6), 0.04),
        (MOVIE | {"hStackManager.framesPerSlice": "Inf"}, 6, "TYX", range(6), 0.04),
        (MOVIE | {"hScan2D.logAverageFactor": 5}, 3, "TYX", range(3), 0.2),
        (MOVIE | {"hChannels.channelSave": "[1;3]"}, 4, "TCYX", [[0, 1], [2, 3]], 0.04),
        (SLOW_STACK | {"hStackManager.enable": "false"}, 6, "TYX", range(6), 0.04),
        (SLOW_STACK, 6, "TZYX", [[0, 2, 4], [1, 3, 5]], None),
        (SLOW_STACK | {"hScan2D.logAverageFactor": 2}, 2, "ZYX", range(2), None),
        (FAST_STACK, 8, "TZYX", [[0, 1, 2], [4, 5, 6]], 0.16),
        (FAST_STACK, 6, "TZYX", [[0, 1, 2], [4, 5, 0]], 0.16),
    ],
)
def test_scanimage_frames_are_arranged_as_acquired(
    tmp_path, settings, frame_count, axes, page_numbers, interval_s
):
    write_scanimage(tmp_path / "a.tif", frame_count, settings)
    image = io.read(tmp_path / "a.tif")
    assert (image.axes, image.frame_interval_s) == (axes, pytest.approx(interval_s))
    np.testing.assert_array_equal(image.data[..., -1, -1], page_numbers)
    assert (image.pixel_size_um, image.z_step_um) == (2, 5 if "Z" in axes else None)
    assert image.channel_names == (("green", "far red") if "C" in axes else ("red",))


def test_scanimage_3_movie_has_a_time_axis(tmp_path):
    text = "state.acq.frameRate=8\rstate.acq.numberOfFrames=500\r"
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for number in range(3):
            tiff.write(np.full((8, 9), number, "int16"), description=text, metadata=None)
    image = io.read(tmp_path / "a.tif")
    assert (image.axes, image.frame_interval_s) == ("TYX", 0.125)
    np.testing.assert_array_equal(image.data[:, 0, 0], range(3))


def test_ndtiff_has_its_z_step_stage_positions_and_wells(tmp_path, make_pixels):
    pixels, path = make_pixels(2, 3, 8, 9), tmp_path / "a_NDTiffStack.tif"
    with tifffile.TiffWriter(path) as tiff:
        tiff.filehandle.write(struct.pack("<5I", 483729, 3, 3, 2355492, 2) + b"{}")
        for r, z in np.ndindex(2, 3):
            plane = {"X": 100 * r, "Y": -7, "Z": 10 - z / 4}
            tags = {f"{k}Position_um_Intended": v for k, v in plane.items()}
            text = json.dumps(tags | {"PositionName": f"B3-Site_{r}"})
            tiff.write(pixels[r, z], metadata=None, extratags=[(51123, "s", 0, text, True)])
    with tifffile.TiffFile(path) as tiff, (tmp_path / "NDTiff.index").open("wb") as index:
        for (r, z), page in zip(np.ndindex(2, 3), tiff.pages, strict=True):
            for text in (json.dumps({"position": f"site {r}", "z": z - 1}), path.name):
                index.write(struct.pack("<I", len(text)) + text.encode())
            tag = page.tags[51123]
            layout = page.dataoffsets[0], 9, 8, 1, 0, tag.valueoffset, tag.count - 1, 0
            index.write(struct.pack("<8I", *layout))
    images = io.read_positions(path)
    assert [image.position_um for image in images] == [(0, -7), (100, -7)]
    assert [(image.well, image.field_index) for image in images] == [("B03", 0), ("B03", 1)]
    assert (images[1].axes, images[1].z_step_um) == ("ZYX", 0.25)
    np.testing.assert_array_equal(images[1].data, pixels[1])


def test_ome_plate_and_objective_are_read(tmp_path, make_pixels):
    path = tmp_path / "a.ome.tif"
    channel = {"Color": -16776961, "AcquisitionMode": "SpinningDiskConfocal", "PinholeSize": 61}
    with tifffile.TiffWriter(path) as tiff:
        for channel_fields in (channel | {"EmissionWavelength": 500}, {"Name": "widefield"}):
            fields = {"Description": "fixed", "Channel": channel_fields}
            tiff.write(make_pixels(8, 9), metadata=fields)
    header = (
        '<Plate ID="Plate:0"><Well ID="Well:0" Row="1" Column="11">'
        '<WellSample ID="WellSample:0" Index="7"><ImageRef ID="Image:1"/></WellSample>'
        '<WellSample ID="WellSample:1" Index="8"><ImageRef ID="Image:0"/></WellSample>'
        '</Well></Plate><Instrument ID="Instrument:0">'
        '<Objective ID="Objective:0" LensNA="1.2" NominalMagnification="60" Immersion="Water"/>'
        "</Instrument><Image "
    )
    text = tifffile.tiffcomment(path).replace("<Image ", header, 1)
    tifffile.tiffcomment(path, text.replace("<Pixels", '<InstrumentRef ID="Instrument:0"/><Pixels'))
    first, second = io.read_series(path)
    assert [(image.well, image.field_index) for image in (first, second)] == [
        ("B12", 1),
        ("B12", 0),
    ]
    assert (first.channel_colours, first.immersion_index) == (((255, 0, 0),), 1.333)
    assert (first.pinholes_au, second.pinholes_au) == (pytest.approx((2,)), None)
    assert first.description == "fixed"


REAL_FIELDS = {
    "failures/chromatin.tif": {
        "channel_colours": ((0, 255, 0), (255, 0, 255)),
        "display_ranges": ((0, 2308), (0, 2308)),
    },
    "failures/imagexpress.tif": {
        "channel_names": ("DAPI",),
        "wavelengths_nm": (452,),
        "position_um": (22985, 19885),
        "well": "B02",
        "field_index": 0,
        "immersion_index": 1,
        "pinholes_au": (pytest.approx(2.197, abs=1e-3),),
    },
    "failures/ndtiff/12_bit_pycromanager_mda_NDTiffStack.tif": {
        "axes": "TCYX",
        "channel_names": ("DAPI", "FITC"),
        "channel_colours": ((51, 255, 0), None),
        "pixel_size_um": 1,
        "frame_interval_s": pytest.approx(0.076 / 3),
    },
    "formats/micromanager_MMStack.ome.tif": {
        "stage_positions_um": (
            pytest.approx((-57494.55, -33984.15)),
            pytest.approx((-58698.95, -33984.16)),
        ),
        "display_ranges": ((4809, 31886),),
    },
    "formats/zeiss.lsm": {
        "channel_colours": ((255, 0, 0),),
        "immersion_index": 1.518,
        "pinholes_au": (1,),
    },
}


@pytest.mark.parametrize("name", REAL_FIELDS)
def test_real_files_have_their_recorded_metadata(real_data_directory, name):
    image = io.read(real_data_directory / name)
    np.testing.assert_array_equal(image.data, tifffile.imread(real_data_directory / name))
    assert {field: getattr(image, field) for field in REAL_FIELDS[name]} == REAL_FIELDS[name]
