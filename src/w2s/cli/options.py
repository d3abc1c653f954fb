"""The arguments and options that several commands share. `w2s.jobs.options` defines a job's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from w2s.core.compression import COMPRESSIONS
from w2s.jobs.option_spec import OptionKind, OptionSpec, get_option_spec
from w2s.jobs.options import EXECUTION_GROUP, ImageOptions

# The type that Typer parses for each kind of option, and the default placeholder in the help.
VALUE_TYPES: Mapping[OptionKind, tuple[Any, str]] = {
    "switch": (bool | None, ""),
    "output": (str | None, "OUT2"),
    "choice": (str, "NAME"),
    "integer": (int | None, "N"),
    "number": (float | None, "VALUE"),
    "numbers": (list[str] | None, "VALUES"),
    "text": (str | None, "TEXT"),
    "names": (str | None, "LIST"),
    "file": (str | None, "FILE"),
}


def create_option(spec: OptionSpec) -> Any:
    """The Typer option for `spec`."""
    help_text = spec.help
    if spec.unit:
        help_text += f" In {spec.unit}."
    if spec.choices:
        help_text += f" One of: {', '.join(spec.choices)}."
    return Option(
        f"{spec.flag}/{spec.negative_flag}" if spec.negative_flag else spec.flag,
        metavar=spec.metavar or VALUE_TYPES[spec.kind][1],
        help=help_text,
        show_default=spec.default_text or True,
        rich_help_panel=spec.group,
    )


Inputs = Annotated[
    list[Path],
    Argument(metavar="IN", readable=False, help="Image files, directories or glob patterns."),
]
OutputPath = Annotated[
    str,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A file, whose suffix selects the format (.tif, .ome.tif, .ome.zarr), or a directory.",
    ),
]
Dtype = Annotated[
    Literal["float32", "uint16", "same"],
    Option(
        metavar="TYPE",
        help="Output data type: float32, uint16, or same as the input. Integers are rounded and "
        "clipped.",
    ),
]
Format = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The format of results in a directory: ome.tif, tif (ImageJ) or ome.zarr.",
        show_default="ome.tif; ome.zarr for an OME-Zarr plate",
    ),
]
Compression = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"Lossless compression of the results. One of: {', '.join(COMPRESSIONS)}.",
        show_default="none; zstd for OME-Zarr",
    ),
]
SequenceFlag = Annotated[
    bool,
    Option(
        "--sequence",
        help="Combine files whose names differ in time, z, channel, site or well counters.",
    ),
]
SequencePattern = Annotated[
    str | None,
    Option(
        metavar="PATTERN",
        help="Like --sequence, for file names of this form: 'img_{well}_t{t}_c{c}.tif'.",
    ),
]
Summary = Annotated[
    Path | None,
    Option(
        metavar="FILE.csv",
        readable=False,
        help="Write a table with a row for each image and channel: status, optics, noise, checks.",
    ),
]


def create_series_option(help_text: str, default_text: str) -> Any:
    return Option(metavar="INDEX", min=0, help=help_text, show_default=default_text)


Series = Annotated[
    int | None, create_series_option("Read only this series, scene or position.", "all")
]
Axes = Annotated[str | None, create_option(get_option_spec(ImageOptions, "axes"))]
Report = Annotated[
    Path | None,
    Option(
        metavar="FILE.html",
        readable=False,
        help="Write a quality report. For a batch, it lists the images with the worst first.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Run on the workers of this Dask scheduler.",
        rich_help_panel=EXECUTION_GROUP,
    ),
]


def _create_execution_flag(*names: str, help_text: str) -> Any:
    return Option(*names, help=help_text, rich_help_panel=EXECUTION_GROUP)


Overwrite = Annotated[
    bool, _create_execution_flag("--overwrite", help_text="Replace existing output files.")
]
Quiet = Annotated[bool, _create_execution_flag("--quiet", "-q", help_text="Show only errors.")]
Json = Annotated[
    bool, _create_execution_flag("--json", help_text="Print one JSON document on standard output.")
]


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """The arguments of every command that runs a job on a batch of files.

    Attributes
    ----------
    secondary_outputs, auxiliary_paths
        The paths in the job's options of kind "output" and "file". They have no flag of their own.
    """

    inputs: Inputs
    output: OutputPath
    series: Series = None
    sequence: SequenceFlag = False
    sequence_pattern: SequencePattern = None
    dtype: Dtype = "float32"
    format: Format = None
    compression: Compression = None
    summary: Summary = None
    scheduler: Scheduler = None
    overwrite: Overwrite = False
    quiet: Quiet = False
    as_json: Json = False
    secondary_outputs: tuple[str, ...] = ()
    auxiliary_paths: tuple[Path, ...] = ()


def split_comma_lists(*texts: str) -> list[str]:
    """The stripped items of the comma-separated `texts`."""
    return [item.strip() for text in texts for item in text.split(",")]
