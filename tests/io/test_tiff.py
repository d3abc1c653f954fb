import numpy as np
import pytest
import tifffile

from w2s import io
from w2s.core.errors import DamagedFileError, InputError

GRAYSCALE = {"photometric": "minisblack"}


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i2", ">i4", "u4", "f2", ">f4", "f8"])
def test_every_dtype_is_read_in_native_byte_order(tmp_path, make_pixels, dtype):
    pixels = (make_pixels(5, 7, dtype="i4") - 60 * ("u" not in dtype)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    actual = io.read(tmp_path / "a.tif").data[...]
    assert actual.dtype.isnative
    np.testing.assert_array_equal(actual, pixels)


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "jpeg"}, {"compression": "packbits"}, {"tile": (16, 16)}],
)
def test_colour_pages_read_as_tifffile_decodes_them(tmp_path, make_pixels, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, make_pixels(2, 40, 50, 3, dtype="u1"), photometric="rgb", **options)
    image = io.read(path)
    assert image.axes == "ZYXS"
    np.testing.assert_array_equal(image.data[:, 9:35, 3:, 1], tifffile.imread(path)[:, 9:35, 3:, 1])


@pytest.mark.parametrize("metadata", [None, {}])
def test_appended_pages_form_one_stack(tmp_path, make_pixels, metadata):
    pixels = make_pixels(5, 8, 9)
    for plane in pixels:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True, metadata=metadata)
    (image,) = io.read_series(tmp_path / "a.tif")
    assert image.axes == "ZYX"
    np.testing.assert_array_equal(image.data, pixels)


def test_imagej_units_are_converted(tmp_path, make_pixels):
    metadata = {"axes": "TZCYX", "unit": "nm", "spacing": 250, "finterval": 2, "tunit": "min"}
    metadata["Labels"] = ["GFP", "Brightfield"] * 6
    tifffile.imwrite(
        tmp_path / "a.tif",
        make_pixels(2, 3, 2, 8, 9),
        imagej=True,
        resolution=(1 / 65, 1 / 130),
        metadata=metadata,
    )
    image = io.read(tmp_path / "a.tif")
    calibration = image.pixel_size_um, image.pixel_aspect, image.z_step_um, image.frame_interval_s
    assert calibration == pytest.approx((0.065, 2, 0.25, 120))
    assert (image.channel_names, image.transmitted) == (("GFP", "Brightfield"), (False, True))


def test_imagej_fps_is_not_a_frame_interval(tmp_path, make_pixels):
    metadata = {"axes": "TYX", "fps": 10}
    tifffile.imwrite(tmp_path / "a.tif", make_pixels(5, 8, 9), imagej=True, metadata=metadata)
    assert io.read(tmp_path / "a.tif").frame_interval_s is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (72, 72), "resolutionunit": "INCH"}, 25400 / 72),
        ({"resolution": (1e4 / 6.5, 1e4 / 6.5), "resolutionunit": "CENTIMETER"}, 6.5),
        ({"resolution": (72, 72), "resolutionunit": "NONE"}, None),
        ({"resolution": (1, 1), "resolutionunit": "INCH"}, None),
        ({}, None),
    ],
)
def test_resolution_tag_gives_the_pixel_size(tmp_path, make_pixels, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", make_pixels(8, 9), **options)
    assert io.read(tmp_path / "a.tif").pixel_size_um == pytest.approx(expected)


def test_each_ome_series_has_its_own_metadata_and_pyramids_are_not_series(tmp_path, make_pixels):
    first, second = make_pixels(2, 32, 32), make_pixels(3, 8, 9)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        channels = {"Name": ["α", "b"], "EmissionWavelength": [525, 600]}  # noqa: RUF001
        metadata = {"axes": "CYX", "PhysicalSizeX": 65, "PhysicalSizeXUnit": "nm"}
        tiff.write(first, subifds=1, metadata=metadata | {"Channel": channels}, **GRAYSCALE)
        tiff.write(first[:, ::2, ::2], subfiletype=1, **GRAYSCALE)
        tiff.write(second, metadata={"axes": "TYX", "Plane": {"DeltaT": [1, 3, 5]}}, **GRAYSCALE)
    a, b = io.read_series(tmp_path / "a.ome.tif")
    assert (a.axes, a.pixel_size_um, a.wavelengths_nm) == ("CYX", 0.065, (525, 600))
    assert list(a.channel_names) == channels["Name"]
    assert (b.axes, b.pixel_size_um, b.frame_interval_s) == ("TYX", None, 2)
    np.testing.assert_array_equal(b.data, second)
    with pytest.raises(InputError) as caught:
        io.read(tmp_path / "a.ome.tif", 2)
    assert caught.value.parameters == ("series",)


def write_ome_set(directory, pixels, *, master=None, **options):
    """Write one file per channel. If `master` is given, only that file has the full XML."""
    names = [f"c{c}.ome.tif" for c in range(len(pixels))]
    tiff_data_xml = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="5">'
        f'<UUID FileName="{name}">urn:uuid:{c}</UUID></TiffData>'
        for c, name in enumerate(names)
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="9" '
        f'SizeY="8" SizeZ="5" SizeC="{len(names)}" SizeT="1" PhysicalSizeX="0.1">{tiff_data_xml}'
        "</Pixels></Image>"
    )

    def build_document(uuid, content):
        schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
        return f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="urn:uuid:{uuid}">{content}</OME>'

    for c, name in enumerate(names):
        binary_only_element = f'<BinaryOnly MetadataFile="{master}" UUID="urn:uuid:0"/>'
        text = build_document(c, image if master in (None, name) else binary_only_element)
        tifffile.imwrite(
            directory / name, pixels[c], description=text, metadata=None, ome=False, **options
        )
    if master and master not in names:
        (directory / master).write_text(build_document("companion", image))
    return [directory / name for name in names]


