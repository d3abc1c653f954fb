"""Means with confidence intervals, for scores of images that are grouped by field of view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95


@dataclass(frozen=True)
class MeanEstimate:
    """A mean and its 95% confidence interval, which is None for a single field of view."""

    mean: float
    low: float | None = None
    high: float | None = None


def estimate_mean(values: ArrayLike, fields: Sequence[str]) -> MeanEstimate:
    """Return the mean of `values`, with Student's t interval over `fields`.

    The channels or planes of one field are correlated, so they count as one observation. For the
    differences between two methods, this is a paired test: they differ if the interval excludes 0.
    """
    values = np.asarray(values, np.float64)
    mean = float(values.mean())
    residual_sums = np.bincount(np.unique(fields, return_inverse=True)[1], values - mean)
    if (field_count := len(residual_sums)) < 2:
        return MeanEstimate(mean)
    standard_error = np.sqrt(field_count / (field_count - 1) * np.sum(residual_sums**2)) / len(
        values
    )
    half_width = float(stdtrit(field_count - 1, (1 + CONFIDENCE) / 2) * standard_error)
    return MeanEstimate(mean, mean - half_width, mean + half_width)
