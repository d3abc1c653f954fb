"""The training loop."""

import copy
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from w2s.core.errors import SettingError, W2SError
from w2s.networks.layers import Network
from w2s.training.checkpoint import read_checkpoint, write_checkpoint
from w2s.training.history import HistoryEntry, compute_mean_score
from w2s.training.muon import Muon
from w2s.training.recipe import Schedule
from w2s.training.tasks.base import TensorBatch, TrainingTask

# Reading the loss blocks until the GPU is idle, so it is read only at this interval.
LOSS_SYNC_INTERVAL_S = 0.5
CHECKPOINT_INTERVAL_S = 60.0
DIVERGENCE_LOSS_RATIO = 1e4


class DivergedError(W2SError):
    """The loss is not finite, or exceeds `DIVERGENCE_LOSS_RATIO` times its first value."""


@dataclass
class TrainingProgress:
    """The state of a run apart from its weights and optimisers. Checkpoints store the fields."""

    step: int = 0
    seconds: float = 0.0
    first_loss: float | None = None
    summed_loss: float = 0.0
    best_score: float = -math.inf
    history: list[HistoryEntry] = field(default_factory=list)


def create_accelerator(device: str) -> Accelerator:
    """Select this process's device, and join the process group if `torchrun` started one."""
    if device in ("cuda", "gpu") and not torch.cuda.is_available():
        raise SettingError(
            "torch finds no CUDA GPU. Use `device=cpu` or, if this machine has an NVIDIA GPU, "
            "install a CUDA build of torch as described at pytorch.org."
        )
    # A task need not train all of a network's outputs.
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True)
    on_cpu = device == "cpu" or not torch.cuda.is_available()
    return Accelerator(cpu=on_cpu, mixed_precision="no", kwargs_handlers=[ddp])


def run_training_loop(
    network: Network,
    task: TrainingTask,
    schedule: Schedule,
    checkpoint: Path,
    device: torch.device,
    validation_callback: Callable[[HistoryEntry], None],
    *,
    metadata: Mapping[str, str] | None = None,
    progress_callback: Callable[[float, float], None] = lambda completed, total: None,
) -> Network:
    """Train `network`, resuming from `checkpoint` if it exists, and return the averaged weights.

    `validation_callback` receives each history entry. `metadata` is stored in the checkpoint.
    """
    trainer = _Trainer(_Objective(network, task), schedule, create_accelerator(device.type))

    def save_state(state: dict[str, Any] | None) -> None:
        if state and trainer.accelerator.is_main_process:
            write_checkpoint(checkpoint, state | {"notes": dict(metadata or {})})

    is_resumed = checkpoint.exists()
    trainer.accelerator.wait_for_everyone()
    if is_resumed:
        trainer.load_state(read_checkpoint(checkpoint))
    else:
        first_entry = trainer.run_validation()
        save_state(trainer.get_state())
        validation_callback(first_entry)
    progress, start_time_s = trainer.progress, time.monotonic() - trainer.progress.seconds
    pending_state, last_checkpoint_s = None, progress.seconds
    while (completed := schedule.compute_completed_fraction(progress.step, progress.seconds)) < 1:
        next_validation = min(
            (math.floor(completed * schedule.validations + 1e-9) + 1) / schedule.validations, 1
        )
        if not trainer.take_steps(start_time_s, next_validation):
            raise _build_divergence_error(progress.step, checkpoint, schedule.rate)
        # Only later steps show that a state has not diverged, so it is saved one sync late.
        save_state(pending_state)
        pending_state, completed = (
            None,
            schedule.compute_completed_fraction(progress.step, progress.seconds),
        )
        progress_callback(completed, 1)
        if completed >= next_validation:
            validation_callback(entry := trainer.run_validation())
            if not math.isfinite(sum(entry.values())):
                raise _build_divergence_error(progress.step, checkpoint, schedule.rate)
        if (
            completed >= next_validation
            or progress.seconds - last_checkpoint_s > CHECKPOINT_INTERVAL_S
        ):
            pending_state, last_checkpoint_s = trainer.get_state(), progress.seconds
    save_state(pending_state)
    return trainer.result


def _build_divergence_error(step: int, checkpoint: Path, rate: float) -> DivergedError:
    return DivergedError(
        f"The loss diverged by step {step}. {checkpoint} contains the last stable weights. To "
        f"resume from them, run again with a lower `schedule.rate`, such as {rate / 5:.1g}."
    )


class _Objective(nn.Module):
    """Wraps all trainable modules and the loss in one module, as DDP requires."""

    def __init__(self, network: Network, task: TrainingTask) -> None:
        super().__init__()
        # The attribute names are the prefixes of the weight names in checkpoints.
        self.network, self.adversary = network, task.auxiliary_network
        self.task = task

    def forward(self, batch: TensorBatch) -> Tensor:
        return self.task.compute_loss(self.network, batch)


