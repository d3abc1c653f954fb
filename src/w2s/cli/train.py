"""`w2s train`."""

import math
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from w2s.cli import console, options
from w2s.core.commands import format_command
from w2s.core.errors import MissingExtraError, SettingError
from w2s.jobs.options import DeviceOptions

_RECIPE_GROUP = "Recipe overrides"


def _create_override(metavar: str, help_text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help_text, rich_help_panel=_RECIPE_GROUP)


def run_train(
    data: Annotated[Path, Argument(metavar="DATA", help="A data set from `w2s prepare`.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL.onnx", help="The model file to write.")
    ],
    recipe: Annotated[
        str,
        Option(
            metavar="NAME",
            help="A .toml file, fine-tune, or a network of the W2S paper: dncnn, memnet, ridnet, "
            "rcan, rdn, san, srfbn, epsr, esrgan, joint.",
        ),
    ] = "fine-tune",
    *,
    minutes: Annotated[float | None, _create_override("VALUE", "Training time in minutes.")] = None,
    steps: Annotated[int | None, _create_override("N", "Number of training steps.")] = None,
    start: Annotated[
        str | None, _create_override("MODEL", "Start from this model's weights.", "--from")
    ] = None,
    inputs: Annotated[
        str | None,
        _create_override("LEVELS", "Input noise levels, such as avg1,avg4,clean.", "--input"),
    ] = None,
    target: Annotated[
        Literal["sim", "clean", "none"] | None,
        _create_override(
            "NAME", "sim (restore), clean (denoise) or none (self-supervised denoising)."
        ),
    ] = None,
    width: Annotated[int | None, _create_override("N", "Feature channels per layer.")] = None,
    depth: Annotated[int | None, _create_override("N", "Number of network blocks.")] = None,
    vgg: Annotated[
        str | None,
        _create_override("WEIGHTS", "VGG weights: a directory, or a Hugging Face model name."),
    ] = None,
    precision: Annotated[
        Literal["auto", "bf16", "fp32"] | None,
        _create_override("NAME", "auto, bf16 (mixed precision) or fp32."),
    ] = None,
    seed: Annotated[
        int | None, _create_override("N", "Random seed of the initial weights and the patches.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        _create_override("KEY=VALUE", "Any other recipe key, such as schedule.rate=1e-4.", "--set"),
    ] = None,
    device_options: DeviceOptions,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Fine-tune the shipped model on your data, or train a network of the W2S paper.

    Writes learning curves and examples to MODEL.html. Repeat the command to resume a stopped run.
    """
    values_by_key = {
        "schedule.minutes": math.inf if steps and not minutes else minutes,
        "schedule.steps": steps,
        "schedule.precision": precision,
        "schedule.seed": seed,
        "start": start,
        "data.inputs": inputs and options.split_comma_lists(inputs),
        "data.target": target,
        "network.width": width,
        "network.depth": depth,
        "loss.vgg": vgg,
    }
    overrides = {key: value for key, value in values_by_key.items() if value is not None}
    try:
        from w2s.training.recipe import load_recipe

        loaded_recipe = load_recipe(recipe, overrides | dict(map(_parse_override, changes or [])))
        from w2s.training import run
    except ModuleNotFoundError as error:
        raise MissingExtraError("Training", "train") from error

    report_path = output.parent / f"{output.stem}.html"
    with console.show_progress("Training", quiet=quiet) as progress:
        outcome = run.train(
            data,
            output,
            loaded_recipe,
            page=report_path,
            device=device_options.device,
            threads=device_options.threads,
            overwrite=overwrite,
            say=lambda message: console.print_message(message, quiet=quiet),
            progress=progress,
        )
    if outcome is None:
        return
    console.print_message(outcome.verdict.text, quiet=quiet and not outcome.verdict.kept_start)
    job = "denoise" if outcome.scale == 1 else "restore"
    next_command = format_command(job, "IN", "-o", "OUT", "--model", output)
    console.print_message(f"Report: {report_path}\nNext: {next_command}", quiet=quiet)
    if as_json:
        console.print_json({"page": report_path, **asdict(outcome)})


def _parse_override(text: str) -> tuple[str, object]:
    """Parse KEY=VALUE. A VALUE that is not valid TOML is a string, so strings need no quotes."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise SettingError(f"`changes` requires KEY=VALUE, such as schedule.batch=8; got {text}.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value
