"""Test inputs and timers for the benchmark scripts."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile

import w2s
from w2s.api.demo import SIM_PATH


def simulate_noisy_planes(plane_count: int, size: int):
    """Yield uint16 planes of the demo's microtubules, tiled to `size`, with Poisson noise."""
    rng = np.random.default_rng(0)
    photons = np.asarray(w2s.read(SIM_PATH).data) / 10 + 5
    frames = [(rng.poisson(photons) * 2 + 100).astype(np.uint16) for _ in range(8)]
    repeat_count = -(-size // len(photons))
    for index in range(plane_count):
        frame = np.roll(frames[index % len(frames)], 37 * index, axis=0)
        yield np.tile(frame, (repeat_count, repeat_count))[:size, :size]


def write_stack(path: Path, plane_count: int, size: int) -> Path:
    tifffile.imwrite(
        path,
        simulate_noisy_planes(plane_count, size),
        shape=(plane_count, size, size),
        dtype="uint16",
    )
    return path


def measure_best_seconds(call: Callable[[], object], repeat_count: int = 1) -> float:
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return min(durations)


def run_command(*arguments: object) -> None:
    """Run the `w2s` executable in a subprocess."""
    program = Path(sys.executable).with_name("w2s")
    subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)
