"""Times one 512x512 plane: a warm call versus the paper's joint network, and command start-up.

Run: python benchmarks/restore_plane.py [--without-paper] [--peers PYTHON] [--baseline MODEL]

PYTHON is the interpreter of the environment that `peer_networks.py` describes.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark_utils import measure_best_seconds, run_command, simulate_noisy_planes, write_stack

import w2s


def time_paper_network() -> float:
    import torch

    from w2s.networks.registry import build_network

    network = build_network("joint").eval()
    with torch.inference_mode():
        network(torch.rand(1, 1, 32, 32))
        return measure_best_seconds(lambda: network(torch.rand(1, 1, 512, 512)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-paper", action="store_true")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--baseline", metavar="MODEL", help="Another model for `restore`.")
    options = parser.parse_args()
    (plane,) = simulate_noisy_planes(1, 512)
    restore_s = measure_best_seconds(lambda: w2s.restore(plane), 10)
    print(f"w2s.restore, warm: {restore_s * 1000:.1f} ms")
    denoise_s = measure_best_seconds(lambda: w2s.denoise(plane), 10)
    print(f"w2s.denoise, warm: {denoise_s * 1000:.1f} ms")
    haze_removal_s = measure_best_seconds(lambda: w2s.restore(plane, keep_haze=False), 10)
    print(f"w2s.restore with haze removed, warm: {haze_removal_s * 1000:.1f} ms")
    if options.baseline:
        baseline_s = measure_best_seconds(lambda: w2s.restore(plane, model=options.baseline), 10)
        print(
            f"with {options.baseline}: {baseline_s * 1000:.1f} ms, "
            f"{baseline_s / restore_s:.2f} times"
        )

    import_command = [sys.executable, "-c", "import numpy, onnxruntime, tifffile"]
    import_s = measure_best_seconds(lambda: subprocess.run(import_command, check=True), 5)
    with tempfile.TemporaryDirectory() as directory:
        source = write_stack(Path(directory, "plane.tif"), 1, 512)
        arguments = ("restore", source, "-o", Path(directory, "sharp.tif"), "--overwrite")
        command_s = measure_best_seconds(lambda: run_command(*arguments), 5)
    print(
        f"w2s restore: {command_s:.3f} s; importing numpy, onnxruntime, tifffile: {import_s:.3f} s"
    )
    print(
        f"  the command minus the call: {(command_s - restore_s) / import_s:.2f} times the imports"
    )

    for peer in ("careamics", "cellpose") if options.peers else ():
        script = Path(__file__).with_name("peer_networks.py")
        seconds = float(subprocess.check_output([options.peers, script, peer]))
        print(f"{peer}'s network: {seconds:.2f} s, {seconds / restore_s:.1f} times w2s.restore")
    if not options.without_paper:
        paper_s = time_paper_network()
        print(
            f"the paper's joint network: {paper_s:.1f} s, "
            f"{paper_s / restore_s:.0f} times w2s.restore"
        )


if __name__ == "__main__":
    main()
