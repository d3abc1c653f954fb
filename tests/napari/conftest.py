import atexit
import gc
import shutil
import subprocess
import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import pytest

import w2s

TIMEOUT_S = 120


@pytest.fixture(scope="session")
def qt_app():
    """The Qt application, on a private Xvfb display."""
    if not shutil.which("Xvfb") or not find_spec("PySide6"):
        pytest.skip("a napari window requires Xvfb and PySide6")
    # torch's optimisers import Triton, whose LLVM crashes if Mesa has loaded the system's first.
    if find_spec("triton"):
        import_module("triton")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"]
    server = subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True)
    atexit.register(server.terminate)  # Qt aborts the process if its display closes any earlier.
    with server.stdout, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        patch.setenv("QT_QPA_PLATFORM", "xcb")
        from napari.qt import get_qapp

        return get_qapp()


@pytest.fixture(scope="session", autouse=True)
def _configure_napari(tmp_path_factory):
    """Discover the installed plugins, and isolate the tests from the developer's preferences."""
    settings = pytest.importorskip("napari.settings")
    settings.get_settings(tmp_path_factory.mktemp("napari") / "settings.yaml")
    pytest.importorskip("npe2").PluginManager.instance().discover()


@pytest.fixture(scope="session")
def simulate_raw_sim():
    """A function that simulates raw SIM frames of 96 x 96 pixels."""
    return partial(w2s.simulate, "networks", illumination=w2s.Illumination(), size=96, photons=5000)


@pytest.fixture(scope="module")
def shared_viewer(qt_app):
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1000, 560)
    yield viewer
    viewer.close()
    gc.collect()  # Qt objects must not be freed later, on another test's threads.


@pytest.fixture
def viewer(shared_viewer):
    """A real napari window with no layers."""
    yield shared_viewer
    shared_viewer.layers.clear()


@pytest.fixture
def wait_until(qt_app):
    """A function that processes Qt events until `condition()` is true."""

    def process_events_until(condition):
        deadline = time.monotonic() + TIMEOUT_S
        while qt_app.processEvents() or not condition():
            assert time.monotonic() < deadline
            time.sleep(0.002)
        qt_app.processEvents()

    return process_events_until


@pytest.fixture
def open_panel(viewer, wait_until):
    """A function that docks a panel, and gives it a `wait_until_idle()` method.

    It opens the manifest's widget named `title`, or a Restore panel that runs `create_plan`.
    """
    from w2s.napari.options import RestorePanelOptions
    from w2s.napari.panel import JobPanel

    docks = []

    def dock_panel(title="Restore at 2x", *, preview=False, create_plan=None):
        if create_plan:
            panel = JobPanel(viewer, RestorePanelOptions, create_plan)
            dock = viewer.window.add_dock_widget(panel)
        else:
            dock, panel = viewer.window.add_plugin_dock_widget("w2s", title)
        docks.append(dock)
        panel.wait_until_idle = partial(
            wait_until, lambda: not (panel.worker.is_busy or panel.preview.is_busy)
        )
        assert panel.preview_checkbox.isChecked()
        panel.preview_checkbox.setChecked(preview)
        panel.wait_until_idle()
        viewer.reset_view()
        return panel

    yield dock_panel
    for dock in docks:
        viewer.window.remove_dock_widget(dock)
