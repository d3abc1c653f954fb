"""The report's tables, in the paper's layout: denoisers by level in rows, networks in columns."""

from collections.abc import Iterable
from dataclasses import dataclass

from w2s.benchmark import published
from w2s.benchmark.results import BenchmarkResults, ResultRow


@dataclass(frozen=True)
class ScoringProtocol:
    """A scoring protocol. It ranks by `measure`, which is shown with `digits` decimal places."""

    key: str
    title: str
    measure: str
    unit: str
    digits: int


PROTOCOLS = (
    ScoringProtocol("fitted", "Registered and fitted", "fitted_psnr", "PSNR in dB", 2),
    ScoringProtocol("png", "The paper's 8-bit protocol", "png_psnr", "PSNR in dB", 2),
    ScoringProtocol("z", "The paper's z-score protocol", "z_rmse", "RMSE in z units", 3),
)


@dataclass(frozen=True)
class TableEntry:
    """One entry of a table. `mark` is "winner", "leader", "failed" or empty."""

    text: str = ""
    interval: str = ""
    hint: str = ""
    mark: str = ""
    published: str = ""
    span: int = 1


@dataclass(frozen=True)
class ScoreTable:
    """`groups` maps each heading to its table rows, as (name, entries) pairs."""

    columns: list[str]
    groups: dict[str, list[tuple[str, list[TableEntry]]]]


def build_chain_table(
    results: BenchmarkResults, protocol: ScoringProtocol, paper_scores: published.PublishedScores
) -> ScoreTable:
    columns = _list_unique(
        row.sr for row in results.rows if row.kind == "chain" and row.sr is not None
    )
    groups = {}
    for level in _list_unique(row.level for row in results.rows if row.kind != "denoiser"):
        rows = [row for row in results.rows if row.level == level and row.kind != "denoiser"]
        build_entry = _EntryBuilder(results, protocol, paper_scores)
        table_rows = [
            (str(name), [build_entry(row) for row in rows if row.denoiser == name])
            for name in _list_unique(row.denoiser for row in rows if row.kind == "chain")
        ]
        paper_entries = [
            TableEntry(published=paper_scores.get((level, published.BEST_DENOISER_LABEL, sr), ""))
            for sr in columns
        ]
        if any(paper_entry.published for paper_entry in paper_entries):
            table_rows.append((f"paper: {published.BEST_DENOISER_LABEL}", paper_entries))
        joint_rows = [row for row in rows if row.kind == "joint"]
        table_rows += [
            (f"end to end: {row.sr}", [build_entry(row, len(columns))]) for row in joint_rows
        ]
        groups[level] = table_rows
    return ScoreTable(columns or [""], groups)


def build_denoiser_table(
    results: BenchmarkResults, protocol: ScoringProtocol, paper_scores: published.PublishedScores
) -> ScoreTable:
    rows = [row for row in results.rows if row.kind == "denoiser" and (row.scores or row.error)]
    build_entry = _EntryBuilder(results, protocol, paper_scores)
    table_rows = [
        (str(name), [build_entry(row) for row in rows if row.denoiser == name])
        for name in _list_unique(row.denoiser for row in rows)
    ]
    return ScoreTable(
        _list_unique(row.level for row in rows), {"": table_rows} if table_rows else {}
    )


def build_paper_tables(paper_scores: published.PublishedScores) -> list[ScoreTable]:
    """Build tables that contain only the published scores."""
    groups: dict[str, dict[str, list[TableEntry]]] = {}
    denoiser_rows: dict[str, list[TableEntry]] = {}
    for (level, denoiser, sr), score in paper_scores.items():
        table_rows = groups.setdefault(level, {}) if sr else denoiser_rows
        table_rows.setdefault(str(denoiser), []).append(TableEntry(score))
    tables = [
        ScoreTable(
            [*published.SR_NETWORKS],
            {level: [*table_rows.items()] for level, table_rows in groups.items()},
        )
    ]
    levels = _list_unique(level for level, _, sr in paper_scores if not sr)
    return tables + [ScoreTable(levels, {"": [*denoiser_rows.items()]})] * bool(denoiser_rows)


@dataclass(frozen=True)
class _EntryBuilder:
    results: BenchmarkResults
    protocol: ScoringProtocol
    paper_scores: published.PublishedScores

    def __call__(self, row: ResultRow, span: int = 1) -> TableEntry:
        if row.error:
            return TableEntry("failed", hint=row.error, mark="failed", span=span)
        protocol, digits = self.protocol, self.protocol.digits
        score, ssim = row.scores[protocol.measure], row.scores[f"{protocol.key}_ssim"]
        return TableEntry(
            f"{score.mean:.{digits}f} / {ssim.mean:.3f}",
            "" if score.high is None else f"±{score.high - score.mean:.{digits}f}",
            f"{row.name}: {row.seconds:.3g} s per image",
            self._get_mark(row),
            self.paper_scores.get((row.level, row.denoiser, row.sr), ""),
            span,
        )

    def _get_mark(self, row: ResultRow) -> str:
        """Return the row's mark in the largest ranking group that includes it."""
        for ranking in reversed(self.results.rankings):
            is_same_group = (ranking.among == "denoisers") == (row.kind == "denoiser")
            if is_same_group and (ranking.level, ranking.measure) == (
                row.level,
                self.protocol.measure,
            ):
                if row.name == ranking.winner:
                    return "winner"
                return "leader" if row.name in (ranking.best, *ranking.tied) else ""
        return ""


def _list_unique[Value](values: Iterable[Value]) -> list[Value]:
    return list(dict.fromkeys(values))
