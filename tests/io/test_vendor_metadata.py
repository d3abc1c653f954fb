"""Orientation, wells, display settings and optics of DeltaVision, CZI and ND2 files."""

import zlib

import nd2
import numpy as np
import pytest

from w2s import io
from w2s.io.wells import parse_wells


def test_deltavision_planes_equal_those_of_bioformats(real_data_directory):
    image = io.read(real_data_directory / "formats" / "deltavision.dv")
    planes = np.asarray(image.data).swapaxes(0, 1)
    assert zlib.crc32(planes.astype("<u2").tobytes()) == 2369838327  # from DumpMetadata.java
    np.testing.assert_array_equal(image.data[1, 2, 90:7:-3, 5:], planes[2, 1, 90:7:-3, 5:])
    assert (image.is_y_flipped, image.immersion_index) == (True, 1.518)
    assert image.description.startswith("IMGCORR")


def test_czi_scenes_have_wells_and_fields(tmp_path, make_pixels, vendor_writers):
    labels = ['<Shape Name="B4"/>', "<ArrayName>B4</ArrayName>", '<Shape Name="C10"/>', ""]
    scenes = "".join(f'<Scene Index="{s}" Name="P{s}">{x}</Scene>' for s, x in enumerate(labels))
    vendor_writers.write_czi(
        tmp_path / "a.czi",
        [(make_pixels(5, 6), {"X": 0, "Y": 0, "S": scene}) for scene in range(4)],
        information=f"<Image><Dimensions><S><Scenes>{scenes}</Scenes></S></Dimensions></Image>",
    )
    locations = [(image.well, image.field_index) for image in io.read_series(tmp_path / "a.czi")]
    assert locations == [("B04", 0), ("B04", 1), ("C10", 0), (None, None)]


def test_czi_of_wells_gives_a_plate(tmp_path, vendor_writers, run_command):
    levels = {("B04", 0): 10, ("B04", 1): 20, ("C10", 0): 30}
    scenes = "".join(
        f'<Scene Index="{s}"><Shape Name="{well}"/></Scene>' for s, (well, _) in enumerate(levels)
    )
    vendor_writers.write_czi(
        tmp_path / "a.czi",
        [
            (np.full((16, 20), level, np.uint16), {"X": 0, "Y": 0, "S": scene})
            for scene, level in enumerate(levels.values())
        ],
        information=f"<Image><Dimensions><S><Scenes>{scenes}</Scenes></S></Dimensions></Image>",
    )
    assert run_command("restore", tmp_path / "a.czi", "-o", tmp_path / "a.ome.zarr").status == 0
    assert (tmp_path / "a.ome.zarr/B/4/1").is_dir()
    fields = io.read_series(tmp_path / "a.ome.zarr")
    assert {
        (field.well, field.field_index): round(np.mean(field.data)) for field in fields
    } == levels


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["A1_0001", "H12#2"], ["A01", "H12"]),
        (["P1", "P2"], [None, None]),
        (["S1", "S2"], [None, None]),
        (["A1", "edge"], [None, None]),
    ],
)
def test_position_labels_are_wells_only_if_all_are(labels, expected):
    assert parse_wells(labels) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("formats/zeiss_scenes.czi", (1.518, 8.699, 255, 255, 255, 10000, 22353)),
        ("failures/zeiss_mosaic_gaps.czi", (1.0003, 0, 0, 161, 255, 133.46, 3778.2)),
        ("formats/nikon_cyx.nd2", (1, 1.2674, 7, 255, 0, 93, 4302)),
    ],
)
def test_optics_and_display_of_the_last_channel(real_data_directory, name, expected):
    image = io.read(real_data_directory / name)
    optics = (image.immersion_index, (image.pinholes_au or [0])[-1])
    actual = (*optics, *image.channel_colours[-1], *image.display_ranges[-1])
    assert actual == pytest.approx(expected, rel=1e-3)


def test_colour_nd2_samples_become_rgb(real_data_directory, monkeypatch):
    path = real_data_directory / "formats" / "nikon_zyx.nd2"
    stored = nd2.imread(path)[..., :126].reshape(11, 128, 42, 3)
    monkeypatch.setattr(nd2.ND2File, "sizes", dict(zip("ZYXS", stored.shape, strict=True)))
    data = io.read(path).data
    np.testing.assert_array_equal(data, stored[..., ::-1])
    np.testing.assert_array_equal(data[..., 0], stored[..., 2])
