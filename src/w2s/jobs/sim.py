"""The SIM job: measure each channel's pattern, then reconstruct stack by stack."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from w2s.core.errors import InputError, SettingError
from w2s.core.image import Image
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.channels import find_cutoff, select_channels
from w2s.jobs.incomplete_optics import describe_incomplete_optics
from w2s.jobs.job import JobResult, build_provenance
from w2s.jobs.sim_output import SimOutput
from w2s.jobs.sim_stacks import ChannelFrames, ChannelReconstructor
from w2s.physics.optics import Optics, check_wavelength
from w2s.sim.layout import FrameLayout, find_frame_layout
from w2s.sim.measured_otf import measure_otf
from w2s.sim.otf_model import VolumeOptics
from w2s.sim.pattern import Pattern
from w2s.sim.quality import SimQuality
from w2s.sim.reconstructor import FilterOptions, Reconstruction, Reconstructor
from w2s.sim.search import PatternMismatchError, PatternNotFoundError
from w2s.sim.threads import limit_threads

_MIN_DEPTH = 3
# The maximum defocus between planes, in wavelengths. Above 0.5 the widefield PSF is undersampled.
_MAX_STEP_WAVES = 0.6


@dataclass(frozen=True)
class SimJobResult(JobResult):
    """A job result with its channels, and the reconstruction of each one's reference stack."""

    channels: tuple[ChannelReconstructor, ...] = ()
    references: tuple[Reconstruction, ...] = ()
    qualities: Sequence[SimQuality | None] = ()

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        return tuple(channel.reconstructor.pattern for channel in self.channels)


