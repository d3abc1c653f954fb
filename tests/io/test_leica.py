import liffile
import numpy as np
import pytest

from w2s import io
from w2s.core.errors import UnsupportedFileError
from w2s.io.skipped_series import SkippedSeriesWarning

SEQUENTIAL_SCANS = """<Attachment Name="HardwareSetting">
<ATLConfocalSettingDefinition NumericalAperture="1.3" RefractionIndex="1.46" PinholeAiry="1.5">
<Spectro><MultiBand Channel="1" LeftWorld="420" RightWorld="480" DyeName="Leica/DAPI"/>
<MultiBand Channel="3" LeftWorld="600" RightWorld="700" DyeName="Leica/ALEXA 594"/></Spectro>
</ATLConfocalSettingDefinition><LDM_Block_Sequential><LDM_Block_Sequential_List>
<ATLConfocalSettingDefinition PinholeAiry="0.8"><DetectorList>
<Detector Name="HyD 1" Channel="1" IsActive="0"/><Detector Name="HyD 3" Channel="3" IsActive="1"/>
</DetectorList></ATLConfocalSettingDefinition>
<ATLConfocalSettingDefinition><DetectorList><Detector Name="HyD 1" Channel="1" IsActive="1"/>
<Detector Name="PMT Trans" Channel="100" IsActive="1"/></DetectorList>
</ATLConfocalSettingDefinition></LDM_Block_Sequential_List></LDM_Block_Sequential></Attachment>"""
LAS_AF_RECORDS = """<Attachment Name="HardwareSettingList"><HardwareSetting><ScannerSetting>
<ScannerSettingRecord Identifier="dblPinholeAiry" Variant="1.1"/></ScannerSetting><FilterSetting>
<FilterSettingRecord Attribute="NumericalAperture" Variant="1.4"/>
<FilterSettingRecord ClassName="CDetectionUnit" ObjectName="PMT 1" Variant="Inactive"/>
<FilterSettingRecord ClassName="CDetectionUnit" ObjectName="PMT 2" Variant="Active"/>
<FilterSettingRecord ObjectName="SP Mirror Channel 1" Attribute="Stain" Variant="Leica/DAPI"/>
<FilterSettingRecord ObjectName="SP Mirror Channel 2" Attribute="Stain" Variant="Leica/FITC"/>
</FilterSetting></HardwareSetting></Attachment>"""


def test_sequential_confocal_channels_follow_their_detectors(tmp_path, make_pixels, vendor_writers):
    vendor_writers.write_lif(tmp_path / "a.lif", make_pixels(3, 5, 6), "CYX", SEQUENTIAL_SCANS)
    image = io.read(tmp_path / "a.lif")
    assert (image.na, image.immersion_index, image.pinholes_au) == (1.3, 1.46, (0.8, 1.5, None))
    assert image.channel_names == ("ALEXA 594", "DAPI", "")
    assert (image.wavelengths_nm, image.transmitted) == ((650, 450, None), (False, False, True))


def test_las_af_records_give_dyes_and_optics(tmp_path, make_pixels, vendor_writers):
    vendor_writers.write_lif(tmp_path / "a.lif", make_pixels(5, 6), "YX", LAS_AF_RECORDS)
    image = io.read(tmp_path / "a.lif")
    assert (image.na, image.channel_names, image.pinholes_au) == (1.4, ("FITC",), (1.1,))


def test_tiles_keep_their_stage_positions(tmp_path, make_pixels, vendor_writers):
    tiles = '<Tile PosX="0.001" PosY="0.002"/><Tile PosX="0.003" PosY="0.002"/>'
    attachment = f'<Attachment Name="TileScanInfo">{tiles}</Attachment>'
    vendor_writers.write_lif(tmp_path / "a.lif", make_pixels(2, 5, 6), "MYX", attachment)
    positions = [image.position_um for image in io.read_positions(tmp_path / "a.lif")]
    assert positions == [(1000, 2000), (3000, 2000)]


def test_file_with_only_an_xz_scan_is_refused_by_name(tmp_path, make_pixels, vendor_writers):
    vendor_writers.write_lif(tmp_path / "a.lif", make_pixels(5, 6), "ZX")
    with pytest.raises(UnsupportedFileError, match=r"'cells' \(an XZ scan"):
        io.read(tmp_path / "a.lif")


def test_skipped_series_is_named(tmp_path, real_data_directory):
    content = (real_data_directory / "formats" / "leica_series.lif").read_bytes()
    y_axis, z_axis = (f'DimID="{number}"'.encode("utf-16-le") for number in (2, 3))
    (tmp_path / "a.lif").write_bytes(content.replace(y_axis, z_axis, 1))
    with pytest.warns(SkippedSeriesWarning, match=r"'x_y_lambdaEmi' \(an XZλ scan"):
        assert len(io.read_series(tmp_path / "a.lif")) == 2


def test_real_file_matches_liffile(real_data_directory):
    path = real_data_directory / "formats" / "leica_series.lif"
    with liffile.LifFile(path) as file:
        for image, series in zip(io.read_series(path), file.images, strict=True):
            np.testing.assert_array_equal(image.data, series.asarray())
    image = io.read(path)
    assert (image.na, image.immersion_index, image.channel_colours) == (1.3, 1.46, ((0, 255, 0),))
    recorded = (*image.pinholes_au, *image.display_ranges[0], *image.position_um)
    assert recorded == pytest.approx((0.9076, 0, 239.35, 35266.8, 10038.6), rel=1e-4)
