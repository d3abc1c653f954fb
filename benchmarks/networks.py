"""Times the paper's networks, exported versus torch, and the data loading in a training step.

    python benchmarks/networks.py [--side 256] [DATA]

DATA is a data set from `w2s prepare` with clean and SIM targets.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import DEFAULT_CONTEXT
from w2s.method import Block
from w2s.models import load_method
from w2s.networks.registry import build_network
from w2s.physics.noise import NoiseModel
from w2s.training.export.onnx_files import build_card, export_model
from w2s.training.plan import make_plan
from w2s.training.recipe import load_recipe


def measure_interleaved_seconds(*calls, round_count=3):
    """Return the minimum duration of each of `calls`, which are interleaved."""
    durations = np.empty((round_count, len(calls)))
    for round_index, index in np.ndindex(durations.shape):
        start = time.perf_counter()
        calls[index]()
        durations[round_index, index] = time.perf_counter() - start
    return durations.min(axis=0)


def print_inference_times(name, size, directory):
    network, path = build_network(name).eval(), directory / f"{name}.onnx"
    export_model(network, build_card(network, name, {"name": name}, (0, 1), {}), path)
    method = load_method("denoise" if network.scale == 1 else "restore", path)
    planes, channel = torch.rand(1, 1, size, size), ChannelStatistics(NoiseModel(0, 1), 0, 1)
    with torch.inference_mode():
        torch_seconds, onnx_seconds = measure_interleaved_seconds(
            partial(network, planes),
            partial(
                method.process_block, Block.from_pixels(planes[0].numpy()), channel, DEFAULT_CONTEXT
            ),
        )
    print(
        f"{name}, {size}x{size}: torch {torch_seconds:.3f} s, "
        f"exported {onnx_seconds:.3f} s, {torch_seconds / onnx_seconds:.2f}x"
    )


def print_loading_fraction(dataset_directory, name, overrides):
    plan = make_plan(load_recipe(name, overrides), dataset_directory, torch.device("cpu"))
    network, schedule = plan.network.to(memory_format=torch.channels_last).train(), plan.schedule
    seeds = iter(range(100))

    def load_batch():
        return plan.task.sample_batch(
            schedule.batch, schedule.patch, torch.manual_seed(next(seeds))
        )

    batch = load_batch()
    load_seconds, compute_seconds = measure_interleaved_seconds(
        load_batch, lambda: plan.task.compute_loss(network, batch).backward(), round_count=2
    )
    fraction = load_seconds / (load_seconds + compute_seconds)
    print(f"{name} {overrides}: loading {1000 * load_seconds:.1f} ms, {fraction:.1%} of a step")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--side", type=int, default=256)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        for name in ("dncnn", "joint"):
            print_inference_times(name, arguments.side, Path(scratch_directory))
    if arguments.data:
        print_loading_fraction(arguments.data, "fine-tune", {})
        print_loading_fraction(arguments.data, "dncnn", {"schedule.batch": 16})
        print_loading_fraction(arguments.data, "rdn", {"network.width": 16, "network.depth": 2})
