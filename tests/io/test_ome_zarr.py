"""Reading the plates, collections, translations and display settings of OME-Zarr."""

import numpy as np
import pytest
import zarr

from w2s import io
from w2s.core.errors import DamagedFileError

AXES = [
    {"name": "c", "type": "channel"},
    *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx"),
]
XML = """<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">
<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="1.4"/></Instrument>{}</OME>"""
IMAGE_XML = """<Image ID="Image:{0}" Name="cell {0}"><InstrumentRef ID="Instrument:0"/>
<Pixels ID="Pixels:{0}" DimensionOrder="XYZCT" Type="uint8" SizeX="8" SizeY="6" SizeZ="1" SizeC="1"
SizeT="1"><Channel ID="Channel:{0}:0" Name="GFP" EmissionWavelength="51{0}"/><MetadataOnly/>
</Pixels></Image>"""


def add_image(group, transforms=(), outer_transforms=(), **attributes):
    group.create_array("0", data=np.ones((1, 6, 8), np.uint8))
    scale = {"type": "scale", "scale": [1, 0.5, 0.5]}
    dataset = {"path": "0", "coordinateTransformations": [scale, *transforms]}
    multiscale = {"axes": AXES, "datasets": [dataset]}
    multiscale["coordinateTransformations"] = list(outer_transforms)
    group.attrs.update({"multiscales": [multiscale], **attributes})


@pytest.fixture
def root(tmp_path):
    return zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)


def test_transforms_compose_into_the_centre_of_the_field(root, tmp_path):
    translation = {"type": "translation", "translation": [0, 10, -20]}
    add_image(root, [translation], [{"type": "scale", "scale": [1, 2, 2]}])
    image = io.read(tmp_path / "a.zarr")
    assert (image.pixel_size_um, image.position_um) == (1, (-40 + 3.5, 20 + 2.5))


def test_omero_gives_colours_and_display_ranges(root, tmp_path):
    channel = {"label": "GFP", "color": "00FF80", "window": {"start": 5, "end": 900}}
    add_image(root, omero={"channels": [channel]})
    image = io.read(tmp_path / "a.zarr")
    assert (image.channel_colours, image.display_ranges) == (((0, 255, 128),), ((5, 900),))
    assert image.position_um is None


def test_bioformats2raw_xml_follows_the_series_order(root, tmp_path):
    root.attrs["bioformats2raw.layout"] = 3
    root.create_group("OME").attrs["series"] = ["1", "0"]
    for name in "01":
        add_image(root.create_group(name))
    xml = XML.format(IMAGE_XML.format(0) + IMAGE_XML.format(1))
    (tmp_path / "a.zarr/OME/METADATA.ome.xml").write_text(xml)
    images = io.read_series(tmp_path / "a.zarr")
    assert [(image.name, image.na, image.wavelengths_nm) for image in images] == [
        ("cell 0", 1.4, (510,)),
        ("cell 1", 1.4, (511,)),
    ]


@pytest.mark.parametrize("path", ["../b.zarr", "/b.zarr", "..\\b.zarr"])
def test_well_outside_the_plate_is_rejected(root, tmp_path, path):
    root.attrs["plate"] = {"wells": [{"path": path}]}
    with pytest.raises(DamagedFileError, match="not a path inside it"):
        io.read(tmp_path / "a.zarr")


def test_plate_without_any_well_is_rejected(root, tmp_path):
    root.attrs["plate"] = {"wells": [{"path": "A/1"}]}
    with pytest.raises(DamagedFileError, match="A/1"):
        io.read(tmp_path / "a.zarr")
