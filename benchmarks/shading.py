"""Measures how much of `restore`'s error is a fixed shading between widefield and SIM images.

Run `python benchmarks/shading.py DATA`. It reads only training pairs. Each result is scored
unchanged, and after multiplication by the median shading field of the set's other pairs.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from trust_pairs import iterate_pairs

import w2s
from w2s.metrics import compute_fitted_psnr

# The directories of the inputs, the targets and the registration references; the file patterns.
SETS = [
    ("biosr/pairs/train/widefield", "biosr/pairs/train/sim", "biosr/pairs/train/widefield", ["*"]),
    ("w2s/train/avg1", "w2s/train/sim", "w2s/train/avg400", ["0?[167]_*"]),
]
POLYNOMIAL_DEGREE = 3


def fit_shading_field(result, target):
    """Fit the polynomial gain field from `result` to `target`, normalised to 1 at the centre."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in result.shape), indexing="ij")
    terms = np.stack(
        [
            y**i * x**j
            for i in range(POLYNOMIAL_DEGREE + 1)
            for j in range(POLYNOMIAL_DEGREE + 1 - i)
        ],
        -1,
    )
    design = (terms * result[..., None]).reshape(result.size, -1)
    field = terms @ np.linalg.lstsq(design - design.mean(axis=0), target.ravel())[0]
    return field / field[np.maximum(abs(y), abs(x)) < 0.5].mean()


def main():
    warnings.simplefilter("ignore", UserWarning)
    for set_paths in SETS:
        pairs = [
            (w2s.restore(noisy, keep_haze=False), sim)
            for noisy, sim in iterate_pairs(Path(sys.argv[1]), *set_paths)
        ]
        pairs = [(result - np.quantile(result, 0.02), sim) for result, sim in pairs]
        fields = np.array([fit_shading_field(*pair) for pair in pairs], np.float32)
        gains = [
            compute_fitted_psnr(result * np.median(np.delete(fields, index, 0), 0), sim)
            - compute_fitted_psnr(result, sim)
            for index, (result, sim) in enumerate(pairs)
        ]
        left, *_, right = map(np.mean, np.array_split(np.median(fields, 0), 10, axis=1))
        print(
            f"{set_paths[0]}, {len(pairs)} pairs: {left:.2f} in the left tenth and "
            f"{right:.2f} in the right tenth; correction gains {np.mean(gains):.2f} dB"
        )


if __name__ == "__main__":
    main()
