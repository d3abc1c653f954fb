"""Measures the cost of large planes, small images and options, relative to a plain run.

Run: python benchmarks/slow_corners.py [SECTION ...] [--device gpu] [--threads 1 --cpu-time]

Each line is the best of a few warm runs. On a busy machine, use one thread and CPU time.
"""

import argparse
import resource
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from benchmark_utils import run_command, simulate_noisy_planes, write_stack

import w2s


def read_cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_seconds(call, repeat_count=3):
    clock, durations = read_cpu_seconds if ARGUMENTS.cpu_time else time.perf_counter, []
    for _ in range(min(repeat_count, ARGUMENTS.repeats)):
        start = clock()
        call()
        durations.append(clock() - start)
    return min(durations)


def measure_job_seconds(job, planes, **options):
    options |= {"device": ARGUMENTS.device, "threads": ARGUMENTS.threads}
    job(planes[:2, :128, :128], **options)  # loads the model and the kernels
    return measure_seconds(partial(job, planes, **options), 1 if planes.size > 2**22 else 3)


def simulate_series(plane_count, size, is_moving=True):
    """Planes that are all unrelated if `is_moving`, and otherwise differ only in their noise."""
    planes = np.stack(list(simulate_noisy_planes(plane_count, max(size, 256))))
    if not is_moving:
        photons = np.broadcast_to(w2s.denoise(planes[0], device="cpu") - 100, planes.shape) / 2
        planes = 100 + 2 * np.random.default_rng(0).poisson(photons.clip(min=0))
    return planes[:, -size:, -size:].astype(np.uint16)


def print_size_costs():
    for job in (w2s.restore, w2s.denoise):
        small, large = (measure_job_seconds(job, simulate_series(1, size)) for size in (512, 4096))
        print(
            f"{job.__name__}: {1 / small:.1f} planes/s at 512, {1 / large:.3f} at 4096; "
            f"time per pixel {large / small / 64:.2f}x (limit 1.2)"
        )


def print_neighbour_costs():
    for plane_count, size in ((200, 32), (8, 512), (6, 2048))[: 2 if ARGUMENTS.quick else 3]:
        for label, is_moving in (("static", False), ("unrelated", True)):
            planes = simulate_series(plane_count, size, is_moving)
            plain, fused = (
                measure_job_seconds(w2s.restore, planes, neighbours=flag) for flag in (False, True)
            )
            print(f"neighbours, {plane_count} {label} planes of {size}: {fused / plain:.2f}x")


def print_haze_costs():
    for plane_count, size in ((1, 512), (4, 512), (1, 2048))[: 1 if ARGUMENTS.quick else 3]:
        planes = simulate_series(plane_count, size)
        kept, removed = (
            measure_job_seconds(w2s.restore, planes, keep_haze=flag) for flag in (True, False)
        )
        print(f"haze removal, {plane_count} planes of {size}: {removed / kept:.2f}x")


def print_small_image_costs():
    for size in (64, 256):
        planes = simulate_series(16, size)
        single, stacked = (measure_job_seconds(w2s.restore, p) for p in (planes[:1], planes))
        print(f"one call at {size}: {1000 * single:.1f} ms, {16 * single / stacked:.2f}x a stack's")


def print_report_costs():
    threads = ("--threads", ARGUMENTS.threads) if ARGUMENTS.threads else ()
    for plane_count, size in ((1, 512), (1, 2048), (8, 2048))[: 2 if ARGUMENTS.quick else 3]:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            source = write_stack(directory / "in.tif", plane_count, size)
            command = "restore", source, "-o", directory / "out.tif", "--overwrite", *threads
            run = partial(run_command, *command, "--device", ARGUMENTS.device)
            plain, reported = (
                measure_seconds(partial(run, *flags), 2)
                for flags in ((), ("--report", directory / "report.html"))
            )
        print(
            f"report, {plane_count} planes of {size}: adds {reported - plain:.1f} s, "
            f"{reported / plain - 1:.0%} (limit 3 s or 30%)"
        )


SECTIONS = {
    "size": print_size_costs,
    "neighbours": print_neighbour_costs,
    "haze": print_haze_costs,
    "small": print_small_image_costs,
    "report": print_report_costs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--repeats", type=int, default=3, help="the maximum number of runs")
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--quick", action="store_true", help="omit the largest series")
    ARGUMENTS = parser.parse_args()
    warnings.simplefilter("ignore")
    for section in ARGUMENTS.sections or SECTIONS:
        SECTIONS[section]()
