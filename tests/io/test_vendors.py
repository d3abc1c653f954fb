import json

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image as PillowImage

from w2s import io
from w2s.core.errors import DamagedFileError, UnsupportedFileError


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(("order", "axes"), [(0, "CTZYX"), (1, "TZCYX"), (2, "TCZYX")])
def test_deltavision_pixels_and_metadata(
    tmp_path, make_pixels, vendor_writers, order, axes, byte_order
):
    pixels = make_pixels(*({"C": 2, "T": 3, "Z": 4, "Y": 5, "X": 6}[axis] for axis in axes))
    vendor_writers.write_dv(tmp_path / "a.dv", pixels, order, byte_order)
    image = io.read(tmp_path / "a.dv")
    assert (image.axes, image.na, image.wavelengths_nm) == (axes, 1.42, (528, 683))
    assert (image.pixel_size_um, image.z_step_um, image.frame_interval_s) == (0.08, 0.125, 2.5)
    np.testing.assert_array_equal(image.data, pixels[..., ::-1, :])


def test_deltavision_otf_is_complex(tmp_path, make_pixels, vendor_writers):
    otf = make_pixels(1, 1, 3, 5, 6, dtype="complex64") * np.complex64(1 + 2j)
    vendor_writers.write_dv(tmp_path / "a.otf", otf)
    np.testing.assert_array_equal(io.read(tmp_path / "a.otf").data[...], otf[0, 0], strict=True)


def test_mrc_cells_are_in_angstrom(tmp_path, make_pixels, vendor_writers):
    vendor_writers.write_mrc(tmp_path / "a.mrc", make_pixels(3, 5, 6))
    image = io.read(tmp_path / "a.mrc")
    assert (image.axes, image.pixel_size_um, image.z_step_um) == ("ZYX", 0.1, 0.3)
    np.testing.assert_array_equal(image.data, make_pixels(3, 5, 6)[:, ::-1])


def test_bgr_samples_become_rgb(tmp_path, make_pixels, vendor_writers):
    stored = make_pixels(5, 6, 3, dtype="uint8")
    vendor_writers.write_czi(tmp_path / "a.czi", [(stored, {"X": 0, "Y": 0})])
    vendor_writers.write_lif(tmp_path / "a.lif", stored, "YXS")
    for name in ("a.czi", "a.lif"):
        image = io.read(tmp_path / name)
        assert image.axes == "YXS"
        np.testing.assert_array_equal(image.data, stored[..., ::-1])
        np.testing.assert_array_equal(image.data[..., 0], stored[..., 2])


@pytest.mark.parametrize("axes", ["MZCYX", "MCZYX"])
def test_lif_tiles_are_positions_and_camera_channels_have_names(
    tmp_path, make_pixels, vendor_writers, axes
):
    pixels = make_pixels(3, 2, 2, 5, 6)
    attachment = (
        '<Attachment Name="HardwareSetting"><ATLCameraSettingDefinition NumericalAperture="1.4">'
        '<WideFieldChannelConfigurator><WideFieldChannelInfo UserDefName="cells" '
        'ContrastingMethodName="TL-PH"/><WideFieldChannelInfo FluoCubeName="GFP" '
        'ContrastingMethodName="FLUO" EmissionWavelength="525"/>'
        "</WideFieldChannelConfigurator></ATLCameraSettingDefinition></Attachment>"
    )
    vendor_writers.write_lif(tmp_path / "a.lif", pixels, axes, attachment)
    positions = io.read_positions(tmp_path / "a.lif")
    np.testing.assert_array_equal([position.data for position in positions], pixels)
    image = positions[2]
    assert (image.axes, image.na, image.pixel_size_um) == (axes[1:], 1.4, pytest.approx(0.1))
    assert (image.channel_names, image.transmitted) == (("cells", "GFP"), (True, False))
    assert image.wavelengths_nm == (None, 525)


def add_ngff_image(group, pixels, **options):
    group.create_array("full", data=pixels, **options)
    axes = [
        {"name": "time", "type": "time", "unit": "millisecond"},
        {"name": "c", "type": "channel"},
        *({"name": name, "type": "space", "unit": "nanometer"} for name in "yx"),
    ]
    level = {"path": "full", "coordinateTransformations": [{"scale": [1, 1, 65, 65]}]}
    global_transforms = [{"type": "scale", "scale": [500, 1, 1, 1]}]
    group.attrs["ome"] = {
        "version": "0.5",
        "multiscales": [
            {"axes": axes, "datasets": [level], "coordinateTransformations": global_transforms}
        ],
        "omero": {"channels": [{"label": "DAPI"}, {"label": "DIC"}]},
    }


