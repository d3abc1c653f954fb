"""Fine-tunes a U-Net on a user's image pairs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean

import numpy as np
import torch
from torch import nn

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.core.resampling import (
    apply_radial_filter,
    bin_pixels,
    make_gaussian_transfer,
    resize_plane,
)
from w2s.datasets.dataset import SIM
from w2s.datasets.pairs import ImagePair, subsample_pairs
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.metrics import compute_fitted_psnr, fit_intensity
from w2s.metrics.scores import BORDER_PX
from w2s.models.card import WITHOUT_HAZE
from w2s.models.normalization import Normalization
from w2s.networks.flux import FLUX_CELL_PX
from w2s.reports.training import ValidationSample
from w2s.training.data.channels import measure_channels
from w2s.training.data.examples import Example, compute_tolerance
from w2s.training.history import HistoryEntry
from w2s.training.tasks.base import TensorBatch
from w2s.training.tasks.pool import PoolTask, stack_examples
from w2s.training.tasks.targets import build_targets
from w2s.training.verdict import Verdict

# The pool of training tiles holds this many target pixels at most, whatever the data set's size.
MAX_POOL_PIXEL_COUNT = 160_000_000
TILE_SIDE_PX = 256
MAX_PLANE_SIDE_PX = 2048
SCORED_SIDE_PX = 384
MAX_TEST_CROP_COUNT = 48
# Gaussian sigmas of a band that the optics transmit almost fully and that contains no haze.
GAIN_FIT_SIGMAS_PX = (3.0, 8.0)
HAZE_SIGMA_PX = 6.0
OUTPUT_LABELS = {"result": "", WITHOUT_HAZE: " with haze removed"}


class FineTuningTask(PoolTask):
    """Applies the loss of the shipped networks to a pool of tiles from a data set.

    `test_pairs` are used neither for training nor for selecting weights, only for the verdict.
    """

    min_improvement_db = 0.01
    """A smaller gain does not count as an improvement."""
    score_caveat = ""
    """Appended to the verdict's `scored_on`."""

    def __init__(
        self,
        training: Sequence[ImagePair],
        validation: Sequence[ImagePair],
        max_crop_count: int,
        device: torch.device,
        test_pairs: Sequence[ImagePair] = (),
    ) -> None:
        self.device, self.test_pairs = device, test_pairs
        tiles = self._build_tiles(training)
        super().__init__(stack_examples(tiles, len(tiles), device))
        self.validation_crops = self.build_validation_crops(validation, max_crop_count)

    def _build_tiles(self, pairs: Sequence[ImagePair]) -> list[Example]:
        shapes = np.minimum([pair.shape for pair in pairs], MAX_PLANE_SIDE_PX)
        side, scale = min(TILE_SIDE_PX, shapes.min()), _get_scale(pairs[0])
        pixels_per_pair = (np.ceil(shapes / side) * side * scale).prod(axis=1).mean()
        return [
            tile
            for pair, channel in _subsample_with_statistics(
                pairs, int(MAX_POOL_PIXEL_COUNT / pixels_per_pair) + 1
            )
            for tile in _split_into_tiles(
                self.build_example(*pair.read_central_crop(MAX_PLANE_SIDE_PX), channel), side
            )
        ]

    def count_patches(self, patch: int) -> int:
        """Count the patches of side `patch` in one epoch."""
        return self.pool["image"].numel() // patch**2

    def build_validation_crops(
        self, pairs: Sequence[ImagePair], max_crop_count: int
    ) -> list[TensorBatch]:
        """Build a batch from the central crop of each of at most `max_crop_count` pairs."""
        examples = (
            self.build_example(*pair.read_central_crop(SCORED_SIDE_PX, FLUX_CELL_PX), channel)
            for pair, channel in _subsample_with_statistics(pairs, max_crop_count)
        )
        return [
            {name: _convert_to_batch(values).to(self.device) for name, values in example.items()}
            for example in examples
        ]

    def build_example(
        self, image: Float32Array, target: Float32Array, channel: ChannelStatistics
    ) -> Example:
        normalization = Normalization.from_statistics(channel)
        noise_variance = (
            np.mean(np.square(channel.noise.compute_std(image))) / normalization.unit**2
        )
        image, target = (
            normalization.normalize_values(image),
            normalization.normalize_values(target),
        )
        planes = {"image": image, "result": target}
        if len(target) > len(image):
            planes |= _split_sim_target(image, target)
        tolerance = compute_tolerance(planes, float(noise_variance))
        return planes | {
            "channel": normalization.encode_statistics(channel),
            "tolerance": tolerance,
        }

    def iterate_validation_batches(self) -> Iterator[TensorBatch]:
        return iter(self.validation_crops)

    def compute_validation_scores(self, network: nn.Module) -> dict[str, float]:
        scores = self.score_outputs(network, self.validation_crops)
        return {f"validation PSNR{OUTPUT_LABELS[name]}": fmean(scores[name]) for name in scores}

    def score_outputs(self, network: nn.Module, crops: list[TensorBatch]) -> dict[str, list[float]]:
        """Compute each output's PSNR per crop, after a fit that removes changes of brightness."""
        samples, scores = [], defaultdict(list)
        for crop in crops:
            outputs, targets = network(crop["image"], crop["channel"]), build_targets(crop)
            planes = crop["image"], outputs["result"], crop["result"]
            samples.append(ValidationSample(*map(_get_plane, planes)))
            if all(np.ptp(_crop_border(_get_plane(target))) for target in targets.values()):
                for name, target in targets.items():
                    pair = _crop_border(_get_plane(outputs[name])), _crop_border(_get_plane(target))
                    scores[name].append(compute_fitted_psnr(*pair, border=0))
        self.validation_samples = samples
        if not scores:
            raise InputError(
                "The held-out targets are uniform in their central region. Add more fields."
            )
        return scores

    @torch.no_grad()
    def evaluate_training(
        self,
        initial: nn.Module,
        trained: nn.Module,
        history: Sequence[HistoryEntry],
        keep_best: bool,
    ) -> Verdict:
        """Compare on `test_pairs` if there are any, since validation selected the weights."""
        verdict = super().evaluate_training(initial, trained, history, keep_best)
        if not verdict.after > verdict.before:
            return replace(verdict, scored_on=self.scored_on + self.score_caveat, kept_start=True)
        crops, scored_on = self.validation_crops, self.scored_on
        if self.test_pairs:
            crops = self.build_validation_crops(self.test_pairs, MAX_TEST_CROP_COUNT)
            scored_on = "test fields"
        before, after = self.score_outputs(initial, crops), self.score_outputs(trained, crops)
        gains_db = np.subtract(list(after.values()), list(before.values()))  # (output, crop)
        # No output may get worse in exchange for another, and no single crop may decide.
        is_improved = (
            gains_db.mean() > self.min_improvement_db
            and gains_db.mean(axis=1).min() > -self.min_improvement_db
            and np.median(gains_db.mean(axis=0)) > 0
        )
        means = {name: (fmean(before[name]), fmean(after[name])) for name in before}
        scored_on += self.score_caveat
        return Verdict(scored_on, *means["result"], not is_improved, means.get(WITHOUT_HAZE))


