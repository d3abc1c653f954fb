"""HDF5 and Imaris."""

import json
import pickle
import tracemalloc

import h5py
import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from w2s import io
from w2s.core.errors import DamagedFileError, UnsupportedFileError
from w2s.io.skipped_series import SkippedSeriesWarning

PIXELS = np.random.default_rng(0).integers(0, 4000, (2, 2, 3, 21, 19), dtype="uint16")
FIRST_DATASET = "DataSet/ResolutionLevel 0/TimePoint 0/Channel 0/Data"


def set_text_attributes(group, **values):
    for name, value in values.items():
        group.attrs[name] = np.frombuffer(str(value).encode(), "S1")


def write_imaris(path):
    with h5py.File(path, "w") as file:
        for t, c in np.ndindex(2, 2):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel {c}")
            padded = np.pad(PIXELS[t, c], [(0, 1), (0, 3), (0, 5)], constant_values=9)
            group.create_dataset("Data", data=padded, chunks=(2, 8, 8), compression="gzip")
            set_text_attributes(group, ImageSizeZ=3, ImageSizeY=21, ImageSizeX=19)
        info = file.create_group("DataSetInfo")
        set_text_attributes(
            info.create_group("Image"),
            **{f"ExtMin{axis}": low for axis, low in enumerate((1000, -5000, 0))},
            **{f"ExtMax{axis}": high for axis, high in enumerate((2900, -2900, 900))},
            Unit="nm",
            NumericalAperture=1.2,
            Description="(description not specified)",
        )
        set_text_attributes(
            info.create_group("Channel 0"),
            Name="α-tubulin",  # noqa: RUF001
            Color="0.000 1.000 0.200",
            ColorRange="5.000 900.000",
            LSMEmissionWavelength="500-550 nm",
            LSMPinhole=40,
        )
        set_text_attributes(
            info.create_group("TimeInfo"),
            TimePoint1="2024-01-01 23:59:59.000",
            TimePoint2="2024-01-02 00:00:01.500",
        )
    return path


def test_imaris_is_cropped_and_calibrated(tmp_path):
    image = pickle.loads(pickle.dumps(io.read(write_imaris(tmp_path / "a.ims"))))
    np.testing.assert_array_equal(image.data, PIXELS, strict=True)
    assert (image.axes, image.na, image.description) == ("TCZYX", 1.2, None)
    calibration = (image.pixel_size_um, image.z_step_um, image.frame_interval_s, *image.position_um)
    assert calibration == pytest.approx((0.1, 0.3, 2.5, 1.95, -3.95))
    assert image.channel_names == ("α-tubulin", "")  # noqa: RUF001
    assert (image.wavelengths_nm, image.pinholes_au) == ((525, None), (1, None))
    assert (image.channel_colours, image.display_ranges) == (((0, 255, 51), None), ((5, 900), None))


def test_real_imaris_file(real_data_directory):
    image = io.read(real_data_directory / "failures" / "imaris.ims")
    assert image.sizes == {"C": 4, "Z": 32, "Y": 256, "X": 256}
    assert np.asarray(image.data).sum() == 44_927_208
    assert (image.pixel_size_um, image.z_step_um) == pytest.approx((0.067, 0.2), abs=1e-5)
    assert image.channel_names == ("Kinetochores", "Microtubules", "DNA", "Dynactin")


