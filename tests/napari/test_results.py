import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("napari")

from napari.layers import Image as Layer

import w2s
from w2s.core.messages import find_parameters
from w2s.jobs.options import SimOptions
from w2s.napari.files import read_layers
from w2s.napari.options import DenoisePanelOptions, RestorePanelOptions
from w2s.napari.plans import plan_denoise, plan_restore, plan_sim
from w2s.napari.results import PlaneRegion, compute_all, compute_region
from w2s.napari.sources import LayerSource

SCALES, TRANSLATIONS = st.floats(0.01, 10), st.floats(-1e4, 1e4)


def create_source(*layers, axes=None):
    return LayerSource.from_layers([layer.as_layer_data_tuple() for layer in layers], axes)


def compute_result_layers(source, plan, path=None):
    layer_data, notes = compute_all(source, plan, lambda *_: None, path)
    return [Layer(pixels, **state) for pixels, state, _ in layer_data], notes


def restore_source(source, path=None, **options):
    plan = plan_restore(source.image, RestorePanelOptions(**options))
    return compute_result_layers(source, plan, path)


@pytest.fixture(scope="module")
def noisy_stack(simulate_frames, make_filaments):
    return simulate_frames(make_filaments((2, 3, 48, 40)))


@pytest.fixture(scope="module")
def raw_sim_series(simulate_raw_sim):
    return simulate_raw_sim(repeats=2).noisy


@given(
    st.tuples(SCALES, SCALES),
    st.tuples(TRANSLATIONS, TRANSLATIONS),
    st.floats(0, 360),
    st.floats(-1, 1),
)
def test_input_pixel_covers_its_two_by_two_result_block(scale, translate, rotate, shear):
    transform = {"scale": scale, "translate": translate, "rotate": rotate, "shear": [shear]}
    layer = Layer(np.zeros((8, 6)), affine=[[-1, 0, 3], [0.5, 2, 4], [0, 0, 1]], **transform)
    geometry = create_source(layer).geometry.derive_for_result({"Y": 16, "X": 12}, 2)
    result = Layer(np.zeros((16, 12)), **geometry.layer_state)
    crop_geometry = geometry.derive_for_crop(slice(4, 10), slice(2, 6))
    crop = Layer(np.zeros((6, 4)), **crop_geometry.layer_state)
    for y, x in ((2, 1), (4, 2), (3, 1)):
        centre = layer.data_to_world((y, x))
        assert result.world_to_data(centre) == pytest.approx((2 * y + 0.5, 2 * x + 0.5), abs=1e-6)
        assert crop.world_to_data(centre) == pytest.approx((2 * y - 3.5, 2 * x - 1.5), abs=1e-6)


@pytest.mark.parametrize(
    ("labels", "axes", "expected"),
    [
        (None, None, "TZYX"),
        (("time", "c", "y", "x"), None, "TCYX"),
        (("z", "z", "row", "column"), None, "ZTYX"),
        (None, "czyx", "CZYX"),
    ],
)
def test_axes_come_from_axis_labels_or_the_option(noisy_stack, labels, axes, expected):
    assert create_source(Layer(noisy_stack, axis_labels=labels), axes=axes).image.axes == expected


def test_axes_must_end_in_yx(noisy_stack):
    with pytest.raises(w2s.SettingError) as raised:
        create_source(Layer(noisy_stack), axes="TYXZ")
    assert raised.value.parameters == ("axes",)


def test_unrelated_layers_become_channels_with_the_layer_names(noisy_stack):
    first = Layer(noisy_stack[0], name="red")
    image = create_source(first, Layer(noisy_stack[1], name="green")).image
    assert (image.axes, image.channel_names) == ("CZYX", ("red", "green"))
    with pytest.raises(w2s.SettingError, match="'shifted'"):
        create_source(first, Layer(noisy_stack[1], name="shifted", translate=(0, 0, 0.5)))


def test_scale_is_a_pixel_size_only_with_a_unit(noisy_stack):
    assert create_source(Layer(noisy_stack[0, 0], scale=(65, 65))).image.pixel_size_um is None
    layer_in_nm = Layer(noisy_stack[0, 0], scale=(65, 65), units=("nm", "nm"))
    assert create_source(layer_in_nm).image.pixel_size_um == pytest.approx(0.065)


@pytest.mark.parametrize(
    "kind", ["channel slider", "sample slider", "rgb", "pyramid", "dask", "single plane"]
)
def test_result_and_preview_equal_the_library_result(noisy_stack, kind):
    import dask.array

    rgb, volume = noisy_stack[0].transpose(1, 2, 0), noisy_stack[0]
    layer, pixels, axes = {
        "channel slider": (Layer(noisy_stack, axis_labels=tuple("CZYX")), noisy_stack, "CZYX"),
        "sample slider": (Layer(volume, axis_labels=tuple("SYX")), volume, "SYX"),
        "rgb": (Layer(rgb, rgb=True), rgb, "YXS"),
        "pyramid": (Layer([volume, volume[:, ::2, ::2]]), volume, "ZYX"),
        "dask": (Layer(dask.array.from_array(volume, 16)), volume, "ZYX"),
        "single plane": (Layer(noisy_stack[:, :1]), noisy_stack[:, :1], "TZYX"),
    }[kind]
    source = create_source(layer)
    plan = plan_restore(source.image, RestorePanelOptions())
    (result,), _ = compute_result_layers(source, plan)
    assert result.rgb == layer.rgb
    np.testing.assert_allclose(result.data, w2s.restore(pixels, axes=axes), atol=0.01)

    index = {letter: axis.size - 1 for letter, axis in source.geometry.axes.items()}
    ((crop, _, _),) = compute_region(source, plan, PlaneRegion(index, slice(7, 30), slice(3, 21)))
    plane = result.data[(-1,) * (layer.ndim - 2)]
    np.testing.assert_allclose(crop, plane[14:60, 6:42], atol=0.01)


