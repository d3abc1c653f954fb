"""The protocol of a job: the operation that a batch applies to each image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import w2s
from w2s.core.image import Image


@dataclass(frozen=True)
class JobResult:
    """A job's outputs for one image.

    Attributes
    ----------
    images
        The result, then any auxiliary images: one for each output of the batch. Their `data` is
        a `ComputedArray`, which is streamed, or an array.
    notes
        Messages for the user.
    details
        JSON-serialisable measurements, for the command's JSON output.
    float32_indices
        The indices of the `images` that are saved as float32 regardless of the requested type.
    """

    images: tuple[Image, ...]
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    float32_indices: tuple[int, ...] = ()


class Job(Protocol):
    """Turns an image into a result. It can be pickled, and called from several threads."""

    @property
    def name(self) -> str:
        """The name of the command that runs the job."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """The JSON-serialisable values that, with the input, determine the result.

        A rerun skips only the results that were computed with equal settings.
        """

    def __call__(self, image: Image) -> JobResult:
        """Measure `image` now, and return images whose pixels are computed on demand."""


def build_provenance(job: str, source: Image) -> dict[str, Any]:
    """Return the provenance common to all results, including any provenance of `source`."""
    inherited = {"input_provenance": dict(source.provenance)} if source.provenance else {}
    return {"software": "w2s", "version": w2s.__version__, "job": job, **inherited}
