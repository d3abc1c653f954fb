"""Device selection, start-up failures and memory exhaustion, with ONNX Runtime's GPUs mocked."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import w2s
from w2s import execution_context
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext
from w2s.method import Block, MethodSpec
from w2s.models import devices, find_model, load_method, runtime
from w2s.models.memory_retry import process_within_memory
from w2s.models.session import OutOfMemoryError

CUDA, WEBGPU, CPU = (f"{name}ExecutionProvider" for name in ("CUDA", "WebGpu", "CPU"))
MODEL_PATH = find_model("w2s-restore")
STATISTICS = ChannelStatistics(w2s.NoiseModel(2.0, 4.0), background=0.0, peak=300.0)


def build_session_class(state):
    class MockSession(onnxruntime.InferenceSession):
        """Replaces only the native calls, so that the library's own fallback logic still runs."""

        def _create_inference_session(self, providers, provider_options, disabled_optimizers=None):
            self.gpu_provider = None
            if providers != [CPU]:
                state.events.append("start")
                provider, state.provider_options = providers[0] if providers else (WEBGPU, {})
                if state.start_error:
                    raise state.start_error
                self.gpu_provider = provider if state.has_libraries else None
            super()._create_inference_session([CPU], None)

        def get_providers(self):
            return [self.gpu_provider, CPU] if self.gpu_provider else [CPU]

        def run(self, names, feed):
            state.clock += state.seconds if self.gpu_provider else 1
            if not self.gpu_provider:
                return super().run(names, feed)
            if feed["image"].size > state.max_pixel_count:
                state.events.append("failure")
                raise state.run_error
            return [output + state.offset for output in super().run(names, feed)]

    return MockSession


@pytest.fixture
def gpu(monkeypatch):
    """The state of a mock GPU, which computes on the CPU. A test sets its fields."""
    state = SimpleNamespace(
        providers=[CPU],
        adapter_type=None,
        start_error=None,
        run_error=None,
        has_libraries=True,
        max_pixel_count=np.inf,
        offset=0,
        seconds=0.1,
        clock=0.0,
        events=[],
        provider_options={},
    )

    def preload_dlls():
        state.events.append("preload")
        if not state.has_libraries:
            print("Failed to load libcublasLt.so.13: cannot open shared object file")

    def get_ep_devices():
        adapter = SimpleNamespace(ep_name=WEBGPU, device=SimpleNamespace(type=state.adapter_type))
        return [] if state.adapter_type is None else [adapter]

    monkeypatch.setattr(onnxruntime, "InferenceSession", build_session_class(state))
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: state.providers)
    monkeypatch.setattr(onnxruntime, "get_ep_devices", get_ep_devices)
    monkeypatch.setattr(onnxruntime.SessionOptions, "add_provider_for_devices", lambda *_: None)
    monkeypatch.setattr(runtime, "perf_counter", lambda: state.clock)
    monkeypatch.setattr(runtime, "_PROBE_SIDE_PX", 32)
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_webgpu", SimpleNamespace())
    for module, name in (
        (devices, "_preload_cuda_libraries"),
        (devices, "_register_webgpu_plugin"),
        (runtime, "_open_cached_gpu_session"),
        (execution_context, "_load_cached_session"),
    ):
        monkeypatch.setattr(module, name, cache(getattr(module, name).__wrapped__))
    return state


def attach_device(gpu, device):
    gpu.providers = [CUDA if device == "cuda" else WEBGPU, CPU]
    gpu.adapter_type = onnxruntime.OrtHardwareDeviceType.GPU if device == "gpu" else None


def test_cuda_starts_after_its_libraries_load_and_without_tf32(gpu):
    attach_device(gpu, "cuda")
    assert runtime.load_session(MODEL_PATH, "cuda", 1).device == "cuda"
    assert gpu.events == ["preload", "start"]
    assert gpu.provider_options["use_tf32"] == "0"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"start_error": RuntimeError("CUDA failure 35: driver is insufficient")}, "failure 35"),
        ({"has_libraries": False}, "libcublasLt"),
    ],
)
def test_failed_cuda_start_leaves_json_intact(gpu, fault, cause, run_command, tmp_path):
    attach_device(gpu, "cuda")
    vars(gpu).update(fault)
    np.save(tmp_path / "in.npy", np.ones((16, 16)))
    run = run_command("denoise", tmp_path / "in.npy", "-o", tmp_path / "out.tif", "--json")
    assert (run.status, json.loads(run.out)["device"]) == (0, "cpu")
    assert run.err.count("Using the CPU") == 1
    with pytest.raises(w2s.SettingError, match=cause) as error:
        runtime.load_session(MODEL_PATH, "cuda", 1)
    assert "pip uninstall -y onnxruntime onnxruntime-gpu &&" in str(error.value)


