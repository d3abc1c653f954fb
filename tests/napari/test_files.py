from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

pytest.importorskip("napari")

from napari.components import ViewerModel
from napari.layers import Layer
from npe2 import PluginManifest

import w2s
from w2s import io
from w2s.io.formats import READERS
from w2s.napari.files import convert_to_layers, find_reader, read_layers
from w2s.napari.sources import LayerSource, find_sibling_layers

CELLS = w2s.Image(
    np.random.default_rng(0).integers(100, 999, (2, 3, 2, 20, 30), np.uint16),
    "TZCYX",
    pixel_size_um=0.1,
    z_step_um=0.3,
    frame_interval_s=5.0,
    channel_names=("DAPI", "GFP"),
    wavelengths_nm=(450.0, 525.0),
    na=1.4,
    position_um=(1000.0, -2000.0),
)
METADATA_FIELDS = (
    "pixel_size_um",
    "z_step_um",
    "frame_interval_s",
    "channel_names",
    "wavelengths_nm",
    "na",
    "position_um",
)


class RecordingArray:
    """An array of zeros that records the indices that are read along its first axis."""

    shape, dtype = (500, 8, 8), np.dtype(np.uint16)

    def __init__(self):
        self.read_indices = set()

    def __getitem__(self, key):
        self.read_indices.update(np.ravel(range(self.shape[0])[key[0]]).tolist())
        return np.zeros(self.shape, self.dtype)[key]


def open_layers(*paths, **options):
    viewer = ViewerModel()
    viewer.open(list(map(str, paths)), plugin="w2s", **options)
    return viewer.layers


def add_image_layer(image):
    ((pixels, state, _),) = convert_to_layers(image, "image")
    return ViewerModel().add_image(pixels, **state)


def convert_to_image(*layers):
    return LayerSource.from_layers([layer.as_layer_data_tuple() for layer in layers]).image


def get_world_corners(layer):
    """Return the world (y, x) of the top left and bottom right corners of `layer`."""
    corners = [-0.5] * layer.ndim, np.array(layer.data.shape[: layer.ndim]) - 0.5
    return np.array([layer.data_to_world(corner)[-2:] for corner in corners])


@pytest.fixture
def cells_path(tmp_path):
    return w2s.write(tmp_path / "cells.ome.tif", CELLS).paths[0]


def test_manifest_lists_every_readable_suffix():
    manifest = PluginManifest.from_file(files("w2s.napari") / "napari.yaml")
    (reader,) = manifest.contributions.readers
    assert sorted(reader.filename_patterns) == sorted(f"*{suffix}" for suffix in READERS)
    assert find_reader("CELLS.ND2")
    assert not find_reader("a directory")


def test_channels_open_as_calibrated_layers_centred_on_stage_position(cells_path):
    layers = open_layers(cells_path)
    assert [(layer.name, layer.colormap.name) for layer in layers] == [
        ("cells DAPI", "cyan"),
        ("cells GFP", "green"),
    ]
    for channel, layer in enumerate(layers):
        np.testing.assert_array_equal(layer.data, CELLS.data[:, :, channel])
        np.testing.assert_allclose(layer.scale, [5, 0.3, 0.1, 0.1])
        assert list(map(str, layer.units)) == ["second"] + ["micrometer"] * 3
        assert layer.axis_labels == tuple("TZYX")
        expected_corners = [[-2001, 998.5], [-1999, 1001.5]]
        np.testing.assert_allclose(get_world_corners(layer), expected_corners, atol=1e-9)


def test_recorded_colours_and_display_ranges_are_used():
    image = w2s.Image(
        np.arange(60, dtype="uint16").reshape(3, 4, 5),
        "CYX",
        channel_colours=((255, 0, 0), (0, 161, 255), None),
        display_ranges=((3, 9), (0, 65535), None),
    )
    layers = [Layer.create(*layer) for layer in convert_to_layers(image, "a")]
    brightest = [layer.colormap.map([1.0])[0, :3] * 255 for layer in layers[:2]]
    np.testing.assert_allclose(brightest, image.channel_colours[:2], atol=0.01)
    assert [layer.contrast_limits for layer in layers] == [[3, 9], [20, 39], [40, 59]]


def test_opening_reads_only_displayed_planes(cells_path):
    assert not isinstance(open_layers(cells_path)[0].data, np.ndarray)
    pixels = RecordingArray()
    assert add_image_layer(w2s.Image(pixels, "TYX")).data.shape == pixels.shape
    assert {249} <= pixels.read_indices <= {0, 249}


@pytest.mark.parametrize(
    ("sample_count", "alpha_samples", "is_rgb"),
    [(3, (), True), (4, (3,), True), (4, (), False), (4, (0,), False), (2, (1,), False)],
)
def test_samples_are_colour_only_for_rgb_or_declared_rgba(sample_count, alpha_samples, is_rgb):
    pixels = np.random.default_rng(0).integers(0, 255, (6, 5, sample_count), np.uint8)
    layer = add_image_layer(w2s.Image(pixels, "YXS", alpha_samples=alpha_samples))
    assert layer.rgb == is_rgb
    image = convert_to_image(layer)
    assert (image.axes, image.alpha_samples) == ("YXS" if is_rgb else "SYX", alpha_samples)
    np.testing.assert_array_equal(np.moveaxis(image.data, image.axes.index("S"), -1), pixels)


