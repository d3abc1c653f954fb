"""PURE-LET's kernels: one level of the undecimated Haar transform, its rules and their risk.

A square of 2x2 sums has a sum and three details. Each detail is estimated as a weighted sum of
six rules, with separate coefficients for each cell of the plane. Two adjacent cells fill a vector.
"""

from typing import NamedTuple

import numpy as np

from w2s.classical.compilation import inline_kernel, kernel
from w2s.classical.lanes import LANE_COUNT, Vector, compare_greater, load_vector, store_vector
from w2s.core.array_types import Float32Array

LEVEL_COUNT = 4
# The offset of the first cell in a padded plane, and the margin that a cell reads.
PADDING_PX = 2**LEVEL_COUNT
CELL_SIDE_PX = LANE_COUNT // 2
BAND_COUNT = 3
RULE_COUNT = 6
# Thresholds on squared values, in units of the noise variance.
DETAIL_THRESHOLD = 12
GRADIENT_THRESHOLD = 300
PASS_THROUGH_THRESHOLD = 400


class HaarLevel(NamedTuple):
    """`sums` adds 2x2 `finer` values, `dilation` apart. Its variance is gain x sums + floor."""

    finer: Float32Array
    sums: Float32Array
    dilation: int
    gain: float
    floor: float


@kernel
def compute_level_sums(level: HaarLevel) -> None:
    """Fill `level.sums`."""
    dilation = level.dilation
    for y in range(len(level.sums) - dilation):
        row, upper, lower = level.sums[y], level.finer[y], level.finer[y + dilation]
        upper_right, lower_right = upper[dilation:], lower[dilation:]
        for x in range(len(upper_right)):
            row[x] = (upper[x] + upper_right[x]) + (lower[x] + lower_right[x])


@kernel
def measure_risk(level: HaarLevel, top: int, terms: Float32Array) -> None:
    """Sum each column of the cells at row `top`, into `terms` (band, rule, rule, column).

    The lower triangle receives the rules' Gram matrix. The last row receives unbiased estimates of
    their products with the noise-free detail, followed by the noise variance.
    """
    for start in range(0, terms.shape[3], LANE_COUNT):
        for y in range(top, top + CELL_SIDE_PX):
            details = _transform_square(level.finer, y, PADDING_PX + start, level.dilation)
            predicted, gradient_power, variance = _compute_predictors(level, y, PADDING_PX + start)
            variance *= _is_noisy(details, variance, level)
            for band in range(BAND_COUNT):
                predictors = predicted[band], gradient_power, variance
                _add_terms(terms, band, start, details[band], predictors, level)


@kernel
def shrink_details(
    level: HaarLevel,
    top: int,
    coefficients: Float32Array,
    coarse: Float32Array,
    finer: Float32Array,
) -> None:
    """Add the estimates of the cells at row `top` to `finer`; every pixel is in four squares.

    `coefficients` is (band, rule, column), and `coarse` the estimate of `level.sums`.
    """
    dilation, shrunk = level.dilation, np.empty((BAND_COUNT, LANE_COUNT), np.float32)
    for y in range(top, top + CELL_SIDE_PX):
        for start in range(0, coefficients.shape[2], LANE_COUNT):
            x = PADDING_PX + start
            details = _transform_square(level.finer, y, x, dilation)
            predicted, gradient_power, variance = _compute_predictors(level, y, x)
            precision = _compute_precision(variance, level)
            for band in range(BAND_COUNT):
                rules, estimate = _evaluate_rules(
                    details[band], predicted[band], gradient_power, precision
                )
                for rule in range(RULE_COUNT):
                    estimate += rules[rule] * load_vector(coefficients, (band, rule, start))
                store_vector(shrunk, band, estimate)
            c, b, d, a = _apply_haar(
                load_vector(coarse, (y, x)),
                load_vector(shrunk, 1),
                load_vector(shrunk, 0),
                load_vector(shrunk, 2),
            )
            _add_vector(finer, (y, x), a * (1 / 16))
            _add_vector(finer, (y, x + dilation), b * (1 / 16))
            _add_vector(finer, (y + dilation, x), c * (1 / 16))
            _add_vector(finer, (y + dilation, x + dilation), d * (1 / 16))


@inline_kernel
def _add_vector(array: Float32Array, index: tuple[int, ...], vector: Vector) -> None:
    store_vector(array, index, load_vector(array, index) + vector)


