"""One training run, from a recipe and data to a model file."""

import copy
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from w2s import io
from w2s.core.errors import OutputError, SettingError
from w2s.datasets.dataset import MANIFEST_NAME
from w2s.io.atomic import PathLike
from w2s.models.card import METADATA_KEY
from w2s.training import loop
from w2s.training.checkpoint import CHECKPOINT_SUFFIX, read_checkpoint
from w2s.training.export.card_text import remove_directories
from w2s.training.export.onnx_files import export_model, load_network
from w2s.training.history import HistoryEntry
from w2s.training.log import TrainingLog
from w2s.training.plan import make_plan
from w2s.training.recipe import Recipe, load_recipe
from w2s.training.verdict import Verdict


@dataclass(frozen=True)
class Outcome:
    """The result of a run. `history` has one entry per validation, starting at step 0."""

    model: Path
    scale: int
    history: list[HistoryEntry]
    verdict: Verdict


def train(
    data: PathLike,
    output: PathLike,
    recipe: Recipe | None = None,
    *,
    page: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = lambda message: None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Outcome | None:
    """Train a model and write it to `output`, an `.onnx` file.

    An interrupted run resumes from the `.checkpoint` file beside `output`. Under `torchrun`,
    every process calls this, and all but the first get None.

    Parameters
    ----------
    data
        A data set from `prepare`, or the directory that a recipe's [mix] refers to.
    recipe
        From `load_recipe`. By default the shipped model is fine-tuned for ten minutes.
    page
        An HTML file with curves and example images, rewritten at each validation.
    say, progress
        Receive each status message, and the completed and total amounts of work.
    """
    recipe, data, output = recipe or load_recipe(), Path(data), Path(output)
    checkpoint = output.parent / (output.stem + CHECKPOINT_SUFFIX)
    identity = _compute_run_identity(recipe, data)
    history = _read_resumable_history(checkpoint, identity, overwrite)
    _check_outputs(output, page, overwrite, is_resumed=bool(history))
    accelerator = loop.create_accelerator(device)
    if threads:
        torch.set_num_threads(threads)
    plan = make_plan(recipe, data, accelerator.device)
    if history and load_network(checkpoint)[1].network != json.loads(json.dumps(plan.card.network)):
        # The initial model has been replaced, as happens to a shipped model in an update.
        plan = make_plan(replace(recipe, start=str(checkpoint)), data, accelerator.device)
    about = {**plan.card.about, "recipe": recipe.to_json()}
    card = remove_directories(replace(plan.card, name=output.stem, about=about))
    initial = copy.deepcopy(plan.network)

    if accelerator.is_main_process and not history:
        checkpoint.unlink(missing_ok=True)
    accelerator.wait_for_everyone()
    log = TrainingLog(plan, card, history, *((page, say) if accelerator.is_main_process else ()))
    log.report_start(f"{accelerator.num_processes} x {accelerator.device.type}")
    if history:
        log.print_message(f"Resuming from {checkpoint}.")
    trained = loop.run_training_loop(
        plan.network,
        plan.task,
        plan.schedule,
        checkpoint,
        accelerator.device,
        log.record_validation,
        metadata={METADATA_KEY: card.to_json(), "identity": identity},
        progress_callback=progress,
    )
    accelerator.end_training()
    if not accelerator.is_main_process:
        return None
    initial.to(accelerator.device).eval()
    verdict = plan.task.evaluate_training(initial, trained, history, plan.schedule.keep_best)
    card = replace(card, about={**card.about, "scores": verdict.text})
    if verdict.kept_start:
        export_model(initial, card, output, overwrite=overwrite)
    else:
        export_model(trained, plan.task.update_card(card, trained), output, overwrite=overwrite)
    log.write_page(verdict.text)
    checkpoint.unlink(missing_ok=True)
    return Outcome(output, card.scale, history, verdict)


def _check_outputs(output: Path, page: PathLike | None, overwrite: bool, is_resumed: bool) -> None:
    if output.suffix.lower() != ".onnx":
        raise SettingError(f"`output` must be an .onnx file, such as my-model.onnx; got {output}.")
    io.check_output_path(output, overwrite)
    if page:
        io.check_output_path(page, overwrite or is_resumed)


def _compute_run_identity(recipe: Recipe, data: Path) -> str:
    """Hash what must be unchanged for a run to resume. The rate and length may change."""
    schedule = replace(recipe.schedule, rate=1, steps=1, minutes=1)
    manifest = (data / MANIFEST_NAME).read_bytes() if (data / MANIFEST_NAME).is_file() else b""
    settings = replace(recipe, schedule=schedule, about={}).to_json()
    return hashlib.sha256(settings.encode() + manifest).hexdigest()


def _read_resumable_history(checkpoint: Path, identity: str, overwrite: bool) -> list[HistoryEntry]:
    """Return the history in `checkpoint`, or an empty list if the run starts from step 0."""
    if not checkpoint.exists():
        return []
    state = read_checkpoint(checkpoint)
    if state.get("notes", {}).get("identity") == identity:
        return list(state["progress"]["history"])
    if not overwrite:
        raise OutputError(
            f"{checkpoint} is from a run with other data or settings. Repeat those to resume it, "
            "or pass `overwrite=True` to start again."
        )
    return []
