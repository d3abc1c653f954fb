import itertools
import pickle
import re

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import w2s
from w2s import io
from w2s.core.errors import InputError, SettingError

GUID = "4F2A91C0-1B2C-4D3E-8F90-A1B2C3D4E5F6"


def write_planes(directory, names, shape=(4, 6), dtype="uint16"):
    """Write files whose pixels equal their index in `names`."""
    for index, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(directory / name, np.full(shape, index, dtype), photometric="minisblack")


def format_names(template, **ranges):
    indices = itertools.product(*ranges.values())
    return [template.format(**dict(zip(ranges, index, strict=True))) for index in indices]


def get_first_pixels(image):
    return np.asarray(image.data)[..., 0, 0].ravel().tolist()


@pytest.mark.parametrize(
    ("template", "channels"),
    [
        ("img_{t:09d}_{c}_{z:03d}.tif", ("DAPI", "GFP_2")),
        ("img_channel{c:03d}_position000_time{t:09d}_z{z:03d}.tif", (0, 1)),
        ("TimePoint_{t}/ZStep_{z}/plate_C02_s1_w{c}" + GUID + ".TIF", (1, 2)),
        ("r01c01f01p{z:02d}-ch{c}sk{t}fk1fl1.tiff", (1, 2)),
        ("001002-1-{t:03d}{z:03d}{c:03d}.tif", (1, 2)),
        ("Project_Series003_t{t:02d}_z{z:02d}_ch{c:02d}.tif", (0, 1)),
        ("Scan--Stage01--t{t:02d}--Z{z:02d}--C{c:02d}.tif", (0, 1)),
        ("cells_t{t:03d}_z{z:03d}_c{c:03d}.tif", (1, 2)),
        ("cells_Z{z}_C{c}_T{t}.tif", (0, 1)),
        ("cells_t{t}z{z}c{c}.tif", (9, 10)),
        ("C{c}-cells_t{t}_{z:04d}.tif", (1, 2)),
    ],
)
def test_conventions_give_one_image_in_numeric_order(tmp_path, template, channels):
    write_planes(tmp_path, format_names(template, t=(9, 10), z=(1, 2, 3), c=channels))
    image = w2s.read(tmp_path, sequence=True)
    assert image.sizes == {"T": 2, "Z": 3, "C": 2, "Y": 4, "X": 6}
    assert get_first_pixels(image) == list(range(12))


def test_metamorph_stacks_have_sites_and_channel_names_without_thumbnails(tmp_path):
    ranges = {"s": (1, 2), "t": (1, 2), "w": ("1Bright field", "2488_laser")}
    write_planes(tmp_path, format_names("run_w{w}_s{s}_t{t}.TIF", **ranges), (3, 4, 6))
    write_planes(tmp_path, format_names("run_w{w}_s{s}_t{t}_thumb.tif", **ranges), (2, 2))
    (sequence,) = io.find_sequences(tmp_path.iterdir())
    first, second = sequence.read_images()
    assert (sequence.name, len(sequence.files)) == ("run", 8)
    assert (second.axes, first.field_index, second.field_index) == ("TCZYX", 0, 1)
    assert (second.channel_names, second.transmitted) == (("Bright field", "488_laser"), (1, 0))
    assert second.data[:, :, 0, 0, 0].tolist() == [[4, 5], [6, 7]]


@pytest.mark.parametrize(
    ("template", "wells"),
    [
        ("plate_{w}_s{s}_w{c}.tif", ("B02", "C10")),
        ("plate_{w}_s{s}_w{c}" + GUID + ".tif", ("B02", "C10")),
        ("{w}f0{s}p01-ch{c}sk1fk1fl1.tiff", ("r02c02", "r03c10")),
        ("{w}_fld{s}_ch{c}.tif", ("B02", "C10")),
    ],
)
def test_plate_gives_an_image_per_well_and_site(tmp_path, template, wells):
    write_planes(tmp_path, format_names(template, w=wells, s=(1, 2), c=(1, 2)))
    write_planes(tmp_path, [f"plate_B02_s1_w1_thumb{GUID}.tif"], (2, 2))
    (sequence,) = io.find_sequences(tmp_path.iterdir())
    assert [(i.well, i.field_index, get_first_pixels(i)) for i in sequence.read_images()] == [
        ("B02", 0, [0, 1]),
        ("B02", 1, [2, 3]),
        ("C10", 0, [4, 5]),
        ("C10", 1, [6, 7]),
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a0000 a0001 b0000 b0001 overview", {"a": 2, "b": 2, "overview": 1}),
        ("cell1_0000 cell1_0001 cell2_0000 cell2_0001", {"cell1": 2, "cell2": 2}),
        ("Series1_z0 Series1_z1 Series2_z0 Series2_z1", {"Series1": 2, "Series2": 2}),
        ("ZStep_0/p_A01_w1 ZStep_1/p_A01_w1 ZStep_2/p_A01_w1", {"p_A01_w1": 1, "p": 2}),
        ("a/x_t1 a/x_t2 b/y_t3 b/y_t4", {"x": 2, "y": 2}),
    ],
)
def test_unrelated_files_form_separate_sequences(names, expected):
    sequences = io.find_sequences(f"{name}.tif" for name in names.split())
    assert {sequence.name: len(sequence.files) for sequence in sequences} == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a_t1", "a_t2"], True),
        ([f"stack{index:04d}" for index in range(12)], True),
        (["cell1", "cell2", "cell3"], False),
        (["a_t1", "b_t2", "a_t1_thumb"], False),
        ([], False),
    ],
)
def test_looks_like_sequence(names, expected):
    assert io.looks_like_sequence(f"{name}.tif" for name in names) is expected


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.permutations(range(12)), st.integers(0, 995), st.integers(1, 4), st.sampled_from("_- ."))
def test_order_is_independent_of_listing_and_padding(order, start, width, separator):
    template = separator.join(["x", f"t{{t:0{width}d}}", "ch{c}.tif"])
    names = format_names(template, t=range(start, start + 6), c=(9, 10))
    (sequence,) = io.find_sequences(names[index] for index in order)
    assert [path.name for path in sequence.files] == names


