"""The architecture `unet`: one trunk with a wide receptive field, and a head for each output.

Models of format 1 have it, and `stretched` builds on it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from w2s.estimation.crispness import DEFAULT_CRISPNESS
from w2s.networks import flux
from w2s.networks.flux import FLUX_CELL_PX
from w2s.networks.unet_base import REFERENCE_CUTOFF, UNetBase, build_conv


class UNet(UNetBase):
    """Denoises at `scale` 1; above it, also sharpens and estimates haze."""

    def __init__(
        self,
        scale: int = 2,
        widths: Sequence[int] = (32, 64, 128),
        blocks_down: Sequence[int] = (1, 1, 2),
        blocks_up: Sequence[int] = (1, 2),
    ) -> None:
        super().__init__(scale, 5, widths, blocks_down, blocks_up)
        self.result = self.build_head()  # above `scale` 1, without the haze
        self.uncertainty = self.build_head(build_conv(widths[0], widths[0], 1), nn.ReLU())
        if scale > 1:
            self.result_with_haze = self.build_head()

    def forward(self, image: Tensor, channel: Tensor) -> dict[str, Tensor]:
        features = self.compute_features(build_inputs(image, channel))[0]
        if self.scale == 1:
            outputs = {"result": self.result(features).float() + image}
        else:
            outputs = {
                "result": self.result_with_haze(features).float(),
                "result_without_haze": self.result(features).float(),
            }
        # Detached, so that training the uncertainty does not change the result.
        outputs["uncertainty"] = self.uncertainty(features.detach()).float().abs()
        # After the heads: if it came first, ONNX Runtime would copy the features for them.
        if not self.training:
            for name, residual in self._compute_flux_residuals(features, image, channel).items():
                outputs[name] = outputs[name] + flux.upsample_map(
                    residual, FLUX_CELL_PX * self.scale
                )
        return outputs

    def _compute_flux_residuals(
        self, features: Tensor, image: Tensor, channel: Tensor
    ) -> dict[str, Tensor]:
        """The mean intensity that each output lacks in each cell."""
        means, standard_error = flux.measure_cells(image, channel)
        head_means = _compute_cell_means(self.result, features)
        if self.scale == 1:
            return {"result": flux.smooth_flux_residual(-head_means, standard_error)}
        total = _compute_cell_means(self.result_with_haze, features)
        residual = flux.smooth_flux_residual(means - total, standard_error)
        haze = total - head_means
        limited_haze = flux.limit_haze(haze, total + residual, standard_error)
        return {"result": residual, "result_without_haze": residual + haze - limited_haze}


def _compute_cell_means(head: nn.Sequential, features: Tensor) -> Tensor:
    """The cell means of a linear `head`'s output, without computing that output."""
    kernel, side = head.get_parameter("0.weight").mean(dim=0), FLUX_CELL_PX // 2
    with torch.autocast(features.device.type, enabled=False):
        box = torch.full((1, 1, side, side), 1 / side**2, device=kernel.device)
        cell_kernel = functional.conv_transpose2d(kernel[:, None], box).transpose(0, 1)
        return functional.conv2d(features.float(), cell_kernel, stride=side, padding=1)


def build_inputs(image: Tensor, channel: Tensor) -> Tensor:
    """`image` with maps that scale with it: the noise, and codes for cut-off and crispness."""
    _, _, cutoff, crispness = channel[:, :, None, None].split(1, dim=1)
    intensity = functional.avg_pool2d(image, 3, stride=1, padding=1).relu()
    noise = flux.compute_noise_std(intensity, channel)
    has_optics = cutoff.sign()
    sampling = has_optics * (cutoff.clamp(min=0.01) / REFERENCE_CUTOFF).log()
    crispness_code = intensity * (crispness / DEFAULT_CRISPNESS).log().tanh()
    return torch.cat([image, noise, noise * has_optics, noise * 2 * sampling, crispness_code], 1)
