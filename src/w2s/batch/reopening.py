"""Opens the images of a finished batch again, for reports."""

from dataclasses import dataclass, field

from w2s.batch.inputs import select_series
from w2s.batch.sources import InputSource
from w2s.batch.tasks import TaskOutcome
from w2s.core.image import Image


@dataclass
class InputReopener:
    """Keeps the last source open, so that a plate is parsed once for all its wells."""

    axes: str | None
    _source: InputSource | None = None
    _images: list[Image] = field(default_factory=list)

    def open_all_series(self, source: InputSource) -> list[Image]:
        if source != self._source:
            self._images, self._source = source.read_images(), source
        return self._images

    def open_image(self, outcome: TaskOutcome) -> Image:
        images = self.open_all_series(InputSource(outcome.input, outcome.sequence))
        series = outcome.series or 0
        return select_series(outcome.input, images, series, self.axes)[series]