def test_any_region_equals_that_of_the_array(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["contiguous"] = PIXELS.astype(">u2")
        file.create_dataset("gzip", data=PIXELS, chunks=(1, 2, 2, 8, 5), compression="gzip")
    images = io.read_series(tmp_path / "a.h5")
    assert [image.name for image in images] == ["contiguous", "gzip"]

    @settings(max_examples=20, derandomize=True, deadline=None)
    @given(st.tuples(*map(st.slices, PIXELS.shape)))
    def check_region(key):
        for image in images:
            np.testing.assert_array_equal(image.data[key], PIXELS[key], strict=True)

    check_region()


def test_shuffled_lz4_chunks_are_decoded(tmp_path):
    plane = PIXELS[0, 0, 0]
    options = {"shuffle": True, "compression": 32004, "allow_unknown_filter": True, "fillvalue": 7}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("a", (42, 19), "u2", chunks=plane.shape, **options)
        shuffled = plane.view("u1").reshape(-1, 2).T.tobytes()
        dataset.id.write_direct_chunk((0, 0), imagecodecs.lz4h5_encode(shuffled))
    expected = np.vstack([plane, np.full_like(plane, 7)])
    np.testing.assert_array_equal(io.read(tmp_path / "a.h5").data, expected)


def test_axes_and_voxel_size_are_read_and_tables_are_reported(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/volume"] = PIXELS[0].transpose(1, 2, 3, 0)
        file["group/volume"].attrs["axistags"] = json.dumps({"axes": [{"key": k} for k in "zyxc"]})
        file["group/volume"].attrs["element_size_um"] = [0.5, 0.2, 0.1]
        file["table"] = np.zeros((100, 3))
    with pytest.warns(SkippedSeriesWarning, match="'table'"):
        (image,) = io.read_series(tmp_path / "a.h5")
    calibration = (image.z_step_um, image.pixel_size_um, image.pixel_aspect)
    assert (image.axes, calibration) == ("ZYXC", (0.5, 0.1, 2))
    np.testing.assert_array_equal(image.data[1, ..., 1], PIXELS[0, 1, 1])


def test_big_data_viewer_gives_its_finest_level_as_unsigned(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for level in range(2):
            file[f"t00000/s00/{level}/cells"] = np.full((2, 32 >> level, 32), -1, "int16")
    (image,) = io.read_series(tmp_path / "a.h5")
    assert (image.data.shape, image.data[0, 0, 0]) == ((2, 32, 32), 65535)


@pytest.mark.parametrize("suffix", [".h5", ".ims"])
@pytest.mark.parametrize("kind", ["link", "group link", "soft link", "storage", "virtual"])
def test_other_files_are_never_read(tmp_path, suffix, kind):
    other_path, path = str(write_imaris(tmp_path / "other.ims")), tmp_path / f"a{suffix}"
    name, shape = FIRST_DATASET, (4, 24, 24)
    with h5py.File(write_imaris(path) if suffix == ".ims" else path, "a") as file:
        file.pop("DataSet" if kind == "group link" else name, None)
        if kind == "link":
            file[name] = h5py.ExternalLink(other_path, name)
        elif kind == "group link":
            file["DataSet"] = h5py.ExternalLink(other_path, "DataSet")
        elif kind == "soft link":
            file["other"] = h5py.ExternalLink(other_path, "/")
            file[name] = h5py.SoftLink(f"/other/{name}")
        elif kind == "storage":
            file.create_dataset(name, shape, "u2", external=[(other_path, 0, h5py.h5f.UNLIMITED)])
        else:
            layout = h5py.VirtualLayout(shape, "u2")
            layout[...] = h5py.VirtualSource(other_path, name, shape)
            file.create_virtual_dataset(name, layout)
        assert file[name].shape == shape
    with pytest.raises(UnsupportedFileError, match=r"link|virtual or has external storage"):
        io.read(path)


@pytest.mark.parametrize("suffix", [".h5", ".ims"])
def test_truncated_file_is_refused_in_little_memory(tmp_path, suffix):
    content = write_imaris(tmp_path / "whole.ims").read_bytes()
    for fraction in (0.001, 0.1, 0.5, 0.999):
        (tmp_path / f"a{suffix}").write_bytes(content[: int(len(content) * fraction)])
        tracemalloc.start()
        with pytest.raises(DamagedFileError, match=rf"a\{suffix}"):
            io.read(tmp_path / f"a{suffix}")
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak_bytes < 2**24


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((10**6, 10**6), {"chunks": (64, 64)}, "above the limit"),
        ((30000, 30000), {"chunks": (30000, 30000), "compression": "gzip"}, "compressed block"),
        ((32, 32), {"compression": 32013, "allow_unknown_filter": True}, "32013"),
    ],
)
def test_oversized_or_undecodable_dataset_is_refused(tmp_path, shape, options, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", shape, "u2", **options)
    with pytest.raises(UnsupportedFileError, match=message):
        io.read(tmp_path / "a.h5")
