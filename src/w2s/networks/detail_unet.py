"""The shipped networks' architecture, `detail_unet`.

Detail comes from a trunk with a narrow receptive field, so distant content does not change it.
Haze comes from a separate low-resolution branch with a wide one, which yields only a smooth map.
No input describes the specimen as a whole.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from w2s.core.errors import SettingError
from w2s.networks import flux
from w2s.networks.flux import FLUX_CELL_PX
from w2s.networks.unet_base import (
    REFERENCE_CUTOFF,
    UNetBase,
    build_conv,
    build_stage,
    compute_block_reach,
    compute_margin,
    upsample_features,
)

_INPUT_COUNT = 8
_HAZE_PIXEL_PX = 4
_HAZE_BRANCH_REACH_PX = 80
_SKIP_KERNEL_SIZE = 8
_SKIP_INITIAL_SIGMA_PX = 1.0


class HazeBranch(nn.Module):
    """From the trunk's features at 1/4 and 1/8 resolution to the haze and its error at 1/4."""

    def __init__(self, fine_width: int, coarse_width: int) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Conv2d(coarse_width, coarse_width, 2, stride=2, bias=False),
            build_stage(coarse_width, 1),
        )
        self.coarse = nn.Sequential(
            build_stage(coarse_width, 1), build_conv(coarse_width, fine_width // 2, 1)
        )
        self.lateral = build_conv(fine_width, fine_width // 2, 1)
        self.fine = build_stage(fine_width // 2, 1)
        self.haze = build_conv(fine_width // 2, 1)
        self.uncertainty = build_conv(fine_width // 2, 1)

    def forward(self, fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
        coarse = self.coarse(coarse + upsample_features(self.context(coarse)))
        features = self.fine(self.lateral(fine) + upsample_features(coarse))
        return self.haze(features).float(), self.uncertainty(features.detach()).float().abs()


class DetailUNet(UNetBase):
    """Denoises at `scale` 1; above it, also sharpens and estimates haze.

    Above `scale` 1 it also returns "haze_uncertainty", which adds in quadrature to "uncertainty"
    for "result_without_haze".
    """

    def __init__(
        self,
        scale: int = 2,
        widths: Sequence[int] = (32, 48, 64),
        blocks_down: Sequence[int] = (1, 1, 2),
        blocks_up: Sequence[int] = (1, 1),
    ) -> None:
        super().__init__(scale, _INPUT_COUNT, widths, blocks_down, blocks_up)
        if scale > 1 and (len(widths) != 3 or widths[1] < 2):
            raise SettingError(
                f"`network.widths` is {list(widths)}. Above scale 1, detail_unet requires three "
                "widths, of which the second is at least 2."
            )
        self.result = build_conv(widths[0], (2 * scale) ** 2)
        nn.init.zeros_(self.result.weight)
        self.skip = nn.Parameter(_build_gaussian_kernels(scale))
        self.uncertainty = self.build_head(build_conv(widths[0], widths[0], 1), nn.ReLU())
        reach_px = compute_block_reach(blocks_down, blocks_up) + 16
        self.margin = self.haze_margin = compute_margin(reach_px)
        if scale > 1:
            self.haze = HazeBranch(widths[1], widths[2])
            self.haze_margin = compute_margin(reach_px + _HAZE_BRANCH_REACH_PX)

    def get_hidden_weights(self) -> list[Tensor]:
        modules = (self.haze.context, self.haze.coarse, self.haze.fine) if self.scale > 1 else ()
        haze_weights = [weight for module in modules for weight in module.parameters()]
        return super().get_hidden_weights() + haze_weights

    def forward(self, image: Tensor, channel: Tensor) -> dict[str, Tensor]:
        with torch.autocast(image.device.type, enabled=False):  # bf16 is too coarse for the image
            padded = functional.pad(image, (_SKIP_KERNEL_SIZE // 2 - 1,) * 4, "replicate")
            inputs = _build_inputs(image, padded, channel)
            linear = functional.conv2d(padded, self.skip, stride=2)
        levels = self.compute_features(inputs)
        subpixels = self.result(levels[0]) + linear
        result = functional.pixel_shuffle(subpixels, 2 * self.scale)
        # Detached, so that training the uncertainty does not change the result.
        uncertainty = self.uncertainty(levels[0].detach()).float()
        if not self.training:
            means, standard_error = flux.measure_cells(image, channel)
            result_means = functional.avg_pool2d(subpixels, FLUX_CELL_PX // 2).mean(1, keepdim=True)
            residual = flux.smooth_flux_residual(means - result_means, standard_error)
            result = result + flux.upsample_map(residual, FLUX_CELL_PX * self.scale)
            # No pixel is known better than the mean of its cell.
            min_uncertainty = flux.upsample_map(standard_error, FLUX_CELL_PX * self.scale)
            uncertainty = torch.maximum(uncertainty, min_uncertainty)
        if self.scale == 1:
            return {"result": result, "uncertainty": uncertainty}

        haze, haze_uncertainty = self.haze(levels[1], levels[2])
        if not self.training:
            haze_means = functional.avg_pool2d(haze, FLUX_CELL_PX // _HAZE_PIXEL_PX)
            limited = flux.limit_haze(haze_means, result_means + residual, standard_error)
            haze = haze + flux.upsample_map(limited - haze_means, FLUX_CELL_PX // _HAZE_PIXEL_PX)
        factor = _HAZE_PIXEL_PX * self.scale
        return {
            "result": result,
            "uncertainty": uncertainty,
            # Detached, so that the errors of the haze do not bias the total intensity.
            "result_without_haze": result.detach() - flux.upsample_map(haze, factor),
            "haze_uncertainty": flux.upsample_map(haze_uncertainty, factor),
        }


def _build_gaussian_kernels(scale: int) -> Tensor:
    """Kernels of stride 2 that interpolate each output pixel of a 2x2 input block."""
    centres = (torch.arange(2 * scale) + 0.5) / scale + _SKIP_KERNEL_SIZE / 2 - 1.5
    distances = torch.arange(_SKIP_KERNEL_SIZE) - centres[:, None]
    taps = (-0.5 * (distances / _SKIP_INITIAL_SIGMA_PX) ** 2).softmax(dim=1)
    kernels = taps[:, None, :, None] * taps[None, :, None, :]
    return kernels.reshape(-1, 1, _SKIP_KERNEL_SIZE, _SKIP_KERNEL_SIZE)


def _build_inputs(image: Tensor, padded: Tensor, channel: Tensor) -> Tensor:
    """`_INPUT_COUNT` maps that scale with `image`: its level, its detail, noise and sampling.

    The sampling multiplies the detail, so that it modulates the first filters at any SNR.
    """
    intensity = functional.avg_pool2d(padded[..., 1:-1, 1:-1], 5, stride=1)
    detail = 3 * (image - intensity)
    noise = 3 * flux.compute_noise_std(intensity.relu(), channel)
    contrast = detail.abs()
    cutoff = channel[:, 2:3, None, None]
    has_optics = cutoff.sign()
    sampling = has_optics * (cutoff.clamp(min=0.01) / REFERENCE_CUTOFF).log().clamp(-1.1, 1.8)
    codes = [
        detail * has_optics,
        detail * sampling,
        detail * (2 * sampling).tanh(),
        contrast * has_optics,
        contrast * sampling,
    ]
    return torch.cat([intensity, detail, noise, *codes], dim=1)
