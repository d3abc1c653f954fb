import json
import multiprocessing
import shutil
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as PillowImage

import w2s
from w2s import io
from w2s.core.errors import OutputError, SettingError, UnsupportedFileError
from w2s.core.image import Image

SUFFIXES = [".tif", ".ome.tif", ".ome.zarr"]
ANNOTATED_IMAGE = Image(
    np.arange(2 * 3 * 2 * 5 * 6, dtype="float32").reshape(2, 3, 2, 5, 6),
    "TZCYX",
    pixel_size_um=0.0325,
    pixel_aspect=1.5,
    z_step_um=0.25,
    frame_interval_s=1.5,
    channel_names=('<µ & "x">', "细胞"),
    na=1.4,
    wavelengths_nm=(525.0, None),
    transmitted=(False, True),
    position_um=(-120.5, 0.0),
    name="well\nB2 </Image>",
    provenance={"method": "w2s", "noise": [{"gain": 2.0}], "input": "é\x00.tif"},
)


def transpose_to_axes(image, axes):
    return np.asarray(image.data).transpose([image.axes.index(axis) for axis in axes])


def assert_images_equal(actual, image):
    np.testing.assert_array_equal(transpose_to_axes(actual, image.axes), image.data, strict=True)
    for field in fields(Image)[2:]:
        value = getattr(image, field.name)
        expected = pytest.approx(value) if isinstance(value, float) else value
        assert getattr(actual, field.name) == expected, field.name


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pixels_and_metadata_round_trip(tmp_path, suffix):
    io.write_image(tmp_path / f"é 1{suffix.upper()}", ANNOTATED_IMAGE)
    assert_images_equal(io.read(tmp_path / f"é 1{suffix.upper()}"), ANNOTATED_IMAGE)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_display_plate_and_objective_metadata_round_trip(tmp_path, suffix):
    image = replace(
        ANNOTATED_IMAGE,
        channel_colours=((255, 128, 0), None),
        display_ranges=(None, (-1.5, 300.0)),
        description="</Description> &#181;\r\nw2s = notes\x00\udc80\n",
        well="AB03",
        field_index=0,
        immersion_index=1.406,
        pinholes_au=(0.8, None),
        plane_labels=tuple("abcdefghijkl"),
        z_position_um=-12.5,
    )
    io.write_image(tmp_path / f"a{suffix}", image)
    actual = io.read(tmp_path / f"a{suffix}")
    labels = np.reshape(actual.plane_labels, actual.data.shape[:3])
    labels = labels.transpose([actual.axes.index(axis) for axis in "TZC"])
    assert_images_equal(replace(actual, plane_labels=tuple(labels.flat)), image)


def test_labels_and_positions_follow_their_planes_into_each_file(tmp_path, make_pixels):
    labels, positions = tuple("abcdefgh"), ((1.0, 2.0), (3.0, 4.0))
    image = Image(
        make_pixels(2, 2, 2, 5, 6), "CRZYX", plane_labels=labels, stage_positions_um=positions
    )
    first, second = map(io.read, io.write_image(tmp_path / "a.tif", image).paths)
    assert (first.plane_labels, second.plane_labels) == (tuple("aebf"), tuple("cgdh"))
    assert (first.position_um, second.position_um) == positions


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".png"])
@pytest.mark.parametrize("stem", ["x" * 244, "é" * 123])
def test_long_name_is_written_with_the_same_dtype(tmp_path, make_pixels, stem, suffix):
    path, pixels = tmp_path / f"{stem}{suffix}", make_pixels(5, 6)
    w2s.write(path, pixels, dtype="same", compression="zlib")
    np.testing.assert_array_equal(io.read(path).data, pixels, strict=True)
    assert list(tmp_path.iterdir()) == [path]


def test_unknown_dtype_and_overlong_name_are_rejected(tmp_path, make_pixels):
    with pytest.raises(SettingError) as caught:
        w2s.write(tmp_path / "a.tif", make_pixels(5, 6), dtype="16-bit")
    assert caught.value.parameters == ("dtype",)
    with pytest.raises(OutputError, match="255"):
        w2s.write(tmp_path / f"{'x' * 252}.tif", make_pixels(5, 6))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif"])
def test_files_of_record_version_1_stay_readable(suffix):
    assert_images_equal(
        io.read(Path(__file__).parent / "samples" / f"record-1{suffix}"), ANNOTATED_IMAGE
    )


