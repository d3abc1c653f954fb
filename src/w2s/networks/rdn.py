"""RDN (Zhang et al. 2018): residual dense blocks, all of whose outputs are fused."""

import torch
from torch import Tensor, nn

from w2s.networks.layers import Network, build_conv, build_upsampling_tail

DENSE_LAYER_COUNT = 8


class RDN(Network):
    """`depth` counts the dense blocks."""

    def __init__(self, scale: int = 2, width: int = 64, depth: int = 16) -> None:
        super().__init__(scale, margin=DENSE_LAYER_COUNT * depth + 5)
        self.sfe1 = build_conv(1, width)
        self.sfe2 = build_conv(width, width)
        self.rdbs = nn.ModuleList(_DenseBlock(width) for _ in range(depth))
        self.gff = nn.Sequential(build_conv(depth * width, width, 1), build_conv(width, width))
        self.upscale, self.output = build_upsampling_tail(width, scale)

    def forward(self, planes: Tensor) -> Tensor:
        shallow = self.sfe1(planes)
        features = [self.sfe2(shallow)]
        for block in self.rdbs:
            features.append(block(features[-1]))
        fused = shallow + self.gff(torch.cat(features[1:], dim=1))
        result: Tensor = self.output(self.upscale(fused))
        return result


class _DenseBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(_DenseLayer(width * n, width) for n in range(1, DENSE_LAYER_COUNT + 1))
        )
        self.lff = build_conv(width * (DENSE_LAYER_COUNT + 1), width, 1)

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.lff(self.layers(x))
        return x + residual


class _DenseLayer(nn.Module):
    def __init__(self, input_width: int, growth_width: int) -> None:
        super().__init__()
        self.conv = build_conv(input_width, growth_width)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.conv(x).relu_()], dim=1)