class _Trainer:
    def __init__(self, objective: _Objective, schedule: Schedule, accelerator: Accelerator) -> None:
        torch.backends.cudnn.benchmark = True
        self.schedule, self.accelerator, self.device = schedule, accelerator, accelerator.device
        self.objective = objective.train()
        objective.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.distributed_objective = accelerator.prepare_model(objective)
        self.average = copy.deepcopy(objective.network).eval().requires_grad_(False)
        self.result = copy.deepcopy(self.average) if schedule.keep_best else self.average
        self.weights = list(objective.network.parameters())
        self.average_weights = list(self.average.parameters())
        self.generator = torch.Generator(self.device)
        self.use_bf16 = should_use_bf16(schedule, self.device)
        self.optimisers = _build_optimisers(objective, schedule, self.use_bf16)
        self.progress = TrainingProgress()

    def take_steps(self, start_time_s: float, next_validation: float) -> bool:
        """Train until the next loss sync or validation. Return False if the loss diverged."""
        progress = self.progress
        losses: list[Tensor] = []
        sync_time_s = progress.seconds + LOSS_SYNC_INTERVAL_S
        while not losses or (
            progress.seconds < sync_time_s
            and self.schedule.compute_completed_fraction(progress.step, progress.seconds)
            < next_validation
        ):
            losses.append(self._take_step())
            progress.step += 1
            progress.seconds = self._broadcast_time(time.monotonic() - start_time_s)
        values = self.accelerator.reduce(torch.stack(losses), "mean").tolist()
        progress.first_loss = progress.first_loss or abs(values[0])
        progress.summed_loss = sum(values, progress.summed_loss)
        return all(
            abs(value) < DIVERGENCE_LOSS_RATIO * max(progress.first_loss, 1) for value in values
        )

    def _take_step(self) -> Tensor:
        schedule, step = self.schedule, self.progress.step
        rank, process_count = self.accelerator.process_index, self.accelerator.num_processes
        # A batch depends only on the seed, step and rank, which makes resuming exact.
        seed = np.random.SeedSequence([schedule.seed, step, rank]).generate_state(1, np.uint64)
        self.generator.manual_seed(int(seed[0]))
        count = math.ceil(schedule.batch / process_count)
        batch = self.objective.task.sample_batch(count, schedule.patch, self.generator)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bf16):
            loss: Tensor = self.distributed_objective(batch)
        self.objective.zero_grad()
        loss.backward()
        if schedule.max_gradient_norm < math.inf:
            nn.utils.clip_grad_norm_(self.weights, schedule.max_gradient_norm)
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = schedule.compute_learning_rate(
                step, self.progress.seconds
            )
            optimiser.step()
        decay = min(schedule.averaging, step / (step + 10))
        get_ema_multi_avg_fn(decay)(self.average_weights, self.weights, 0)
        return loss.detach().float()

    def _broadcast_time(self, seconds: float) -> float:
        """Return the first process's time, so that all use one rate and stop at one step."""
        if self.accelerator.num_processes == 1:
            return seconds
        return float(broadcast(torch.tensor(seconds, dtype=torch.float64, device=self.device)))

    @torch.no_grad()
    def run_validation(self) -> HistoryEntry:
        progress = self.progress
        scores = self.objective.task.compute_validation_scores(self._sync_average_buffers())
        if (score := compute_mean_score(scores)) > progress.best_score:
            progress.best_score = score
            self.result.load_state_dict(self.average.state_dict())
        entry = {"step": progress.step, "seconds": progress.seconds}
        if progress.history:
            entry["loss"] = progress.summed_loss / (progress.step - progress.history[-1]["step"])
        progress.summed_loss = 0.0
        progress.history.append(entry | scores)
        return progress.history[-1]

    def _sync_average_buffers(self) -> nn.Module:
        """Return the averaged network. Batch-norm buffers are averages already: copy them."""
        buffers = zip(self.average.buffers(), self.objective.network.buffers(), strict=True)
        for average_buffer, buffer in buffers:
            average_buffer.copy_(buffer)
        return self.average

    def _get_stateful_parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {
            "objective": self.objective,
            **self.optimisers,
            "result": self.result,
            "average": self._sync_average_buffers(),
        }

    def get_state(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._get_stateful_parts().items()}
        return copy.deepcopy(parts) | {"progress": asdict(self.progress)}

    def load_state(self, state: dict[str, Any]) -> None:
        for name, part in self._get_stateful_parts().items():
            part.load_state_dict(state[name])
        self.progress = TrainingProgress(**state["progress"])


def _build_optimisers(
    objective: _Objective, schedule: Schedule, use_bf16: bool
) -> dict[str, torch.optim.Optimizer]:
    network, weight_decay = objective.network, schedule.weight_decay
    hidden = network.get_hidden_weights() if schedule.optimiser == "muon" else []
    hidden_set = set(hidden)
    adam_weights = [weight for weight in objective.parameters() if weight not in hidden_set]
    adam = torch.optim.AdamW(
        adam_weights, betas=schedule.betas, weight_decay=weight_decay, fused=True
    )
    return (
        {"adam": adam, "muon": Muon(hidden, weight_decay, use_bf16)} if hidden else {"adam": adam}
    )


def should_use_bf16(schedule: Schedule, device: torch.device) -> bool:
    if schedule.precision != "auto":
        return schedule.precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