def test_newer_record_version_is_rejected(tmp_path):
    path = tmp_path / "a.ome.tif"
    io.write_image(path, ANNOTATED_IMAGE)
    path.write_bytes(path.read_bytes().replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(UnsupportedFileError, match=r"a\.ome\.tif"):
        io.read(path)


def test_imagej_tiff_opens_in_tifffile(tmp_path):
    io.write_image(tmp_path / "a.tif", ANNOTATED_IMAGE)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        info = tiff.imagej_metadata
        assert (tiff.series[0].kind, tiff.series[0].axes) == ("imagej", "TZCYX")
        assert tiff.pages.first.resolution[0] == pytest.approx(1 / 0.0325)
        np.testing.assert_array_equal(tiff.asarray(), ANNOTATED_IMAGE.data)
    assert (info["unit"], info["spacing"], info["finterval"]) == ("um", 0.25, 1.5)
    assert tuple(info["Labels"][:2]) == ANNOTATED_IMAGE.channel_names


def test_ome_tiff_opens_in_tifffile(tmp_path):
    io.write_image(tmp_path / "a.ome.tif", ANNOTATED_IMAGE)
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        assert (tiff.series[0].kind, tiff.series[0].axes) == ("ome", "TZCYX")
        np.testing.assert_array_equal(tiff.asarray(), ANNOTATED_IMAGE.data)
        document = tifffile.xml2dict(tiff.ome_metadata)["OME"]
    pixels = document["Image"]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (0.0325, "µm")
    assert tuple(channel["Name"] for channel in pixels["Channel"]) == ANNOTATED_IMAGE.channel_names
    assert document["Instrument"]["Objective"]["LensNA"] == 1.4


@pytest.mark.parametrize("tile", [2000, 333])
def test_each_pyramid_level_is_the_2x2_mean_of_the_previous_level(tmp_path, make_pixels, tile):
    image = Image(make_pixels(2, 1101, 520, dtype="float32"), "CYX", 0.1, channel_names=("a", "b"))
    with io.open_writer(tmp_path / "a.ome.zarr", image) as writer:
        for y, x in np.ndindex(4, 2):
            key = np.s_[:, y * tile : (y + 1) * tile, x * tile : (x + 1) * tile]
            writer.write_block(key, image.data[key])
    group = zarr.open_group(tmp_path / "a.ome.zarr", mode="r")
    levels = group.attrs["multiscales"][0]["datasets"]
    assert [group[level["path"]].shape[1] for level in levels] == [1101, 551, 276, 138]
    assert levels[2]["coordinateTransformations"][0]["scale"] == [1, 0.4, 0.4]
    assert [channel["label"] for channel in group.attrs["omero"]["channels"]] == ["a", "b"]
    np.testing.assert_array_equal(group["0"][:], image.data)
    np.testing.assert_array_equal(group["1"][:, -1, 0], image.data[:, -1, :2].mean(axis=1))
    blocks = image.data[:, :1096].reshape(2, 137, 8, 65, 8)
    np.testing.assert_allclose(group["3"][:, :137], blocks.mean(axis=(2, 4)), rtol=1e-6)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(data=st.data(), extra_axes=st.sets(st.sampled_from("TZCS"), max_size=3))
def test_blocks_can_be_written_in_any_order_for_any_axes(
    tmp_path_factory, suffix, data, extra_axes
):
    axes = "".join(data.draw(st.permutations(["Y", "X", *sorted(extra_axes - {"C", "S"})])))
    for axis in sorted(extra_axes & {"C", "S"})[:1]:
        axis_index = data.draw(st.integers(0, len(axes)))
        axes = axes[:axis_index] + axis + axes[axis_index:]
    shape = [data.draw(st.integers(1 if axis in "YX" else 2, 5)) for axis in axes]
    pixels = np.arange(np.prod(shape), dtype="float32").reshape(shape)
    split_indices = [data.draw(st.integers(0, size)) for size in shape]
    path = tmp_path_factory.mktemp("blocks") / f"a{suffix}"
    with io.open_writer(
        path, Image(io.make_placeholder_array(tuple(shape), "float32"), axes)
    ) as writer:
        for sides in data.draw(st.permutations(list(np.ndindex(*[2] * len(axes))))):
            key = tuple(
                np.s_[c:] if side else np.s_[:c]
                for c, side in zip(split_indices, sides, strict=True)
            )
            writer.write_block(key, pixels[key])
    actual = io.read(path)
    stored_axes = axes if "S" in actual.axes else axes.replace("S", "C")
    np.testing.assert_array_equal(transpose_to_axes(actual, stored_axes), pixels)


@pytest.fixture(scope="module")
def process_pool():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_processes_write_blocks_concurrently(tmp_path, make_pixels, process_pool, suffix):
    image = Image(make_pixels(2, 70, 90, 3, dtype="uint8"), "TYXS")
    keys = [np.s_[t, :, x * 15 : x * 15 + 15, s] for t, x, s in np.ndindex(2, 6, 3)]
    with io.open_writer(tmp_path / f"a{suffix}", image) as writer:
        assert (
            sum(process_pool.map(writer.write_block, keys, [image.data[key] for key in keys])) == 0
        )
    actual = io.read(tmp_path / f"a{suffix}")
    assert actual.axes == ("TCYX" if suffix == ".ome.zarr" else "TYXS")
    np.testing.assert_array_equal(
        transpose_to_axes(actual, "TYXS" if "S" in actual.axes else "TYXC"), image.data
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_unsupported_axes_are_split_into_files(tmp_path, make_pixels, suffix):
    image = Image(make_pixels(2, 3, 2, 1, 5, 6), "RTλAYX", frame_interval_s=2.0)
    summary = io.write_image(tmp_path / f"a{suffix}", image)
    names = [f"a_position0{r}_emission0{e}{suffix}" for r, e in np.ndindex(2, 2)]
    assert [path.name for path in summary.paths] == names
    assert tuple(sorted(tmp_path.iterdir())) == io.get_output_paths(tmp_path / f"a{suffix}", image)
    file_image = io.read(summary.paths[2])
    assert (file_image.axes, file_image.frame_interval_s) == ("TYX", 2)
    np.testing.assert_array_equal(file_image.data, image.data[1, :, 0, 0])


def test_png_holds_one_plane_of_integers(tmp_path, make_pixels):
    image = Image(make_pixels(2, 5, 6) * 500, "CYX", 0.05, channel_names=("a", "b"))
    paths = io.write_image(tmp_path / "a.png", image).paths
    with PillowImage.open(paths[1]) as pillow_image:
        np.testing.assert_array_equal(pillow_image, image.data[1])
    file_image = io.read(tmp_path / "a_c01.png")
    assert (file_image.pixel_size_um, file_image.channel_names) == (0.05, ("b",))
    colour = Image(make_pixels(3, 5, 6, dtype="uint8"), "SYX")
    io.write_image(tmp_path / "b.png", colour)
    np.testing.assert_array_equal(
        transpose_to_axes(io.read(tmp_path / "b.png"), "SYX"), colour.data
    )
    with pytest.raises(SettingError) as caught:
        io.write_image(tmp_path / "c.png", image, dtype="float32")
    assert caught.value.parameters == ("dtype",)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i4", "i8", "f2", ">f4", "f8"])
def test_unsupported_dtype_is_converted_losslessly(tmp_path, make_pixels, suffix, dtype):
    pixels = (make_pixels(5, 6, dtype="i2") - 60 * ("u" not in dtype)).astype(dtype)
    assert io.write_image(tmp_path / f"a{suffix}", Image(pixels, "YX")).clipped == 0
    np.testing.assert_array_equal(io.read(tmp_path / f"a{suffix}").data, pixels)


def test_clipped_pixels_are_counted(tmp_path):
    image = Image(np.array([[-900, 0.4], [65535, 71000]], "float32"), "YX")
    assert io.write_image(tmp_path / "a.tif", image, dtype="uint16").clipped == 2
    assert tifffile.imread(tmp_path / "a.tif").tolist() == [[0, 0], [65535, 65535]]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_overwrite_is_required_and_can_replace_the_source_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    io.write_image(path, ANNOTATED_IMAGE)
    with pytest.raises(OutputError) as caught:
        io.write_image(path, replace(ANNOTATED_IMAGE, na=1.0))
    assert caught.value.parameters == ("overwrite",)
    io.write_image(path, io.read(path), overwrite=True)
    assert_images_equal(io.read(path), ANNOTATED_IMAGE)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_earlier_of_two_concurrent_runs_fails_without_corrupting_the_output(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"

    def write_with_concurrent_run():
        with io.open_writer(path, ANNOTATED_IMAGE, overwrite=True) as writer:
            writer.write_block(0, ANNOTATED_IMAGE.data[0] + 1)
            io.write_image(path, ANNOTATED_IMAGE)
            writer.write_block(1, ANNOTATED_IMAGE.data[1] + 1)

    with pytest.raises(OutputError):
        write_with_concurrent_run()
    assert_images_equal(io.read(path), ANNOTATED_IMAGE)
    assert list(tmp_path.iterdir()) == [path]


def test_insufficient_disk_space_is_detected_before_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=10**6))
    with pytest.raises(OutputError, match=r"4\.0 MB.*1\.0 MB"):
        io.write_image(
            tmp_path / "a.tif", Image(io.make_placeholder_array((1000, 1000), "float32"), "YX")
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "shape"), [("a.ome.tif", (40_000, 40_000)), ("a.tif", (1100, 1024, 1024))]
)
def test_results_past_4_gb_keep_their_last_pixel(tmp_path, monkeypatch, name, shape):
    # The files are sparse: they use no disk space.
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1e12, free=1e12))
    template, last_index = (
        Image(io.make_placeholder_array(shape, "float32"), "TYX"[-len(shape) :]),
        (-1,) * len(shape),
    )
    with io.open_writer(tmp_path / name, template) as writer:
        writer.write_block(last_index, 7.0)
    with tifffile.TiffFile(tmp_path / name) as tiff:
        assert (tiff.series[0].shape, tiff.is_bigtiff) == (shape, "ome" in name)
    assert io.read(tmp_path / name).data[last_index] == 7
    (tmp_path / name).unlink()


