"""Compares a result with its input tile by tile, and summarises that as an `Assessment`."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from math import prod
from typing import Any

import numpy as np

from w2s.core.image import Image
from w2s.diagnostics import Z_SCORE_THRESHOLD
from w2s.diagnostics.assessment import Assessment, ChannelAssessment, describe_distortion
from w2s.diagnostics.distortion import DistortionMap
from w2s.diagnostics.distortion_accumulator import DistortionAccumulator
from w2s.diagnostics.resolution import is_sharpened, measure_resolution
from w2s.diagnostics.suitability import Finding
from w2s.estimation.noise_fit import measure_peak_level
from w2s.estimation.sampling import select_spread_indices
from w2s.execution.streaming import ProgressCallback
from w2s.execution.workers import WorkItem, start_workers
from w2s.jobs.channels import format_channel_label
from w2s.jobs.comparison import TILE_SIDE_PX, AlignedResult, Comparison
from w2s.jobs.measurement import RAW_SIM_MESSAGE, ChannelMeasurement, is_raw_sim
from w2s.jobs.tile_comparison import TileComparison

# The largest median change of the regional means at which a result is taken to conserve light,
# if it has no record, and if its record says so. Beyond the second it was rescaled afterwards.
_MAX_INFERRED_CHANGE = 0.03
_MAX_RECORDED_CHANGE = 0.5


@dataclass(frozen=True, eq=False)
class _TestedTile:
    """A tile with the outcomes of its tests. `change` is that of its regional means."""

    comparison: TileComparison
    structure: DistortionMap
    means: DistortionMap
    change: float | None


def assess_result(
    comparison: Comparison,
    uncertainty: Image | None = None,
    *,
    keep_haze: bool | None = None,
    max_tile_count: int | None = None,
    progress: ProgressCallback | None = None,
    threads: int | None = None,
) -> Assessment:
    """Check each channel whole, or on `max_tile_count` tiles that are spread over it.

    `keep_haze` says whether regional means are compared. By default that follows the result's
    record, or else whether the means agree in most of the specimen.
    """
    image = comparison.image
    aligned_uncertainty = uncertainty and AlignedResult.from_images(uncertainty, image)
    counts = {
        axis: -(-size // TILE_SIDE_PX) if axis in "YX" else size
        for axis, size in image.sizes.items()
        if axis not in "CS"
    }
    tile_count = prod(counts.values())
    checked_count = min(tile_count, max_tile_count or tile_count)
    completed = count(1)

    def compare_tiles(index: tuple[int, int]) -> Generator[_TestedTile]:
        origins = _iterate_tile_origins(image, index, counts, checked_count)
        items = (WorkItem(None, partial(_test_tile, comparison, origin), 1) for origin in origins)
        with start_workers(threads) as workers, closing(workers.submit_in_order(items)) as futures:
            for future in filter(None, (future for _, future in futures)):
                yield future.result()
                if progress:
                    progress(next(completed), checked_count * len(comparison.measurements))

    channels = []
    for index, measurement in comparison.measurements.items():
        with closing(compare_tiles(index)) as tiles:
            channel = _assess_channel(
                comparison, measurement, tiles, checked_count / tile_count, keep_haze
            )
        channels.append(
            _attach_uncertainty(channel, aligned_uncertainty) if aligned_uncertainty else channel
        )
    return Assessment(tuple(channels), comparison.result.image.provenance)


def _test_tile(comparison: Comparison, origin: Mapping[str, int]) -> _TestedTile:
    tile = comparison.compare_tile(origin)
    return _TestedTile(
        tile, tile.map_structure(), tile.map_means(), tile.measure_intensity_change()
    )


def _iterate_tile_origins(
    image: Image, index: tuple[int, int], counts: Mapping[str, int], checked_count: int
) -> Iterator[dict[str, int]]:
    shape = tuple(counts.values())
    tile_indices: Iterable[tuple[int, ...]] = np.ndindex(shape)
    if checked_count < prod(shape):
        middle = tuple(size // 2 for size in shape)
        tile_indices = sorted({middle, *select_spread_indices(shape, checked_count - 1)})
    for tile_index in tile_indices:
        origin = dict(zip([*counts, "C", "S"], [*tile_index, *index], strict=True))
        yield {axis: origin[axis] * (TILE_SIDE_PX if axis in "YX" else 1) for axis in image.axes}


def _assess_channel(
    comparison: Comparison,
    measurement: ChannelMeasurement,
    tiles: Iterator[_TestedTile],
    checked_share: float,
    keep_haze: bool | None,
) -> ChannelAssessment:
    # Whether the means count is known only after the last tile, so both outcomes are accumulated.
    without_means, with_means = (
        DistortionAccumulator(measurement.statistics.background) for _ in range(2)
    )
    flagged = area = 0
    changes, max_level = [], -np.inf
    worst_tiles: dict[bool, _TestedTile] = {}
    for tile in tiles:
        view = tile.comparison.view
        flagged += int(np.sum(np.abs(view.score) > Z_SCORE_THRESHOLD))
        area += int(np.isfinite(view.score).sum())
        without_means.add_view(view, [tile.structure])
        with_means.add_view(view, [tile.structure, tile.means])
        for has_means, candidate in ((False, without_means), (True, with_means)):
            if candidate.worst_view is view:
                worst_tiles[has_means] = tile
        if tile.change is not None:
            changes.append(tile.change)
        if not (level := measure_peak_level([view.plane])) < max_level:
            brightest_tile, max_level = tile, level

    record = _get_channel_record(comparison.result.image.provenance, measurement.index)
    if keep_haze is None:
        keep_haze = _infer_light_conservation(record, changes)
    accumulator = with_means if keep_haze else without_means
    displayed, brightest = worst_tiles.get(keep_haze, brightest_tile), brightest_tile.comparison
    distortion, removed_fraction = accumulator.summarize(), record.get("removed_light_fraction")

    before, after = (
        measure_resolution(brightest.view.plane),
        measure_resolution(brightest.view.result),
    )
    sharpened = not record.get("detail_withheld") and is_sharpened(
        brightest.residual.blur, brightest.residual.cutoff, before
    )
    return ChannelAssessment(
        label=format_channel_label(comparison.image, measurement.index),
        statistics=measurement.statistics,
        sample=measurement.sample,
        findings=(
            *_list_input_findings(comparison, measurement, bool(record.get("detail_withheld"))),
            _describe_intensities(keep_haze, removed_fraction),
            describe_distortion(distortion, accumulator.mismatches),
        ),
        flagged_share=flagged / max(area, 1),
        checked_share=checked_share,
        mismatches=tuple(accumulator.mismatches),
        resolution_before=before,
        resolution_after=(after and after / comparison.result.scale) if sharpened else before,
        pixel_size_um=None if measurement.notes else comparison.image.pixel_size_um,
        view=displayed.comparison.view,
        distortion=distortion,
        is_sharpened=sharpened,
        mean_score=displayed.means.score if keep_haze else None,
        has_input_units=keep_haze
        or record.get("conserves_light") is False
        or brightest.has_input_units,
        removed_light_fraction=removed_fraction,
    )


def _get_channel_record(provenance: Mapping[str, Any], index: tuple[int, int]) -> dict[str, Any]:
    """What `restore` or `denoise` recorded for the channel at `index`, plus `conserves_light`."""
    if provenance.get("job") in ("restore", "denoise"):
        keep_haze = provenance.get("settings", {}).get("keep_haze", provenance["job"] == "denoise")
        for record in provenance.get("channels", ()):
            if (record.get("channel"), record.get("colour")) == index:
                return {
                    **record,
                    "conserves_light": bool(keep_haze or record.get("detail_withheld")),
                }
    return {}


def _infer_light_conservation(record: Mapping[str, Any], changes: list[float]) -> bool:
    """`changes` holds the median relative change of the regional means in each tile with signal."""
    if not changes:
        return bool(record.get("conserves_light"))
    change = abs(float(np.median(changes)))
    if record:
        return record["conserves_light"] and change < _MAX_RECORDED_CHANGE
    return change < _MAX_INFERRED_CHANGE


def _describe_intensities(are_means_compared: bool, removed_fraction: float | None) -> Finding:
    if are_means_compared:
        text = "Regional means were included in the comparison."
    elif removed_fraction is not None:
        text = (
            f"Haze removal subtracted {removed_fraction:.0%} of the light above the background, so "
            "regional means were not compared. To measure intensities, use `keep_haze=True`."
        )
    else:
        text = "Regional means were not compared: the result has other units, or less haze."
    return Finding("intensity", "good", text)


def _list_input_findings(
    comparison: Comparison, measurement: ChannelMeasurement, is_interpolated: bool
) -> list[Finding]:
    # An interpolated result has no predicted detail that a poor input could make unreliable.
    findings = [
        replace(finding, grade="warn") if is_interpolated and finding.grade == "bad" else finding
        for finding in measurement.suitability.findings
    ]
    findings += [Finding("calibration", "warn", note) for note in measurement.notes]
    if comparison.result.scale > 1 and is_raw_sim(comparison.image, measurement.index):
        findings.append(Finding("raw SIM", "bad", RAW_SIM_MESSAGE))
    return findings


def _attach_uncertainty(
    channel: ChannelAssessment, aligned_uncertainty: AlignedResult
) -> ChannelAssessment:
    view = channel.view
    rows, columns = (
        slice(view.origin[axis], view.origin[axis] + size)
        for axis, size in zip("YX", view.plane.shape, strict=True)
    )
    return replace(
        channel,
        view=replace(view, uncertainty=aligned_uncertainty.read_window(view.origin, rows, columns)),
    )
