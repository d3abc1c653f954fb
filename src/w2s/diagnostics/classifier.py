"""Classifies a plane by its spectra as valid, strongly undersampled or far out of focus.

It is a network of one hidden layer, in NumPy. `benchmarks/trust_classifier.py` trains it.
"""

from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from w2s.core.array_types import Float32Array, Float64Array
from w2s.diagnostics.spectrum import CORNER_BAND, RadialSpectrum
from w2s.estimation.block_statistics import measure_blocks

WEIGHTS_PATH = Path(__file__).with_name("classifier.npz")

_BAND_EDGES = np.array([0, 2, 4, 6, 8, 10, 13, 16, 20, 24, 29, 34, 40, 46, 53, 60]) / 100
_ENERGY_QUANTILE_RANGES = (0.97, 1), (0.85, 0.97), (0.5, 0.85), (0, 0.5)  # by lowest band
_MIN_BLOCK_COUNT = 50
_MAX_SAMPLE_COUNT = 6000  # that of 128x128 pixels


class ClassProbabilities(NamedTuple):
    """They sum to 1. A plane that is too dim to classify gets about the training priors."""

    valid: float = 1.0
    undersampled: float = 0.0
    defocused: float = 0.0


def predict_probabilities(plane: Float32Array, spectrum: RadialSpectrum) -> ClassProbabilities:
    """Classify `plane`, which may contain NaN."""
    if (features := extract_spectral_features(plane, spectrum)) is None:
        return ClassProbabilities()
    first, second = _load_layers()
    scores = np.append((np.append(features, 1) @ first).clip(min=0), 1) @ second
    exponentials = np.exp(scores - scores.max())
    return ClassProbabilities(*(exponentials / exponentials.sum()).tolist())


def extract_spectral_features(plane: Float32Array, spectrum: RadialSpectrum) -> Float64Array | None:
    """Log power ratios of `spectrum`, and of the blocks in each energy range.

    The blocks avoid the hard edges of masks and of saturation. None if there are too few.
    """
    blocks = measure_blocks([plane])
    if blocks is None or np.count_nonzero(~blocks.has_spike) < _MIN_BLOCK_COUNT:
        return None
    powers = [
        spectrum.compute_band_power(*band)[0] for band in (CORNER_BAND, *pairwise(_BAND_EDGES))
    ]
    bands = np.array(
        [
            blocks.lowest_band_energy,
            blocks.low_band_energy,
            blocks.middle_band_energy,
            blocks.high_band_energy,
        ]
    )
    ranked, count = bands[:, np.argsort(blocks.lowest_band_energy)], len(blocks.level)
    for low, high in _ENERGY_QUANTILE_RANGES:
        powers += [*ranked[:, round(low * count) : round(high * count)].mean(axis=1)]
    powers += [*bands[:, ~blocks.has_spike].mean(axis=1), blocks.level.var()]
    logs = np.log(np.add(powers, 1e-10 * max(powers)))
    # A few percent above the noise is informative, so small ratios are also amplified.
    ratios = logs[1:] - logs[0]
    size = np.log(min(spectrum.sample_counts.sum(), _MAX_SAMPLE_COUNT))
    return np.concatenate([ratios, np.arcsinh(4 * np.diff(ratios)), [size]])


@cache
def _load_layers() -> tuple[Float64Array, Float64Array]:
    """Two matrices, whose last rows are the biases."""
    with np.load(WEIGHTS_PATH) as stored:
        return stored["first"], stored["second"]
