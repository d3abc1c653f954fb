"""The fraction of a specimen's variance in fine detail. Only `unet` models use it.

A smooth glow may be haze, which SIM removes, or in-focus dye, which it keeps. A local patch does
not determine which; the thickness of the whole specimen, which this estimates, mostly does.
"""

import numpy as np

from w2s.estimation.block_statistics import BlockStatistics

DEFAULT_CRISPNESS = 0.04
"""Thick cells have about 0.01, flat ones 0.07, and isolated spots 0.5 or more."""

CRISPNESS_LIMITS = (0.004, 0.4)
LOWEST_BAND_WEIGHT = 0.02  # that band has about 50 times the energy of the next
PRIOR_WEIGHT = 0.3  # times the noise variance; a much fainter specimen gets the default


def estimate_crispness(blocks: BlockStatistics | None) -> float:
    """The noise-corrected energy within blocks, divided by the variance between blocks."""
    if blocks is None or blocks.has_spike.all():
        return DEFAULT_CRISPNESS
    blocks = blocks.select_by_mask(~blocks.has_spike)
    noise = blocks.high_band_energy.mean()
    detail = (
        blocks.low_band_energy.mean()
        - noise
        + LOWEST_BAND_WEIGHT * (blocks.lowest_band_energy.mean() - noise)
    )
    prior = PRIOR_WEIGHT * noise
    if not (variance := blocks.level.var() + prior):
        return DEFAULT_CRISPNESS
    return float(np.clip((detail + DEFAULT_CRISPNESS * prior) / variance, *CRISPNESS_LIMITS))
