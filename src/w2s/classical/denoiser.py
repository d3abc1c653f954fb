"""The base class of the classical methods: threading and flux conservation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, ClassVar

import numba
import numpy as np

from w2s.classical.flux import conserve_flux
from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext
from w2s.method import (
    DENOISER_MEMORY_FACTOR,
    RESULT,
    Block,
    MethodProvenance,
    MethodSpec,
    Outputs,
)

MapFunction = Callable[..., Iterator[Any]]
"""The built-in `map` or a thread pool's. Results never depend on the thread count."""

_MIN_RELATIVE_NOISE = 1e-7  # relative to the intensity range; float32 cannot resolve less


class ClassicalDenoiser(ABC):
    """A classical "YX" `w2s.method.Method`. `margin` is its halo, and `grid` its alignment."""

    name: ClassVar[str]
    margin: ClassVar[int]
    grid: ClassVar[int]

    @cached_property
    def spec(self) -> MethodSpec:
        return MethodSpec.for_planes(
            halo=self.margin, alignment=self.grid, memory_factor=DENOISER_MEMORY_FACTOR
        )

    @property
    def provenance(self) -> MethodProvenance:
        return {"method": self.name}

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        planes, noise = block.pixels, statistics.noise
        peak_variance = max(noise.gain * statistics.peak + noise.variance, 0)
        intensity_range = statistics.peak - statistics.background
        if peak_variance**0.5 + noise.gain <= _MIN_RELATIVE_NOISE * intensity_range:
            return {RESULT: planes.copy()}
        results = np.empty(planes.shape, np.float32)

        def process_plane(index: int, map_function: MapFunction = map) -> None:
            plane = np.require(planes[index], np.float32, ["C", "W"])
            denoised = self.denoise_plane(plane, statistics, map_function)
            conserve_flux(plane, denoised, results[index])

        thread_count = context.threads or numba.config.NUMBA_NUM_THREADS
        with ThreadPoolExecutor(thread_count, f"w2s-{self.name}") as pool:
            if len(planes) >= 2 * thread_count:
                list(pool.map(process_plane, range(len(planes))))
            else:
                for index in range(len(planes)):
                    process_plane(index, pool.map)
        return {RESULT: results}

    @abstractmethod
    def denoise_plane(
        self, plane: Float32Array, statistics: ChannelStatistics, map_function: MapFunction, /
    ) -> Float32Array:
        """Denoise one `plane` (Y, X), and run its independent tasks through `map_function`."""
