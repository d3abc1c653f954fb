"""`w2s prepare`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from w2s.cli import console, options
from w2s.core.commands import format_command
from w2s.jobs.option_spec import get_option_spec
from w2s.jobs.options import SimOptions

if TYPE_CHECKING:
    from w2s.datasets import Dataset


def _create_sim_option(name: str) -> Any:
    return options.create_option(get_option_spec(SimOptions, name))


def run_prepare(
    inputs: Annotated[
        Path,
        Argument(
            metavar="IN", help="The W2S download, or a directory of widefield or noisy images."
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DATA", help="The data set directory to create.")
    ],
    targets: Annotated[
        Path | None,
        Argument(metavar="TARGETS", help="A directory of the matching SIM or clean images."),
    ] = None,
    bursts: Annotated[
        bool, Option("--bursts", help="Each input holds repeated frames of a stationary specimen.")
    ] = False,
    raw_sim: Annotated[
        bool, Option("--raw-sim", help="TARGETS (or IN, without TARGETS) are raw SIM stacks.")
    ] = False,
    angles: Annotated[int | None, _create_sim_option("angles")] = None,
    phases: Annotated[int | None, _create_sim_option("phases")] = None,
    frame_order: Annotated[str | None, _create_sim_option("frame_order")] = None,
    as_published: Annotated[
        bool,
        Option(
            "--as-published", help="Keep the values and split of W2S, for the paper's protocol."
        ),
    ] = False,
    axes: options.Axes = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Create a data set for training and benchmarks from your images, or from W2S.

    Pairs are registered, matched in intensity and split by field. Mismatched pairs are excluded.
    """
    from w2s import datasets

    reconstruct = None
    if raw_sim or angles or phases or frame_order:
        from w2s import reconstruct_sim

        reconstruct = partial(
            reconstruct_sim, angles=angles, phases=phases, frame_order=frame_order
        )

    with console.show_progress("Preparing", quiet=quiet) as progress:
        dataset = datasets.prepare(
            inputs,
            targets,
            output=output,
            bursts=bursts,
            reconstruct=reconstruct,
            axes=axes,
            as_published=as_published,
            overwrite=overwrite,
            progress=progress,
        )
    for name, reason in dataset.left_out.items():
        console.print_message(f"Excluded {name}: {reason}.")
    console.print_message(_format_summary(dataset), quiet=quiet)
    if as_json:
        console.print_json(asdict(dataset))


def _format_summary(dataset: Dataset) -> str:
    splits = ", ".join(
        f"{len(items)} for {purpose}"
        for split, purpose in (
            ("train", "training"),
            ("validation", "validation"),
            ("test", "testing"),
        )
        if (items := [item for item in dataset.items if item.split == split])
    )
    plane_count = console.format_count(len(dataset.items), "plane")
    lines = [
        f"{dataset.folder}: {plane_count} from {dataset.origin} ({splits}).",
        f"Levels {', '.join(dataset.levels)}; scale {dataset.scale}x; "
        f"mean {dataset.mean:.6g}, standard deviation {dataset.std:.6g}.",
    ]
    if max_shift_px := max(abs(distance) for item in dataset.items for distance in item.shift):
        lines.append(f"Registration shifted the targets by up to {max_shift_px:.2f} pixels.")
    if len(dataset.levels) == 1:
        lines.append(
            "With no targets, training is self-supervised. If each file holds repeated frames of "
            "one field, use --bursts."
        )
    next_command = format_command("train", dataset.folder, "-o", "my-model.onnx")
    return "\n".join([*lines, f"Next: {next_command}"])
