"""Times each function (warm) and each command (cold) on small and large planes.

Run: python benchmarks/everything.py [--sides 64 512 4096] [functions] [commands]

`restore_files.py` covers long stacks and many small files; `napari_preview.py` the widgets.
"""

import argparse
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import tifffile
from benchmark_utils import measure_best_seconds, run_command, simulate_noisy_planes

import w2s

FRAME_COUNT = 7
MAX_SERIES_SIZE_PX = 1024  # the largest frame size for SIM and `neighbours`


def write_inputs(size):
    """Write a plane, its result, a time series and raw SIM frames to the working directory."""
    (plane,) = simulate_noisy_planes(1, size)
    tifffile.imwrite("plane.tif", plane)
    tifffile.imwrite("sharp.tif", w2s.restore(plane))
    if size <= MAX_SERIES_SIZE_PX:
        photons = w2s.simulate("networks", size=size, photons=300, seed=1).clean.data / 2 - 50
        frames = w2s.Camera().simulate_exposure(
            np.array([photons] * FRAME_COUNT), np.random.default_rng(0)
        )
        tifffile.imwrite("series.tif", frames)
        simulation = w2s.simulate(
            "networks", size=size, photons=1000, illumination=w2s.Illumination()
        )
        w2s.write("raw.ome.tif", simulation.noisy)


def iterate_function_calls(size):
    plane, restored = tifffile.imread("plane.tif"), tifffile.imread("sharp.tif")
    yield "`read`", lambda: np.asarray(w2s.read("plane.tif").data)
    yield "`write`, at 2x", lambda: w2s.write("out.ome.tif", restored, overwrite=True)
    yield "`restore`", lambda: w2s.restore(plane)
    yield "`restore`, with uncertainty", lambda: w2s.restore(plane, uncertainty=True)
    for method in ("w2s", "bm3d", "epll", "purelet"):
        yield f"`denoise`, {method}", lambda method=method: w2s.denoise(plane, method=method)
    yield "`check`", lambda: w2s.check(plane, restored)
    yield "`simulate`", lambda: w2s.simulate("filaments", size=size)
    if size <= MAX_SERIES_SIZE_PX:
        series, raw = tifffile.imread("series.tif"), w2s.read("raw.ome.tif")
        yield f"`restore`, {FRAME_COUNT} frames", lambda: w2s.restore(series)
        yield (
            f"`restore`, {FRAME_COUNT} frames, neighbours",
            lambda: w2s.restore(series, neighbours=True),
        )
        yield f"`calibrate_noise`, {FRAME_COUNT} frames", lambda: w2s.calibrate_noise(series)
        yield "`reconstruct_sim`, 9 frames", lambda: np.asarray(w2s.reconstruct_sim(raw).image.data)


def iterate_command_calls(size):
    command_lines = [
        "info plane.tif",
        "restore plane.tif -o out/a.tif",
        "restore plane.tif -o out/a.tif --report out/a.html",
        "denoise plane.tif -o out/a.tif",
        "denoise plane.tif -o out/a.tif --method bm3d",
        "check plane.tif sharp.tif",
        f"simulate --size {size} -o out/a.tif",
    ]
    if size <= MAX_SERIES_SIZE_PX:
        command_lines += ["calibrate series.tif", "sim raw.ome.tif -o out/a.tif"]
    if size == 512:
        command_lines += ["--help", "demo -o out", "prepare plane.tif sharp.tif -o out/data"]
        command_lines += ["export w2s-restore -o out/a.zip"]

    def run_command_line(command_line):
        shutil.rmtree("out", ignore_errors=True)
        run_command(*command_line.split())

    for command_line in command_lines:
        words = [
            word for word in command_line.split() if word.strip("-").isalpha() or word == "bm3d"
        ]
        name = " ".join(word for word in words if word not in ("-o", "out", "--size"))
        yield f"`w2s {name}`", lambda command_line=command_line: run_command_line(command_line)


def format_seconds(seconds):
    if not seconds:
        return ""
    return f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.1f} s"


def main():
    parts = {"functions": iterate_function_calls, "commands": iterate_command_calls}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--sides", type=int, nargs="+", default=[64, 512, 4096])
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    rows = {}
    for size in options.sides:
        with tempfile.TemporaryDirectory() as scratch_directory:
            os.chdir(scratch_directory)
            write_inputs(size)
            for part in options.parts or parts:
                repeat_count = 1 if size > MAX_SERIES_SIZE_PX or part == "commands" else 4
                for name, call in parts[part](size):
                    rows.setdefault(name, {})[size] = measure_best_seconds(call, repeat_count)
            os.chdir(Path.home())
    print("| Call | " + " | ".join(f"{size}x{size}" for size in options.sides) + " |")
    print("| --- " * (len(options.sides) + 1) + "|")
    for name in sorted(rows, key=lambda name: name.startswith("`w2s")):
        cells = (format_seconds(rows[name].get(size)) for size in options.sides)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
