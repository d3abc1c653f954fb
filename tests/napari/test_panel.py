"""Tests of the panels in a real napari window."""

import threading

import numpy as np
import pytest

pytest.importorskip("napari")

import w2s
from w2s.core.blocks import ComputedArray
from w2s.jobs.option_spec import list_option_specs
from w2s.jobs.options import DeconvolveOptions, DenoiseOptions, RestoreOptions, SimOptions
from w2s.napari.messages import format_for_panel
from w2s.napari.plans import JobPlan, LayerOutput


@pytest.fixture(scope="module")
def noisy_stack(simulate_frames, make_filaments):
    return simulate_frames(make_filaments((3, 96, 128)))


def set_field(panel, name, value):
    panel.form.widgets[name].value = value


def click_and_wait(panel, *buttons):
    for button in buttons:
        button.click()
    panel.wait_until_idle()


def set_camera(viewer, centre, world_height):
    viewer.scene.camera.center = centre
    viewer.scene.camera.zoom = viewer.canvas.size[0] / world_height


def locate_preview(result, preview):
    """Return the rows and columns of the `result` layer that the `preview` layer covers."""
    corner = result.world_to_data(preview.data_to_world((0, 0)))[-2:]
    np.testing.assert_allclose(corner, np.round(corner), atol=1e-6)
    return tuple(
        slice(round(start), round(start) + size)
        for start, size in zip(corner, preview.data.shape, strict=True)
    )


def build_plan(compute_region, shape, axes, scale=1):
    """Return a plan whose only output is computed by `compute_region`, one plane at a time."""
    block_shape = (*[1] * (len(shape) - 2), *shape[-2:])
    image = w2s.Image(ComputedArray(compute_region, shape, block_shape, block_shape), axes)
    return JobPlan((LayerOutput("result", image, scale),), list)


@pytest.mark.parametrize(
    ("title", "options_type"),
    [
        ("Restore at 2x", RestoreOptions),
        ("Denoise", DenoiseOptions),
        ("Deconvolve", DeconvolveOptions),
        ("Reconstruct SIM", SimOptions),
    ],
)
def test_form_and_job_options_differ_only_with_a_stated_reason(open_panel, title, options_type):
    form = open_panel(title).form
    form_options = form.read_options()
    job_specs = {spec.name: spec for spec in list_option_specs(options_type)}
    specs = {spec.name: spec for spec in list_option_specs(type(form_options))} | job_specs
    assert form.widgets.keys() <= specs.keys()
    for name, spec in specs.items():
        assert getattr(form_options, name) == spec.default
        assert (name in form.widgets) != bool(spec.omitted_from.get("napari")), name
        if name not in job_specs:
            assert spec.omitted_from["python"]
            assert spec.omitted_from["cli"]


@pytest.mark.parametrize("name", ["na", "model"])
def test_typed_text_changes_the_form_only_when_editing_finishes(open_panel, name):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    form, changes = open_panel().form, []
    form.changed.connect(lambda: changes.append(str(getattr(form.read_options(), name))))
    line_edit = getattr(form.widgets[name], "line_edit", form.widgets[name]).native
    QTest.keyClicks(line_edit, "1.4")
    assert changes == []
    QTest.keyClick(line_edit, Qt.Key.Key_Return)
    assert changes == ["1.4"]
    line_edit.setText("1.2")  # As the file dialog does.
    assert changes == ["1.4", "1.2"]


