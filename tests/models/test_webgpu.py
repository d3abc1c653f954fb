"""Runs the real WebGPU plugin on SwiftShader, the software adapter that comes with Chromium.

The plugin reads its environment once per process, so this file runs itself in a subprocess. One
process serves all tests, since compiling the shaders takes most of the time.
"""

import ctypes
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import w2s

CHROMIUM_DIRECTORY = Path("/usr/lib/chromium")
DRIVER_PATH = CHROMIUM_DIRECTORY / "vk_swiftshader_icd.json"
CASES = {
    "w2s-restore": (w2s.restore, {"uncertainty": True}),
    "w2s-restore without haze": (w2s.restore, {"uncertainty": True, "keep_haze": False}),
    "w2s-denoise": (w2s.denoise, {"uncertainty": True}),
    "w2s-paper": (w2s.restore, {"model": "w2s-paper"}),
}


def measure_errors(function, options):
    """Return the largest difference from the CPU's outputs over the range: whole, and tiled."""
    rng = np.random.default_rng(0)
    photons = 20 + 300 * np.sin(np.hypot(*np.indices((16, 288))) / 3) ** 8
    image = w2s.Image(100 + 2 * rng.poisson(photons), "YX")

    def compute_outputs(device, tile):
        outputs = function(image, device=device, tile=tile, **options)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        assert outputs[0].provenance["device"] == device
        return np.array([output.data for output in outputs])

    expected = compute_outputs("cpu", None)
    return [
        float(np.abs(compute_outputs("gpu", tile) - expected).max() / np.ptp(expected[0]))
        for tile in (None, 144)
    ]


def get_oversized_buffer_error():
    """Return the type of the error for a tensor of 4 GiB, which exceeds the adapter's limit."""
    from onnx import TensorProto, helper, numpy_helper

    from w2s.models.card import ModelCard
    from w2s.models.devices import open_gpu_session
    from w2s.models.session import OnnxSession

    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy"]
    nodes = [
        helper.make_node("Expand", ["x", "shape"], ["large"]),
        helper.make_node("Slice", ["large", "starts", "ends"], ["y"]),
    ]
    constants = {"shape": [2**15, 2**15 + 4], "starts": [0, 0], "ends": [1, 4]}
    initializers = [numpy_helper.from_array(np.array(v), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "large", ports[:1], ports[1:], initializers)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    session = open_gpu_session(model.SerializeToString(), "gpu")
    try:
        OnnxSession(session, ModelCard("large", 1, 0, 1), "", "gpu").run(
            ["y"], {"x": np.ones((1, 1), np.float32)}
        )
    except w2s.W2SError as error:
        return type(error).__name__
    return None


def print_measurements():
    ctypes.CDLL(CHROMIUM_DIRECTORY / "libvulkan.so.1")
    warnings.simplefilter("ignore")
    automatic = w2s.denoise(w2s.Image(np.ones((16, 16)), "YX")).provenance["device"]
    measurements = {"auto": automatic, "oversized": get_oversized_buffer_error()}
    print(json.dumps(measurements | {name: measure_errors(*case) for name, case in CASES.items()}))


@pytest.fixture(scope="module")
def measurements():
    pytest.importorskip("onnxruntime_ep_webgpu")
    pytest.importorskip("onnx")
    if not DRIVER_PATH.exists():
        pytest.skip("requires the software adapter of Debian's chromium")
    variables = {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1", "VK_ICD_FILENAMES": str(DRIVER_PATH)}
    run = subprocess.run(
        [sys.executable, __file__], env=os.environ | variables, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


# One test, so that parallel workers do not each compile the shaders.
def test_software_adapter_equals_the_cpu_but_is_not_selected_automatically(measurements):
    errors = {name: max(measurements[name]) for name in CASES}
    assert max(errors.values()) < 1e-4, errors
    assert measurements["auto"] == "cpu"
    assert measurements["oversized"] == "OutOfMemoryError"


if __name__ == "__main__":
    print_measurements()
