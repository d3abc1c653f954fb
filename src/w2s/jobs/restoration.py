"""The job of `restore` and `denoise`: measure each channel once, then run a method on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from w2s.core.errors import SettingError
from w2s.core.image import Image, PixelArray, get_stack_sizes
from w2s.diagnostics.detail import is_undersampled
from w2s.estimation.plane_statistics import PlaneEstimator
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.jobs import removed_light
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.channels import select_channels
from w2s.jobs.incomplete_optics import describe_incomplete_optics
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
from w2s.jobs.option_spec import get_option_spec
from w2s.jobs.options import RestorationOptions
from w2s.jobs.outputs import build_outputs
from w2s.method import RESULT, UNCERTAINTY, Method
from w2s.methods.pipeline import build_pipeline, build_unselected_pipeline
from w2s.methods.plane_statistics import PlaneStatisticsSampler
from w2s.methods.registry import (
    has_single_result,
    load_denoiser,
    predicts_uncertainty,
    removes_haze,
)
from w2s.methods.routing import ChannelRouter
from w2s.methods.temporal_fusion import find_fusion_axis

_INTERPOLATED_SUFFIX = (
    " Super-resolution and haze removal were skipped: the channel was only denoised and "
    "interpolated. To override this, set `force_detail=True`."
)
_ARTIFACT_RISK_SUFFIX = " Fine structure in the result may be an artifact."
_STACK_MESSAGE = (
    "This is a z-stack, so its out-of-focus light can be measured rather than estimated: use "
    "`w2s deconvolve`."
)
_SINGLE_RESULT_MESSAGE = (
    "This model has a single result, so `keep_haze` has no effect and the total intensity may not "
    "be conserved."
)


@dataclass(frozen=True)
class RestorationJob:
    """Runs `method` on the selected `channels` of an image, and interpolates the others.

    Attributes
    ----------
    tile
        The side of a tile in input pixels. It changes the memory required, not the result.
    keep_haze
        The value with which `method` was loaded. It is only recorded.
    uncertainty
        Adds the uncertainty as the second image.
    force_detail
        Runs `method` even on a channel whose known optics are clearly undersampled. Otherwise
        such a channel is only denoised and interpolated.
    neighbours
        Fuses each plane with the adjacent ones.
    """

    name: str
    method: Method
    acquisition: Acquisition = field(default_factory=Acquisition)
    channels: Sequence[int | str] | None = None
    tile: int | None = None
    keep_haze: bool = True
    uncertainty: bool = False
    force_detail: bool = False
    neighbours: bool = False
    context: ExecutionContext = DEFAULT_CONTEXT

    def __post_init__(self) -> None:
        get_option_spec(RestorationOptions, "tile").validate_value(self.tile)
        if self.uncertainty and not predicts_uncertainty(self.method):
            provenance = self.method.provenance
            raise SettingError(
                f"{provenance.get('model', provenance['method'])} does not predict an uncertainty. "
                "Use a shipped model or one fine-tuned on pairs, or omit `uncertainty`."
            )
        if self.neighbours and (axis := self.method.spec.stack_axis):
            raise SettingError(f"The method already uses planes along {axis}. Omit `neighbours`.")

    @property
    def settings(self) -> Mapping[str, Any]:
        method = {key: value for key, value in self.method.provenance.items() if key != "device"}
        return {**method, **self._recorded_options}

    @property
    def _scale(self) -> int:
        return self.method.spec.lateral_scale

    @property
    def _recorded_options(self) -> dict[str, Any]:
        channels = {} if self.channels is None else {"channels": list(map(str, self.channels))}
        keeps_haze = self.keep_haze and not has_single_result(self.method)
        haze = {"keep_haze": keeps_haze} if self._scale > 1 else {}
        flags = {name: True for name in ("force_detail", "neighbours") if getattr(self, name)}
        return {**haze, **flags, **self.acquisition.record, **channels}

    def __call__(self, image: Image) -> JobResult:
        check_pixels(image)
        image = self.acquisition.apply_calibration(image)
        is_upscaling = self._scale > 1
        selected, notes = select_channels(image, self.channels)
        measurements = [
            measure_image_channel(image, index, self.acquisition, is_upscaling=is_upscaling)
            for index in selected
        ]
        notes += describe_incomplete_optics(image, self.acquisition, (c for c, _ in selected))
        outputs, precomputed = self._build_outputs(image, measurements), None
        if measurements and removes_haze(self.method):
            arrays, sample = [*outputs.values()], measurements[0].sample
            if arrays := removed_light.precompute_small_outputs(arrays, image, sample):
                outputs, precomputed = dict(zip(outputs, arrays, strict=True)), arrays[0]
        records = []
        for measurement in measurements:
            record, messages = self._describe_channel(image, measurement, precomputed)
            records.append(record)
            notes += [message for message in messages if message not in notes]
        if selected and is_upscaling and is_raw_sim(image, selected[0]):
            notes.append(RAW_SIM_MESSAGE)
        elif removes_haze(self.method) and image.z_step_um and image.sizes.get("Z", 1) > 3:
            notes.append(_STACK_MESSAGE)
        if has_single_result(self.method):
            notes.append(_SINGLE_RESULT_MESSAGE)

        details: dict[str, Any] = {**self.method.provenance, "channels": records}
        provenance = build_provenance(self.name, image) | details
        provenance |= {"scale": self._scale, "settings": self._recorded_options, "notes": notes}
        images = tuple(
            replace(
                image,
                data=data,
                pixel_size_um=image.pixel_size_um and image.pixel_size_um / self._scale,
                display_ranges=image.display_ranges if name == RESULT else None,
                provenance=provenance | ({} if name == RESULT else {"content": name}),
            )
            for name, data in outputs.items()
        )
        return JobResult(images, tuple(notes), details, float32_indices=(1,))

    def _is_interpolated(self, measurement: ChannelMeasurement) -> bool:
        """Decide from the optics alone, so that images of one acquisition get one algorithm."""
        can_skip_detail = self._scale > 1 and not self.force_detail
        return can_skip_detail and is_undersampled(measurement.statistics.cutoff)

    def _describe_channel(
        self, image: Image, measurement: ChannelMeasurement, precomputed: PixelArray | None
    ) -> tuple[dict[str, Any], list[str]]:
        """Return the channel's provenance record, and the messages for the user."""
        is_interpolated = self._is_interpolated(measurement)
        record = {**measurement.record, "detail_withheld": is_interpolated}
        suffixes = {"sampling": _ARTIFACT_RISK_SUFFIX, "focus": _ARTIFACT_RISK_SUFFIX}
        if is_interpolated:
            suffixes = {"sampling": _INTERPOLATED_SUFFIX}
        messages = list_channel_messages(image, measurement, suffixes)
        if not removes_haze(self.method):
            return record, messages
        if is_interpolated:
            return record | {"removed_light_fraction": 0.0}, messages

        sample, statistics = measurement.sample, measurement.statistics
        if precomputed is None:
            pairs = removed_light.process_sample(self.method, sample, statistics, self.context)
            pixel_count = removed_light.count_channel_pixels(image)
            is_sampled = sum(crop.size for crop in sample) < pixel_count
        else:
            pairs = removed_light.iterate_result_planes(image, precomputed, measurement)
            is_sampled = False
        fraction = removed_light.measure_removed_fraction(pairs, statistics)
        if fraction is not None:
            record |= {"removed_light_fraction": fraction, "removed_light_is_sampled": is_sampled}
        message = removed_light.describe_removed_fraction(fraction, is_sampled=is_sampled)
        return record, [*messages, get_message_prefix(image, measurement.index) + message]

    def _build_outputs(
        self, image: Image, measurements: Sequence[ChannelMeasurement]
    ) -> dict[str, PixelArray]:
        """Return the lazy result, followed by its uncertainty if that is requested."""
        names = (RESULT, UNCERTAINTY) if self.uncertainty else (RESULT,)
        router = self._build_router(image, measurements)
        return build_outputs(image, router, measurements, self.context, self.tile, names)

    def _build_router(self, image: Image, measurements: Sequence[ChannelMeasurement]) -> Method:
        """Combine the pipelines of all channels into one method."""
        fusion_axis = find_fusion_axis(image.sizes) if self.neighbours else None
        pipelines = {}
        for measurement in measurements:
            is_interpolated = self._is_interpolated(measurement)
            pipelines[measurement.index] = build_pipeline(
                load_denoiser(context=self.context) if is_interpolated else self.method,
                interpolation_scale=self._scale if is_interpolated else 1,
                fusion_axis=fusion_axis,
                fixed_pattern=measurement.fixed_pattern,
            )
        sampler = None
        if prod(get_stack_sizes(image).values()) > 1:
            acquisition = self.acquisition
            sampler = PlaneStatisticsSampler(
                PlaneEstimator(acquisition.noise, acquisition.gain, acquisition.offset),
                {measurement.index: measurement.fixed_pattern for measurement in measurements},
            )
        return ChannelRouter(build_unselected_pipeline(self.method.spec), pipelines, sampler)
