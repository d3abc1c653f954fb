"""The records of benchmark results, and their JSON and CSV files."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from w2s import io
from w2s.benchmark.scoring import MEASURES
from w2s.core.errors import InputError, check_format_version
from w2s.io.atomic import PathLike
from w2s.metrics.intervals import MeanEstimate
from w2s.reports.spreadsheets import protect_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ResultRow:
    """One cell of the table. `kind` is "denoiser", "chain" (denoiser, then SR) or "joint".

    Attributes
    ----------
    error
        The failure message. A failed cell has no scores.
    scores, by_image
        For each measure: the mean with its confidence interval, and the value for each of `images`.
    curves
        Means at `BenchmarkResults.frequencies`: "frc", "error" (in squared z-score units) and
        "power" (of the result relative to the target).
    seconds
        The median time per image, on one thread.
    """

    level: str
    kind: str
    denoiser: str | None
    sr: str | None
    error: str | None = None
    seconds: float | None = None
    parameters: int | None = None
    scores: Mapping[str, MeanEstimate] = field(default_factory=dict)
    images: Sequence[str] = ()
    by_image: Mapping[str, Sequence[float]] = field(default_factory=dict)
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return " + ".join(name for name in (self.denoiser, self.sr) if name is not None)


@dataclass(frozen=True)
class Ranking:
    """The method with the `best` mean in the group `among`; the `winner` if `tied` is empty."""

    level: str
    among: str
    measure: str
    best: str
    tied: Sequence[str]
    winner: str | None

    @property
    def text(self) -> str:
        if self.winner is not None:
            return f"among the {self.among}, {self.winner} is significantly the best."
        tied = ", ".join(self.tied) if len(self.tied) < 4 else f"{len(self.tied)} others"
        return (
            f"among the {self.among}, {self.best} has the best mean, but is not significantly "
            f"better than {tied}."
        )


@dataclass(frozen=True)
class BenchmarkResults:
    """The results of one run.

    Attributes
    ----------
    settings, data
        The preset's values, and a description of the scored images.
    methods
        The file, parameter count and training summary of each network.
    blur
        The mean blur "kernel" from SIM to widefield, and its "width" in SIM pixels.
    """

    settings: Mapping[str, Any]
    data: Mapping[str, Any]
    notes: Sequence[str]
    methods: Sequence[Mapping[str, Any]]
    frequencies: Sequence[float]
    rows: Sequence[ResultRow]
    rankings: Sequence[Ranking]
    blur: Mapping[str, Any] | None = None

    @property
    def failed(self) -> list[ResultRow]:
        return [row for row in self.rows if row.error]

    def row(self, level: str, name: str) -> ResultRow:
        """Return the row for `level` and a `name` such as "bm3d", "bm3d + rdn" or "w2s-paper"."""
        return {(row.level, row.name): row for row in self.rows}[level, name]

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **asdict(self)}, allow_nan=False)


def read_results(path: PathLike) -> BenchmarkResults:
    """Read a run's `results.json`."""
    try:
        values = json.loads(Path(path).read_bytes())
        check_format_version(path, values.pop("version"), FORMAT_VERSION)
        rows = [_parse_row(row) for row in values["rows"]]
        rankings = [Ranking(**ranking) for ranking in values["rankings"]]
        return BenchmarkResults(**values | {"rows": rows, "rankings": rankings})
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        raise InputError(f"{path} is missing or is not a `w2s benchmark` result file.") from None


def _parse_row(values: dict[str, Any]) -> ResultRow:
    scores = {measure: MeanEstimate(**estimate) for measure, estimate in values["scores"].items()}
    return replace(ResultRow(**values), scores=scores)


def write_means_csv(path: Path, results: BenchmarkResults) -> None:
    """Write one CSV row per cell."""
    score_columns = [
        f"{measure}{suffix}" for measure in MEASURES for suffix in ("", "_low", "_high")
    ]
    header = ["status", "images", *score_columns, "seconds", "parameters", "error"]
    records = []
    for row in results.rows:
        scores = [asdict(row.scores[measure]).values() for measure in MEASURES if row.scores]
        values = [value for estimate in scores for value in estimate] or [None] * len(score_columns)
        status = "failed" if row.error else "done"
        cost = [row.seconds, row.parameters]
        records.append((row, [status, len(row.images), *values, *cost, row.error]))
    _write_csv(path, header, records)


def write_image_scores_csv(path: Path, results: BenchmarkResults) -> None:
    """Write one CSV row per image of each cell."""
    records = [
        (row, values)
        for row in results.rows
        if row.by_image
        for values in zip(row.images, *(row.by_image[name] for name in MEASURES), strict=True)
    ]
    _write_csv(path, ["image", *MEASURES], records)


def _write_csv(
    path: Path, header: list[str], records: Iterable[tuple[ResultRow, Sequence[Any]]]
) -> None:
    with (
        io.write_atomically(path, overwrite=True) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["level", "kind", "denoiser", "sr", *header])
        for row, values in records:
            writer.writerow(map(protect_text, [row.level, row.kind, row.denoiser, row.sr, *values]))
