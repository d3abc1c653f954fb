"""Trains candidates that have a recipe but no model. Only this module needs the `train` extra."""

import math
import threading
import time
from collections.abc import Callable

from w2s.benchmark.candidates import Candidate
from w2s.benchmark.isolation import CandidateError
from w2s.benchmark.testbed import Testbed
from w2s.core.errors import MissingExtraError, OutputError, W2SError

try:
    import torch

    from w2s.training import loop, run
    from w2s.training.plan import TrainingPlan, make_plan
    from w2s.training.tasks.paired import predict_result
except ModuleNotFoundError as error:
    raise MissingExtraError("Training a benchmark's networks", "train") from error

# The batch of a trial step is reduced to about this many multiplications.
_TRIAL_MULTIPLICATION_COUNT = 2e10
_RUN_OVERHEAD_S = 1.0  # planning, validation and export
_TILE_OVERLAP = 3.0  # the paper's tiles cover a plane of 512 pixels three times

# Torch's seed and thread count are process-wide, and a Dask worker runs several threads.
_TRAINING_LOCK = threading.Lock()


def train_candidate(
    candidate: Candidate,
    testbed: Testbed,
    threads: int | None,
    device: str,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> None:
    """Train and write the candidate's model, resuming from its checkpoint if there is one."""
    assert candidate.model
    dataset_directory, model, recipe = testbed.dataset.folder, candidate.model, candidate.recipe
    try:
        with _TRAINING_LOCK:
            run.train(
                dataset_directory, model, recipe, device=device, threads=threads, progress=progress
            )
    except OutputError:
        raise
    except (W2SError, RuntimeError) as error:  # torch raises RuntimeError when out of memory
        raise CandidateError(f"training failed. {error}") from None


def estimate_training_cost(
    candidate: Candidate, testbed: Testbed, threads: int | None, device: str
) -> tuple[float, float]:
    """Return the estimated training seconds, and the inference seconds per pixel."""
    assert candidate.recipe
    torch_device = loop.create_accelerator(device).device
    if threads:
        torch.set_num_threads(threads)
    try:
        plan = make_plan(candidate.recipe, testbed.dataset.folder, torch_device)
        step_seconds, forward_seconds = _measure_step(plan, torch_device)
    except (W2SError, RuntimeError) as error:
        raise CandidateError(str(error)) from None
    schedule = plan.schedule
    seconds = min((schedule.steps or math.inf) * step_seconds, 60 * schedule.minutes)
    # Scoring runs each network on one thread.
    slowdown = torch.get_num_threads() * (_TILE_OVERLAP if plan.card.tiles_matter else 1)
    return (
        seconds + _RUN_OVERHEAD_S,
        slowdown * forward_seconds / schedule.batch / schedule.patch**2,
    )


def _measure_step(plan: TrainingPlan, device: torch.device) -> tuple[float, float]:
    """Return the seconds of one training step, and of its forward pass."""
    schedule, network = plan.schedule, plan.network.train()
    for module in filter(None, (network, plan.task.auxiliary_network)):
        module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    multiplication_count = (
        sum(weight.numel() for weight in network.parameters()) * schedule.patch**2
    )
    batch_size = min(
        max(int(_TRIAL_MULTIPLICATION_COUNT / multiplication_count), 1), schedule.batch
    )
    batch_size = schedule.batch if device.type == "cuda" else batch_size
    generator = torch.Generator(device)
    durations = []
    for _ in range(2):
        start = time.perf_counter()
        batch = plan.task.sample_batch(batch_size, schedule.patch, generator)
        with torch.autocast(device.type, torch.bfloat16, loop.should_use_bf16(schedule, device)):
            loss = plan.task.compute_loss(network, batch)
        loss.backward()
        loss.item()
        durations.append(time.perf_counter() - start)
    start = time.perf_counter()
    with torch.no_grad():
        predict_result(network, batch).sum().item()
    forward_seconds = time.perf_counter() - start
    return min(
        durations
    ) * schedule.batch / batch_size, forward_seconds * schedule.batch / batch_size
