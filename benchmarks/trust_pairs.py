"""Reads real pairs and computes a result's error on them, for `trust.py` and `shading.py`."""

import numpy as np

import w2s
from w2s.core.resampling import bin_pixels
from w2s.metrics import fit_intensity, register_target
from w2s.metrics.scores import BORDER_PX

INTERIOR = np.s_[BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX]
BLOCK_SIZE_PX = 16
COVERAGE_Z_SCORE = 1.645  # the half-width of a 90% interval


def read_pixels(path):
    return np.asarray(w2s.read(path).data, np.float32)


def iterate_pairs(data_directory, inputs, targets, references, patterns=("*",)):
    """Yield (input, target). The target is registered to its image in `references`, if given."""
    for path in sorted(
        {path for pattern in patterns for path in (data_directory / inputs).glob(pattern)}
    ):
        target = read_pixels(data_directory / targets / path.name)
        yield (
            read_pixels(path),
            register_target(target, read_pixels(data_directory / references / path.name))
            if references
            else target,
        )


def compute_fitted_error(result, target):
    """Return the absolute error in `INTERIOR` after a gain and offset fit, in result units."""
    gain, offset = fit_intensity(result[INTERIOR], target[INTERIOR])
    return np.abs(result[INTERIOR] + (offset - target[INTERIOR]) / gain)


def compute_block_means(plane):
    height, width = (size // BLOCK_SIZE_PX * BLOCK_SIZE_PX for size in plane.shape)
    return bin_pixels(plane[:height, :width], BLOCK_SIZE_PX).ravel()