def _get_plane(batch: torch.Tensor) -> Float32Array:
    return batch[0, 0].cpu().numpy()


def _crop_border(plane: Float32Array) -> Float32Array:
    border = min(BORDER_PX, min(plane.shape) // 8)
    return plane[border:-border, border:-border]


def _get_scale(pair: ImagePair) -> int:
    return pair.dataset.scale if pair.target == SIM else 1


def _subsample_with_statistics(
    pairs: Sequence[ImagePair], max_count: int
) -> Iterator[tuple[ImagePair, ChannelStatistics]]:
    selected = subsample_pairs(pairs, max_count)
    return zip(selected, measure_channels(selected), strict=True)


def _convert_to_batch(values: Float32Array) -> torch.Tensor:
    return torch.from_numpy(values[None, None] if values.ndim == 2 else values[None, ...])


def _split_sim_target(image: Float32Array, sim: Float32Array) -> Example:
    """Build the targets of both outputs: `sim` in the units of `image`, plus the missing haze.

    The data set's least-squares match would train a raised background and too little contrast.
    """
    binned = bin_pixels(sim, len(sim) // len(image))
    fine, coarse = map(make_gaussian_transfer, GAIN_FIT_SIGMAS_PX)
    bands = (apply_radial_filter(plane, lambda f: fine(f) - coarse(f)) for plane in (binned, image))
    gain = np.float32(fit_intensity(*bands)[0])
    dark = np.float32(
        np.quantile(apply_radial_filter(binned, make_gaussian_transfer(HAZE_SIGMA_PX)), 0.015)
    )
    haze = apply_radial_filter(
        image - gain * (binned - dark), make_gaussian_transfer(HAZE_SIGMA_PX)
    )
    total = gain * (sim - dark) + resize_plane(haze, sim.shape, linear=True)
    return {"result": total, "haze": haze, "haze_weight": np.array(1, np.float32)}


def _split_into_tiles(example: Example, side: int) -> Iterator[Example]:
    """Cover `example` with square tiles of `side` input pixels, with minimal overlap."""
    shape = example["image"].shape
    starts = (np.linspace(0, size - side, math.ceil(size / side), dtype=int) for size in shape)
    for top, left in product(*starts):
        tile = dict(example)
        for name, values in example.items():
            if values.ndim == 2:
                scale = len(values) // shape[0]
                tile[name] = values[
                    scale * top : scale * (top + side), scale * left : scale * (left + side)
                ]
        yield tile
