"""The job of `deconvolve`: choose each channel's PSF and settings once, then run the method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from w2s.core.image import Image
from w2s.deconvolution.method import MEMORY_BUDGET, Deconvolution
from w2s.deconvolution.settings import choose_settings
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.channels import select_channels
from w2s.jobs.job import JobResult, build_provenance
from w2s.jobs.measurement import (
    RAW_SIM_MESSAGE,
    ChannelMeasurement,
    check_pixels,
    get_message_prefix,
    is_raw_sim,
    list_channel_messages,
    measure_image_channel,
)
from w2s.jobs.outputs import build_outputs
from w2s.jobs.psf_selection import ChannelPsf, PsfSelector
from w2s.method import RESULT, Method, MethodSpec
from w2s.methods.batching import Batching
from w2s.methods.pipeline import add_corrections, build_unselected_pipeline
from w2s.methods.routing import ChannelRouter


@dataclass(frozen=True, eq=False)
class ChannelPlan:
    """How one channel is deconvolved."""

    measurement: ChannelMeasurement
    psf: ChannelPsf
    method: Deconvolution

    @property
    def record(self) -> dict[str, Any]:
        theoretical = self.psf.theoretical
        return {
            **self.measurement.record,
            "deconvolution": asdict(self.method.settings),
            "psf": self.psf.psf.record,
            **({"theoretical_psf": theoretical.record} if theoretical else {}),
        }


@dataclass(frozen=True, kw_only=True)
class DeconvolutionJob:
    """Deconvolves the selected `channels` of an image, and copies or interpolates the others."""

    name: str = "deconvolve"
    psf_selector: PsfSelector = field(default_factory=PsfSelector)
    denoiser: Method | None = None
    acquisition: Acquisition = field(default_factory=Acquisition)
    channels: Sequence[int | str] | None = None
    scale: int = 1
    iterations: int | None = None
    smoothing: float | None = None
    tile: int | None = None
    torch_device: str | None = None
    context: ExecutionContext = DEFAULT_CONTEXT

    @property
    def settings(self) -> Mapping[str, Any]:
        return {**self._method_record, "scale": self.scale, **self._recorded_options}

    @property
    def _method_record(self) -> dict[str, Any]:
        denoiser = self.denoiser.provenance if self.denoiser else {}
        model = {key: value for key, value in denoiser.items() if key.startswith("model")}
        return {"method": "richardson-lucy", **model}

    @property
    def _recorded_options(self) -> dict[str, Any]:
        options = {
            "denoise": self.denoiser is not None,
            "iterations": self.iterations,
            "smoothing": self.smoothing,
            "tile": self.tile,
            "channels": None if self.channels is None else list(map(str, self.channels)),
        }
        options = {name: value for name, value in options.items() if value is not None}
        return options | self.psf_selector.record | self.acquisition.record

    def __call__(self, image: Image) -> JobResult:
        image, plans, notes = self.plan_channels(image)
        pipelines = {
            plan.measurement.index: add_corrections(plan.method, plan.measurement.fixed_pattern)
            for plan in plans
        }
        unselected = build_unselected_pipeline(MethodSpec.for_planes(scale=self.scale))
        outputs = build_outputs(
            image,
            ChannelRouter(unselected, pipelines),
            [plan.measurement for plan in plans],
            replace(self.context, memory_budget=MEMORY_BUDGET),
            self.tile,
        )
        devices = {self.denoiser.provenance["device"]} if self.denoiser else set()
        details = self._method_record | {
            "device": " and ".join(sorted(map(str, devices | {self.torch_device or "cpu"}))),
            "channels": [plan.record for plan in plans],
        }
        provenance = build_provenance(self.name, image) | details
        provenance |= {"scale": self.scale, "settings": self._recorded_options, "notes": notes}
        result = replace(
            image,
            data=outputs[RESULT],
            pixel_size_um=image.pixel_size_um and image.pixel_size_um / self.scale,
            # The input's display range would saturate the far brighter result.
            display_ranges=None,
            provenance=provenance,
        )
        return JobResult((result,), tuple(notes), details)

    def plan_channels(self, image: Image) -> tuple[Image, list[ChannelPlan], list[str]]:
        """Return the calibrated image, a plan for each selected channel, and the messages."""
        check_pixels(image)
        image = self.psf_selector.apply_calibration(self.acquisition.apply_calibration(image))
        selected, notes = select_channels(image, self.channels)
        # First, so that missing optics are reported before any pixel is read.
        psfs = [
            self.psf_selector.select_psf(
                image, index[0], self.acquisition.get_wavelength_nm(image, index)
            )
            for index in selected
        ]
        plans = []
        for index, psf in zip(selected, psfs, strict=True):
            measurement = measure_image_channel(image, index, self.acquisition, is_upscaling=False)
            plans.append(ChannelPlan(measurement, psf, self._build_method(image, measurement, psf)))
            prefix = get_message_prefix(image, index)
            notes += [
                note if all(note in other.notes for other in psfs) else prefix + note
                for note in psf.notes
            ]
            notes += list_channel_messages(image, measurement)
        if selected and is_raw_sim(image, selected[0]):
            notes.append(RAW_SIM_MESSAGE)
        return image, plans, list(dict.fromkeys(notes))

    def _build_method(
        self, image: Image, measurement: ChannelMeasurement, psf: ChannelPsf
    ) -> Deconvolution:
        settings = choose_settings(
            measurement.statistics,
            is_denoised=self.denoiser is not None,
            offset=self.acquisition.offset,
            iterations=self.iterations,
            smoothing=self.smoothing,
        )
        return Deconvolution(
            psf.psf,
            settings,
            depth=image.sizes.get("Z", 1),
            scale=self.scale,
            denoiser=self.denoiser and Batching(self.denoiser),
            saturation_level=_find_saturation_level(image, measurement),
            torch_device=self.torch_device,
        )


def _find_saturation_level(image: Image, measurement: ChannelMeasurement) -> float:
    """Return the sample's maximum if it is a plateau, or else the limit of the pixel type."""
    findings = measurement.suitability.findings
    if any(finding.check == "saturation" and finding.grade != "good" for finding in findings):
        return measurement.statistics.peak
    dtype = image.data.dtype
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else math.inf
