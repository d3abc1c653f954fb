"""Computes lazy outputs into memory or into files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import cast

import numpy as np
import psutil

from w2s import io
from w2s.core.blocks import ComputedArray
from w2s.core.errors import OutputError
from w2s.core.image import Image, PixelArray
from w2s.execution.streaming import OutputTarget, compute_and_save, compute_layers
from w2s.execution.workers import start_workers
from w2s.napari.array_views import AxisView, StackedArray
from w2s.napari.plans import LayerOutput

StageProgressCallback = Callable[[str, float, float], None]
"""Called with (stage, completed, total). An exception raised in it cancels the computation."""

MAX_MEMORY_FRACTION = 0.5
"""The fraction of the available memory that the outputs of one run may occupy."""

_OUTPUT_DTYPE = np.dtype(np.float32)


class MemoryStorage:
    """Computes outputs into NumPy arrays."""

    written_paths: Sequence[Path] = ()

    def store_outputs(
        self, outputs: Sequence[LayerOutput], progress: StageProgressCallback
    ) -> list[LayerOutput]:
        pixel_count = sum(prod(output.image.data.shape) for output in outputs)
        required_bytes = _OUTPUT_DTYPE.itemsize * pixel_count
        available_bytes = psutil.virtual_memory().available
        if required_bytes > MAX_MEMORY_FRACTION * available_bytes:
            raise OutputError(
                f"The result requires {required_bytes / 1e9:,.1f} GB, which is more than "
                f"{MAX_MEMORY_FRACTION:.0%} of the available memory "
                f"({available_bytes / 1e9:,.1f} GB). Use “Run to file”, which needs little memory."
            )
        # Outputs that share a `compute_region` function are computed in one pass.
        groups: dict[int, list[LayerOutput]] = {}
        for output in outputs:
            groups.setdefault(id(_get_computed_array(output).compute_region), []).append(output)
        stored_outputs: list[LayerOutput] = []
        with start_workers() as workers:
            for group in groups.values():
                lazy_arrays = [_get_computed_array(output) for output in group]
                arrays = compute_layers(lazy_arrays, workers, partial(progress, group[0].role))
                stored_outputs += map(_replace_data, group, arrays, strict=True)
        return stored_outputs


class FileStorage:
    """Streams the first output to `path`, and each later one to `path` suffixed with its role."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.written_paths: list[Path] = []

    def store_outputs(
        self, outputs: Sequence[LayerOutput], progress: StageProgressCallback
    ) -> list[LayerOutput]:
        paths = [self._build_role_path(output.role) for output in outputs]
        if not self.written_paths:
            paths[0] = self._path
        targets = [
            OutputTarget(output.image, path, _OUTPUT_DTYPE)
            for output, path in zip(outputs, paths, strict=True)
        ]
        with start_workers() as workers:
            compute_and_save(targets, workers, partial(progress, outputs[0].role))
        return list(map(self._reopen_output, outputs, targets, strict=True))

    def _build_role_path(self, role: str) -> Path:
        name, stem = self._path.name, io.get_stem(self._path)
        return self._path.with_name(f"{stem}_{role}{name[len(stem) :]}")

    def _reopen_output(self, output: LayerOutput, target: OutputTarget) -> LayerOutput:
        paths = io.get_output_paths(target.path, target.template)
        self.written_paths += paths
        return _replace_data(output, _read_split_image(paths, output.image))


def _read_split_image(paths: Sequence[Path], template: Image) -> AxisView:
    """Read an image lazily from `paths`: one file per index of the axes that the format lacks."""
    first, *_ = images = [io.read(path) for path in paths]
    axes = first.axes if "C" in template.axes else first.axes.replace("C", "S")
    arrays = [image.data for image in images]
    for axis, size in reversed(template.sizes.items()):
        if axis not in axes:
            starts = range(0, len(arrays), size)
            arrays = [StackedArray(arrays[start : start + size]) for start in starts]
            axes = axis + axes
    return AxisView(Image(arrays[0], axes), template.axes)


def _get_computed_array(output: LayerOutput) -> ComputedArray:
    return cast(ComputedArray, output.image.data)


def _replace_data(output: LayerOutput, data: PixelArray) -> LayerOutput:
    return replace(output, image=replace(output.image, data=data))
