"""The array library that runs the iteration: NumPy on CPU threads, or torch on a GPU."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import fft

from w2s.core.array_types import AnyArray
from w2s.core.blocks import split_slice
from w2s.core.errors import MissingExtraError, SettingError

type Array = Any
"""An array of the backend's library. Only operations of the array API standard are used on it."""

# The temporary arrays of such a chunk stay in a core's cache.
_CPU_CHUNK_SIZE = 2**17
_GPU_CHUNK_SIZE = 2**25
_SCIPY_FFT = SimpleNamespace(
    rfft=fft.rfft,
    irfft=fft.irfft,
    fft=partial(fft.fft, overwrite_x=True),
    ifft=partial(fft.ifft, overwrite_x=True),
)


@dataclass(frozen=True)
class Backend:
    """An array API namespace with its FFT extension, and how work is divided on its device.

    Attributes
    ----------
    fft
        Its complex transforms may overwrite their input.
    chunk_size
        The number of elements that one call should process.
    map_chunks
        Works like `map`, possibly in parallel.
    """

    xp: Any
    fft: Any
    device: Any
    chunk_size: int
    map_chunks: Callable[..., Iterator[Any]] = map

    def upload_array(self, array: AnyArray) -> Array:
        return self.xp.asarray(array, device=self.device)

    def download_array(self, array: Array) -> AnyArray:
        return np.from_dlpack(self.xp.asarray(array, device="cpu"))

    def split_axis(self, length: int, item_size: int) -> list[slice]:
        """Split an axis into chunks, given the number of elements at each of its indices."""
        return split_slice(slice(0, length), self.chunk_size // item_size)

    def run_chunks[Chunk](self, function: Callable[[Chunk], Any], chunks: Sequence[Chunk]) -> Any:
        return list(self.map_chunks(function, chunks))


@contextmanager
def open_backend(torch_device: str | None, thread_count: int) -> Iterator[Backend]:
    """Use torch's tensors on `torch_device`, or NumPy with `thread_count` threads if it is None."""
    if torch_device:
        xp = import_module("array_api_compat.torch")
        yield Backend(xp, xp.fft, torch_device, _GPU_CHUNK_SIZE)
    elif thread_count == 1:
        yield Backend(np, _SCIPY_FFT, "cpu", _CPU_CHUNK_SIZE)
    else:
        with ThreadPoolExecutor(thread_count, "w2s-deconvolution") as executor:
            yield Backend(np, _SCIPY_FFT, "cpu", _CPU_CHUNK_SIZE, executor.map)


def select_torch_device(device: str, *, is_denoiser_on_gpu: bool) -> str | None:
    """Return torch's name of the GPU that `device` selects, or None for NumPy on the CPU.

    "cuda" and "gpu" are an error only if no part of the job would run on a GPU.
    """
    if device == "cpu" or (device == "auto" and not is_denoiser_on_gpu):
        return None
    if not (find_spec("torch") and find_spec("array_api_compat")):
        if is_denoiser_on_gpu:
            return None
        raise MissingExtraError("Deconvolution on a GPU", "torch")
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device != "cuda" and torch.backends.mps.is_available():
        return "mps"
    if is_denoiser_on_gpu:
        return None
    raise SettingError(
        f"`device` is {device}, but torch finds no GPU. Use `device=cpu`, or install the build of "
        "torch for your GPU as described at pytorch.org."
    )
