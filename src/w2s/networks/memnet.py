"""MemNet (Tai et al. 2017) as W2S has it: gated memory blocks that predict the noise."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from w2s.networks.layers import Network, apply_kaiming_init, build_conv

RECURSION_COUNT = 4


class MemNet(Network):
    """`depth` counts the memory blocks."""

    def __init__(self, width: int = 20, depth: int = 6) -> None:
        super().__init__(scale=1, margin=2 * RECURSION_COUNT * depth + 2)
        self.feature_extractor = _build_conv_unit(1, width)
        self.dense_memory = nn.ModuleList(_MemoryBlock(width, index + 1) for index in range(depth))
        self.reconstructor = _build_conv_unit(width, 1)
        apply_kaiming_init(self)

    def forward(self, planes: Tensor) -> Tensor:
        memory = [self.feature_extractor(planes)]
        for block in self.dense_memory:
            memory.append(block(memory))
        # The authors take the noise to be `planes + reconstructed`, and subtract it from `planes`.
        reconstructed: Tensor = self.reconstructor(memory[-1])
        return -reconstructed


class _MemoryBlock(nn.Module):
    def __init__(self, width: int, memory_length: int) -> None:
        super().__init__()
        self.recursive_unit = nn.ModuleList(
            nn.Sequential(
                OrderedDict(
                    relu_conv1=_build_conv_unit(width, width),
                    relu_conv2=_build_conv_unit(width, width),
                )
            )
            for _ in range(RECURSION_COUNT)
        )
        self.gate_unit = _build_conv_unit(
            width * (RECURSION_COUNT + memory_length), width, kernel_size=1
        )

    def forward(self, memory: list[Tensor]) -> Tensor:
        x, short_term_memory = memory[-1], []
        for step in self.recursive_unit:
            x = x + step(x)
            short_term_memory.append(x)
        gated: Tensor = self.gate_unit(torch.cat(short_term_memory + memory, dim=1))
        return gated


def _build_conv_unit(input_width: int, output_width: int, kernel_size: int = 3) -> nn.Sequential:
    return nn.Sequential(
        OrderedDict(
            bn=nn.BatchNorm2d(input_width),
            relu=nn.ReLU(inplace=True),
            conv=build_conv(input_width, output_width, kernel_size, bias=False),
        )
    )