def test_error_for_an_oversized_imagej_plane_suggests_ome_tiff(tmp_path):
    with pytest.raises(OutputError, match=r"40,000 x 40,000.*\.ome\.tif"):
        io.write_image(
            tmp_path / "a.tif", Image(io.make_placeholder_array((40_000, 40_000), "float32"), "YX")
        )


@pytest.mark.parametrize("shape", [(400, 512, 512), (1, 10_000, 10_000)])
def test_copying_a_file_takes_bounded_memory(tmp_path, shape):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "uint8", shape)
    image = io.read(tmp_path / "a.npy")
    tracemalloc.start()
    io.write_image(tmp_path / "a.ome.tif", image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    shutil.rmtree(tmp_path)
    assert peak < 30e6


def test_provenance_values_are_converted_to_json(tmp_path):
    provenance = {"gain": np.float32(2), "peak": np.nan, "file": Path("a"), "dose": np.arange(2)}
    io.write_image(tmp_path / "a.zarr", replace(ANNOTATED_IMAGE, provenance=provenance))
    stored = json.loads((tmp_path / "a.zarr/.zattrs").read_text())["w2s"]["provenance"]
    assert stored == {"gain": 2, "peak": None, "file": "a", "dose": [0, 1]}


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".png"])
@pytest.mark.parametrize("size", [2e-7, 0.0321, 25400 / 72 / 2, 12700.0])
def test_any_recorded_pixel_size_can_be_written(tmp_path, make_pixels, suffix, size):
    io.write_image(tmp_path / f"a{suffix}", Image(make_pixels(5, 6), "YX", size))
    too_fine = suffix == ".png" and size < 1e-3
    expected = None if too_fine else pytest.approx(size, rel=1e-2 if suffix == ".png" else 1e-6)
    assert io.read(tmp_path / f"a{suffix}").pixel_size_um == expected


