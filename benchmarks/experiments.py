"""Compares a plate and a file sequence with the same planes in one stack, and their reruns.

Run: python benchmarks/experiments.py [--planes 32] [--size 512] [--wells 48 384] [--no-resume]

Rates are measured on `--planes` planes of `--size` pixels, without the start-up time. Peak memory
and reruns are measured on many small planes, where the cost of each well or file dominates.
Each command runs in its own process. On a busy machine, compare the CPU times.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from benchmark_utils import simulate_noisy_planes, write_stack

import w2s
from w2s import io
from w2s.io.containers import ContainerLayout, ContainerMember, write_layout
from w2s.io.metadata import RECORD_VERSION
from w2s.io.wells import format_well

COLUMN_COUNT = 24
OUTPUT_SUFFIXES = {"plate": ".ome.zarr", "sequence": ".ome.tif"}


class Measurement(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    document: dict


def start_command(arguments: list[object], stdout) -> subprocess.Popen:
    program = Path(sys.executable).with_name("w2s")
    return subprocess.Popen([program, *map(str, arguments), "--quiet", "--json"], stdout=stdout)


def measure_command(arguments: list[object]) -> Measurement:
    with tempfile.TemporaryFile() as stdout:
        start = time.perf_counter()
        process = start_command(arguments, stdout)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        stdout.seek(0)
        document = json.load(stdout)
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Measurement(wall_s, usage.ru_utime + usage.ru_stime, peak_mb, document)


def write_plate(path: Path, well_count: int, size: int) -> Path:
    members = []
    for index, plane in enumerate(simulate_noisy_planes(well_count, size)):
        row, column = divmod(index, COLUMN_COUNT)
        members.append(ContainerMember(f"{format_well(row + 1, 1)[:-2]}/{column + 1}/0"))
        temporary_path = path.with_name("field.ome.zarr")
        w2s.write(temporary_path, plane)
        (path / members[-1].path).parent.mkdir(parents=True)
        temporary_path.rename(path / members[-1].path)
    write_layout(path, ContainerLayout(tuple(members), {}), {"version": RECORD_VERSION})
    return path


def write_sequence(directory: Path, file_count: int, size: int) -> Path:
    directory.mkdir()
    for index, plane in enumerate(simulate_noisy_planes(file_count, size)):
        tifffile.imwrite(directory / f"cells_t{index}.tif", plane)
    return directory


def prepare_command(
    job: str, kind: str, count: int, size: int, suffix: str, directory: Path
) -> list[object]:
    """Write a "stack", "plate" or "sequence", and return arguments that end with the output."""
    directory = Path(tempfile.mkdtemp(dir=directory))
    output = directory / f"result{suffix}"
    if kind == "plate":
        source = write_plate(directory / "plate.ome.zarr", count, size)
        return [job, source, "-o", output]
    if kind == "sequence":
        source = write_sequence(directory / "files", count, size)
        return [job, source, "--sequence", "-o", output]
    source = write_stack(directory / "stack.tif", count, size)
    return [job, source, "-o", output]


def print_measurement(label: str, run: Measurement, remark: str = "") -> None:
    times = f"{run.wall_s:7.1f} s wall{run.cpu_s:7.1f} s CPU"
    print(f"{label:<22}{times}{run.peak_mb:6.0f} MB   {remark}".rstrip(), flush=True)


def measure_without_start_up(
    options: argparse.Namespace, kind: str, suffix: str, directory: Path
) -> Measurement:
    """Subtract a run on two small planes of the same `kind`, which has the same imports."""
    start_up, run = (
        measure_command(prepare_command(options.job, kind, count, size, suffix, directory))
        for count, size in ((2, 32), (options.planes, options.size))
    )
    return run._replace(wall_s=run.wall_s - start_up.wall_s, cpu_s=run.cpu_s - start_up.cpu_s)


def print_rates(options: argparse.Namespace, directory: Path) -> None:
    print(f"Rates without start-up, with planes of {options.size} x {options.size}")
    for kind, suffix in OUTPUT_SUFFIXES.items():
        stack = measure_without_start_up(options, "stack", suffix, directory)
        print_measurement(f"stack to {suffix}", stack)
        run = measure_without_start_up(options, kind, suffix, directory)
        wall_rate, cpu_rate = stack.wall_s / run.wall_s, stack.cpu_s / run.cpu_s
        remark = f"{wall_rate:.0%} of the stack's rate ({cpu_rate:.0%} in CPU time)"
        print_measurement(f"{kind} of {options.planes}", run, remark)


def print_resumed_run(arguments: list[object], delay_s: float) -> None:
    """Kill the command after `delay_s`, rerun it, and compare the result with the existing one."""
    output = Path(arguments[-1])
    expected = output.rename(output.with_name(f"expected_{output.name}"))
    process = start_command(arguments, subprocess.DEVNULL)
    time.sleep(delay_s)
    process.kill()
    process.wait()
    if output.exists():
        print("  it finished before it was killed")
        return
    run = measure_command(arguments)
    pairs = zip(io.read_series(expected), io.read_series(output), strict=True)
    is_equal = all(np.allclose(a.data, b.data, atol=1e-3) for a, b in pairs)
    blocks = re.search(r"[\d,]+ of [\d,]+ blocks", json.dumps(run.document))
    skipped = blocks[0] if blocks else f"{run.document['skipped']} images"
    comparison = "equal to" if is_equal else "DIFFERS from"
    print_measurement("  after SIGKILL", run, f"skipped {skipped}; {comparison} the first result")


def print_memory(options: argparse.Namespace, directory: Path) -> None:
    size = options.small_size
    print(f"Memory and reruns, with planes of {size} x {size}")
    for kind, counts in (("plate", options.wells), ("sequence", options.files)):
        for count in counts:
            arguments = prepare_command(
                options.job, kind, count, size, OUTPUT_SUFFIXES[kind], directory
            )
            run = measure_command(arguments)
            print_measurement(f"{kind} of {count}", run)
            if options.resume and count == max(counts):
                print_resumed_run(arguments, 0.6 * run.wall_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--planes", type=int, default=32, help="for the rates; 0 omits them")
    parser.add_argument("--size", type=int, default=512, help="a plane's side, for the rates")
    parser.add_argument("--wells", type=int, nargs="*", default=[48, 384], help="plate sizes")
    parser.add_argument("--files", type=int, nargs="*", default=[1000, 10000], help="file counts")
    parser.add_argument("--small-size", type=int, default=16, help="a plane's side, for memory")
    parser.add_argument("--job", choices=["restore", "denoise"], default="restore")
    parser.add_argument("--resume", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.planes:
            print_rates(options, Path(directory))
        print_memory(options, Path(directory))


if __name__ == "__main__":
    main()
