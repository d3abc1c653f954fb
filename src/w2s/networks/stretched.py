"""The architecture `unet`, for targets that were each stretched to the full 8-bit range."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from w2s.networks.unet import UNet, build_inputs

WHOLE_PLANE_MARGIN_PX = 1024
"""With this margin, planes of up to 2048 pixels per side are processed as one tile."""
STATISTIC_COUNT = 4
_DARK_CELL_PX = 32
_EPSILON = 1e-3


class StretchedUNet(UNet):
    """A U-Net followed by one gain and one offset per plane, predicted from its result's range.

    The brightest spot of the whole image sets the stretch, so a patch cannot determine it. Training
    mode therefore omits the stretch, and `StretchTask` fits it on whole planes.
    """

    predicts_uncertainty = False
    predicts_stretch = True

    def __init__(
        self,
        scale: int = 2,
        widths: Sequence[int] = (32, 64, 128),
        blocks_down: Sequence[int] = (1, 1, 2),
        blocks_up: Sequence[int] = (1, 2),
    ) -> None:
        super().__init__(scale, widths, blocks_down, blocks_up)
        del self.uncertainty
        if scale > 1:
            del self.result_with_haze
        self.margin = self.haze_margin = WHOLE_PLANE_MARGIN_PX
        self.stretch = nn.Linear(STATISTIC_COUNT, 2).requires_grad_(False)

    def forward(self, image: Tensor, channel: Tensor) -> dict[str, Tensor]:
        planes = self.predict_unstretched(image, channel)
        if self.training:
            return {"result": planes}
        planes, statistics = subtract_dark_level(planes, channel)
        log_gain, offset = self.stretch(statistics)[:, :, None, None].split(1, dim=1)
        return {"result": log_gain.exp() * planes + offset}

    def predict_unstretched(self, image: Tensor, channel: Tensor) -> Tensor:
        planes: Tensor = self.result(self.compute_features(build_inputs(image, channel))[0])
        return planes.float()


def subtract_dark_level(planes: Tensor, channel: Tensor) -> tuple[Tensor, Tensor]:
    """Subtract each plane's darkest cell, and compute the log statistics that predict stretch."""
    planes = planes - functional.avg_pool2d(planes, _DARK_CELL_PX).amin(dim=(2, 3), keepdim=True)
    positive = planes.relu().flatten(1)
    peak, power_mean = positive.amax(dim=1), positive.pow(4).mean(dim=1).pow(1 / 4)
    statistics = torch.stack([peak, power_mean, positive.mean(dim=1), channel[:, 0]], dim=1)
    return planes, (statistics + _EPSILON).log()
