"""EPLL's prior: a mixture of zero-mean Gaussians on 8x8 patches with their means subtracted.

Patches are measured in standard deviations of the noise, as after the Anscombe transform.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import check_format_version

FORMAT_VERSION = 1
SHIPPED_MIXTURE_PATH = Path(__file__).with_name("mixture.npz")


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """Each component's weight (K), and the eigenvalues (K, 64) and eigenvectors of its covariance.

    `directions[k, r]` is the patch along which component k has `variances[k, r]`, largest first.
    """

    weights: Float32Array
    variances: Float32Array
    directions: Float32Array

    def save(self, path: Path) -> None:
        np.savez_compressed(path, version=FORMAT_VERSION, **vars(self))


@cache
def load_mixture(path: Path = SHIPPED_MIXTURE_PATH) -> GaussianMixture:
    with np.load(path, allow_pickle=False) as stored:
        check_format_version(path, int(stored["version"]), FORMAT_VERSION)
        return GaussianMixture(stored["weights"], stored["variances"], stored["directions"])
