"""The state of one image in a batch, from its output paths to its outcome."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from w2s import io
from w2s.batch.outputs import TaskOutput
from w2s.batch.sources import InputSource
from w2s.core.errors import InputError, OutputError, SettingError, W2SError
from w2s.core.image import Image
from w2s.execution.streaming import OutputTarget, OutputTransaction
from w2s.jobs.job import JobResult


@dataclass(frozen=True)
class TaskOutcome:
    """The outcome for one image, or for an input that could not be opened or completed.

    Attributes
    ----------
    details
        The job's measurements. For a skipped image, the "channels" that its result records.
    sequence
        The files of the input, if it is a sequence.
    metadata
        The input image, with placeholders for its pixels.
    tag
        What identifies the image among the series of its input, such as "_B03".
    fingerprint
        That of the result in the first output.
    """

    input: Path
    series: int | None
    status: Literal["done", "skipped", "failed"]
    outputs: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    clipped_count: int = 0
    error: W2SError | None = None
    sequence: io.FileSequence | None = None
    metadata: Image | None = None
    tag: str = ""
    fingerprint: str | None = None

    @classmethod
    def from_error(
        cls, path: Path, series: int | None, error: Exception, tag: str = ""
    ) -> TaskOutcome:
        """Create a failed outcome whose message names `path`, without the traceback."""
        error_type = type(error) if isinstance(error, SettingError | OutputError) else InputError
        message = str(error)
        if isinstance(error, MemoryError):
            message = "There is not enough memory. Use a smaller `tile`."
        elif not isinstance(error, W2SError):
            message = f"Unexpected {type(error).__name__}: {error}"
        if error_type is not OutputError and path.name not in message:
            message = f"{label_series(str(path), tag)}: {message}"
        elif error_type is not OutputError and tag:
            message = f"{tag.lstrip('_')}: {message}"
        return cls(path, series, "failed", error=error_type(message), tag=tag)


ResultCallback = Callable[[TaskOutcome, JobResult], None]


def label_series(name: str, tag: str) -> str:
    """Add a series' `tag` to the `name` of its file.

    >>> label_series("plate.czi", "_B03_f01"), label_series("a.tif", "")
    ('plate.czi, B03_f01', 'a.tif')
    """
    return f"{name}, {tag.lstrip('_')}" if tag else name


@dataclass
class BatchTask:
    """One image of a batch. The task is finished when `outcome` is set."""

    source: InputSource
    series: int
    tag: str
    image: Image
    outputs: Sequence[TaskOutput]
    outcome: TaskOutcome | None = None
    transaction: OutputTransaction | None = None
    _result: JobResult | None = None
    _paths: tuple[Path, ...] = ()

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Record an exception as this task's outcome, so that the batch continues."""
        try:
            yield
        except Exception as error:
            self.outcome = self.outcome or self._add_input(
                TaskOutcome.from_error(self.source.path, self.series, error, self.tag)
            )

    def skip_if_finished(self) -> None:
        """Skip the task if all its outputs are finished. Called before the job runs."""
        provenances = [output.find_finished() for output in self.outputs]
        if all(provenance is not None for provenance in provenances):
            self._paths = tuple(output.path for output in self.outputs)
            self._skip(provenances[0] or {})

    def open_outputs(self, result: JobResult, dtype: str, compression: str | None) -> None:
        """Open the output files of the unfinished images of `result`."""
        output_dtype = np.dtype(self.image.data.dtype if dtype == "same" else dtype)
        targets = []
        for index, (image, output) in enumerate(zip(result.images, self.outputs, strict=True)):
            target, paths = output.resolve_target(
                OutputTarget(
                    replace(image, provenance={**image.provenance, "source": output.source_record}),
                    output.path,
                    np.dtype(np.float32) if index in result.float32_indices else output_dtype,
                    compression=compression,
                    fingerprint=output.source_record["fingerprint"],
                )
            )
            self._paths += paths
            targets += [target] if target else []
        if targets:
            self._result, self.transaction = result, OutputTransaction(targets)
        else:
            self._skip(result.images[0].provenance)

    def commit_outputs(self, on_result: ResultCallback | None) -> None:
        """Rename the temporary files to their output paths, or discard them if a block failed."""
        if self.outcome or not (self.transaction and self._result):
            self.discard_outputs()
            return
        self.transaction.exit_stack.close()
        for output in self.outputs:
            output.commit()
        notes, details = self._result.notes, self._result.details
        if reused_count := self.transaction.reused_block_count:
            notes += (
                f"Resumed an interrupted run: {reused_count:,} of "
                f"{self.transaction.block_count:,} blocks were already finished.",
            )
        clipped_count = self.transaction.clipped_count
        outcome = TaskOutcome(
            self.source.path, self.series, "done", self._paths, notes, details, clipped_count
        )
        outcome = self._add_input(outcome)
        if on_result:
            on_result(outcome, self._result)
        self.outcome = outcome

    def discard_outputs(self) -> None:
        """Delete the partially written files."""
        if self.transaction:
            self.transaction.exit_stack.__exit__(GeneratorExit, GeneratorExit(), None)

    def _skip(self, provenance: Mapping[str, Any]) -> None:
        details = {"channels": provenance["channels"]} if "channels" in provenance else {}
        notes = tuple(provenance.get("notes", ()))
        self.outcome = self._add_input(
            TaskOutcome(self.source.path, self.series, "skipped", self._paths, notes, details)
        )

    def _add_input(self, outcome: TaskOutcome) -> TaskOutcome:
        placeholder = io.make_placeholder_array(self.image.data.shape, self.image.data.dtype)
        metadata = replace(self.image, data=placeholder, plane_labels=None, description=None)
        return replace(
            outcome,
            sequence=self.source.sequence,
            metadata=metadata,
            tag=self.tag,
            fingerprint=self.outputs[0].source_record["fingerprint"],
        )