@dataclass(frozen=True, kw_only=True)
class SimJob:
    """Reconstructs raw SIM frames. `w2s.reconstruct_sim` documents the options."""

    angles: int | None = None
    phases: int | None = None
    frame_order: str | None = None
    acquisition: Acquisition = field(default_factory=Acquisition)
    z_step_um: float | None = None
    excitation_nm: tuple[float, ...] | None = None
    otf: Image | None = None
    patterns: tuple[Pattern, ...] | None = None
    filter_options: FilterOptions = field(default_factory=FilterOptions)
    channels: Sequence[int | str] | None = None
    with_widefield: bool = False
    threads: int | None = None
    name: str = "sim"

    def __post_init__(self) -> None:
        if self.angles is not None and self.angles < 1:
            raise SettingError(f"`angles` is {self.angles}; it must be at least 1.")
        if self.phases is not None and self.phases < 3:
            raise SettingError(f"`phases` is {self.phases}; it must be at least 3.")
        if self.threads is not None and self.threads < 1:
            raise SettingError(f"`threads` is {self.threads}; it must be at least 1.")
        if self.z_step_um is not None and not 0 < self.z_step_um <= 20:
            raise SettingError(
                f"`z_step_um` is {self.z_step_um}; it must be above 0 and at most 20 µm."
            )
        for wavelength_nm in self.excitation_nm or ():
            check_wavelength("excitation_nm", wavelength_nm)
        angles, phases = self._angle_and_phase_counts
        for pattern in self.patterns or ():
            if (pattern.angles, pattern.phases) != (angles, phases):
                raise SettingError(
                    f"`pattern` has {pattern.angles} angles x {pattern.phases} phases, but "
                    f"`angles` and `phases` are {angles} and {phases}."
                )

    @property
    def _angle_and_phase_counts(self) -> tuple[int | None, int | None]:
        if not self.patterns:
            return self.angles, self.phases
        return self.angles or self.patterns[0].angles, self.phases or self.patterns[0].phases

    @property
    def settings(self) -> Mapping[str, Any]:
        options = {
            "angles": self.angles,
            "phases": self.phases,
            "frame_order": self.frame_order,
            "z_step_um": self.z_step_um,
            "excitation_nm": self.excitation_nm,
            "otf": self.otf and hashlib.sha256(np.asarray(self.otf.data).tobytes()).hexdigest(),
            "patterns": self.patterns and hashlib.sha256(repr(self.patterns).encode()).hexdigest(),
            "channels": self.channels and list(map(str, self.channels)),
            **asdict(self.filter_options),
        }
        return self.acquisition.record | {
            key: value for key, value in options.items() if value is not None
        }

    def __call__(self, image: Image) -> SimJobResult:
        layout = find_frame_layout(image, *self._angle_and_phase_counts, self.frame_order)
        layout = self._apply_calibration(layout)
        selected, notes = select_channels(layout.image, self.channels)
        channel_indices = (
            sorted({channel for channel, _ in selected}) if "C" in layout.outer_axes else [0]
        )
        if not channel_indices:
            raise InputError("All channels are transmitted light. Select one with `channels`.")
        notes += describe_incomplete_optics(layout.image, self.acquisition, channel_indices)
        with limit_threads(layout.depth * math.prod(layout.plane_shape), self.threads):
            channels = self._prepare_channels(layout, channel_indices, notes)
        references = tuple(channel.reconstruct_stack(channel.reference_key) for channel in channels)
        missing_angles = [angle for reference in references for angle in reference.missing_angles]
        if self.patterns and missing_angles:
            raise PatternMismatchError(
                f"The frames do not match `pattern` at angle {missing_angles[0] + 1}, "
                "although their SNR is sufficient. Check that it was measured with this "
                "microscope, channel and frame order."
            )

        output = SimOutput(layout, channels, references)
        records = [_build_channel_record(*pair) for pair in zip(channels, references, strict=True)]
        details = {**records[0], "channels": records, "frame_order": layout.order}
        notes = list(dict.fromkeys(notes))
        provenance = build_provenance(self.name, image)
        provenance |= {"channels": records, "settings": self.settings, "notes": notes}
        output_images = (
            (output.build_result_image(), output.build_widefield_image())
            if self.with_widefield
            else (output.build_result_image(),)
        )
        images = tuple(
            replace(output_image, provenance={**provenance, **output_image.provenance})
            for output_image in output_images
        )
        details["stacks"] = output.records
        return SimJobResult(
            images,
            tuple(notes),
            details,
            channels=channels,
            references=references,
            qualities=output.qualities,
        )

    def _apply_calibration(self, layout: FrameLayout) -> FrameLayout:
        """Return `layout` with the user's optics and z step applied to its image."""
        image = layout.image
        if "C" in layout.frame_axes:
            unused_axis = next(letter for letter in "BDFGJK" if letter not in image.axes)
            image = image.with_axes(image.axes.replace("C", unused_axis))
            layout = replace(layout, frame_axes=layout.frame_axes.replace("C", unused_axis))
        if self.z_step_um and layout.depth_axis == "T":
            layout = replace(layout, depth_axis="Z", order=self.frame_order or "azp")
        image = replace(
            self.acquisition.apply_calibration(image), z_step_um=self.z_step_um or image.z_step_um
        )
        return replace(layout, image=image)

    def _prepare_channels(
        self, layout: FrameLayout, channel_indices: list[int], notes: list[str]
    ) -> tuple[ChannelReconstructor, ...]:
        measurements = []
        for position, channel_index in enumerate(channel_indices):
            frames = self._build_channel_frames(layout, channel_index, notes)
            keys = frames.rank_stacks_by_contrast()
            if self.patterns:
                pattern = _select_for_channel(
                    self.patterns, position, len(channel_indices), "pattern"
                ).orient_for_image(layout.image)
                key = keys[0]
            else:
                try:
                    pattern, key = frames.find_pattern(keys)
                except PatternNotFoundError as error:
                    if "C" not in layout.outer_axes:
                        raise
                    raise type(error)(f"Channel {channel_index}: {error}") from None
            notes += _list_pattern_notes(frames, pattern)
            measurements.append((frames, pattern, key))

        scale = max(pattern.scale for _, pattern, _ in measurements)
        _, calibration_warning = find_cutoff(layout.image.pixel_size_um, None, None)
        channels = []
        for frames, pattern, key in measurements:
            shape = (len(key[1]), *layout.plane_shape)
            reconstructor = Reconstructor(
                pattern, shape, scale, frames.volume, frames.measured_otf, self.filter_options
            )
            is_calibrated = not calibration_warning and _matches_optics(frames, pattern)
            pixel_size_um = layout.image.pixel_size_um if is_calibrated else None
            channels.append(
                ChannelReconstructor(frames, reconstructor, key, pixel_size_um, self.threads)
            )
        return tuple(channels)

    def _build_channel_frames(
        self, layout: FrameLayout, channel_index: int, notes: list[str]
    ) -> ChannelFrames:
        image = layout.image
        wavelength_nm = image.wavelengths_nm[channel_index] if image.wavelengths_nm else None
        cutoff, calibration_warning = find_cutoff(image.pixel_size_um, image.na, wavelength_nm)
        notes += [calibration_warning] if calibration_warning else []
        optics = None
        if cutoff and image.pixel_size_um and image.na and wavelength_nm:
            optics = Optics(image.pixel_size_um, image.na, wavelength_nm)
        measured_otf = (
            measure_otf(self.otf, None if calibration_warning else image.pixel_size_um)
            if self.otf
            else None
        )
        cutoff = cutoff or (measured_otf.cutoff if measured_otf else None)

        volume = None
        if layout.depth >= _MIN_DEPTH and layout.depth_axis == "Z":
            z_step_um = image.z_step_um
            if not (optics and z_step_um):
                reason = (
                    "3D reconstruction requires `z_step_um`, `pixel_size_um`, `na` and "
                    "`wavelength_nm`"
                )
            elif optics.compute_defocus_waves(z_step_um) > _MAX_STEP_WAVES:
                reason = f"The z step of {z_step_um:g} µm is too large for 3D reconstruction"
            elif measured_otf and not measured_otf.z_step_um:
                reason = "`otf` has only one plane or no z step"
            else:
                channel_count = image.sizes.get("C", 1)
                excitation = self.excitation_nm and _select_for_channel(
                    self.excitation_nm, channel_index, channel_count, "excitation_nm"
                )
                volume = VolumeOptics(optics, z_step_um, excitation or None)
            if not volume:
                notes.append(f"{reason}, so each plane was reconstructed in 2D.")
        return ChannelFrames(layout, channel_index, cutoff, volume, measured_otf)


