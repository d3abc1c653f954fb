"""The summary of a batch: a CSV file with a row for each image and channel."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from w2s.batch.tasks import TaskOutcome
from w2s.core.errors import W2SError
from w2s.core.image import Image
from w2s.diagnostics.suitability import get_worst_grade
from w2s.execution.streaming import ProgressCallback
from w2s.jobs.acquisition import Acquisition
from w2s.reports.batch_files import SIGNATURE_PLACEHOLDER, BatchFiles
from w2s.reports.private_paths import shorten_paths
from w2s.reports.spreadsheets import protect_text

_CHECKS = ("sampling", "focus", "dose", "saturation", "stripes", "processing", "agreement")
COLUMNS = (
    *("input", "series", "name", "well", "field", "channel", "colour", "channel_name"),
    *("status", "output"),
    *("pixel_size_um", "z_step_um", "na", "wavelength_nm", "cutoff", "estimated_cutoff"),
    *("gain", "variance", "background", "background_noise", "peak"),
    "grade",
    *(f"check_{name}" for name in _CHECKS),
    *("flagged_share", "checked_share", "relative_error", "removed_light_fraction"),
    *("sim_quality", "sim_contrast_to_noise", "resolution_before_nm", "resolution_after_nm"),
    *("notes", "error", "signature"),
)

Row = dict[str, Any]
AssessmentLookup = Callable[[TaskOutcome], Mapping[str, Any]]
"""Returns the `record` of an outcome's `Assessment`."""


def write_summary(
    path: Path, rows: Iterable[Row], files: BatchFiles, format_message: Callable[[str], str] = str
) -> None:
    """Write the `COLUMNS` of `rows`. `format_message` is applied to notes and errors."""
    with (
        files.write_file(path) as temporary,
        # Without a byte order mark, Excel assumes a legacy encoding.
        temporary.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for row in rows:
            messages = {name: format_message(row[name]) for name in ("notes", "error")}
            cells = row | messages | {"signature": SIGNATURE_PLACEHOLDER}
            writer.writerow(_format_cell(cells.get(name)) for name in COLUMNS)


def iterate_rows(
    outcomes: Sequence[TaskOutcome],
    files: BatchFiles,
    acquisition: Acquisition,
    get_assessment: AssessmentLookup | None,
    progress: ProgressCallback,
) -> Iterator[Row]:
    """Yield the rows of all `outcomes`, the skipped and failed ones too."""
    names = shorten_paths(outcome.input for outcome in outcomes)
    for number, outcome in enumerate(outcomes, start=1):
        error, assessment = outcome.error, None
        if get_assessment and not error:
            try:
                assessment = get_assessment(outcome)
            except W2SError as assessment_error:
                error = assessment_error
        for row in _iterate_channel_rows(outcome, acquisition, assessment or {}):
            yield row | {
                "input": names[outcome.input],
                "series": outcome.series,
                "status": outcome.status,
                "output": outcome.outputs[0].name if outcome.outputs else None,
                "notes": " ".join(outcome.notes),
                "error": files.describe_error(outcome, error) if error else "",
            }
        progress(number, len(outcomes))


def _iterate_channel_rows(
    outcome: TaskOutcome, acquisition: Acquisition, assessment: Mapping[str, Any]
) -> Iterator[Row]:
    """Yield a row for each processed channel, or a single row if there is none."""
    image, records = outcome.metadata, outcome.details.get("channels", ())
    image_row = (
        {"name": image.name, "well": image.well, "field": image.field_index} if image else {}
    )
    if not (image and records):
        yield image_row
        return
    image = acquisition.apply_calibration(image)
    assessed_channels = assessment.get("channels", ())
    for position, record in enumerate(records):
        row = image_row | _describe_optics(image, record["channel"]) | _describe_record(record)
        if len(assessed_channels) == len(records):
            row |= _describe_assessment(assessed_channels[position])
        yield row


def _describe_optics(image: Image, channel: int) -> Row:
    return {
        "channel_name": image.channel_names and image.channel_names[channel],
        "pixel_size_um": image.pixel_size_um,
        "z_step_um": image.z_step_um,
        "na": image.na,
        "wavelength_nm": image.wavelengths_nm and image.wavelengths_nm[channel],
    }


def _describe_record(record: Mapping[str, Any]) -> Row:
    """Return the columns for a channel's record in the provenance of a result."""
    row = dict(record)
    if noise := record.get("noise"):
        variance = noise["gain"] * record["background"] + noise["variance"]
        row |= {**noise, "background_noise": max(variance, 0) ** 0.5}
    if checks := record.get("checks"):
        row |= {f"check_{name}": grade for name, grade in checks.items()}
        row["grade"] = get_worst_grade(checks.values())
    if quality := record.get("quality"):
        row |= {
            "cutoff": quality["cutoff"],
            "sim_quality": quality["verdict"],
            "sim_contrast_to_noise": quality["contrast_to_noise"],
            "resolution_before_nm": quality["widefield_resolution_nm"],
            "resolution_after_nm": quality["resolution_nm"],
        }
    return row


def _describe_assessment(record: Mapping[str, Any]) -> Row:
    """Return the columns for the `record` of a `ChannelAssessment`."""
    return {
        **record,
        **{f"check_{finding['check']}": finding["grade"] for finding in record["findings"]},
        "relative_error": record["distortion"]["relative_error"],
    }


def _format_cell(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else protect_text(value)