def test_pattern_assigns_axes_and_ignores_other_files(tmp_path):
    names = format_names("{t}/scan-{c}-x{t}y.tif", t=(9, 10), c=("blue", "red"))
    write_planes(tmp_path, [*names, "9/other.tif"])
    image = w2s.read(tmp_path, sequence="{t}/scan-{c}-*.tif")
    assert (image.axes, image.channel_names, image.name) == ("TCYX", ("blue", "red"), "scan")
    assert get_first_pixels(image) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("pattern", "error_type", "message"),
    [
        ("a_{time}.tif", SettingError, "unknown field {time}"),
        ("a.tif", SettingError, "requires a counter"),
        ("b_{t}.tif", InputError, "no image files that match"),
    ],
)
def test_invalid_pattern_is_named(tmp_path, pattern, error_type, message):
    write_planes(tmp_path, ["a_1.tif"])
    with pytest.raises(error_type, match=re.escape(message)):
        w2s.read(tmp_path, sequence=pattern)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a_t1 a_t2 a_t4", "time point 3 is missing (after a_t2.tif)"),
        ("a_t1 a_t3", "time point 2 is missing"),
        ("a_405 a_488", "'img_{c}.tif'"),
        ("a_t1_c1 a_t1_c2 a_t2_c1", "time point 2, channel 2 is missing"),
        ("p_A01_w1 p_A01_w2 p_A02_w2", "well A02: the file for channel 1 is missing"),
        ("a_20240101120000 a_20240101120001 a_20250101120000", "number 20240101120002 is missing"),
        ("a_t1 a_t01", "have the same counters"),
        ("a_1_1 a_1_2 a_2_1 a_2_2", "several numbers vary"),
        ("a_t1 a_t2 b_t1 b_t2", "2 separate images or sequences"),
    ],
)
def test_gap_or_ambiguity_is_named(tmp_path, names, message):
    write_planes(tmp_path, [f"{name}.tif" for name in names.split()])
    with pytest.raises(InputError, match=re.escape(message)):
        w2s.read(tmp_path, sequence=True)


@pytest.mark.parametrize(("shape", "dtype"), [((9, 9), "u2"), ((6, 4), "u2"), ((4, 6), "i2")])
def test_file_of_another_shape_or_type_is_named(tmp_path, shape, dtype):
    write_planes(tmp_path, ["a_t1.tif", "a_t3.tif"])
    write_planes(tmp_path, ["a_t2.tif"], shape, dtype)
    with pytest.raises(InputError, match=r"a_t2\.tif .* but a_t1\.tif has uint16"):
        np.asarray(w2s.read(tmp_path, sequence=True).data)


def test_counter_that_repeats_an_axis_of_the_files_is_refused(tmp_path):
    write_planes(tmp_path, ["a_z1.tif", "a_z2.tif"], (2, 4, 6))
    with pytest.raises(InputError, match="have an axis Z"):
        w2s.read(tmp_path, sequence=True)
    assert w2s.read(tmp_path, sequence="a_z{t}.tif").axes == "TZYX"


def test_glob_selects_files_and_pixels_survive_pickling(tmp_path):
    write_planes(tmp_path, ["a1.tif", "a2.tif", "b1.tif", "b2.tif"])
    image = pickle.loads(pickle.dumps(w2s.read(tmp_path / "b*.tif", sequence=True)))
    assert (image.axes, get_first_pixels(image)) == ("ZYX", [2, 3])


def test_file_that_changes_after_opening_is_an_error(tmp_path):
    write_planes(tmp_path, ["a_t1.tif", "a_t2.tif"])
    image = w2s.read(tmp_path, sequence=True)
    write_planes(tmp_path, ["a_t2.tif"], (9, 9))
    assert image.data[0, 0, 0] == 0
    with pytest.raises(InputError, match=r"a_t2\.tif: it has changed"):
        image.data[1]


def test_directory_without_sequence_gets_a_hint(tmp_path):
    with pytest.raises(InputError, match="`sequence=True`"):
        w2s.read(tmp_path)