@pytest.mark.parametrize(
    "calibration",
    [{}, {"pixel_size_um": 0.1}, {"pixel_size_um": 0.1, "position_um": (50.0, 7.0)}],
)
def test_input_and_result_files_are_aligned(tmp_path, simulate_raw_sim, calibration):
    raw = simulate_raw_sim().noisy
    raw = w2s.Image(raw.data, raw.axes, **calibration)
    plane = replace(raw, data=raw.data.mean(axis=0), axes="YX")
    restored = w2s.restore(plane)
    images = plane, restored, w2s.denoise(restored), w2s.reconstruct_sim(raw).image
    paths = [w2s.write(tmp_path / f"{i}.ome.tif", image).paths[0] for i, image in enumerate(images)]
    input_layer, *result_layers = open_layers(*paths)
    assert [layer.data.shape for layer in result_layers] == [(192, 192)] * 3
    expected_corners = get_world_corners(input_layer)
    for layer in result_layers:
        np.testing.assert_allclose(get_world_corners(layer), expected_corners, atol=1e-9)


def test_files_of_equal_shape_open_as_a_stack(tmp_path):
    paths = [tmp_path / f"{index}.npy" for index in range(3)]
    for index, path in enumerate(paths):
        np.save(path, np.full((4, 5 + index // 2), index))
    np.testing.assert_array_equal(open_layers(*paths[:2], stack=True)[0].data[:, 0, 0], [0, 1])
    with pytest.raises(w2s.InputError, match=r"2\.npy"):
        read_layers(list(map(str, paths)))


def test_corrupt_file_error_names_the_path(tmp_path):
    (tmp_path / "truncated.nd2").write_bytes(b"half")
    with pytest.raises(w2s.InputError, match=r"truncated\.nd2"):
        open_layers(tmp_path / "truncated.nd2")


def test_real_formats_round_trip_through_layers(real_data_directory):
    paths = list(filter(io.is_image_path, sorted((real_data_directory / "formats").iterdir())))
    assert len(paths) >= 15
    for path in paths:
        layers = list(open_layers(path))
        for index, expected in enumerate(io.read_series(path)):
            channel_layers = find_sibling_layers(layers[0], layers)
            assert {layer.visible for layer in channel_layers} == {index == 0}
            image = convert_to_image(*channel_layers)
            order = [expected.axes.index(axis) for axis in image.axes]
            np.testing.assert_array_equal(image.data, np.asarray(expected.data).transpose(order))
            for name in (*METADATA_FIELDS, "transmitted", "alpha_samples"):
                assert getattr(image, name) == getattr(expected, name), (path, name)
            layers = layers[len(channel_layers) :]
        assert not layers
    otf_layer = open_layers(real_data_directory / "sim-raw/cudasirecon-omx3d/otf.dv")[0]
    assert otf_layer.data.dtype == np.float32


def test_sample_includes_an_aligned_hidden_sim_image():
    noisy, sim = ViewerModel().open_sample("w2s", "microtubules")
    assert (noisy.visible, sim.visible) == (True, False)
    assert "BioSR" in noisy.metadata["credit"]
    np.testing.assert_allclose(get_world_corners(sim), get_world_corners(noisy), atol=1e-9)


@pytest.mark.parametrize("name", ["out.ome.tif", "out.tif", "out.ome.zarr"])
def test_saved_layers_keep_pixels_and_metadata(cells_path, name):
    assert open_layers(cells_path).save(str(cells_path.with_name(name)), plugin="w2s")
    saved = w2s.read(cells_path.with_name(name))
    order = [saved.axes.index(axis) for axis in CELLS.axes]
    np.testing.assert_array_equal(np.asarray(saved.data).transpose(order), CELLS.data)
    for field_name in METADATA_FIELDS:
        assert getattr(saved, field_name) == pytest.approx(getattr(CELLS, field_name))


def test_edited_scale_is_saved(cells_path):
    layers = open_layers(cells_path)
    del layers[0]
    layers[0].units, layers[0].scale = ("s", "um", "nm", "nm"), (5, 0.3, 130, 65)
    saved = w2s.read(layers.save(str(cells_path.with_name("gfp.ome.tif")), plugin="w2s")[0])
    assert (saved.pixel_size_um, saved.pixel_aspect) == pytest.approx((0.065, 2))
    assert (saved.axes, saved.channel_names) == ("TZYX", ("GFP",))


def test_builtin_writer_remains_the_default(tmp_path):
    layer = ViewerModel().add_image(CELLS.data[0, 0, 0])
    layer.save(str(tmp_path / "a.tif"))
    assert layer.save(str(tmp_path / "a.tif"))  # The w2s writer would refuse to overwrite it.


def test_labels_are_saved_as_a_channel(tmp_path):
    viewer, plane = ViewerModel(), CELLS.data[0, 0, 0]
    viewer.add_image(plane, name="cells")
    viewer.add_labels(plane // 500, name="mask")
    saved = w2s.read(viewer.layers.save(str(tmp_path / "b.ome.tif"), plugin="w2s")[0])
    np.testing.assert_array_equal(saved.data, [plane, plane // 500])
    assert saved.channel_names == ("cells", "mask")


def test_saving_does_not_overwrite(cells_path):
    original_bytes = cells_path.read_bytes()
    with pytest.raises(w2s.OutputError, match=r"cells\.ome\.tif") as raised:
        open_layers(cells_path).save(str(cells_path), plugin="w2s")
    assert "overwrite" not in str(raised.value).replace(str(cells_path), "")
    assert cells_path.read_bytes() == original_bytes


def test_saving_refuses_layers_of_different_shapes(cells_path):
    layers = open_layers(cells_path)
    layers[1].data = np.zeros((2, 3, 40, 60))
    with pytest.raises(w2s.OutputError, match="cells GFP"):
        layers.save(str(cells_path.with_name("both.ome.tif")), plugin="w2s")