def test_alpha_of_an_rgba_layer_is_not_processed(noisy_stack):
    rgba = np.stack([*noisy_stack[0], noisy_stack[1, 0]], axis=-1)
    source = create_source(Layer(rgba, rgb=True))
    assert source.image.alpha_samples == (3,)
    (result,), _ = compute_result_layers(source, plan_denoise(source.image, DenoisePanelOptions()))
    assert result.rgb
    np.testing.assert_array_equal(result.data[..., 3], rgba[..., 3])
    assert not np.array_equal(result.data[..., 0], rgba[..., 0])


def test_transmitted_light_is_copied_with_a_note(noisy_stack, tmp_path):
    image = w2s.Image(
        noisy_stack[0, :2], "CYX", channel_names=("DIC", "GFP"), transmitted=(True, False)
    )
    (path,) = w2s.write(tmp_path / "a.ome.tif", image).paths
    source = create_source(*(Layer(pixels, **state) for pixels, state, _ in read_layers(str(path))))
    plan = plan_denoise(source.image, DenoisePanelOptions())
    (dic_layer, _), notes = compute_result_layers(source, plan)
    np.testing.assert_array_equal(dic_layer.data, noisy_stack[0, 0])
    assert "DIC" in notes[0]
    assert "channels" in find_parameters(notes[0])


def test_pixel_size_option_is_saved_but_does_not_move_the_result(noisy_stack):
    (result,), _ = restore_source(create_source(Layer(noisy_stack[0, 0])), pixel_size_um=0.08)
    assert (*result.scale, *result.translate) == (0.5, 0.5, -0.25, -0.25)
    saved = create_source(result).image
    assert (saved.pixel_size_um, saved.provenance["job"]) == (0.04, "restore")


@pytest.mark.parametrize(
    ("axes", "name", "file_count"), [("TZYX", "a.tif", 3), ("RZYX", "a.zarr", 6)]
)
def test_run_to_file_equals_run_in_memory(noisy_stack, tmp_path, axes, name, file_count):
    source = create_source(Layer(noisy_stack), axes=axes)
    options = {"uncertainty": True, "disagreement": True}
    file_layers, notes = restore_source(source, tmp_path / name, **options)
    memory_layers, _ = restore_source(source, **options)
    paths = list(tmp_path.iterdir())
    assert (len(paths), len(file_layers)) == (file_count, 3)
    assert all(str(path) in " ".join(notes) for path in paths)
    for file_layer, memory_layer in zip(file_layers, memory_layers, strict=True):
        assert not isinstance(file_layer.data, np.ndarray)
        np.testing.assert_allclose(file_layer.data, memory_layer.data, atol=0.01)


def test_result_larger_than_memory_is_refused_before_computing(noisy_stack):
    huge_stack = np.broadcast_to(noisy_stack[0, 0], (10**8, 48, 40))
    with pytest.raises(w2s.OutputError, match=r"3,072\.0 GB"):
        restore_source(create_source(Layer(huge_stack)))


def test_sim_time_series_stays_on_the_time_slider(raw_sim_series):
    layer = Layer(raw_sim_series.data, scale=(5, 1, 0.064, 0.064))
    source = create_source(layer)
    plan = plan_sim(source.image, SimOptions(widefield=True))
    (result, widefield), notes = compute_result_layers(source, plan)
    expected = w2s.reconstruct_sim(raw_sim_series.data)
    np.testing.assert_allclose(result.data[:, 0], expected.image, atol=0.01)
    np.testing.assert_allclose(widefield.data[:, 0], expected.widefield)
    for frame in (0, raw_sim_series.sizes["Z"] - 1):
        position = result.world_to_data(layer.data_to_world((1, frame, 10, 20)))
        assert (*np.round(position[:2]), *position[2:]) == pytest.approx((1, 0, 20.5, 40.5))
    assert str(expected.quality) in notes[0]
    assert create_source(result).image.axes == "TYX"


@pytest.mark.parametrize("frame_order", [None, "mosaic"])
def test_sim_frames_may_be_separate_layers_or_a_mosaic(raw_sim_series, frame_order):
    frames = raw_sim_series.data[0]
    mosaic = frames.reshape(3, -1, 96, 96).swapaxes(1, 2).reshape(3 * 96, -1)
    source = create_source(*map(Layer, [mosaic] if frame_order else frames))
    plan = plan_sim(source.image, SimOptions(frame_order=frame_order))
    (result,), _ = compute_result_layers(source, plan)
    np.testing.assert_allclose(result.data, w2s.reconstruct_sim(frames).image, atol=0.01)
    assert list(result.scale) == [0.5, 0.5]
    ((crop, _, _),) = compute_region(source, plan, PlaneRegion({}, slice(0, 96), slice(0, 96)))
    np.testing.assert_array_equal(crop, result.data)
