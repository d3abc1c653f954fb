"""Opens an input file and its result file as a `Comparison`."""

from collections.abc import Sequence
from pathlib import Path

from w2s import io
from w2s.batch.fingerprints import get_source_record, read_provenance
from w2s.batch.inputs import open_series
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.comparison import Comparison


def open_comparison(
    source: Path,
    result: Path,
    series: int | None,
    axes: str | None,
    acquisition: Acquisition,
    channels: Sequence[int | str] | None,
) -> Comparison:
    """Open `source` and `result`. `series` defaults to the one in the result's source record."""
    if series is None:
        source_record = get_source_record(read_provenance(result))
        series = source_record.get("series", 0) if source_record.get("name") == source.name else 0
    (image,) = open_series(source, series, axes)[0].values()
    result_images = io.read_positions(result)
    result_image = result_images[series if 1 < len(result_images) > series else 0]
    if axes and len(result_image.axes) == len(image.axes):
        result_image = result_image.with_axes(axes)
    return Comparison.from_images(image, result_image, acquisition, channels)
