"""Measures the latency of a 512x512 preview in a napari window, relative to a warm library call.

Run: python benchmarks/napari_preview.py (without a display: xvfb-run python ...)

Latency is the time from the user's action until the frame with the preview is displayed.
"""

import time
from statistics import median

import napari
import numpy as np
from benchmark_utils import simulate_noisy_planes
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QOpenGLWidget

import w2s

REPEAT_COUNT = 12


def wait_for_signal(signal):
    loop = QEventLoop()
    signal.connect(loop.quit)
    loop.exec()
    signal.disconnect(loop.quit)


def wait_until_idle():
    timer = QTimer(singleShot=True)
    timer.start(100)
    wait_for_signal(timer.timeout)


def measure_latency(action, *signals) -> float:
    wait_until_idle()
    start = time.perf_counter()
    action()
    for signal in signals:
        wait_for_signal(signal)
    return time.perf_counter() - start


def print_widget_latencies(viewer, title, call) -> None:
    dock, panel = viewer.window.add_plugin_dock_widget("w2s", title)
    wait_for_signal(panel.preview.shown)
    viewer.reset_view()
    frame_signal = panel.window().findChild(QOpenGLWidget).frameSwapped
    preview_signals = panel.preview.shown, frame_signal
    planes = viewer.layers[0].data

    def show_next_plane():
        viewer.dims.set_point(0, 1 - viewer.dims.point[0])

    latencies = {}

    def record_latency(name, action, *signals):
        latencies.setdefault(name, []).append(measure_latency(action, *signals))

    for _ in range(REPEAT_COUNT + 1):
        record_latency("preview: next plane", show_next_plane, *preview_signals)
        record_latency("preview: new settings", panel.form.changed.emit, *preview_signals)
        assert viewer.layers[1].data.shape == call(planes[0]).shape
        panel.preview_checkbox.click()
        record_latency("the warm library call", lambda: call(planes[0]))
        record_latency("preview: switched on", panel.preview_checkbox.click, *preview_signals)
        del viewer.layers[1]
        record_latency("napari alone: next plane", show_next_plane, frame_signal)
        record_latency("preview: in a new layer", panel.preview_checkbox.click, *preview_signals)
    viewer.window.remove_dock_widget(dock)

    print(title)
    medians = {name: median(samples[1:]) for name, samples in latencies.items()}
    for name, latency in sorted(medians.items()):
        ratio = latency / medians["the warm library call"]
        print(f"  {name:26}{1000 * latency:6.0f} ms {ratio:5.2f}x")


def main() -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1280, 720)
    viewer.add_image(np.stack(list(simulate_noisy_planes(2, 512))))
    print_widget_latencies(viewer, "Restore at 2x", w2s.restore)
    print_widget_latencies(viewer, "Denoise", w2s.denoise)
    viewer.close()


if __name__ == "__main__":
    main()
