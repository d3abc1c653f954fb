"""Runs a job on an `Image` or an array, and returns a result of the same type."""

from dataclasses import replace
from typing import Any

import numpy as np

from w2s.core.blocks import ComputedArray
from w2s.core.image import Image
from w2s.execution.streaming import compute_layers
from w2s.execution.workers import start_workers
from w2s.jobs.caller_warnings import warn_caller
from w2s.jobs.image_sources import convert_to_image
from w2s.jobs.job import Job


def run_job(job: Job, data: Any, axes: str | None, threads: int | None) -> Any:
    """The result of `job`: computed now if `data` is in memory, and lazy if `data` is lazy.

    A job with several outputs returns a tuple. The job's notes are issued as warnings.
    """
    image = convert_to_image(data, axes)
    result = job(image)
    for note in result.notes:
        warn_caller(note)
    images = result.images
    layers = [output.data for output in images if isinstance(output.data, ComputedArray)]
    if isinstance(image.data, np.ndarray) and layers:
        with start_workers(threads) as workers:
            arrays = compute_layers(layers, workers)
        images = tuple(
            replace(output, data=array) for output, array in zip(images, arrays, strict=True)
        )
    outputs = images if isinstance(data, Image) else tuple(output.data for output in images)
    return outputs if len(outputs) > 1 else outputs[0]