def test_a_channel_renamed_by_another_program_keeps_its_new_name(tmp_path):
    path = tmp_path / "a.ome.tif"
    io.write_image(path, replace(ANNOTATED_IMAGE, channel_names=("old", "b")))
    text = tifffile.tiffcomment(path).replace('Name="old"', 'Name="new"')
    tifffile.tiffcomment(path, text.encode())
    assert io.read(path).channel_names == ("new", "b")


def test_channels_rearranged_in_imagej_keep_their_wavelengths(tmp_path):
    io.write_image(tmp_path / "a.tif", replace(ANNOTATED_IMAGE, channel_names=("a", "b")))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        metadata = {"axes": "TZCYX", "Info": tiff.imagej_metadata["Info"], "Labels": ["b", "a"] * 6}
    tifffile.imwrite(tmp_path / "b.tif", ANNOTATED_IMAGE.data, imagej=True, metadata=metadata)
    image = io.read(tmp_path / "b.tif")
    assert (image.channel_names, image.wavelengths_nm) == (("b", "a"), (None, 525))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_during_writing_raises_and_removes_temporary_files(tmp_path):
    def write_to_full_disk():
        with io.open_writer(tmp_path / "a.tif", ANNOTATED_IMAGE) as writer:
            full_stores = {(): replace(writer.stores[()], path=Path("/dev/full"))}
            replace(writer, stores=full_stores).write_block(0, ANNOTATED_IMAGE.data[0])

    with pytest.raises(OutputError, match=r"a\.tif"):
        write_to_full_disk()
    assert not list(tmp_path.iterdir())
