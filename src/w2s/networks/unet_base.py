"""The bias-free U-Net trunk that the noise-aware architectures share.

Without biases and with only ReLUs, scaling the image and its noise scales the result exactly, so
one set of weights serves every intensity. Without global pooling, tiles equal the whole plane.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from w2s.core.errors import SettingError
from w2s.networks.flux import FLUX_CELL_PX
from w2s.networks.layers import Network

REFERENCE_CUTOFF = 0.33
"""The cut-off, in cycles per pixel, relative to which a network's input encodes the sampling."""


def build_conv(input_width: int, output_width: int, kernel_size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(input_width, output_width, kernel_size, padding=kernel_size // 2, bias=False)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(build_conv(width, width), nn.ReLU(), build_conv(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(self.body(features), features)


def build_stage(width: int, block_count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width) for _ in range(block_count)))


def compute_block_reach(blocks_down: Sequence[int], blocks_up: Sequence[int]) -> int:
    """The receptive radius, in input pixels, that the residual blocks add."""
    levels = [*enumerate(blocks_down), *enumerate(blocks_up)]
    return sum(4 * (1 << level) * block_count for level, block_count in levels)


def compute_margin(reach_px: int) -> int:
    """`reach_px` rounded up to whole cells, plus the two cells over which flux is conserved."""
    return (math.ceil(reach_px / FLUX_CELL_PX) + 2) * FLUX_CELL_PX


def upsample_features(features: Tensor) -> Tensor:
    upsampled: Tensor = functional.interpolate(features, scale_factor=2.0)
    return upsampled.to(features.dtype)


class UNetBase(Network):
    """A U-Net at half resolution and below that is called with `(image, channel)`.

    `image` is (N, 1, Y, X) above background; `channel` (N, 4) is from
    `Normalization.encode_statistics`. The call returns "result" with all the light, "uncertainty"
    and, above `scale` 1, "result_without_haze". Attribute names are the stored weight names.

    Parameters
    ----------
    widths
        Feature counts at 1/2 of the input's resolution, then at 1/4, 1/8 and 1/16.
    blocks_down, blocks_up
        Residual blocks at each of those in the encoder, and at all but the last in the decoder.
    """

    takes_statistics = True
    predicts_uncertainty = True
    has_subpixel_heads = True
    exports_half_precision = True

    def __init__(
        self,
        scale: int,
        input_count: int,
        widths: Sequence[int],
        blocks_down: Sequence[int],
        blocks_up: Sequence[int],
    ) -> None:
        if not 0 < len(widths) == len(blocks_down) == len(blocks_up) + 1 <= 4 or min(widths) < 1:
            raise SettingError(
                f"`network.widths` is {list(widths)}. A U-Net requires one to four positive "
                "widths, as many `network.blocks_down`, and one fewer `network.blocks_up`."
            )
        # 12 pixels for the input maps, the stem, the heads and the changes of resolution.
        margin = compute_margin(compute_block_reach(blocks_down, blocks_up) + 12)
        super().__init__(scale, margin, grid=FLUX_CELL_PX)
        self.haze_margin = margin
        self.stem = nn.Conv2d(input_count, widths[0], 4, stride=2, padding=1, bias=False)
        self.encoders = nn.ModuleList(map(build_stage, widths, blocks_down, strict=True))
        self.decoders = nn.ModuleList(map(build_stage, widths[:-1], blocks_up, strict=True))
        self.downs = nn.ModuleList(
            nn.Conv2d(fine, coarse, 2, stride=2, bias=False) for fine, coarse in pairwise(widths)
        )
        self.ups = nn.ModuleList(build_conv(coarse, fine, 1) for fine, coarse in pairwise(widths))

    def build_head(self, *hidden_layers: nn.Module) -> nn.Sequential:
        """Layers from the trunk's features to one plane on the output grid."""
        projection = build_conv(self.stem.out_channels, (2 * self.scale) ** 2)
        return nn.Sequential(*hidden_layers, projection, nn.PixelShuffle(2 * self.scale))

    def get_hidden_weights(self) -> list[Tensor]:
        """The weights between the stem and the heads."""
        modules = (self.encoders, self.decoders, self.downs, self.ups)
        return [weight for module in modules for weight in module.parameters()]

    def compute_features(self, inputs: Tensor) -> list[Tensor]:
        """The decoder's features at each level, finest first."""
        levels = [self.encoders[0](self.stem(inputs))]
        for level, down in enumerate(self.downs):
            levels.append(self.encoders[level + 1](down(levels[-1])))
        for level in reversed(range(len(self.ups))):
            upsampled = upsample_features(self.ups[level](levels[level + 1]))
            levels[level] = self.decoders[level](upsampled + levels[level])
        return levels


def transfer_weights(source: Network, target: Network) -> Network:
    """Load the weights of `source` into `target`, which differs only in `scale`, and return it."""
    weights, old_size, new_size = source.state_dict(), 2 * source.scale, 2 * target.scale
    mode = "area" if old_size % new_size == 0 else "bicubic"
    for name, expected in target.state_dict().items():
        if (kernels := weights[name]).shape != expected.shape:
            # A head has one kernel for each pixel of the block that it is shuffled into.
            blocks = kernels.reshape(old_size, old_size, 1, -1).permute(2, 3, 0, 1)
            blocks = functional.interpolate(blocks, (new_size, new_size), mode=mode)
            weights[name] = blocks.permute(2, 3, 0, 1).reshape(expected.shape)
    target.load_state_dict({name: weights[name] for name in target.state_dict()})
    return target
