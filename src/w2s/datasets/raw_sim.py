"""Reconstructs raw SIM stacks, so that they can be used as targets."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from w2s import io
from w2s.core.errors import InputError
from w2s.core.image import Image
from w2s.datasets.directories import InputSeries

if TYPE_CHECKING:
    from w2s.sim.quality import SimQuality


class ReconstructionResult(Protocol):
    """The interface of the result of `w2s.reconstruct_sim`."""

    @property
    def image(self) -> Image: ...

    @property
    def widefield(self) -> Image: ...

    @property
    def quality(self) -> SimQuality: ...


ReconstructFunction = Callable[[Image], ReconstructionResult]


def reconstruct_all(
    stacks: list[InputSeries],
    reconstruct: ReconstructFunction,
    scratch_directory: Path,
    progress: Callable[[float, float], None],
) -> tuple[list[InputSeries], dict[str, str]]:
    """Return the reconstructed pairs, and the reason for each excluded stack."""
    pairs, exclusions = [], {}
    for completed_count, series in enumerate(stacks, start=1):
        try:
            pairs.append(_reconstruct_series(series, reconstruct, scratch_directory))
        except InputError as error:
            exclusions[series.name] = str(error).rstrip(".")
        progress(completed_count, len(stacks))
    return pairs, exclusions


def _reconstruct_series(
    series: InputSeries, reconstruct: ReconstructFunction, scratch_directory: Path
) -> InputSeries:
    """Reconstruct the target. Without a target, derive input and target from the raw stack.

    The images are written to `scratch_directory`, so memory use is independent of the stack count.
    """
    result = reconstruct(series.target or series.image)
    if result.quality.verdict == "poor":
        raise InputError("its SIM reconstruction has no higher resolution than the widefield image")

    def write_and_reopen(image: Image, subdirectory: str) -> Image:
        (path,) = io.write_image(
            scratch_directory / subdirectory / f"{series.name}.ome.tif", image
        ).paths
        return io.read(path)

    image = series.image if series.target else write_and_reopen(result.widefield, "widefield")
    return replace(series, image=image, target=write_and_reopen(result.image, "sim"))
