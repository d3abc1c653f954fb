"""The discriminator that EPSR and ESRGAN train against."""

from torch import nn

STAGE_WIDTH_FACTORS = (1, 2, 4, 8, 8)
MIN_SIDE_PX = 2 ** len(STAGE_WIDTH_FACTORS)


class Discriminator(nn.Sequential):
    """Returns a logit per patch of `side` x `side` pixels; higher means more like a target."""

    def __init__(self, side: int = 128, width: int = 64) -> None:
        layers: list[nn.Module] = [nn.Conv2d(1, width, 3, padding=1), _build_activation()]
        channels = width
        for stage, factor in enumerate(STAGE_WIDTH_FACTORS):
            if stage:
                layers += _build_conv_unit(channels, factor * width, kernel_size=3, stride=1)
            channels = factor * width
            layers += _build_conv_unit(channels, channels, kernel_size=4, stride=2)
        if side < 2 * MIN_SIDE_PX:  # batch normalisation fails on a single 1x1 feature map
            del layers[-2]
        feature_count = channels * (side // MIN_SIDE_PX) ** 2
        super().__init__(
            *layers,
            nn.Flatten(),
            nn.Linear(feature_count, 100),
            _build_activation(),
            nn.Linear(100, 1),
        )


def _build_conv_unit(
    input_width: int, output_width: int, kernel_size: int, stride: int
) -> list[nn.Module]:
    layer = nn.Conv2d(input_width, output_width, kernel_size, stride, padding=1, bias=False)
    return [layer, nn.BatchNorm2d(output_width), _build_activation()]


def _build_activation() -> nn.Module:
    return nn.LeakyReLU(0.2, inplace=True)
