"""DnCNN (Zhang et al. 2017): a plain stack of convolutions that predicts the noise."""

from torch import Tensor, nn

from w2s.networks.layers import Network, apply_kaiming_init, build_conv


class DnCNN(Network):
    """`depth` counts the convolutions between the first and the last."""

    def __init__(self, width: int = 64, depth: int = 15) -> None:
        super().__init__(scale=1, margin=depth + 2)
        self.dncnn = nn.Sequential(build_conv(1, width, bias=False), nn.ReLU(inplace=True))
        for _ in range(depth):
            self.dncnn += nn.Sequential(
                build_conv(width, width, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)
            )
        self.dncnn.append(build_conv(width, 1, bias=False))
        apply_kaiming_init(self)

    def forward(self, planes: Tensor) -> Tensor:
        noise: Tensor = self.dncnn(planes)
        return planes - noise