def test_preview_tracks_the_view_and_equals_the_full_result(viewer, open_panel, noisy_stack):
    source = viewer.add_image(noisy_stack, name="cells", scale=(1, 2, 2), translate=(0, -30, 500))
    panel = open_panel()
    click_and_wait(panel, panel.run_button)
    result = viewer.layers["cells restored"]
    np.testing.assert_allclose(result.data, w2s.restore(noisy_stack), atol=0.01)

    set_camera(viewer, source.data_to_world((0, 30, 60)), world_height=40)
    click_and_wait(panel, panel.preview_checkbox)
    preview = viewer.layers["cells restored (preview)"]
    assert locate_preview(result, preview)[0] == slice(40, 82)
    for plane, row in ((1, 30), (0, 30), (0, 90)):
        viewer.dims.set_point(0, plane)
        set_camera(viewer, source.data_to_world((0, row, 60)), world_height=40)
        panel.wait_until_idle()
        rows, columns = locate_preview(result, preview)
        assert rows.start == 2 * (row - 10)
        np.testing.assert_allclose(preview.data, result.data[plane, rows, columns], atol=0.01)

    click_and_wait(panel, panel.form.widgets["keep_haze"].native)
    source.data = noisy_stack[::-1]
    panel.wait_until_idle()
    with pytest.warns(UserWarning, match="keep_haze"):
        expected = w2s.restore(w2s.Image(noisy_stack[::-1], "ZYX"), keep_haze=False)
    notes = expected.provenance["notes"]
    assert notes
    assert panel.message_label.text() == "\n\n".join(map(format_for_panel, notes))
    np.testing.assert_allclose(preview.data, expected.data[0, rows, columns], atol=0.01)

    viewer.dims.roll()
    panel.wait_until_idle()
    assert "YX" in panel.message_label.text()
    assert not preview.visible
    viewer.dims.order = (0, 1, 2)
    set_camera(viewer, source.data_to_world((0, 30, 60)), world_height=40)
    panel.wait_until_idle()
    assert preview.visible
    click_and_wait(panel, panel.preview_checkbox)
    assert not preview.visible
    click_and_wait(panel, panel.preview_checkbox)
    viewer.layers.remove("cells restored (preview)")
    panel.wait_until_idle()
    assert not panel.preview_checkbox.isChecked()
    assert len(viewer.layers) == 2


def test_deconvolve_run_and_preview_equal_the_function(viewer, open_panel):
    stack = np.asarray(w2s.simulate("puncta", size=48, planes=8, z_step_um=0.25).noisy.data)
    settings = {"na": 1.4, "wavelength_nm": 525, "pixel_size_um": 0.064, "z_step_um": 0.25}
    settings |= {"iterations": 3}
    expected = w2s.deconvolve(stack, **settings)
    source, panel = viewer.add_image(stack, name="cells"), open_panel("Deconvolve")
    for name, value in settings.items():
        set_field(panel, name, value)
    click_and_wait(panel, panel.run_button)
    result = viewer.layers["cells deconvolved"]
    np.testing.assert_allclose(result.data, expected, atol=0.01)

    viewer.dims.set_point(0, 5)
    set_camera(viewer, source.data_to_world((5, 20, 24)), world_height=20)
    click_and_wait(panel, panel.preview_checkbox)
    preview = viewer.layers["cells deconvolved (preview)"]
    rows, columns = locate_preview(result, preview)
    assert rows.start == 10
    np.testing.assert_allclose(preview.data, expected[5, rows, columns], atol=0.01)


def test_preview_starts_on_open_and_is_removed_with_its_source_or_panel(viewer, open_panel):
    panel = open_panel(preview=True)
    noisy_layer, _ = viewer.open_sample("w2s", "microtubules")
    panel.wait_until_idle()
    assert viewer.layers[-1].name == "microtubules restored (preview)"
    assert viewer.layers.selection.active.name == "real SIM"
    viewer.layers.remove(noisy_layer)
    panel.wait_until_idle()
    assert [layer.name for layer in viewer.layers] == ["real SIM"]
    click_and_wait(panel, panel.preview_checkbox)
    assert len(viewer.layers) == 2
    panel.parent().close()
    assert len(viewer.layers) == 1


