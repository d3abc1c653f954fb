"""Restores the local flux that denoising changed, with a smooth correction.

Smoothing a dim spot inside the Anscombe transform loses flux. The residual is averaged at the
knots of a coarse grid and interpolated with the same triangular weights, which conserves its sum.
"""

import numpy as np

from w2s.classical.compilation import kernel
from w2s.core.array_types import Float32Array

KNOT_SPACING_PX = 16


def conserve_flux(plane: Float32Array, denoised: Float32Array, result: Float32Array) -> None:
    """Fill `result` with `denoised`, corrected to the local means of `plane`."""
    np.subtract(plane, denoised, out=result)
    knots = _average_at_knots(np.ascontiguousarray(_average_at_knots(result).T))
    interpolated_columns = np.empty((plane.shape[1], knots.shape[1]), np.float32)
    _interpolate_knots(knots, interpolated_columns)
    _interpolate_knots(np.ascontiguousarray(interpolated_columns.T), result)
    result += denoised


def _average_at_knots(rows: Float32Array) -> Float32Array:
    """The means of `rows` around every knot, with triangular weights."""
    knot_count = (len(rows) - 1) // KNOT_SPACING_PX + 2
    sums, weights = (
        np.zeros((knot_count, rows.shape[1]), np.float32),
        np.zeros((knot_count, 1), np.float32),
    )
    _add_to_knots(rows, sums)
    _add_to_knots(np.ones((len(rows), 1), np.float32), weights)
    return sums / weights


@kernel
def _add_to_knots(rows: Float32Array, knots: Float32Array) -> None:
    for y in range(len(rows)):
        fraction = np.float32((y % KNOT_SPACING_PX + 0.5) / KNOT_SPACING_PX)
        row, before, after = rows[y], knots[y // KNOT_SPACING_PX], knots[y // KNOT_SPACING_PX + 1]
        for x in range(len(row)):
            before[x] += row[x] - fraction * row[x]
            after[x] += fraction * row[x]


@kernel
def _interpolate_knots(knots: Float32Array, rows: Float32Array) -> None:
    for y in range(len(rows)):
        fraction = np.float32((y % KNOT_SPACING_PX + 0.5) / KNOT_SPACING_PX)
        row, before, after = rows[y], knots[y // KNOT_SPACING_PX], knots[y // KNOT_SPACING_PX + 1]
        for x in range(len(row)):
            row[x] = before[x] + fraction * (after[x] - before[x])
