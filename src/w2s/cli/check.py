"""`w2s check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from w2s.cli import console
from w2s.cli.options import Json, Overwrite, Quiet, create_series_option
from w2s.core.errors import OutputError
from w2s.jobs.options import CheckOptions

if TYPE_CHECKING:
    from w2s.diagnostics.assessment import Assessment


def run_check(
    image: Annotated[Path, Argument(metavar="INPUT", readable=False, help="The raw image.")],
    result: Annotated[
        Path,
        Argument(metavar="RESULT", readable=False, help="The processed image, from any software."),
    ],
    *,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the disagreement map: positive where invented, negative where lost.",
        ),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a quality report with figures.")
    ] = None,
    series: Annotated[
        int | None,
        create_series_option("The series of INPUT.", "from the result's metadata, or 0"),
    ] = None,
    options: CheckOptions,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Compare a processed image with its raw data, to find invented or lost structure.

    RESULT may have any units. Its size is that of INPUT, or an integer multiple.
    """
    from w2s import io
    from w2s.batch.comparison import open_comparison
    from w2s.jobs.builders import build_acquisition, list_requested_channels
    from w2s.jobs.check import assess_result
    from w2s.jobs.image_sources import load_image
    from w2s.jobs.incomplete_optics import describe_incomplete_optics
    from w2s.reports.page import check_report_path

    acquisition = build_acquisition(options)
    if report:
        check_report_path(report, overwrite)
    if output:
        auxiliary = [Path(p) for p in (options.dark, options.uncertainty) if isinstance(p, str)]
        _check_map_path(output, [image, result, *auxiliary], overwrite)
    comparison = open_comparison(
        image, result, series, options.axes, acquisition, list_requested_channels(options)
    )
    uncertainty = None if options.uncertainty is None else load_image(options.uncertainty)
    channel_indices = (channel for channel, _ in comparison.measurements)
    notes = describe_incomplete_optics(comparison.image, acquisition, channel_indices)
    for note in notes:
        console.print_message(f"{image}: {note}", quiet=quiet)
    with console.show_progress("check", quiet=quiet) as progress:
        assessment = assess_result(
            comparison, uncertainty, keep_haze=options.keep_haze, progress=progress
        )
    if output:
        io.write_image(output, comparison.build_disagreement_image(), overwrite=overwrite)
    if report:
        from w2s.reports.restoration import write_restoration_report

        title = f"{result.name} of {image.name}"
        write_restoration_report(report, assessment, title, overwrite=overwrite)

    if as_json:
        console.print_json({"input": image, "result": result, "notes": notes, **assessment.record})
    else:
        console.print_lines(_format_assessment(assessment))
    for path in filter(None, (output, report)):
        console.print_message(f"Wrote {path}.", quiet=quiet)


def _check_map_path(output: Path, input_paths: list[Path], overwrite: bool) -> None:
    from w2s import io

    output_path = output.resolve()
    for input_path in map(Path.resolve, input_paths):
        if output_path.is_relative_to(input_path) or input_path.is_relative_to(output_path):
            raise OutputError(f"`output` would modify the input {input_path}. Use another path.")
    io.check_output_path(output, overwrite)


def _format_assessment(assessment: Assessment) -> list[str]:
    lines = [assessment.verdict]
    for channel in assessment.channels:
        lines.append(channel.label)
        for finding in channel.findings:
            lines.append(f"  {finding.check:<12}{finding.grade:<6}{finding.text}")
        caveat = "Sharpness does not prove that detail is real."
        lines.append(f"  {'resolution':<18}{channel.resolution_text}. {caveat}")
        for mismatch in channel.mismatches:
            area = console.format_count(mismatch.pixel_count, "pixel")
            lines.append(f"  {mismatch.kind:<18}{mismatch.location_text}: {area}")
    return lines
