"""SRFBN (Li et al. 2019): one block of up- and down-projections, fed its own output."""

import torch
from torch import Tensor, nn

from w2s.networks.layers import Network, build_conv

STEP_COUNT = 4


class SRFBN(Network):
    """`depth` counts the pairs of projections.

    In training mode the result has a channel per step: the loss compares each to the target.
    """

    def __init__(self, scale: int = 2, width: int = 64, depth: int = 6) -> None:
        reach_px = (scale + 3) // scale  # of one projection up and one down, in input pixels
        super().__init__(scale, margin=reach_px * (STEP_COUNT * depth + 1) + 2)
        self.conv_in = _append_activation(build_conv(1, 4 * width))
        self.feat_in = _build_compression(4, width)
        self.block = _FeedbackBlock(scale, width, depth)
        self.out = _build_up_projection(scale, width)
        self.conv_out = nn.Sequential(build_conv(width, 1))

    def forward(self, planes: Tensor) -> Tensor:
        features = self.feat_in(self.conv_in(planes))
        states = [features]
        for _ in range(STEP_COUNT):
            states.append(self.block(features, states[-1]))
        output_states = states[1:] if self.training else states[-1:]
        detail = torch.cat([self.conv_out(self.out(state)) for state in output_states], dim=1)
        upsampled = nn.functional.interpolate(planes, scale_factor=self.scale, mode="bilinear")
        return detail + upsampled


class _FeedbackBlock(nn.Module):
    def __init__(self, scale: int, width: int, depth: int) -> None:
        super().__init__()
        self.compress_in = _build_compression(2, width)
        self.upBlocks = nn.ModuleList(_build_up_projection(scale, width) for _ in range(depth))
        self.downBlocks = nn.ModuleList(_build_down_projection(scale, width) for _ in range(depth))
        self.uptranBlocks = nn.ModuleList(_build_compression(n, width) for n in range(2, depth + 1))
        self.downtranBlocks = nn.ModuleList(
            _build_compression(n, width) for n in range(2, depth + 1)
        )
        self.compress_out = _build_compression(depth, width)

    def forward(self, features: Tensor, state: Tensor) -> Tensor:
        coarse = [self.compress_in(torch.cat([features, state], dim=1))]
        fine: list[Tensor] = []
        for up, down in zip(self.upBlocks, self.downBlocks, strict=True):
            fine.append(up(_merge_features(coarse, self.uptranBlocks)))
            coarse.append(down(_merge_features(fine, self.downtranBlocks)))
        next_state: Tensor = self.compress_out(torch.cat(coarse[1:], dim=1))
        return next_state


def _merge_features(features: list[Tensor], compressions: nn.ModuleList) -> Tensor:
    if len(features) == 1:
        return features[0]
    merged: Tensor = compressions[len(features) - 2](torch.cat(features, dim=1))
    return merged


def _append_activation(layer: nn.Module) -> nn.Sequential:
    return nn.Sequential(layer, nn.PReLU(init=0.2))


def _build_compression(count: int, width: int) -> nn.Sequential:
    return _append_activation(build_conv(count * width, width, 1))


def _build_up_projection(scale: int, width: int) -> nn.Sequential:
    return _append_activation(nn.ConvTranspose2d(width, width, scale + 4, stride=scale, padding=2))


def _build_down_projection(scale: int, width: int) -> nn.Sequential:
    return _append_activation(nn.Conv2d(width, width, scale + 4, stride=scale, padding=2))
