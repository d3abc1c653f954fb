"""PURE-LET: Haar details are shrunk by the linear combination of rules with minimum risk.

Luisier, Vonesch, Blu and Unser, Signal Processing 90, 2010, doi:10.1016/j.sigpro.2009.07.009.

The transform is undecimated, which equals cycle spinning over all shifts. The coefficients are
fitted for each cell on its neighbourhood, not on the whole plane, so they adapt to the local
specimen and a tile's result does not depend on distant pixels.
"""

import numpy as np

from w2s.classical.anscombe import AnscombeTransform
from w2s.classical.denoiser import ClassicalDenoiser, MapFunction
from w2s.classical.lanes import LANE_COUNT, allocate_aligned_zeros
from w2s.classical.shrinkage import (
    BAND_COUNT,
    CELL_SIDE_PX,
    LEVEL_COUNT,
    PADDING_PX,
    RULE_COUNT,
    HaarLevel,
    compute_level_sums,
    measure_risk,
    shrink_details,
)
from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics

# A cell's coefficients are regularised towards these, with the weight of RIDGE independent details.
PRIOR_COEFFICIENTS = np.array([0, 0.5, 0, 0.25, 0.75, 0], np.float32)
RIDGE = 2.5
_MAX_MAGNITUDE = 1e12  # squared level sums of this magnitude fit in float32


class PureLet(ClassicalDenoiser):
    """Undecimated interscale PURE-LET. It works on the counts themselves, with no transform."""

    name = "purelet"
    margin = grid = LANE_COUNT

    def denoise_plane(
        self, plane: Float32Array, channel: ChannelStatistics, parallel_map: MapFunction
    ) -> Float32Array:
        gain, origin, unit = AnscombeTransform.from_statistics(channel)
        floor = (gain * origin + channel.noise.variance) / unit**2
        centred = (plane - np.float32(origin)).clip(-_MAX_MAGNITUDE * unit, _MAX_MAGNITUDE * unit)
        sums = _pad_plane(centred / np.float32(unit))
        levels = []
        for dilation in (2**level for level in range(LEVEL_COUNT)):
            finer, sums = sums, np.zeros(sums.shape, np.float32)
            levels.append(
                HaarLevel(finer, sums, dilation, gain / unit, float(floor * 4 * dilation**2))
            )
            compute_level_sums(levels[-1])
        while levels:
            sums = _reconstruct_level(sums, levels.pop(), parallel_map)
        crop = tuple(slice(2 * PADDING_PX, 2 * PADDING_PX + size) for size in plane.shape)
        return sums[crop] * np.float32(unit) + np.float32(origin)


def _pad_plane(plane: Float32Array) -> Float32Array:
    """Mirror the plane so that whole vectors and cells cover it, plus a read margin."""
    padding = [
        (2 * PADDING_PX, -(size + PADDING_PX) % multiple + 2 * PADDING_PX)
        for size, multiple in zip(plane.shape, (CELL_SIDE_PX, LANE_COUNT), strict=True)
    ]
    return np.pad(plane, padding, "symmetric")


def _reconstruct_level(
    coarse: Float32Array, level: HaarLevel, parallel_map: MapFunction
) -> Float32Array:
    """The estimate of `level.finer`, from that of `level.sums` and the shrunk details."""
    rows, width = (len(coarse) - 3 * PADDING_PX) // CELL_SIDE_PX, coarse.shape[1] - 3 * PADDING_PX
    finer = np.zeros(coarse.shape, np.float32)

    def measure_row(row: int) -> Float32Array:
        terms = allocate_aligned_zeros(BAND_COUNT, RULE_COUNT + 1, RULE_COUNT + 1, width)
        measure_risk(level, PADDING_PX + row * CELL_SIDE_PX, terms)
        by_cell: Float32Array = np.einsum(
            "bijcx->cbij", terms.reshape(*terms.shape[:3], -1, CELL_SIDE_PX)
        )
        return by_cell

    def shrink_row(row: int) -> None:
        coefficients = np.repeat(
            _solve_coefficients(pooled[row], level.dilation).transpose(1, 2, 0),
            CELL_SIDE_PX,
            axis=2,
        )
        shrink_details(level, PADDING_PX + row * CELL_SIDE_PX, coefficients, coarse, finer)

    pooled = _pool_cells(np.stack(list(parallel_map(measure_row, range(rows)))))
    for parity in (0, 1):  # neighbouring rows of cells add to the same pixels
        list(parallel_map(shrink_row, range(parity, rows, 2)))
    return finer


def _pool_cells(terms: Float32Array) -> Float32Array:
    """Add half of each neighbour's terms to a cell's, along rows and along columns."""
    for _ in range(2):
        pooled = terms.copy()
        pooled[1:] += terms[:-1] / 2
        pooled[:-1] += terms[1:] / 2
        terms = pooled.swapaxes(0, 1)
    return terms


def _solve_coefficients(terms: Float32Array, dilation: int) -> Float32Array:
    """The coefficients (..., rule) that minimise the estimated risk."""
    lower, cross_terms = terms[..., :RULE_COUNT, :RULE_COUNT], terms[..., RULE_COUNT, :RULE_COUNT]
    variance = terms[..., RULE_COUNT, RULE_COUNT] / (2 * CELL_SIDE_PX) ** 2
    ridge = (RIDGE * 4 * dilation**2 * variance + 1e-5 * np.einsum("...ii", lower))[..., None]
    diagonal = np.eye(RULE_COUNT, dtype=np.float32)
    products = lower + lower.swapaxes(-1, -2) + (ridge[..., None] - lower) * diagonal
    coefficients: Float32Array = np.linalg.solve(
        products, (cross_terms + ridge * PRIOR_COEFFICIENTS)[..., None]
    )[..., 0]
    return coefficients