def test_rendered_result_is_aligned_with_its_input(viewer, open_panel):
    mask = np.random.default_rng(0).integers(0, 2, (64, 64))
    upsampled = mask.repeat(2, 0).repeat(2, 1).astype(np.float32)
    plan = build_plan(upsampled.__getitem__, upsampled.shape, "YX", scale=2)
    source = viewer.add_image(mask, scale=(0.1, 0.1), translate=(-70, 40), units=("um", "um"))
    # A layer in nm changes the world unit to nm.
    viewer.add_image(np.zeros((2, 2)), translate=(-7e4, 4e4), units=("nm", "nm"), visible=False)
    panel = open_panel(create_plan=lambda image, options: plan)
    set_camera(viewer, 1000 * np.array(source.data_to_world((22.1, 40.2))), world_height=2000)
    expected = viewer.screenshot(flash=False)[..., 0] > 128
    assert 0.3 < expected.mean() < 0.7
    source.visible = False
    for button in (panel.preview_checkbox, panel.run_button):
        click_and_wait(panel, button)
        assert len(viewer.layers) == 3
        rendered = viewer.screenshot(flash=False)[..., 0] > 128
        assert np.mean(rendered != expected) < 0.02  # A shift of half a result pixel gives 0.2.


def test_each_channel_gets_a_result_and_trust_maps(viewer, open_panel, noisy_stack, tmp_path):
    image = w2s.Image(noisy_stack[:2], "CYX", 0.07, channel_names=("actin", "DNA"))
    viewer.open(w2s.write(tmp_path / "a.ome.tif", image).paths[0], plugin="w2s")
    panel = open_panel("Denoise")
    set_field(panel, "uncertainty", True)
    set_field(panel, "disagreement", True)
    click_and_wait(panel, panel.preview_checkbox)
    previews = [layer.data for layer in viewer.layers[2:]]
    click_and_wait(panel, panel.run_button)

    result, uncertainty = w2s.denoise(image, uncertainty=True)
    outputs = {"denoised": result, "uncertainty": uncertainty}
    outputs["disagreement"] = w2s.disagreement(image, result)
    expected = {
        f"a {name} {role}": output.data[channel]
        for role, output in outputs.items()
        for channel, name in enumerate(image.channel_names)
    }
    assert [layer.name for layer in viewer.layers[2:]] == list(expected)
    for layer, preview in zip(viewer.layers[2:], previews, strict=True):
        np.testing.assert_allclose(layer.data, expected[layer.name], atol=0.01)
        np.testing.assert_allclose(preview, expected[layer.name], atol=0.01)
    assert viewer.layers["a DNA denoised"].colormap == viewer.layers["a DNA"].colormap
    assert panel.message_label.text().startswith(w2s.check(image, result).verdict[:20])


def test_classical_run_can_start_during_its_preview(viewer, open_panel, qt_app, noisy_stack):
    viewer.add_image(noisy_stack, name="a")
    panel = open_panel("Denoise", preview=True)
    set_field(panel, "method", "bm3d")
    qt_app.processEvents()
    click_and_wait(panel, panel.run_button)
    assert [layer.name for layer in viewer.layers] == ["a", "a denoised"]
    expected = w2s.denoise(noisy_stack, method="bm3d")
    np.testing.assert_allclose(viewer.layers[1].data, expected, atol=0.01)


def test_run_is_off_the_ui_thread_and_can_be_cancelled(viewer, open_panel, wait_until, tmp_path):
    from w2s.napari.worker import CANCELLED_MESSAGE

    planes, threads, resume = np.zeros((1000, 8, 8), np.float32), [], threading.Event()

    def block_after_twelfth_plane(region):
        threads.append(threading.current_thread())
        if region[0].start >= 12:
            resume.wait(120)
        return planes[region]

    plan = build_plan(block_after_twelfth_plane, planes.shape, "ZYX")
    viewer.add_image(planes)
    panel = open_panel(create_plan=lambda image, options: plan)
    panel.run_job(tmp_path / "out.ome.tif")
    wait_until(lambda: panel.progress_bar.value() > 0)
    assert panel.progress_bar.isVisible()
    assert not panel.run_button.isEnabled()
    panel.cancel_button.click()
    resume.set()
    panel.wait_until_idle()
    assert panel.message_label.text() == CANCELLED_MESSAGE
    assert len(threads) < len(planes) / 2
    assert threading.main_thread() not in threads
    assert (len(viewer.layers), list(tmp_path.iterdir())) == (1, [])
    assert panel.run_button.isEnabled()