def _select_for_channel[T](
    values: Sequence[T], index: int, channel_count: int, parameter: str
) -> T:
    if len(values) not in (1, channel_count):
        raise SettingError(
            f"`{parameter}` has {len(values)} values, but the channel count is {channel_count}. "
            "Give one value per channel, or one for all."
        )
    return values[index % len(values)]


def _matches_optics(frames: ChannelFrames, pattern: Pattern) -> bool:
    return frames.cutoff is None or abs(pattern.cutoff / frames.cutoff - 1) < 0.3


def _list_pattern_notes(frames: ChannelFrames, pattern: Pattern) -> list[str]:
    notes = []
    if not _matches_optics(frames, pattern):
        notes.append(
            f"The optics imply a cut-off of {frames.cutoff:.2f} cycles per pixel, but the frames "
            f"show {pattern.cutoff:.2f}, which was used. Check `pixel_size_um`, `na` and "
            "`wavelength_nm`."
        )
    if pattern.phases >= 5 and pattern.orders == 1:
        notes.append(
            "The SIM pattern has no second order, although the number of `phases` allows one. "
            "Only the first order was used."
        )
    return notes


def _build_channel_record(
    channel: ChannelReconstructor, reconstruction: Reconstruction
) -> dict[str, Any]:
    pattern = channel.reconstructor.pattern
    return {
        "channel": channel.frames.channel,
        "wave_vectors": pattern.wave_vectors.tolist(),
        "quality": reconstruction.quality.to_record(),
        "pattern": pattern.to_record(),
        "volume": channel.frames.volume is not None,
    }
