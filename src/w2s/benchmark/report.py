"""Writes the benchmark's HTML report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from w2s.benchmark import charts, published, tables
from w2s.benchmark.cells import (
    TableCell,
    crop_gallery_region,
    load_cell_arrays,
    select_gallery_items,
)
from w2s.benchmark.results import BenchmarkResults, ResultRow
from w2s.benchmark.testbed import Testbed
from w2s.datasets import SIM
from w2s.reports.page import compute_display_limits, encode_plane, write_page


def write_benchmark_report(
    path: Path, results: BenchmarkResults, testbed: Testbed, cells: Sequence[TableCell]
) -> None:
    """Write the report to `path`. `cells` correspond to `results.rows`, in order."""
    scored_rows = [row for row in results.rows if row.scores]
    upscaled_rows = [row for row in scored_rows if row.kind != "denoiser"]
    denoised_rows = [row for row in scored_rows if row.kind == "denoiser"]
    groups = [rows for rows in (upscaled_rows, denoised_rows) if rows]
    primary_rows = groups[0] if groups else []
    noisiest_rows = [row for row in primary_rows if row.level == primary_rows[0].level]
    write_page(
        path,
        "benchmark.html",
        overwrite=True,
        results=results,
        default_protocol=published.get_edition(results.data) or "fitted",
        sections=[
            _build_section(results, protocol, upscaled_rows, denoised_rows)
            for protocol in tables.PROTOCOLS
        ],
        frequency_chart=primary_rows and charts.render_frequency_chart(results, primary_rows),
        ranked_rows=sorted(noisiest_rows, key=lambda row: -row.scores["fitted_psnr"].mean),
        gallery=_build_gallery(
            testbed, noisiest_rows, dict(zip(map(id, results.rows), cells, strict=True))
        ),
        kernel=results.blur and encode_plane(np.array(results.blur["kernel"]), colormap="inferno"),
    )


def _build_section(
    results: BenchmarkResults,
    protocol: tables.ScoringProtocol,
    upscaled_rows: list[ResultRow],
    denoised_rows: list[ResultRow],
) -> dict[str, Any]:
    """Build one protocol's section. Published scores appear inline only for uncropped images."""
    paper_scores = published.get_published_scores(results.data, protocol.key)
    inline_scores = {} if results.settings["crop"] else paper_scores
    return {
        "protocol": protocol,
        "chains": tables.build_chain_table(results, protocol, inline_scores),
        "denoisers": tables.build_denoiser_table(results, protocol, inline_scores),
        "has_published": bool(inline_scores),
        "paper_tables": tables.build_paper_tables(paper_scores)
        if paper_scores and not inline_scores
        else [],
        "rankings": [
            ranking for ranking in results.rankings if ranking.measure == protocol.measure
        ],
        "chain_chart": upscaled_rows
        and charts.render_quality_chart(results, upscaled_rows, protocol),
        "denoiser_chart": denoised_rows
        and charts.render_quality_chart(results, denoised_rows, protocol),
    }


def _build_gallery(
    testbed: Testbed, rows: list[ResultRow], cells: dict[int, TableCell]
) -> list[dict[str, Any]]:
    """Return each gallery item's views: the input, the results by descending PSNR, the target."""
    if not rows:
        return []
    level, target_level = rows[0].level, cells[id(rows[0])].target
    scale = testbed.dataset.scale if target_level == SIM else 1
    ranked = sorted(rows, key=lambda row: -row.scores["fitted_psnr"].mean)
    named_arrays = [(row.name, load_cell_arrays(cells[id(row)], testbed)) for row in ranked]
    gallery = []
    for index, item in enumerate(select_gallery_items(testbed)):
        if level not in item.levels or not (
            target := testbed.load_target(item, level, target_level)
        ):
            continue
        reference = crop_gallery_region(target.registered, target, scale)
        image = crop_gallery_region(testbed.read_image(item, level), target, scale)
        limits = compute_display_limits(reference)
        views = [("input", encode_plane(image))]
        views += [
            (name, encode_plane(arrays[f"picture{index}"], limits)) for name, arrays in named_arrays
        ]
        views += [("target", encode_plane(reference, limits))]
        gallery.append({"name": item.name, "level": level, "views": views})
    return gallery