def test_sim_previews_and_reconstructs_a_volume(viewer, open_panel, simulate_raw_sim, tmp_path):
    raw = simulate_raw_sim(planes=3).noisy
    (path,) = w2s.write(tmp_path / "raw.ome.tif", raw).paths
    viewer.open(path, plugin="w2s")
    expected = w2s.reconstruct_sim(w2s.read(path))
    panel = open_panel("Reconstruct SIM")
    click_and_wait(panel, panel.preview_checkbox)
    np.testing.assert_allclose(viewer.layers[1].data, expected.image.data[1], atol=0.01)
    click_and_wait(panel, panel.run_button)
    result = viewer.layers["raw SIM"]
    np.testing.assert_allclose(result.data, expected.image.data, atol=0.01)
    np.testing.assert_allclose(result.scale, [raw.z_step_um, *[raw.pixel_size_um / 2] * 2])
    assert round(result.world_to_data(viewer.dims.point)[0]) in range(3)
    assert format_for_panel(str(expected.quality)) in panel.message_label.text()


def test_messages_name_field_labels(viewer, open_panel, noisy_stack, tmp_path):
    from qtpy.QtCore import Qt

    from w2s.napari.panel import NO_IMAGE_MESSAGE

    panel = open_panel()
    click_and_wait(panel, panel.run_button)
    assert panel.message_label.text() == NO_IMAGE_MESSAGE
    viewer.add_image(noisy_stack, scale=(1, 6.5, 6.5), units=("pixel", "um", "um"))
    for name, text, expected in (
        ("na", "1,4", "“NA”"),
        ("gain", "-1", "“Gain”"),
        ("axes", "YX", "“Axes”"),
        ("model", "<b>none", "<b>none"),
    ):
        set_field(panel, name, text)
        click_and_wait(panel, panel.run_button)
        assert expected in panel.message_label.text()
        set_field(panel, name, None if name == "model" else "")
    assert panel.message_label.textFormat() == Qt.TextFormat.PlainText
    click_and_wait(panel, panel.preview_checkbox)
    assert "“Pixel size”" in panel.message_label.text()
    (path := tmp_path / "existing.tif").write_text("original")
    panel.run_job(path)
    assert str(path) in panel.message_label.text()
    assert "overwrite" not in panel.message_label.text()
    assert path.read_text() == "original"

    sim_panel = open_panel("Reconstruct SIM")
    click_and_wait(sim_panel, sim_panel.preview_checkbox)
    assert "“Angles”" in sim_panel.message_label.text()
    assert "“Phases”" in sim_panel.message_label.text()


def test_form_values_are_passed_to_the_job(viewer, open_panel, noisy_stack, tmp_path):
    viewer.add_image(noisy_stack[0], name="a")
    dark_frames = np.random.default_rng(0).normal(100, 2, noisy_stack.shape)
    np.save(tmp_path / "dark.npy", dark_frames)
    panel = open_panel()
    numbers = {"gain": 2, "offset": 100, "pixel_size_um": 0.065, "na": 1.4, "wavelength_nm": 525}
    for name, value in {**numbers, "dark": tmp_path / "dark.npy", "force_detail": True}.items():
        set_field(panel, name, value)
    click_and_wait(panel, panel.run_button)
    image = w2s.Image(noisy_stack[0], "YX")
    expected = w2s.restore(image, **numbers, dark=dark_frames, force_detail=True)
    layer = viewer.layers["a restored"]
    np.testing.assert_allclose(layer.data, expected.data, atol=0.01)
    assert layer.metadata["w2s"]["image_fields"]["provenance"] == expected.provenance
