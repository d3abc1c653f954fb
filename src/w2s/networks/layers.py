"""The base class of all networks, and the layers that several of the paper's networks share.

Here and in each network, attributes have the names that the authors' checkpoints use.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Maps planes (N, 1, Y, X) to planes (N, 1, `scale` Y, `scale` X).

    Training and export read these attributes instead of testing a network's class.

    Attributes
    ----------
    margin
        The receptive radius in input pixels. None if it is unbounded, as with global pooling:
        the result then depends on the tiling.
    haze_margin
        The receptive radius of "result_without_haze", or 0 if there is no such output.
    grid
        The input's height and width must be multiples of this.
    takes_statistics
        The network is called with `(image, channel)` and returns its outputs by name.
    predicts_uncertainty
        The outputs include "uncertainty".
    predicts_stretch
        The network predicts a gain and an offset for each whole plane.
    has_subpixel_heads
        Only the heads depend on `scale`, so `unet_base.transfer_weights` can change it.
    exports_half_precision
        The model file stores the weights as float16.
    """

    takes_statistics: ClassVar[bool] = False
    predicts_uncertainty: ClassVar[bool] = False
    predicts_stretch: ClassVar[bool] = False
    has_subpixel_heads: ClassVar[bool] = False
    exports_half_precision: ClassVar[bool] = False

    def __init__(self, scale: int, margin: int | None, grid: int = 1) -> None:
        super().__init__()
        self.scale = scale
        self.margin = margin
        self.haze_margin = 0
        self.grid = grid

    def get_hidden_weights(self) -> list[Tensor]:
        """Return the weights that Muon may optimise. By default Adam optimises all of them."""
        return []


def build_conv(
    input_width: int,
    output_width: int,
    kernel_size: int = 3,
    *,
    dilation: int = 1,
    bias: bool = True,
) -> nn.Conv2d:
    """Build a zero-padded convolution that preserves height and width."""
    padding = dilation * (kernel_size // 2)
    return nn.Conv2d(
        input_width, output_width, kernel_size, padding=padding, dilation=dilation, bias=bias
    )


def build_conv_relu_conv(width: int) -> list[nn.Module]:
    return [build_conv(width, width), nn.ReLU(inplace=True), build_conv(width, width)]


def build_upsampling_tail(width: int, scale: int) -> nn.Sequential:
    """Build the layers from features to the upsampled plane, with one pixel shuffle."""
    upsampler = nn.Sequential(build_conv(width, width * scale**2), nn.PixelShuffle(scale))
    return nn.Sequential(upsampler, build_conv(width, 1))


def get_attention_width(width: int) -> int:
    """Return the hidden width of channel attention."""
    return max(1, width // 16)


def compute_centred_gram(features: Tensor) -> Tensor:
    """Compute the covariance (N, C, C) of the channels over all pixel positions."""
    with torch.autocast(features.device.type, enabled=False):  # its sums overflow half precision
        pixels = features.float().flatten(2)
        centred = pixels - pixels.mean(dim=2, keepdim=True)
        return centred @ centred.transpose(1, 2) / centred.shape[2]


def apply_kaiming_init(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)


class ResidualSequence(nn.Module):
    """Applies `layers` in series and adds their input."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.body(x)
        return x + residual


class ChannelAttention(nn.Module):
    """Scales each channel by a weight computed from a global summary of the plane."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden_width = get_attention_width(width)
        self.conv_du = nn.Sequential(
            build_conv(width, hidden_width, 1),
            nn.ReLU(inplace=True),
            build_conv(hidden_width, width, 1),
            nn.Sigmoid(),
        )

    def summarize_channels(self, x: Tensor) -> Tensor:
        return nn.functional.adaptive_avg_pool2d(x, 1)

    def forward(self, x: Tensor) -> Tensor:
        weights: Tensor = self.conv_du(self.summarize_channels(x))
        return x * weights


class ResidualTrunk(Network):
    """A head, `blocks` in series inside one long skip connection, and an upsampling tail."""

    def __init__(
        self, blocks: list[ResidualSequence], scale: int, width: int, margin: int | None
    ) -> None:
        super().__init__(scale, margin)
        self.head = nn.Sequential(build_conv(1, width))
        self.body = nn.Sequential(*blocks, build_conv(width, width))
        self.tail = build_upsampling_tail(width, scale)

    def forward(self, planes: Tensor) -> Tensor:
        features = self.head(planes)
        result: Tensor = self.tail(features + self.body(features))
        return result
