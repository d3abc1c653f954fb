"""`w2s benchmark`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from w2s.cli import console, options
from w2s.jobs.options import DeviceOptions


def _create_override(metavar: str, help_text: str, minimum: int | None = None) -> Any:
    return Option(metavar=metavar, help=help_text, min=minimum, rich_help_panel="Preset overrides")


def run_benchmark(
    data: Annotated[
        Path,
        Argument(
            metavar="DATA", help="The W2S download, a prepared data set, or a directory of images."
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="DIR", help="The directory for the report, scores and models."
        ),
    ],
    targets: Annotated[
        Path | None,
        Argument(metavar="TARGETS", help="A directory of the matching SIM or clean images."),
    ] = None,
    preset: Annotated[
        str, Option(metavar="NAME", help="quick, paper, shipped (no training), or a .toml file.")
    ] = "quick",
    *,
    denoisers: Annotated[
        list[str] | None,
        _create_override("METHODS", "Denoisers, such as none,bm3d,dncnn,w2s-denoise."),
    ] = None,
    sr: Annotated[
        list[str] | None,
        _create_override("METHODS", "Super-resolution methods, such as bicubic,rdn."),
    ] = None,
    joint: Annotated[
        list[str] | None, _create_override("METHODS", "Joint models, such as joint,w2s-restore.")
    ] = None,
    levels: Annotated[
        list[str] | None, _create_override("NAMES", "Noise levels, such as avg1,avg4,clean.")
    ] = None,
    crop: Annotated[
        int | None, _create_override("PIXELS", "Score only a central crop of this size.")
    ] = None,
    images: Annotated[int | None, _create_override("N", "Maximum number of test images.")] = None,
    steps: Annotated[
        int | None, _create_override("N", "Training steps per network.", minimum=1)
    ] = None,
    vgg: Annotated[
        str | None,
        _create_override("WEIGHTS", "VGG weights: a directory, or a Hugging Face model name."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the run time.")] = False,
    device_options: DeviceOptions,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Score denoising and super-resolution methods, chained or joint, and write a report.

    A method is a name, an .onnx file, a .toml recipe or FILE.py:FUNCTION, optionally after NAME=.

    In a list, the word "preset" expands to the preset's entries, and "" is the empty list.

    Repeat the command to resume a stopped run.
    """
    from w2s.benchmark import load_preset, run
    from w2s.benchmark.runner import REPORT_NAME

    loaded_preset = load_preset(preset)
    overrides: dict[str, Any] = {"crop": crop, "images": images, "vgg": vgg}
    loaded_preset = replace(
        loaded_preset, **{key: value for key, value in overrides.items() if value is not None}
    )
    results = run(
        data,
        output,
        loaded_preset.override_steps(steps) if steps else loaded_preset,
        targets=targets,
        denoisers=_parse_list(denoisers),
        sr=_parse_list(sr),
        joint=_parse_list(joint),
        levels=_parse_list(levels),
        device=device_options.device,
        threads=device_options.threads,
        scheduler=scheduler,
        overwrite=overwrite,
        dry_run=dry_run,
        say=partial(console.print_message, quiet=quiet),
        progress=partial(console.show_progress, quiet=quiet),
    )
    if results is None:
        return
    for ranking in results.rankings:
        if ranking.measure == "fitted_psnr":
            console.print_message(f"By fitted PSNR at {ranking.level}: {ranking.text}", quiet=quiet)
    for error in dict.fromkeys(row.error for row in results.failed):
        console.print_error(str(error))
    done_count = len(results.rows) - len(results.failed)
    console.print_message(
        f"{done_count} of {len(results.rows)} evaluations done. Report: {output / REPORT_NAME}",
        quiet=quiet,
    )
    if as_json:
        print(results.to_json())
    if results.failed:
        raise typer.Exit(1)


def _parse_list(texts: list[str] | None) -> list[str] | None:
    return None if texts is None else [item for item in options.split_comma_lists(*texts) if item]
