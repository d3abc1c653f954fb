"""A model file that is open in ONNX Runtime on one device."""

import re
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import W2SError
from w2s.models.card import ModelCard
from w2s.models.devices import lock_device, summarize_error

OUTPUT_SWITCH_PREFIX = "compute_"
"""This prefix and an output's name form the name of the optional input that disables it."""

# ONNX Runtime has no error type for it. In WebGPU, a failed allocation yields an invalid buffer,
# which is reported when it is used.
_OUT_OF_MEMORY = re.compile(
    r"out.of.(device.|host.)?memory|failed to allocate|bad.alloc|alloc_failed"
    r"|smaller than requested bytes|invalid buffer|exceeds the max buffer size"
    r"|larger than the maximum (storage buffer )?binding size",
    re.IGNORECASE,
)


class InferenceError(W2SError):
    """ONNX Runtime failed while it ran a model. The command exits with status 1."""


class OutOfMemoryError(InferenceError):
    """The device cannot hold the working memory of one call."""


@dataclass(eq=False)
class OnnxSession:
    """A model file, ready to run from any thread.

    Attributes
    ----------
    oversized_pixel_count
        The size of the smallest input for which the device ran out of memory.
    """

    inference_session: Any
    card: ModelCard
    sha256: str
    device: str
    oversized_pixel_count: float = inf

    @cached_property
    def input_names(self) -> list[str]:
        return [port.name for port in self.inference_session.get_inputs()]

    @property
    def output_names(self) -> list[str]:
        return [port.name for port in self.inference_session.get_outputs()]

    @cached_property
    def _switch_names(self) -> list[str]:
        ports = self.inference_session.get_overridable_initializers()
        return [port.name for port in ports if port.name.startswith(OUTPUT_SWITCH_PREFIX)]

    def run(self, outputs: list[str], inputs: dict[str, Any]) -> list[Float32Array]:
        """Compute `outputs`, with the other outputs disabled. Unused `inputs` are ignored."""
        feed = {name: inputs[name] for name in self.input_names} | {
            name: np.array(name.removeprefix(OUTPUT_SWITCH_PREFIX) in outputs)
            for name in self._switch_names
        }
        try:
            with lock_device(self.device):
                return list(self.inference_session.run(outputs, feed))
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            is_out_of_memory = isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))
            failure = "ran out of memory" if is_out_of_memory else "failed"
            remedy = "" if self.device == "cpu" else " Use `device=cpu`."
            raise (OutOfMemoryError if is_out_of_memory else InferenceError)(
                f"{self.card.name} {failure} on {self.device}: {summarize_error(error)}.{remedy}"
            ) from None
