"""Wraps a network so that it takes and returns camera values without w2s."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from w2s.estimation.block_statistics import BLOCK_SIDE_PX, build_band_projections
from w2s.estimation.crispness import (
    CRISPNESS_LIMITS,
    DEFAULT_CRISPNESS,
    LOWEST_BAND_WEIGHT,
    PRIOR_WEIGHT,
)
from w2s.networks.flux import FLUX_CELL_PX
from w2s.networks.layers import Network

# Weighting each cell by its own variance biases the fit low by about this factor.
_FIT_BIAS = 1.07
_EPSILON = 1e-20


class StandaloneNetwork(nn.Module):
    """Includes the normalisation in the graph, and a noise estimate if `network` needs one.

    That estimate is less accurate than `measure_channel`, and uses only the current tile.
    """

    def __init__(self, network: Network, units: tuple[float, float] | None) -> None:
        super().__init__()
        self.network, self.units = network, units

    def forward(self, planes: Tensor) -> Tensor:
        offset, unit = self.units or (_estimate_background(planes), _estimate_range(planes))
        image = (planes - offset) / unit
        result: Tensor = (
            self.network(image, _estimate_statistics(image))["result"]
            if self.network.takes_statistics
            else self.network(image)
        )
        return result * unit + offset


def _estimate_background(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(planes, FLUX_CELL_PX).amin(dim=(2, 3), keepdim=True)


def _estimate_range(planes: Tensor) -> Tensor:
    return (planes.amax(dim=(2, 3), keepdim=True) - _estimate_background(planes)).clamp_min(
        _EPSILON
    )


def _average_planes(values: Tensor) -> Tensor:
    return values.mean(dim=(1, 2, 3), keepdim=True)


def _estimate_statistics(image: Tensor) -> Tensor:
    """Approximate `Normalization.encode_statistics` from block statistics, without a cut-off."""
    signal = image - _estimate_background(image)
    means, lowest, low, _, high = (
        functional.conv2d(
            signal,
            torch.tensor(rows).float().view(-1, 1, BLOCK_SIDE_PX, BLOCK_SIDE_PX),
            stride=BLOCK_SIDE_PX,
        )
        for rows in build_band_projections()
    )
    level, variance = means[:, :1], (high * high).mean(dim=1, keepdim=True)
    gain, dark_variance = _fit_noise_model(
        *(functional.avg_pool2d(values, 2) for values in (level, variance))
    )
    noise = _average_planes(variance)
    detail = (
        _average_planes(low * low)
        - noise
        + LOWEST_BAND_WEIGHT * (_average_planes(lowest * lowest) - noise)
    )
    prior = PRIOR_WEIGHT * noise + _EPSILON
    crispness = (detail + DEFAULT_CRISPNESS * prior) / (
        _average_planes((level - _average_planes(level)) ** 2) + prior
    )
    return torch.cat(
        [gain, dark_variance, 0 * gain, crispness.clamp(*CRISPNESS_LIMITS)], dim=1
    ).flatten(1)


def _fit_noise_model(level: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Fit `variance` against `level` by weighted least squares. Return slope and intercept."""
    relative = variance / (_average_planes(variance) + _EPSILON)
    weights = (relative > 1e-4) / (relative + 0.01) ** 2  # padding and saturation have no noise
    weights = weights / (_average_planes(weights) + _EPSILON)
    centred = level - _average_planes(weights * level)
    gain = (
        _average_planes(weights * centred * variance)
        / (_average_planes(weights * centred**2) + _EPSILON)
    ).relu()
    return _FIT_BIAS * gain, _FIT_BIAS * _average_planes(weights * (variance - gain * level)).relu()