@pytest.mark.parametrize("device", ["cuda", "gpu"])
def test_auto_selects_a_faster_gpu_and_shares_its_session(gpu, device):
    attach_device(gpu, device)
    block = Block.from_pixels(np.ones((1, 16, 16), np.float32))

    def process_block(threads):
        context = ExecutionContext(threads=threads)
        method = load_method("restore", context=context)
        method.process_block(block, STATISTICS, context)
        return method.provenance["device"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(process_block, [None, None, 1, 2])) == {device}
    assert gpu.events.count("start") == 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"seconds": 2}, "0.5x"),
        ({"offset": 0.01}, "differs"),
        ({"offset": np.nan}, "differs"),
        ({"start_error": errors.EPFail("Failed to get a WebGPU adapter")}, "WebGPU adapter"),
        ({"max_pixel_count": 0, "run_error": errors.Fail("[Device] is lost")}, "is lost"),
    ],
)
def test_auto_falls_back_to_the_cpu_with_one_line(gpu, fault, reason):
    attach_device(gpu, "gpu")
    vars(gpu).update(fault)
    with pytest.warns(UserWarning, match=reason) as warnings:
        assert runtime.load_session(MODEL_PATH, "auto", 1).device == "cpu"
    assert [str(warning.message).count("\n") for warning in warnings] == [0]


def test_gpu_errors_name_the_missing_part(gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "onnxruntime_ep_webgpu", None)
        with pytest.raises(w2s.SettingError, match=r"\.\[gpu\]"):
            runtime.load_session(MODEL_PATH, "gpu", 1)
    gpu.providers = [WEBGPU, CPU]
    with pytest.raises(w2s.SettingError, match="no GPU"):
        runtime.load_session(MODEL_PATH, "gpu", 1)


def test_only_an_unreadable_graph_is_reported_as_not_onnx(tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(MODEL_PATH)
    model.graph.node[-1].op_type = "FutureOperator"
    for content, message in (
        (b"", "not an ONNX model"),
        (b"PK\x03\x04 archive", "not an ONNX model"),
        (model.SerializeToString(), "cannot load.*FutureOperator"),
    ):
        (tmp_path / "model.onnx").write_bytes(content)
        with pytest.raises(w2s.InputError, match=message):
            runtime.load_session(tmp_path / "model.onnx", "cpu", 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("cuda", "Failed to allocate memory for requested buffer of size 15728896"),
        ("gpu", "Buffer size (4295491584) exceeds the max buffer size limit (1073741824)."),
    ],
)
def test_result_is_unchanged_when_memory_runs_out(gpu, device, message):
    attach_device(gpu, device)
    gpu.max_pixel_count, gpu.run_error = 16 * 500, errors.Fail(message)
    planes = np.random.default_rng(0).poisson(100, (2, 16, 640))
    expected = np.array(w2s.restore(planes, device="cpu", uncertainty=True))
    for _ in range(2):
        outputs = w2s.restore(planes, device=device, uncertainty=True)
        np.testing.assert_allclose(outputs, expected, atol=1e-4 * np.ptp(expected[0]))
    assert gpu.events.count("failure") == 2  # the batch, then one plane; neither is tried again
    gpu.max_pixel_count = 0
    with pytest.raises(w2s.W2SError, match="out of memory") as error:
        w2s.restore(planes, device=device)
    assert error.value.parameters == ("device",)


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 16, 48]))
def test_halved_blocks_reassemble_exactly(plane_count, height, width, alignment):
    pixels = np.random.default_rng(0).random((plane_count, height, width), np.float32)

    def process(block):
        assert all(start % alignment == 0 for start in block.origin[1:])
        if block.pixels.size > 200 * 200:
            raise OutOfMemoryError
        return {"result": block.pixels.repeat(2, 1).repeat(2, 2)}

    spec = MethodSpec.for_planes(scale=2, halo=5, alignment=alignment)
    session = SimpleNamespace(oversized_pixel_count=np.inf)
    outputs = process_within_memory(process, Block.from_pixels(pixels), spec, session)
    np.testing.assert_array_equal(outputs["result"], pixels.repeat(2, 1).repeat(2, 2))
