"""Builds the network, card, task and schedule of a run from a recipe and its data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from w2s.core.errors import InputError, SettingError
from w2s.datasets import CLEAN, SIM, Dataset, open_dataset
from w2s.datasets.dataset import FRAME_COUNT_BY_LEVEL
from w2s.datasets.pairs import list_pairs
from w2s.datasets.simulated import simulate_missing_pairs
from w2s.models.card import ModelCard
from w2s.models.normalization import Normalization
from w2s.networks.layers import Network
from w2s.networks.registry import build_network
from w2s.networks.unet_base import transfer_weights
from w2s.training.data.sources import Mix
from w2s.training.export.onnx_files import build_card, load_network
from w2s.training.recipe import LossWeights, Recipe, Schedule
from w2s.training.tasks.base import TrainingTask
from w2s.training.tasks.fine_tuning import TILE_SIDE_PX, FineTuningTask
from w2s.training.tasks.mix import MixTask
from w2s.training.tasks.paired import PairTask
from w2s.training.tasks.paper_loss import PaperLoss
from w2s.training.tasks.self_supervised import SelfSupervisedTask
from w2s.training.tasks.stretch import StretchTask


@dataclass(frozen=True)
class TrainingPlan:
    """The inputs of the training loop, and the card of the model that it trains."""

    network: Network
    card: ModelCard
    task: TrainingTask
    schedule: Schedule


def make_plan(recipe: Recipe, data: Path, device: torch.device) -> TrainingPlan:
    torch.manual_seed(recipe.schedule.seed)
    if recipe.mix:
        return _make_mix_plan(recipe, recipe.mix, data, device)
    dataset = open_dataset(data)
    inputs, target = _select_levels(recipe, dataset)
    training, validation, test = (
        list_pairs(dataset, split, inputs, target) for split in ("train", "validation", "test")
    )
    if recipe.data.simulate and target == SIM:
        training += simulate_missing_pairs(dataset, "train", inputs)
        validation += simulate_missing_pairs(dataset, "validation", inputs)
    if not training:
        raise InputError(f"{data} has no training fields with {' and '.join(inputs)}.")
    scale = dataset.scale if target == SIM else 1
    network, card = _prepare_network(recipe, scale, (dataset.mean, dataset.std))
    field_count = len({pair.item.field for pair in training})
    about = {
        "data": f"{field_count} fields of {dataset.origin}, from {', '.join(inputs)} "
        + (f"to {target}." if target else "alone (self-supervised).")
    }
    card = replace(card, about={**card.about, **about})
    max_side_px = min(min(pair.shape) for pair in training)
    schedule = _limit_patch_size(recipe.schedule, max_side_px, network.grid)
    if (schedule.keep_best or not recipe.loss) and not validation:
        raise SettingError(
            f"{data} has no validation fields to select the weights. Prepare two fields or "
            "more, and not as published, which holds no fields out for validation."
        )

    if card.units is None and not recipe.loss:
        task_class = FineTuningTask if target else SelfSupervisedTask
        task = task_class(training, validation, recipe.data.validation_crops, device, test)
        schedule = _limit_patch_size(schedule, TILE_SIDE_PX, network.grid)
        return TrainingPlan(
            network, card, task, _convert_epochs_to_steps(schedule, task.count_patches)
        )
    if card.units is None or target is None:
        raise SettingError(
            f"The recipe {recipe.name} with this network requires target images and fixed units. "
            "To fine-tune a shipped model, or to train without targets, use `recipe=fine-tune`."
        )
    criterion = PaperLoss(recipe.loss or LossWeights(mse=1), scale * schedule.patch)
    pair_task = (StretchTask if network.predicts_stretch else PairTask)(
        training, validation, network, Normalization(*card.units), recipe.data, criterion, device
    )
    schedule = _convert_epochs_to_steps(schedule, pair_task.count_patches)
    return TrainingPlan(network, card, pair_task, schedule)


def _make_mix_plan(recipe: Recipe, mix: Mix, root: Path, device: torch.device) -> TrainingPlan:
    network, card = _prepare_network(recipe, None, None)
    if recipe.start and recipe.network.get("scale") == 1 and network.has_subpixel_heads:
        settings = {**card.network, "scale": 1}  # a denoiser from the trunk of a 2x network
        network = transfer_weights(network, build_network(**settings))
        card = build_card(network, recipe.name, settings, card.units, card.about)
    if not network.predicts_uncertainty or network.scale > 2 or recipe.schedule.epochs:
        raise SettingError(
            "[mix] requires the network 'detail_unet' or 'unet' at scale 1 or 2, and does not "
            "support `schedule.epochs`."
        )
    for source in mix.sources:
        if not (root / source.target_directory).is_dir():
            raise InputError(
                f"The recipe {recipe.name} requires the directory {root / source.target_directory}."
            )
    schedule = _limit_patch_size(recipe.schedule, mix.size, network.grid)
    return TrainingPlan(
        network, card, MixTask(mix, root, network.scale, schedule.seed, device), schedule
    )


def _select_levels(recipe: Recipe, dataset: Dataset) -> tuple[list[str], str | None]:
    """Return the input levels and the target level, which is None if self-supervised."""
    best_target = next((level for level in (SIM, CLEAN) if level in dataset.levels), "none")
    target = recipe.data.target or best_target
    if (recipe.data.target, best_target) == (SIM, CLEAN):  # pairs at scale 1
        target = CLEAN
    available_levels = [level for level in dataset.levels if level not in (target, SIM)]
    noisy_levels = [level for level in available_levels if level in FRAME_COUNT_BY_LEVEL]
    inputs = list(recipe.data.inputs) or noisy_levels or available_levels
    if inputs == [CLEAN] and CLEAN not in available_levels:
        inputs = noisy_levels[-1:]  # the least noisy level
    if not inputs or not set(inputs) <= set(available_levels):
        raise SettingError(
            f"Cannot train on {', '.join(inputs) or 'nothing'}. Choose `data.inputs` from the "
            f"levels of {dataset.folder}: {', '.join(available_levels)}."
        )
    return inputs, None if target == "none" else target


def _prepare_network(
    recipe: Recipe, scale: int | None, units: tuple[float, float] | None
) -> tuple[Network, ModelCard]:
    """Build or load the network to train, at the data's `scale` if that is not None."""
    if recipe.network and not recipe.start:
        settings: dict[str, Any] = ({"scale": scale} if scale else {}) | recipe.network
        network = build_network(**settings)
        card = build_card(network, recipe.name, settings, units, recipe.about)
    else:
        start = recipe.start or ("w2s-denoise" if scale == 1 else "w2s-restore")
        network, card = load_network(start)
        inherited_about = {f"{card.name}: {key}": text for key, text in card.about.items()}
        about = recipe.about or {"summary": f"{card.name}, fine-tuned.", **inherited_about}
        settings = dict(card.network)
        if network.has_subpixel_heads and scale and scale > 1 and network.scale > 1:
            settings["scale"] = scale
            network = transfer_weights(network, build_network(**settings))
        new_card = build_card(network, recipe.name, settings, card.units, about)
        card = replace(new_card, calibration=card.calibration)
    if scale and network.scale != scale:
        raise SettingError(
            f"The network has scale {network.scale}x, but the targets have scale {scale}x. "
            "Choose another network, or another `data.target`."
        )
    return network, card


def _limit_patch_size(schedule: Schedule, max_side_px: int, grid: int) -> Schedule:
    """Limit `schedule.patch` to `max_side_px`, rounded down to a multiple of `grid`."""
    return replace(schedule, patch=max(min(schedule.patch, max_side_px) // grid, 1) * grid)


def _convert_epochs_to_steps(schedule: Schedule, count_patches: Callable[[int], int]) -> Schedule:
    if schedule.steps or not schedule.epochs:
        return schedule
    per_epoch = math.ceil(count_patches(schedule.patch) / schedule.batch)
    return replace(schedule, steps=schedule.epochs * per_epoch)
