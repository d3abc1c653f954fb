"""The description of a batch: a job, with what it reads and where it writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import w2s
from w2s.io.atomic import PathLike
from w2s.jobs.job import Job


@dataclass(frozen=True)
class BatchSettings:
    """A job, with what it reads and where it writes.

    Attributes
    ----------
    inputs
        Files, directories or glob patterns.
    outputs
        A file or directory for each image of the job's result.
    dtype
        The name of a NumPy dtype, or "same" for that of the input.
    auxiliary_paths
        Other files that the job reads, such as dark frames. They are not processed or replaced.
    format
        The suffix of the results in a directory. By default "ome.tif", or "ome.zarr" for an
        OME-Zarr plate.
    sequence
        Whether to combine files by the counters in their names, or the pattern of those names.
    """

    job: Job
    inputs: Sequence[PathLike]
    outputs: Sequence[PathLike]
    series: int | None = None
    axes: str | None = None
    dtype: str = "float32"
    overwrite: bool = False
    auxiliary_paths: Sequence[Path] = ()
    format: str | None = None
    compression: str | None = None
    sequence: bool | str = False

    @property
    def fingerprint_values(self) -> list[object]:
        """The values that, with the input, determine the pixels of a result."""
        return [w2s.__version__, self.job.name, self.job.settings, self.dtype]