@inline_kernel
def _apply_haar(
    a: Vector, b: Vector, c: Vector, d: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """The details (vertical, horizontal, diagonal) and sum of [[a, b], [c, d]]; self-inverse."""
    return (a + b) - (c + d), (a - b) + (c - d), (a - b) - (c - d), (a + b) + (c + d)


@inline_kernel
def _transform_square(
    plane: Float32Array, y: int, x: int, dilation: int
) -> tuple[Vector, Vector, Vector, Vector]:
    a, b = load_vector(plane, (y, x)), load_vector(plane, (y, x + dilation))
    return _apply_haar(
        a,
        b,
        load_vector(plane, (y + dilation, x)),
        load_vector(plane, (y + dilation, x + dilation)),
    )


@inline_kernel
def _compute_predictors(
    level: HaarLevel, y: int, x: int
) -> tuple[tuple[Vector, ...], Vector, Vector]:
    """The details predicted from adjacent sums, their squared gradient, and the variance."""
    sums, distance = level.sums, 2 * level.dilation
    vertical = load_vector(sums, (y - distance, x)) - load_vector(sums, (y + distance, x))
    horizontal = load_vector(sums, (y, x - distance)) - load_vector(sums, (y, x + distance))
    diagonal = _transform_square(sums, y - distance, x - distance, 2 * distance)[2]
    predicted = vertical * 0.125, horizontal * 0.125, diagonal * 0.125
    variance = max(load_vector(sums, (y, x)) * level.gain + level.floor, 0)
    return predicted, vertical * vertical + horizontal * horizontal, variance


@inline_kernel
def _is_noisy(details: tuple[Vector, ...], variance: Vector, level: HaarLevel) -> Vector:
    """0 in a bright square without any detail: it is saturated, and would bias the risk."""
    power = details[0] * details[0] + details[1] * details[1] + details[2] * details[2]
    return compare_greater(power + 0.01 * (level.floor + level.gain**2), variance * 1e-4)


@inline_kernel
def _evaluate_rules(
    detail: Vector, predicted: Vector, gradient_power: Vector, precision: Vector
) -> tuple[tuple[Vector, ...], Vector]:
    """The six rules, and the part of `detail` that is too far above the noise to shrink.

    The rules are the detail, its thresholded value and its prediction, each for a low and a high
    local gradient.
    """
    power, gradient_power = detail * detail * precision, gradient_power * precision
    shrinkable_fraction = _approximate_decay(
        (power + gradient_power * (1 / 64)) * (1 / PASS_THROUGH_THRESHOLD)
    )
    shrinkable, predicted = shrinkable_fraction * detail, shrinkable_fraction * predicted
    large = shrinkable * (1 - _approximate_decay(power * (1 / DETAIL_THRESHOLD)))
    flatness = _approximate_decay(gradient_power * (1 / GRADIENT_THRESHOLD))
    a, b, c = flatness * shrinkable, flatness * large, flatness * predicted
    return (a, b, c, shrinkable - a, large - b, predicted - c), detail - shrinkable


@inline_kernel
def _add_terms(
    terms: Float32Array,
    band: int,
    start: int,
    detail: Vector,
    predictors: tuple[Vector, ...],
    level: HaarLevel,
) -> None:
    """PURE evaluates each rule with one photon fewer in either half of the square.

    Where a photon is far smaller than the noise, a small step replaces it, which gives SURE.
    """
    predicted, gradient_power, variance = predictors
    gain = level.gain
    step = max(gain, 0.05 * level.dilation)
    reduced_precision = _compute_precision(variance - gain * step, level)
    rules, passed_through = _evaluate_rules(
        detail, predicted, gradient_power, _compute_precision(variance, level)
    )
    low, _ = _evaluate_rules(detail - step, predicted, gradient_power, reduced_precision)
    high, _ = _evaluate_rules(detail + step, predicted, gradient_power, reduced_precision)
    correction = variance / step
    for i in range(RULE_COUNT):
        cross_term = ((detail + correction) * low[i] + (detail - correction) * high[i]) * 0.5
        _add_vector(terms, (band, RULE_COUNT, i, start), cross_term - rules[i] * passed_through)
        for j in range(i + 1):
            _add_vector(terms, (band, i, j, start), rules[i] * rules[j])
    _add_vector(terms, (band, RULE_COUNT, RULE_COUNT, start), variance + gain**2)


@inline_kernel
def _compute_precision(variance: Vector, level: HaarLevel) -> Vector:
    """The inverse variance with one photon added. `variance` is clamped to `level.floor`."""
    return 1 / (max(variance, level.floor) + level.gain**2)


@inline_kernel
def _approximate_decay(x: Vector) -> Vector:
    """Approximately exp(-x)."""
    result = max(1 - x * (1 / 16), 0)
    for _ in range(4):
        result *= result
    return result
