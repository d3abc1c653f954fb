"""Opens a graph in ONNX Runtime on one device: the CPU, CUDA, or any GPU through WebGPU."""

import io
import os
import re
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import cache
from threading import Lock
from typing import Any

import onnxruntime

from w2s.core.cpu import count_usable_cores
from w2s.core.errors import SettingError

_CPU_PROVIDER, _CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
_WEBGPU_PROVIDER = "WebGpuExecutionProvider"
# TF32 has a 10-bit mantissa, so tiles would differ from the whole image. The exhaustive search
# for a convolution algorithm would be repeated for every tile shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
# Without validation, a failed allocation yields a wrong result instead of an error.
_WEBGPU_OPTIONS = {"validationMode": "basic", "powerPreference": "high-performance"}
_LOG_SEVERITY_FATAL = 4
_MAX_DETAIL_LENGTH = 200

# Both packages install the same directory, so uninstalling only one leaves the other broken.
_CUDA_REMEDY = (
    "With an NVIDIA GPU and a current driver, run: pip uninstall -y onnxruntime onnxruntime-gpu "
    '&& pip install "onnxruntime-gpu[cuda,cudnn]"'
)
_WEBGPU_REMEDY = "Update the graphics driver" + (
    ", and install the Vulkan loader (libvulkan.so.1)." if sys.platform == "linux" else "."
)

# All WebGPU sessions of a process share one device, which is not thread-safe in every runtime.
_webgpu_lock = Lock()


class DeviceUnavailableError(SettingError):
    """A GPU cannot be started. `reason` is a clause without the remedy."""

    def __init__(self, device: str, reason: str, remedy: str) -> None:
        super().__init__(device, reason, remedy)
        self.reason = reason

    def __str__(self) -> str:
        return "`device={}` is unavailable: {}. Use `device=cpu`. {}".format(*self.args)


def list_gpu_devices() -> list[str]:
    """List the values of `device` that may reach a hardware GPU, the usually faster one first."""
    _preload_cuda_libraries()
    devices = ["cuda"] if _CUDA_PROVIDER in onnxruntime.get_available_providers() else []
    try:
        adapters = _list_webgpu_adapters()
    except DeviceUnavailableError:
        return devices
    # The plugin lists a software adapter with the type CPU.
    if any(adapter.device.type == onnxruntime.OrtHardwareDeviceType.GPU for adapter in adapters):
        devices.append("gpu")
    return devices


def open_cpu_session(graph: bytes, threads: int | None) -> Any:
    """Open `graph` on the CPU. ONNX Runtime's errors propagate."""
    options = _build_options()
    # The default, 0, starts a thread per core, including cores outside the affinity mask.
    core_count = count_usable_cores()
    options.intra_op_num_threads = threads or (core_count if core_count != os.cpu_count() else 0)
    # Idle threads would otherwise spin on the cores that reading and writing need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return _open_session(graph, options, [_CPU_PROVIDER])


def open_gpu_session(graph: bytes, device: str) -> Any:
    """Open a valid `graph` on `device`, "cuda" or "gpu", or raise `DeviceUnavailableError`."""
    options = _build_options()
    options.intra_op_num_threads = 1  # the CPU only computes shapes
    return (_open_cuda_session if device == "cuda" else _open_webgpu_session)(graph, options)


def lock_device(device: str) -> AbstractContextManager[object]:
    """Serialise the calls on `device` if it requires that. CUDA runs them on separate streams."""
    return _webgpu_lock if device == "gpu" else nullcontext()


def summarize_error(error: object) -> str:
    """Reduce a message of ONNX Runtime to its end, which holds the cause, on one line."""
    text = " ".join(str(error).split()).replace("`", "'")
    text = re.sub(r"^.*\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text).rstrip(". ")
    return text if len(text) <= _MAX_DETAIL_LENGTH else "..." + text[-_MAX_DETAIL_LENGTH:]


def _build_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_SEVERITY_FATAL
    options.enable_mem_pattern = False  # it would hold a second copy of a tile's working memory
    return options


def _open_session(graph: bytes, options: Any, providers: list[Any] | None = None) -> Any:
    # The fallback prints to standard output, and moves the session to the CPU unnoticed.
    return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)


@cache
def _preload_cuda_libraries() -> str:
    """Load CUDA and cuDNN from their Python packages, and return the failures that it printed."""
    with redirect_stdout(io.StringIO()) as messages:
        onnxruntime.preload_dlls()
    return messages.getvalue()


def _open_cuda_session(graph: bytes, options: Any) -> Any:
    preload_failures = _preload_cuda_libraries().splitlines()
    reason = "this build of ONNX Runtime has no CUDA support"
    if _CUDA_PROVIDER in onnxruntime.get_available_providers():
        try:
            session = _open_session(
                graph, options, [(_CUDA_PROVIDER, _CUDA_OPTIONS), _CPU_PROVIDER]
            )
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            reason = f"CUDA failed to start ({summarize_error(error)})"
        else:
            # A provider whose libraries are missing is omitted without an error.
            if _CUDA_PROVIDER in session.get_providers():
                return session
            reason = "the CUDA libraries failed to load"
            reason += f" ({summarize_error(preload_failures[0])})" if preload_failures else ""
    raise DeviceUnavailableError("cuda", reason, _CUDA_REMEDY)


@cache
def _register_webgpu_plugin() -> None:
    try:
        import onnxruntime_ep_webgpu
    except ImportError:
        remedy = 'To install it, run in the w2s directory: pip install ".[gpu]"'
        raise DeviceUnavailableError("gpu", "the 'gpu' extra is missing", remedy) from None
    if _WEBGPU_PROVIDER in onnxruntime.get_available_providers():  # the application registered it
        return
    try:
        path = onnxruntime_ep_webgpu.get_library_path()
        onnxruntime.register_execution_provider_library("w2s-webgpu", path)
    except Exception as error:
        reason = f"the WebGPU plugin failed to load ({summarize_error(error)})"
        raise DeviceUnavailableError("gpu", reason, _WEBGPU_REMEDY) from None


def _list_webgpu_adapters() -> list[Any]:
    with _webgpu_lock:
        _register_webgpu_plugin()
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == _WEBGPU_PROVIDER]


def _open_webgpu_session(graph: bytes, options: Any) -> Any:
    if not (adapters := _list_webgpu_adapters()):
        raise DeviceUnavailableError("gpu", "WebGPU found no GPU", _WEBGPU_REMEDY)
    # The plugin accepts one entry, and selects the physical adapter by `powerPreference`.
    options.add_provider_for_devices(adapters[:1], _WEBGPU_OPTIONS)
    try:
        with _webgpu_lock:
            return _open_session(graph, options)
    except Exception as error:
        reason = f"WebGPU failed to start ({summarize_error(error)})"
        raise DeviceUnavailableError("gpu", reason, _WEBGPU_REMEDY) from None
