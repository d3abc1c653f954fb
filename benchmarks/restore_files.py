"""Times `w2s restore` to OME-TIFF: a stack versus inference alone, large planes, small files.

Run: python benchmarks/restore_files.py [stack] [sizes] [small] [cluster]
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile
from benchmark_utils import measure_best_seconds, run_command, simulate_noisy_planes, write_stack

import w2s
from w2s.cli import main as w2s_main
from w2s.models import load_method


def time_restore_command(
    source: Path, repeat_count: int = 1, *options: str, warm: bool = True
) -> float:
    """Time `w2s restore`: in this process if `warm`, or else in a subprocess with its start-up."""
    results = source.with_name("results")
    arguments = ["restore", str(source), "-o", str(results), "--quiet", *options]

    def run_restore() -> None:
        if warm:
            with suppress(SystemExit):
                w2s_main(arguments)
        else:
            run_command(*arguments)

    durations = []
    for _ in range(repeat_count):
        durations.append(measure_best_seconds(run_restore))
        shutil.rmtree(results)
    return min(durations)


def print_stack_throughput(directory: Path) -> None:
    network = load_method("restore")
    inputs = {"image": np.zeros((1, 1, 512, 512), np.float32), "channel": np.ones((1, 4), "f")}
    inference_seconds = (
        measure_best_seconds(
            lambda: [network.session.run(["result"], inputs) for _ in range(20)], 3
        )
        / 20
    )
    source = write_stack(directory / "stack.tif", 200, 512)
    plane_seconds = time_restore_command(source, warm=False) / 200
    print(f"inference alone: {inference_seconds * 1000:.1f} ms per plane")
    print(
        f"200 planes, whole command: {plane_seconds * 1000:.1f} ms per plane, "
        f"{inference_seconds / plane_seconds:.0%} of the inference throughput"
    )


def print_throughput_by_size(directory: Path) -> None:
    for count, size in ((1, 512), (64, 512), (16, 1024), (4, 2048), (1, 4096), (1, 8192)):
        source = write_stack(directory / "planes.tif", count, size)
        megapixels = count * size**2 / 1e6
        seconds_per_megapixel = (
            time_restore_command(source, 5 if megapixels < 1 else 1) / megapixels
        )
        print(f"{count} x {size}x{size}: {seconds_per_megapixel * 1000:.0f} ms per megapixel")


def print_small_file_overhead(directory: Path) -> None:
    (directory / "small").mkdir()
    for index, plane in enumerate(simulate_noisy_planes(1000, 64)):
        tifffile.imwrite(directory / "small" / f"{index:04}.tif", plane)
    result = np.zeros((128, 128), np.float32)

    def read_and_write() -> None:
        for path in sorted((directory / "small").iterdir()):
            np.asarray(w2s.read(path).data)
            w2s.write(directory / "copies" / f"{path.stem}.ome.tif", result)

    source = write_stack(directory / "stack.tif", 1000, 64)
    io_seconds = measure_best_seconds(read_and_write)
    print(f"reading 1,000 files of 64x64 and writing their results: {io_seconds:.2f} s")
    for label, warm in (("whole command", False), ("warm", True)):
        stack_seconds, files_seconds = (
            time_restore_command(source, 2, warm=warm),
            time_restore_command(directory / "small", 2, warm=warm),
        )
        print(
            f"{label}: one stack {stack_seconds:.2f} s, 1,000 files {files_seconds:.2f} s; "
            f"without reading and writing, "
            f"{(files_seconds - io_seconds) / stack_seconds:.2f} times the stack"
        )


def print_cluster_throughput(directory: Path) -> None:
    from distributed import LocalCluster

    source = write_stack(directory / "stack.tif", 100, 512)
    (directory / "files").mkdir()
    for index, plane in enumerate(simulate_noisy_planes(100, 512)):
        tifffile.imwrite(directory / "files" / f"{index:04}.tif", plane)
    with LocalCluster(2, 1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        options = "--scheduler", cluster.scheduler_address, "--threads", "1"
        time_restore_command(write_stack(directory / "first.tif", 8, 512), 1, *options)
        for label, path in (("one stack", source), ("100 files", directory / "files")):
            local_ms, cluster_ms = (
                time_restore_command(path) * 10,
                time_restore_command(path, 1, *options) * 10,
            )
            print(
                f"512x512, {label}: {local_ms:.0f} ms per plane locally, "
                f"{cluster_ms:.0f} ms on two workers"
            )


if __name__ == "__main__":
    parts = {
        "stack": print_stack_throughput,
        "sizes": print_throughput_by_size,
        "small": print_small_file_overhead,
        "cluster": print_cluster_throughput,
    }
    for name, run_part in parts.items():
        if name in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch_directory:
                run_part(Path(scratch_directory))