def test_a_sharded_ome_zarr_05_plate_gives_a_series_per_field(tmp_path, make_pixels):
    pixels = make_pixels(2, 3, 2, 16, 24)
    plate = zarr.open_group(tmp_path / "a.ome.zarr", mode="w", zarr_format=3)
    plate.attrs["ome"] = {"plate": {"wells": [{"path": "B/2"}]}}
    well = plate.create_group("B/2")
    well.attrs["ome"] = {"well": {"images": [{"path": "0"}, {"path": "1"}]}}
    for name, field in zip("01", pixels, strict=True):
        add_ngff_image(well.create_group(name), field, chunks=(1, 1, 8, 8), shards=(1, 2, 16, 24))
    images = io.read_series(tmp_path / "a.ome.zarr")
    np.testing.assert_array_equal([image.data for image in images], pixels)
    image = images[1]
    assert (image.name, image.axes, image.channel_names) == ("B/2/1", "TCYX", ("DAPI", "DIC"))
    assert (image.pixel_size_um, image.frame_interval_s) == (0.065, 0.5)


@pytest.mark.parametrize("transparent", [False, True])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_every_png_mode_is_read(tmp_path, make_pixels, mode, transparent):
    gray = make_pixels(6, 7, dtype="uint16" if mode == "I;16" else "uint8")
    pillow_image = PillowImage.fromarray(gray).convert(mode)
    key = {"transparency": (1, 1, 1) if mode == "RGB" else 1}
    pillow_image.save(tmp_path / "a.png", **(key if transparent and "A" not in mode else {}))
    actual = io.read(tmp_path / "a.png").data[...]
    expected = np.asarray(pillow_image.convert("L")) if mode == "1" else gray
    np.testing.assert_array_equal(np.atleast_3d(actual)[..., 0], expected)


def test_16_bit_colour_png_keeps_its_bit_depth(tmp_path, make_pixels):
    pixels = make_pixels(6, 7, 3) * 501
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    np.testing.assert_array_equal(io.read(tmp_path / "a.png").data, pixels)


@pytest.mark.parametrize(
    ("shape", "axes"), [((5, 6), "YX"), ((3, 5, 6), "ZYX"), ((5, 6, 3), "YXS"), ((2, 3, 3), "ZYX")]
)
def test_axes_of_an_unlabelled_array_are_inferred(tmp_path, make_pixels, shape, axes):
    np.save(tmp_path / "a.npy", make_pixels(*shape))
    assert io.read(tmp_path / "a.npy").axes == axes


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "a.zarr"])
@pytest.mark.parametrize(
    ("shape", "axes"), [((9, 10, 2), "YXC"), ((2, 9, 10, 2), "ZYXC"), ((8, 10, 2), "ZYX")]
)
def test_short_last_axis_holds_channels_in_every_format(tmp_path, make_pixels, name, shape, axes):
    save = {"a.tif": tifffile.imwrite, "a.npy": np.save, "a.zarr": zarr.save}[name]
    save(tmp_path / name, pixels := make_pixels(*shape))
    image = io.read(tmp_path / name)
    assert image.axes == axes
    np.testing.assert_array_equal(image.data, pixels)


@pytest.mark.parametrize(
    ("array", "error_type"),
    [
        (np.array([[{}]]), UnsupportedFileError),
        (np.array([["a"]]), UnsupportedFileError),
        (np.zeros(4), UnsupportedFileError),
        (np.zeros((0, 4)), DamagedFileError),
    ],
)
def test_non_image_array_is_rejected(tmp_path, array, error_type):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(error_type, match=r"a\.npy"):
        io.read(tmp_path / "a.npy")


def test_real_files_match_their_reference_libraries(real_data_directory):
    directory = real_data_directory / "formats"
    files = json.loads((directory / "expected.json").read_text(encoding="utf-8"))["files"]
    assert files
    for name, entry in files.items():
        for image, series in zip(io.read_series(directory / name), entry["series"], strict=True):
            pixels, size = np.asarray(image.data), series["pixel_size_um"]
            actual = image.axes, list(pixels.shape), pixels.dtype.name, pixels.sum(dtype="int64")
            assert actual == tuple(series[key] for key in ("axes", "shape", "dtype", "sum")), name
            assert (image.pixel_size_um, image.z_step_um) == pytest.approx((size["x"], size["z"]))
            assert list(image.channel_names or ()) == (series["channel_names"] or []), name
            assert image.name == series["name"] or series["name"] is None
