"""Loads a model file on the requested device, or on the fastest one."""

import hashlib
import warnings
from functools import lru_cache
from pathlib import Path
from time import perf_counter

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError, SettingError
from w2s.execution_context import DEVICES
from w2s.method import RESULT
from w2s.models import devices
from w2s.models.card import ModelCard
from w2s.models.paper_tiling import TILE_STRIDE_PX
from w2s.models.session import OUTPUT_SWITCH_PREFIX, InferenceError, OnnxSession

__all__ = ["OUTPUT_SWITCH_PREFIX", "OnnxSession", "load_session"]

_PROBE_SIDE_PX = 384
_PROBE_RUN_COUNT = 3  # the first run also compiles the shaders
_MIN_GPU_SPEEDUP = 1.2  # a margin for the error of the timing
_MAX_GPU_ERROR = 1e-4  # as a fraction of the result's range


def load_session(path: Path, device: str, threads: int | None) -> OnnxSession:
    """Open the model at `path`. `ExecutionContext.get_session` caches the session."""
    if device not in DEVICES:
        raise SettingError(f"Unknown `device` {device!r}. Choose one of: {', '.join(DEVICES)}.")
    try:
        graph = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None
    # The CPU comes first, so that a fault of the file is not attributed to a GPU.
    session = _load_on_cpu(graph, path, threads)
    if device == "auto":
        return _select_fastest_session(graph, session)
    return session if device == "cpu" else _load_on_gpu(graph, session, device)


def _load_on_cpu(graph: bytes, path: Path, threads: int | None) -> OnnxSession:
    try:
        session = devices.open_cpu_session(graph, threads)
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        if isinstance(error, InvalidProtobuf) or "graph was found" in str(error):
            raise InputError(
                f"{path} is not an ONNX model. Give the .onnx file that `w2s train` wrote, or "
                "convert a checkpoint with `w2s export`."
            ) from None
        raise InputError(
            f"ONNX Runtime cannot load the model {path}: {devices.summarize_error(error)}."
        ) from None
    card = ModelCard.from_metadata(session.get_modelmeta().custom_metadata_map, path)
    return OnnxSession(session, card, hashlib.sha256(graph).hexdigest(), "cpu")


# Keyed by the graph alone, so that contexts with different thread counts share one session.
_open_cached_gpu_session = lru_cache(maxsize=4)(devices.open_gpu_session)


def _load_on_gpu(graph: bytes, cpu_session: OnnxSession, device: str) -> OnnxSession:
    inference_session = _open_cached_gpu_session(graph, device)
    return OnnxSession(inference_session, cpu_session.card, cpu_session.sha256, device)


def _select_fastest_session(graph: bytes, cpu_session: OnnxSession) -> OnnxSession:
    """Return the first GPU session that equals the CPU's result in less time, or `cpu_session`."""
    reasons = []
    for device in devices.list_gpu_devices():
        try:
            session = _load_on_gpu(graph, cpu_session, device)
            result, gpu_seconds = _time_probe(session)
        except devices.DeviceUnavailableError as error:
            reasons.append(error.reason)
            continue
        except InferenceError as error:
            reasons.append(str(error).removesuffix(". Use `device=cpu`."))
            continue
        expected, cpu_seconds = _time_probe(cpu_session)
        if not np.abs(result - expected).max() <= _MAX_GPU_ERROR * np.ptp(expected):
            reasons.append(f"the result with `device={device}` differs from the CPU's")
        elif cpu_seconds < _MIN_GPU_SPEEDUP * gpu_seconds:
            reasons.append(f"`device={device}` ran at {cpu_seconds / gpu_seconds:.2g}x its speed")
        else:
            return session
    if reasons:
        warnings.warn(f"Using the CPU: {'; '.join(reasons)}.", stacklevel=1)
    return cpu_session


def _time_probe(session: OnnxSession) -> tuple[Float32Array, float]:
    """Return the result for a fixed random plane, and the shortest time that it took."""
    card = session.card
    side = 2 * TILE_STRIDE_PX if card.tiles_matter else -(-_PROBE_SIDE_PX // card.grid) * card.grid
    inputs = {
        "image": np.random.default_rng(0).random((1, 1, side, side), np.float32),
        "channel": np.array([[0.01, 0.001, 0.3, 0.04]], np.float32),
    }
    durations = []
    for _ in range(_PROBE_RUN_COUNT):
        start = perf_counter()
        (result,) = session.run([RESULT], inputs)
        durations.append(perf_counter() - start)
    return result, min(durations)
