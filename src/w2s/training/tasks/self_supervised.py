"""Fine-tunes the shipped denoiser on noisy images without targets.

Some pixels are masked. Their noise is independent of the other pixels, so the network can predict
only their signal (Noise2Self: Batson and Royer 2019).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.datasets.pairs import ImagePair, subsample_pairs
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.models.card import ModelCard
from w2s.reports.training import ValidationSample
from w2s.training.data.examples import Example
from w2s.training.export.onnx_files import UNTRAINED_OUTPUT_KEY
from w2s.training.tasks.base import TensorBatch
from w2s.training.tasks.fine_tuning import SCORED_SIDE_PX, FineTuningTask
from w2s.training.tasks.noise_structure import extract_noise, find_independent_axes, remove_stripes
from w2s.training.tasks.paired import predict_result

MASK_SPACING_PX = 3
NOISE_SAMPLE_COUNT = 8
# The weight of a pixel's own value relative to its prediction, at doses that need denoising.
OWN_PIXEL_WEIGHT = 0.05


class CorrelatedNoiseError(InputError):
    """The noise is correlated along both axes, so masking cannot separate it from signal."""


class SelfSupervisedTask(FineTuningTask):
    """Masks single pixels, or whole lines if the noise is correlated along them."""

    loss_description = (
        "The loss is a relative error against the noisy pixels, so it stays near 1 even when "
        "training helps. Judge the run by the PSNR."
    )
    min_improvement_db = 0.03  # the error of the score for heavy-tailed noise
    score_caveat = " against their own noisy pixels, which understates any change"

    def __init__(
        self,
        training: Sequence[ImagePair],
        validation: Sequence[ImagePair],
        max_crop_count: int,
        device: torch.device,
        test_pairs: Sequence[ImagePair] = (),
    ) -> None:
        sample = (
            pair.read_central_crop(2 * SCORED_SIDE_PX)[0]
            for pair in subsample_pairs(training, NOISE_SAMPLE_COUNT)
        )
        self.independent_axes = find_independent_axes(map(remove_stripes, sample))
        if not self.independent_axes:
            raise CorrelatedNoiseError(
                "The noise is correlated between neighbouring pixels along both axes, as after "
                "resampling or compression, so training without targets is not possible. Use raw "
                "camera frames, or prepare bursts or pairs."
            )
        if len(self.independent_axes) == 1:
            # With noise correlated along lines, a worse network has scored 0.27 dB higher.
            self.min_improvement_db = 0.4
        # A masked line is filled only from the pixels perpendicular to it.
        corner_weight = float(len(self.independent_axes) == 2)
        edge_weights = [corner_weight, 1.0, corner_weight]
        self.neighbour_kernel = torch.tensor(
            [[[edge_weights, [1.0, 0.0, 1.0], edge_weights]]], device=device
        )
        super().__init__(training, validation, max_crop_count, device, test_pairs)

    def build_example(
        self, image: Float32Array, target: Float32Array, channel: ChannelStatistics
    ) -> Example:
        """Remove stripes from the target, since a masked pixel's neighbours reveal its stripe."""
        example = super().build_example(image, remove_stripes(image), channel)
        # Pixels of one phase are masked together; they lie on a lattice or on lines.
        offsets = np.indices(image.shape, np.int32) % MASK_SPACING_PX
        mask_phase = sum(
            MASK_SPACING_PX**index * offsets[axis]
            for index, axis in enumerate(self.independent_axes)
        )
        return example | {"mask_phase": np.asarray(mask_phase, np.float32)}

    def sample_batch(self, count: int, patch: int, generator: torch.Generator) -> TensorBatch:
        batch = super().sample_batch(count, patch, generator)
        phase_count = MASK_SPACING_PX ** len(self.independent_axes)
        phases = torch.randint(
            phase_count, (count, 1, 1, 1), generator=generator, device=self.device
        )
        return batch | {"mask": batch["mask_phase"] == phases}

    def compute_loss(self, network: nn.Module, batch: TensorBatch) -> Tensor:
        """Sum the error at masked pixels and the deviation from that prediction when unmasked.

        With only the first term, the network would not learn how to treat an unmasked pixel.
        """
        mask, target = batch["mask"], batch["result"]
        prediction = predict_result(network, self._apply_mask(batch, mask))
        blended_target = torch.lerp(prediction.detach(), target, OWN_PIXEL_WEIGHT)
        masked_error = _compute_masked_mean((prediction - target).square(), mask)
        consistency_error = _compute_masked_mean(
            (predict_result(network, batch) - blended_target).square(), mask
        )
        return (
            (masked_error + consistency_error) / (masked_error.detach() + batch["tolerance"])
        ).mean()

    def score_outputs(self, network: nn.Module, crops: list[TensorBatch]) -> dict[str, list[float]]:
        """Estimate each result's PSNR against an independent exposure of the same field."""
        samples, scores = [], []
        for crop in crops:
            masked_crop = self._apply_mask(crop, crop["mask_phase"] == 0)
            tensors = [crop["image"], masked_crop["image"], crop["result"]]
            tensors += [predict_result(network, crop), predict_result(network, masked_crop)]
            image, filled, target, result, prediction = (
                tensor[0, 0].cpu().numpy() for tensor in tensors
            )
            # The error against the noisy pixels is too low by twice the noise variance that the
            # network retains (Efron 2004). Masking a pixel measures the retained fraction.
            noise = extract_noise(target, self.independent_axes)
            noise_covariance = np.mean((result - prediction) * noise * (image != filled))
            noise_fraction = noise_covariance / (np.mean((image - filled) * noise) or 1)
            error = np.mean((result - target) ** 2) + 2 * noise_fraction * np.mean(noise**2)
            scores.append(-10 * math.log10(error))
            samples.append(ValidationSample(image, result, image))
        self.validation_samples = samples
        return {"result": scores}

    def update_card(self, card: ModelCard, trained: nn.Module) -> ModelCard:
        """Mark the uncertainty as untrained: it cannot be learnt without targets."""
        return replace(card, about={**card.about, UNTRAINED_OUTPUT_KEY: "uncertainty"})

    def _apply_mask(self, batch: TensorBatch, mask: Tensor) -> TensorBatch:
        """Replace each pixel in `mask` with the mean of its unmasked neighbours."""
        visible = (~mask).float()
        with torch.autocast(self.device.type, enabled=False):
            sums, counts = (
                functional.conv2d(planes, self.neighbour_kernel, padding=1)
                for planes in (batch["image"] * visible, visible)
            )
        return batch | {"image": torch.where(mask, sums / counts, batch["image"])}


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(dim=(1, 2, 3)) / mask.sum(dim=(1, 2, 3))
