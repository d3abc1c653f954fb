"""Compares the results of a batch with their inputs, once for both its report and its summary."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from w2s.batch.fingerprints import get_source_record
from w2s.batch.reopening import InputReopener
from w2s.batch.sources import InputSource
from w2s.batch.tasks import TaskOutcome
from w2s.core.image import Image
from w2s.diagnostics.assessment import Assessment
from w2s.jobs.check import assess_result
from w2s.jobs.comparison import Comparison
from w2s.jobs.restoration import RestorationJob
from w2s.methods.registry import predicts_uncertainty

MAX_TILE_COUNT = 8
"""Per channel, so that the cost does not depend on the length of a series."""


class OutcomeAssessor:
    """Assesses the outcomes of a batch that ran `job` on images with `axes`."""

    def __init__(self, job: RestorationJob, axes: str | None = None) -> None:
        self.job = job
        self._inputs, self._results = InputReopener(axes), InputReopener(None)
        self._records: dict[int, Mapping[str, Any]] = {}

    def assess_outcome(self, outcome: TaskOutcome) -> Assessment:
        """Assess `outcome` for a report, which also shows the uncertainty if there is one."""
        job = replace(self.job, uncertainty=predicts_uncertainty(self.job.method))
        assessment = self._assess_with_job(outcome, job)
        self._records[id(outcome)] = assessment.record
        return assessment

    def get_record(self, outcome: TaskOutcome) -> Mapping[str, Any]:
        """Return the record of the assessment of `outcome`, and compute it if there is none yet."""
        job = replace(self.job, uncertainty=False)
        return self._records.pop(id(outcome), None) or self._assess_with_job(outcome, job).record

    def _assess_with_job(self, outcome: TaskOutcome, job: RestorationJob) -> Assessment:
        image = self._inputs.open_image(outcome)
        saved = self._open_exact_result(outcome, image)
        # These are lazy, and only the displayed tile of the uncertainty is read.
        result, *uncertainty = [saved] if saved and not job.uncertainty else job(image).images
        comparison = Comparison.from_images(image, saved or result, job.acquisition, job.channels)
        return assess_result(
            comparison, *uncertainty, max_tile_count=MAX_TILE_COUNT, threads=job.context.threads
        )

    def _open_exact_result(self, outcome: TaskOutcome, image: Image) -> Image | None:
        """Open the saved result, unless it is rounded, or its format has changed its axes."""
        if not outcome.fingerprint or not outcome.outputs[0].exists():
            return None
        results = self._results.open_all_series(InputSource(outcome.outputs[0]))
        by_fingerprint = {get_source_record(r.provenance).get("fingerprint"): r for r in results}
        if (result := by_fingerprint.get(outcome.fingerprint)) is None:
            return None
        stack_sizes = [
            {axis: size for axis, size in sizes.items() if axis not in "YX" and size > 1}
            for sizes in (image.sizes, result.sizes)
        ]
        is_exact = result.data.dtype.kind == "f" and stack_sizes[0] == stack_sizes[1]
        return result if is_exact else None