@pytest.mark.parametrize("master", [None, "c0.ome.tif", "set.companion.ome"])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
def test_any_file_of_an_ome_set_opens_all_of_it(tmp_path, make_pixels, options, master):
    pixels = make_pixels(3, 5, 8, 9)
    paths = write_ome_set(tmp_path, pixels, master=master, **options)
    for path in paths:
        image = io.read(path)
        assert (image.axes, image.pixel_size_um) == ("CZYX", 0.1)
        np.testing.assert_array_equal(image.data, pixels)
        assert io.find_companion_files(path) == set(paths) - {path}


def test_ome_set_with_a_missing_file_is_rejected(tmp_path, make_pixels):
    paths = write_ome_set(tmp_path, make_pixels(3, 5, 8, 9))
    paths[2].unlink()
    with pytest.raises(DamagedFileError, match=r"c0\.ome\.tif"):
        io.read(paths[0])


def test_renamed_ome_tiff_keeps_its_metadata_and_a_wrong_size_is_rejected(tmp_path, make_pixels):
    (path,) = write_ome_set(tmp_path, make_pixels(1, 5, 8, 9))
    text = tifffile.tiffcomment(path).replace(' UUID="urn:uuid:0"', "")
    path = path.rename(tmp_path / "renamed.ome.tif")
    tifffile.tiffcomment(path, text)
    assert io.read(path).pixel_size_um == 0.1
    tifffile.tiffcomment(path, text.replace('SizeX="9"', 'SizeX="90000"'))
    with pytest.raises(DamagedFileError, match=r"renamed\.ome\.tif"):
        io.read(path)


def test_interrupted_micro_manager_set_ends_at_its_last_time_point(tmp_path, real_data_directory):
    source = real_data_directory / "formats" / "micromanager_MMStack.ome.tif"
    pixels, content = tifffile.imread(source), source.read_bytes()
    offset = int.from_bytes(content[12:16], "little") + 4
    # A count, then rows of channel, slice, time, position and offset.
    index = np.frombuffer(content, "<u4", 100, offset + 4).reshape(20, 5)
    paths = [tmp_path / f"181003_multi_pos_time_course_1_MMStack_Pos{r}.ome.tif" for r in (0, 1)]
    for r, path in enumerate(paths):
        rows = (7).to_bytes(4, "little") + index[index[:, 3] == r][:7].tobytes()
        path.write_bytes(content[:offset] + rows + content[offset + len(rows) :])
    assert io.find_companion_files(paths[1]) == {paths[0]}
    for r, image in enumerate(io.read_positions(paths[1])):
        assert (image.axes, image.frame_interval_s) == ("TYX", 5)
        np.testing.assert_array_equal(image.data, pixels[:7, r])
    assert r == 1


def test_stk_planes_follow_the_first_page(tmp_path, make_pixels):
    pixels, path = make_pixels(5, 8, 9), tmp_path / "a.STK"
    # Per plane: z step as a rational, then the day and millisecond of creation and modification.
    planes = np.array([[1, 4, 2460000, 100 * n, 2460000, 0] for n in range(5)], "<u4")
    tags = [(33628, 4, 2, (0, 0), True), (33629, 5, 15, planes.ravel().tolist(), True)]
    tifffile.imwrite(path, pixels, truncate=True, extratags=tags, **GRAYSCALE)
    with tifffile.TiffFile(path) as tiff:
        entries = {code: tiff.pages.first.tags[code].offset for code in (270, 33628, 33629)}
    with path.open("r+b") as file:
        for offset, value in ((entries[33628] + 4, 1), (entries[33629] + 4, 5)):
            file.seek(offset)
            file.write(value.to_bytes(4, "little"))
    path.write_bytes(path.read_bytes().replace(b'{"shape"', b" comment"))
    image = io.read(path)
    assert (image.axes, image.z_step_um) == ("ZYX", 0.25)
    np.testing.assert_array_equal(image.data, pixels)
