import json

import numpy as np
import pytest
import tifffile

import w2s
from w2s import io

ND_TEXT = """"NDInfoFile", Version 2.0
"Description", 37 °C,
with drug
"DoTimelapse", TRUE
"NTimePoints", {time_count}
"DoStage", TRUE
"Stage1", "B2"
"Stage2", "B2_edge"
"WaveName1", "CSU 488"
"WaveName2", "Trans"
"ZStepSize", 0,50
"EndFile"
"""
HARMONY_RECORD = """<Image><PlaneID>{z}</PlaneID><ChannelID>{c}</ChannelID>
<ChannelName>Dye {c}</ChannelName><AcquisitionType>NipkowConfocal</AcquisitionType>
<ImageResolutionX Unit="m">3E-07</ImageResolutionX><PositionZ Unit="m">{z}E-06</PositionZ>
<MainEmissionWavelength>52{c}</MainEmissionWavelength><ObjectiveNA>1.1</ObjectiveNA></Image>"""


def write_files(directory, template, shape=(4, 6)):
    """Write a file for each pair of the values 1 and 2."""
    for first, second in np.ndindex(2, 2):
        pixels = np.zeros(shape, "uint16")
        tifffile.imwrite(directory / template.format(first + 1, second + 1), pixels)


def test_nd_file_selects_its_files_and_names_channels_and_wells(tmp_path):
    write_files(tmp_path, "run_1_w{}_s{}_t1.TIF", (2, 5, 6))
    write_files(tmp_path, "run_10_w{}_s{}_t1.TIF")
    (tmp_path / "run_1.nd").write_text(ND_TEXT.format(time_count=1), "cp1252", newline="\r\n")
    image = w2s.read(tmp_path / "run_1.nd", 1, sequence=True)
    assert (image.axes, image.z_step_um, image.well, image.field_index) == ("CZYX", 0.5, "B02", 1)
    assert (image.channel_names, image.transmitted) == (("CSU 488", "Trans"), (False, True))
    assert image.description == "37 °C,\nwith drug"


def test_nd_file_with_more_time_points_than_files_warns(tmp_path):
    write_files(tmp_path, "run_w{}_t{}.TIF")
    (tmp_path / "run.nd").write_text(ND_TEXT.format(time_count=5), "cp1252")
    with pytest.warns(UserWarning, match="5 time points, but the files end at 2"):
        assert w2s.read(tmp_path, sequence=True).sizes["T"] == 2


def test_unclosed_micro_manager_metadata_is_read(tmp_path):
    write_files(tmp_path, "img_channel00{}_position000_time000000000_z00{}.tif")
    summary = {"ChNames": ["DAPI", "GFP", "Cy5"], "z-step_um": -0.4, "PixelSize_um": 0.1}
    (tmp_path / "metadata.txt").write_text(f'{{"Summary": {json.dumps(summary)}, "Coords')
    image = w2s.read(tmp_path, sequence=True)
    assert (image.channel_names, image.z_step_um, image.pixel_size_um) == (("GFP", "Cy5"), 0.4, 0.1)


def test_harmony_index_gives_the_optics(tmp_path):
    write_files(tmp_path, "r01c01f01p0{}-ch{}sk1fk1fl1.tiff")
    records = "".join(HARMONY_RECORD.format(z=z, c=c) for z in (1, 2) for c in (1, 2))
    (tmp_path / "Index.idx.xml").write_text(f'<Data xmlns="urn:harmony">{records}</Data>')
    image = w2s.read(tmp_path, sequence=True)
    assert (image.pixel_size_um, image.z_step_um, image.na) == pytest.approx((0.3, 1, 1.1))
    assert (image.channel_names, image.wavelengths_nm) == (("Dye 1", "Dye 2"), (521, 522))
    assert image.pinholes_au == (1, 1)


def test_leica_export_gives_the_z_step(tmp_path):
    write_files(tmp_path, "Series004_z0{}_ch0{}.tif")
    (tmp_path / "MetaData").mkdir()
    (tmp_path / "MetaData" / "Series004.xml").write_text(
        '<Data><Image><ImageDescription><Dimensions><DimensionDescription DimID="3" BytesInc="96" '
        'NumberOfElements="2" Length="-3e-7" Unit="m"/>'
        "</Dimensions></ImageDescription></Image></Data>"
    )
    assert w2s.read(tmp_path, sequence=True).z_step_um == pytest.approx(0.3)


def test_imagexpress_planes_give_the_z_step(tmp_path):
    for z in (1, 2):
        (tmp_path / f"ZStep_{z}").mkdir()
        height = f'<prop id="z-position" type="float" value="{9990 + 1.5 * z}"/>'
        tifffile.imwrite(
            tmp_path / f"ZStep_{z}" / "plate_B02_s1_w1.tif",
            np.zeros((4, 6), "uint16"),
            description=f"<MetaData><PlaneInfo>{height}</PlaneInfo></MetaData>",
            software="MetaSeries",
            metadata=None,
        )
    assert w2s.read(tmp_path, sequence=True).z_step_um == 1.5


def test_every_second_plane_has_twice_the_z_step(tmp_path):
    for z in (0, 2, 4):
        tifffile.imwrite(tmp_path / f"img_000000000_GFP_00{z}.tif", np.zeros((4, 6), "uint8"))
    (tmp_path / "metadata.txt").write_text('{"Summary": {"z-step_um": 0.4}}')
    assert w2s.read(tmp_path, sequence=True).z_step_um == 0.8


def test_multi_file_ome_set_is_read_once(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="1"><UUID FileName="a_t{t}.ome.tif">urn:uuid:{t}</UUID>'
        "</TiffData>"
        for t in range(2)
    )
    for t in range(2):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}"><Image><Pixels DimensionOrder="XYCZT" '
            f'Type="uint8" SizeX="6" SizeY="4" SizeC="1" SizeZ="1" SizeT="2">{planes}</Pixels>'
            "</Image></OME>"
        )
        pixels = np.full((4, 6), t, "uint8")
        tifffile.imwrite(
            tmp_path / f"a_t{t}.ome.tif", pixels, description=description, metadata=None
        )
    image = w2s.read(tmp_path, sequence=True)
    assert (image.axes, image.data[:, 0, 0].tolist()) == ("TYX", [0, 1])


def test_independent_ome_tiffs_are_stacked(tmp_path):
    for index in range(2):
        w2s.write(tmp_path / f"a_t{index}.ome.tif", np.full((4, 6), index, "uint8"))
    (sequence,) = io.find_sequences(tmp_path.iterdir())
    assert sequence.read_images()[0].data[:, 0, 0].tolist() == [0, 1]
