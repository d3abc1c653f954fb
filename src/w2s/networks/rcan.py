"""RCAN (Zhang et al. 2018): residual groups of blocks with channel attention."""

from w2s.networks.layers import (
    ChannelAttention,
    ResidualSequence,
    ResidualTrunk,
    build_conv,
    build_conv_relu_conv,
)


class RCAN(ResidualTrunk):
    """`depth` counts the groups, and `blocks` the blocks in each."""

    def __init__(self, scale: int = 2, width: int = 64, depth: int = 10, blocks: int = 20) -> None:
        super().__init__(
            [_build_group(width, blocks) for _ in range(depth)], scale, width, margin=None
        )


def _build_group(width: int, blocks: int) -> ResidualSequence:
    body = [
        ResidualSequence(*build_conv_relu_conv(width), ChannelAttention(width))
        for _ in range(blocks)
    ]
    return ResidualSequence(*body, build_conv(width, width))
