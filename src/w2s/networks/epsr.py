"""EPSR (Vasu et al. 2018): plain residual blocks, trained against a discriminator."""

from w2s.networks.layers import ResidualSequence, ResidualTrunk, build_conv_relu_conv


class EPSR(ResidualTrunk):
    """`depth` counts the residual blocks."""

    def __init__(self, scale: int = 2, width: int = 64, depth: int = 16) -> None:
        blocks = [ResidualSequence(*build_conv_relu_conv(width)) for _ in range(depth)]
        super().__init__(blocks, scale, width, margin=2 * depth + 4)
