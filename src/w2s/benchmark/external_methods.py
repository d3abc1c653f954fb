"""External methods in files: an ONNX graph without a model card, or a Python function."""

import importlib
import runpy
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

from w2s.benchmark.preset import PlaneFunction
from w2s.core.array_types import Float32Array
from w2s.models.card import METADATA_KEY
from w2s.models.devices import open_gpu_session


@dataclass(frozen=True)
class OnnxFile:
    """An ONNX graph from one plane to one plane, with the layout NCHW, NHWC, NHW or HW."""

    path: Path
    device: str = "cpu"

    def load_function(self) -> PlaneFunction:
        return partial(_run_session, self._create_session())

    def has_card(self) -> bool:
        """Return whether the file has a model card. An invalid file fails later, in its cells."""
        try:
            return METADATA_KEY in self._create_session().get_modelmeta().custom_metadata_map
        except Exception:  # ONNX Runtime's errors have no more specific base class
            return False

    def _create_session(self) -> Any:
        if self.device in ("cuda", "gpu"):
            return open_gpu_session(self.path.read_bytes(), self.device)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])


def _run_session(session: Any, plane: Float32Array) -> Any:
    model_input = session.get_inputs()[0]
    rank = len(model_input.shape) or 4
    channels_last = rank == 4 and model_input.shape[-1:] == [1]
    shape = (1, *plane.shape, 1) if channels_last else (1,) * (rank - 2) + plane.shape
    return session.run(None, {model_input.name: plane.reshape(shape)})[0]


@dataclass(frozen=True)
class NamedFunction:
    """A `function` in a module or a `.py` file, to be loaded in a subprocess."""

    source: str | Path
    function: str

    def load_function(self) -> PlaneFunction:
        if isinstance(self.source, Path):
            sys.path.insert(0, str(self.source.parent))
            namespace = runpy.run_path(str(self.source))
        else:
            namespace = vars(importlib.import_module(self.source))
        if self.function not in namespace:
            raise LookupError(f"{self.source} has no function {self.function}")
        function: PlaneFunction = namespace[self.function]
        return function
