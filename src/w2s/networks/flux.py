"""The constraints that hold a network's outputs to the input's flux, cell by cell."""

import torch
from torch import Tensor
from torch.nn import functional

FLUX_CELL_PX = 16
"""The side in input pixels of the cells whose flux is conserved. Sizes are multiples of it."""


def compute_noise_std(intensity: Tensor, channel: Tensor) -> Tensor:
    """The noise at `intensity` (N, 1, Y, X) above the background, by `channel` (N, 4)."""
    gain, dark_variance, _, _ = channel[:, :, None, None].split(1, dim=1)
    return torch.sqrt(gain * intensity + dark_variance)


def measure_cells(image: Tensor, channel: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's mean, and the standard error of that mean."""
    means = functional.avg_pool2d(image, FLUX_CELL_PX)
    return means, compute_noise_std(means.relu(), channel) / FLUX_CELL_PX


def smooth_flux_residual(residual: Tensor, standard_error: Tensor) -> Tensor:
    """Average over 3x3 cells the part of `residual` that may be noise, so little noise returns."""
    clipped = torch.minimum(torch.maximum(residual, -3 * standard_error), 3 * standard_error)
    padded = functional.pad(clipped, (1, 1, 1, 1), "replicate")
    return residual - clipped + functional.avg_pool2d(padded, 3, stride=1)


def limit_haze(haze: Tensor, intensity: Tensor, standard_error: Tensor) -> Tensor:
    """Limit each cell's `haze` to between 0 and its `intensity`.

    Half the `standard_error` is subtracted, so that empty areas keep their level.
    """
    return (torch.minimum(haze, intensity) - standard_error / 2).relu()


def upsample_map(values: Tensor, factor: int) -> Tensor:
    upsampled: Tensor = functional.interpolate(values, scale_factor=float(factor), mode="bilinear")
    return upsampled
