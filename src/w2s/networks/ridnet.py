"""RIDNet (Anwar and Barnes 2019): dilated residual blocks with channel attention."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from w2s.networks.layers import (
    Network,
    ResidualSequence,
    apply_kaiming_init,
    build_conv,
    build_conv_relu_conv,
    get_attention_width,
)

INPUT_MEAN = 0.42997


class RIDNet(Network):
    """`depth` counts the blocks."""

    def __init__(self, width: int = 64, depth: int = 4) -> None:
        super().__init__(scale=1, margin=None)
        self.head = _wrap_as_body(build_conv(1, width), nn.ReLU(inplace=True))
        for index in range(depth):
            self.add_module(f"b{index + 1}", _build_block(width))
        self.tail = build_conv(width, 1)
        apply_kaiming_init(self)

    def forward(self, planes: Tensor) -> Tensor:
        x = planes - INPUT_MEAN
        for layer in self.children():
            x = layer(x)
        return x + INPUT_MEAN + planes


class _DilatedMerge(nn.Module):
    """Two dilated branches, merged and added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.body1 = _build_dilated_branch(width, (1, 2))
        self.body2 = _build_dilated_branch(width, (3, 4))
        self.body3 = nn.Sequential(build_conv(2 * width, width), nn.ReLU(inplace=True))

    def forward(self, x: Tensor) -> Tensor:
        merged: Tensor = self.body3(torch.cat([self.body1(x), self.body2(x)], dim=1))
        return x + merged


class _FeatureAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c1 = _wrap_as_body(
            build_conv(width, get_attention_width(width), 1), nn.ReLU(inplace=True)
        )
        self.c2 = _wrap_as_body(build_conv(get_attention_width(width), width, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        weights: Tensor = self.c2(self.c1(nn.functional.adaptive_avg_pool2d(x, 1)))
        return x * weights


def _build_block(width: int) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        r1=_DilatedMerge(width),
        r2=ResidualSequence(*build_conv_relu_conv(width)),
        relu2=nn.ReLU(inplace=True),
        r3=ResidualSequence(
            *build_conv_relu_conv(width), nn.ReLU(inplace=True), build_conv(width, width, 1)
        ),
        relu3=nn.ReLU(inplace=True),
        ca=_FeatureAttention(width),
    )
    return nn.Sequential(layers)


def _build_dilated_branch(width: int, dilations: tuple[int, int]) -> nn.Sequential:
    first, second = (build_conv(width, width, dilation=dilation) for dilation in dilations)
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


def _wrap_as_body(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(body=nn.Sequential(*layers)))
