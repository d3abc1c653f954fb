"""Spatially correlated noise: after demosaicing, interpolation or a slow amplifier.

Such noise decays towards the high band, which then underestimates a pixel's variance. Its spectrum
is measured on the darkest quarter of the image. Texture that fills the field can have a similar
spectrum, and would be erased if classified as noise, so all of these must hold: the spectrum
is flat at low frequencies, all dark blocks have similar energy, and the specimen has more contrast.
"""

import numpy as np

from w2s.estimation.block_statistics import BlockStatistics, compute_quantile

_BAND_FRACTIONS = (5 / 64, 24 / 64, 20 / 64, 15 / 64)  # of all frequencies, by band


def whiten_bands(blocks: BlockStatistics) -> BlockStatistics:
    """Rescale the bands, so that the noise in each has a pixel's total variance."""
    tolerance = 1e-3 * compute_quantile(blocks.high_band_energy, 0.1) ** 0.5  # includes ties
    dark = blocks.select_by_mask(blocks.level <= compute_quantile(blocks.level, 0.25) + tolerance)
    spectrum = [
        compute_quantile(band, 0.5)
        for band in (
            dark.lowest_band_energy,
            dark.low_band_energy,
            dark.middle_band_energy,
            dark.high_band_energy,
        )
    ]
    lowest, low, middle, high = spectrum
    decay_score = _compute_ramp(middle / high - 2 / len(dark.level) ** 0.5, 1.2, 1.5)
    if not decay_score or not all(spectrum):
        return blocks
    plateau_score = _compute_ramp(lowest / low, 4.0, 3.0)
    uniformity_score = _compute_ramp(
        compute_quantile(dark.middle_band_energy, 0.25)
        / compute_quantile(dark.middle_band_energy, 0.75),
        1 / 3,
        1 / 2.5,
    )
    uniformity_score *= _compute_ramp(float(dark.has_spike.mean()), 0.2, 0.1)
    contrast = (
        compute_quantile(blocks.level, 0.999) - compute_quantile(blocks.level, 0.02)
    ) / lowest**0.5
    confidence = decay_score * plateau_score * uniformity_score * _compute_ramp(contrast, 1.8, 2.5)
    variance = float(np.dot(_BAND_FRACTIONS, spectrum))
    return blocks._replace(
        low_band_energy=blocks.low_band_energy * (1 + confidence * (variance / low - 1)),
        middle_band_energy=blocks.middle_band_energy * (1 + confidence * (variance / middle - 1)),
        high_band_energy=blocks.high_band_energy
        + confidence * (blocks.middle_band_energy * variance / middle - blocks.high_band_energy),
    )


def _compute_ramp(value: float, zero_at: float, one_at: float) -> float:
    return min(max((value - zero_at) / (one_at - zero_at), 0.0), 1.0)
