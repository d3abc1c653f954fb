"""ESRGAN's generator (Wang et al. 2018): residual-in-residual dense blocks."""

import torch
from torch import Tensor, nn

from w2s.networks.layers import Network, build_conv, build_upsampling_tail

RESIDUAL_WEIGHT = 0.2
NEGATIVE_SLOPE = 0.2


class ESRGAN(Network):
    """`depth` counts the residual-in-residual blocks, of 15 convolutions each."""

    def __init__(self, scale: int = 2, width: int = 64, depth: int = 23) -> None:
        super().__init__(scale, margin=15 * depth + 4)
        self.conv_first = build_conv(1, width)
        self.RRDB_trunk = nn.Sequential(*(_ResidualInResidualBlock(width) for _ in range(depth)))
        self.trunk_conv = build_conv(width, width)
        self.tail = build_upsampling_tail(width, scale)

    def forward(self, planes: Tensor) -> Tensor:
        shallow = self.conv_first(planes)
        result: Tensor = self.tail(shallow + self.trunk_conv(self.RRDB_trunk(shallow)))
        return result


class _ResidualInResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.RDB1, self.RDB2, self.RDB3 = (_ScaledDenseBlock(width) for _ in range(3))
        self.width = width

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.RDB3(self.RDB2(self.RDB1(x)))
        # Per channel, since a scalar factor makes ONNX Runtime leave its fast memory layout.
        weights = torch.full((1, self.width, 1, 1), RESIDUAL_WEIGHT, device=x.device)
        return x + weights * residual


class _ScaledDenseBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        growth_width = max(1, width // 2)
        self.conv1, self.conv2, self.conv3, self.conv4 = (
            build_conv(width + n * growth_width, growth_width) for n in range(4)
        )
        self.conv5 = build_conv(width + 4 * growth_width, width)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for layer in (self.conv1, self.conv2, self.conv3, self.conv4):
            features.append(
                nn.functional.leaky_relu(layer(torch.cat(features, dim=1)), NEGATIVE_SLOPE)
            )
        residual: Tensor = self.conv5(torch.cat(features, dim=1))
        return x + RESIDUAL_WEIGHT * residual
