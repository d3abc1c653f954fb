"""`reconstruct_sim`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from w2s.api.keywords import SimKeywords, expand_signature
from w2s.core.blocks import ComputedArray
from w2s.core.image import Image, PixelArray
from w2s.execution.streaming import compute_array
from w2s.execution.workers import start_workers
from w2s.io.atomic import PathLike
from w2s.jobs.builders import build_sim_job
from w2s.jobs.caller_warnings import warn_caller
from w2s.jobs.image_sources import convert_to_image
from w2s.jobs.options import SimOptions
from w2s.jobs.sim import SimJobResult
from w2s.sim.pattern import Pattern, save_patterns
from w2s.sim.quality import SimQuality


@dataclass(frozen=True, eq=False)
class SimResult:
    """A reconstruction, its pattern and its quality. The images have the type of the input.

    With several channels, `wave_vectors`, `quality` and `pattern` are those of the first.
    """

    _job_result: SimJobResult
    _frames: Image
    _as_array: bool
    _threads: int | None

    @cached_property
    def image(self) -> Any:
        """The reconstruction in float32 and the input's units: at 2x, or more if nonlinear."""
        return self._convert_output(self._job_result.images[0])

    @cached_property
    def widefield(self) -> Any:
        """The mean of the same frames on the input's grid, in register with `image`."""
        return self._convert_output(self._job_result.images[1])

    @property
    def wave_vectors(self) -> NDArray[np.float64]:
        """The first order's (kx, ky) at each angle, in cycles per input pixel, kx along columns."""
        return self.pattern.wave_vectors

    @property
    def quality(self) -> SimQuality:
        """The quality of the stack that the pattern was estimated from: the brightest one."""
        return self._job_result.references[0].quality

    @property
    def qualities(self) -> list[SimQuality | None]:
        """The quality of every stack, by channel. None for a lazy stack until it is computed."""
        return list(self._job_result.qualities)

    @property
    def pattern(self) -> Pattern:
        return self.patterns[0]

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        """One pattern per reconstructed channel."""
        return self._job_result.patterns

    def save_pattern(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save `patterns` as a file that the `pattern` option accepts."""
        save_patterns(path, self.patterns, overwrite=overwrite)

    def _convert_output(self, output: Image) -> Any:
        """Compute `output` if the input is in memory, and unwrap it if the input is an array."""
        if isinstance(self._frames.data, np.ndarray) and isinstance(output.data, ComputedArray):
            with start_workers(self._threads) as workers:
                output = replace(output, data=compute_array(output.data, workers))
        return output.data if self._as_array else output


@expand_signature(SimOptions)
def reconstruct_sim(frames: Image | PixelArray, **keywords: Unpack[SimKeywords]) -> SimResult:
    """Reconstruct raw frames of line-pattern SIM (doi:10.1529/biophysj.107.120345).

    Each channel's illumination pattern is estimated from its brightest stack. If no significant
    pattern is detected, the call raises an `InputError` that gives the reason.

    Parameters
    ----------
    frames
        An `Image` or an array, such as (frame, Y, X) or (time, frame, Y, X).
    angles, phases
        By default 3 angles, and 5 or 3 phases as the number of frames allows.
    frame_order
        Angle, z and phase, slowest first: "azp" by default, "pa" for phase-major frames, or
        "mosaic" for Nikon's grid of frames in one plane.
    axes
        One letter per dimension, such as "TCZYX". Frames lie along Z, or along A, Z and P.
    pixel_size_um, na, wavelength_nm
        The optics, which override the metadata. Without them the cut-off frequency is estimated.
    z_step_um, excitation_nm
        With a z step and the optics, planes are reconstructed together as a volume.
    offset
        The camera offset: the pixel value with no light. It is estimated by default.
    otf
        An image or z-stack of one bead, or a radially averaged OTF, or the path of either.
    pattern
        An earlier result's `pattern` or `patterns`, or their path, for frames with a low SNR.
    wiener
        A Wiener constant that replaces the estimated one, such as 0.05. Higher is smoother.
    attenuation
        From 0 to 1: how much out-of-focus light to remove. By default 0.99 for single planes of
        three-beam SIM, and otherwise 0.
    channels, threads
        As for `w2s.restore`.

    Examples
    --------
    >>> import w2s
    >>> raw = w2s.simulate(illumination=w2s.Illumination(), size=128, photons=1000, seed=1).noisy
    >>> result = w2s.reconstruct_sim(raw)
    >>> result.image.data.shape, result.wave_vectors.shape
    ((256, 256), (3, 2))
    """
    options = SimOptions(widefield=True, **keywords)
    job = build_sim_job(options)
    image = convert_to_image(frames, options.axes)
    job_result = job(image)
    for note in job_result.notes:
        warn_caller(note)
    result = SimResult(job_result, image, not isinstance(frames, Image), options.threads)
    _ = result.image  # Compute it now, before the caller can modify `frames`.
    return result
