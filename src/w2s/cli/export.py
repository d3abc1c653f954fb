"""`w2s export`."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from w2s.cli import console, options
from w2s.core.errors import MissingExtraError, OutputError, SettingError


def run_export(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="A model file or shipped name, a training .checkpoint, or a W2S paper .pth.",
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="An .onnx file for --model, or a .zip for bioimage.io.",
        ),
    ],
    units: Annotated[
        tuple[float, float],
        Option(
            metavar="MEAN STD", help="Input normalization of a .pth file: (value - MEAN) / STD."
        ),
    ] = (0.0, 255.0),
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Export a model as ONNX, or as a bioimage.io package."""
    from w2s import io

    if output.suffix.lower() not in (".onnx", ".zip"):
        raise SettingError(f"`output` must end in .onnx, or in .zip for bioimage.io; got {output}.")
    if not (units[1] > 0 and math.isfinite(sum(units))):
        raise SettingError(f"`units` must be finite, with STD above 0; got {units[0]} {units[1]}.")
    if output.resolve() == Path(model).resolve():
        raise OutputError(f"`output` would replace the input {output}. Use another path.")
    io.check_output_path(output, overwrite)
    try:
        from w2s.training.export import card_text, onnx_files

        write = onnx_files.export_model
        if output.suffix.lower() == ".zip":
            from w2s.training.export import bioimage  # slow to import

            write = bioimage.write_package
    except ModuleNotFoundError as error:
        raise MissingExtraError("Export", "train") from error

    network, card = onnx_files.load_network(model, units)
    card = card_text.remove_directories(card)  # older models recorded whole paths
    write(network, card, output, overwrite=overwrite)
    console.print_message(f"Wrote {output}: {card.network['name']} at {card.scale}x.", quiet=quiet)
    if as_json:
        console.print_json({"output": output, **asdict(card)})
