"""SAN (Dai et al. 2019): second-order channel attention between two non-local steps."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from w2s.networks.layers import (
    ChannelAttention,
    Network,
    build_conv,
    build_conv_relu_conv,
    build_upsampling_tail,
    compute_centred_gram,
)

SQUARE_ROOT_ITERATIONS = 5


class SAN(Network):
    """`depth` counts the groups, and `blocks` the blocks in each. Planes are 4x4 or larger."""

    def __init__(self, scale: int = 2, width: int = 64, depth: int = 20, blocks: int = 10) -> None:
        super().__init__(scale, margin=None)
        self.head = nn.Sequential(build_conv(1, width))
        self.non_local = _QuadrantNonLocal(_NonLocal(width))
        self.RG = nn.ModuleList(_ResidualGroup(width, blocks) for _ in range(depth))
        self.gamma = nn.Parameter(torch.zeros(1))
        self.tail = build_upsampling_tail(width, scale)

    def forward(self, planes: Tensor) -> Tensor:
        shallow = self.head(planes)
        x = source = self.non_local(shallow)
        for group in self.RG:
            x = group(x) + self.gamma * source
        result: Tensor = self.tail(self.non_local(x) + shallow)
        return result


class _ResidualGroup(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.rcab = nn.ModuleList(
            nn.Sequential(OrderedDict(conv_first=nn.Sequential(*build_conv_relu_conv(width))))
            for _ in range(blocks)
        )
        self.soca = _SecondOrderAttention(width)
        self.conv_last = build_conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        features = x
        for block in self.rcab:
            features = features + block(features)
        residual: Tensor = self.conv_last(self.soca(features))
        return x + residual


class _SecondOrderAttention(ChannelAttention):
    """Summarises a channel by its row in the square root of the channels' covariance."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.identity: Tensor
        self.register_buffer("identity", torch.eye(width), persistent=False)

    def summarize_channels(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # the iteration needs single precision
            return self._compute_square_root(compute_centred_gram(x)).mean(dim=2)[:, :, None, None]

    def _compute_square_root(self, covariance: Tensor) -> Tensor:
        """The Newton-Schulz iteration, which converges once the trace is 1."""
        trace = (covariance * self.identity).sum(dim=(1, 2), keepdim=True).clamp_min(1e-12)
        root, inverse_root = covariance / trace, self.identity
        for _ in range(SQUARE_ROOT_ITERATIONS):
            correction = (3 * self.identity - inverse_root @ root) / 2
            root, inverse_root = root @ correction, correction @ inverse_root
        return root * trace.sqrt()


class _NonLocal(nn.Module):
    """Adds to each pixel a mean of all others, weighted by feature similarity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden_width = max(1, width // 8)
        self.theta = build_conv(width, hidden_width, 1)
        self.phi = nn.Sequential(build_conv(width, hidden_width, 1), nn.MaxPool2d(2))
        self.g = nn.Sequential(build_conv(width, hidden_width, 1), nn.MaxPool2d(2))
        self.W = build_conv(hidden_width, width, 1)
        for parameter in self.W.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        query = self.theta(x)
        similarity = self.phi(x).flatten(2).transpose(1, 2) @ query.flatten(2)
        attended = self.g(x).flatten(2) @ similarity.softmax(dim=1)
        residual: Tensor = self.W(attended.reshape_as(query))
        return x + residual


class _QuadrantNonLocal(nn.Module):
    def __init__(self, non_local: _NonLocal) -> None:
        super().__init__()
        self.non_local = non_local

    def forward(self, x: Tensor) -> Tensor:
        row, column = x.shape[2] // 2, x.shape[3] // 2
        halves = [
            torch.cat([self.non_local(half[..., :column]), self.non_local(half[..., column:])], 3)
            for half in (x[:, :, :row], x[:, :, row:])
        ]
        return torch.cat(halves, dim=2)
