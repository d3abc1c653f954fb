"""Reconstruction of any number of stacks with one pattern."""

from dataclasses import dataclass

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError
from w2s.sim.bands import BandSeparator, SeparatedBands
from w2s.sim.brightness import (
    compute_patch_means,
    estimate_camera_offset,
    estimate_frame_brightness,
)
from w2s.sim.calibration import build_otf_model
from w2s.sim.measured_otf import MeasuredOtf
from w2s.sim.modulation import ModulationEstimator
from w2s.sim.otf_model import VolumeOptics
from w2s.sim.pattern import Pattern
from w2s.sim.quality import SimQuality, compute_contrast_to_noise, find_finest_period
from w2s.sim.wiener import WienerFilter

# Noise reaches this significance with a probability of 1 in 8000.
_MIN_PHASE_SIGNIFICANCE = 3.0
# A band whose expected ratio exceeds this many standard errors must be detected.
_DETECTABLE_SIGNIFICANCE = 12.0
# This significance gives the phase to 2 degrees, so more bins are unnecessary.
_SUFFICIENT_SIGNIFICANCE = 20.0
_FIRST_PASS_BIN_COUNT = 8000


@dataclass(frozen=True)
class FilterOptions:
    """The filter parameters of a reconstruction. None selects a value from the data.

    Attributes
    ----------
    wiener
        A Wiener constant, relative to an OTF of 1 at frequency 0. Higher is smoother.
    attenuation
        From 0 to 1: the fraction of out-of-focus light to suppress in a single plane.
    """

    wiener: float | None = None
    attenuation: float | None = None
    offset: float | None = None

    def __post_init__(self) -> None:
        limits = {"wiener": (1e-4, 10), "attenuation": (0, 1), "offset": (-1e12, 1e12)}
        for name, (minimum, maximum) in limits.items():
            if (value := getattr(self, name)) is not None and not minimum <= value <= maximum:
                raise SettingError(
                    f"`{name}` is {value}; it must be from {minimum:g} to {maximum:g}."
                )


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The reconstructed image and the widefield image (z, y, x) of one stack.

    `missing_angles` lists the angles whose stripes are absent although the SNR suffices to detect
    them.
    """

    image: Float32Array
    widefield: Float32Array
    quality: SimQuality
    missing_angles: tuple[int, ...]


class Reconstructor:
    """Reconstructs stacks of one `shape` (z, y, x). It is picklable and thread-safe."""

    def __init__(
        self,
        pattern: Pattern,
        shape: tuple[int, ...],
        scale: int,
        volume: VolumeOptics | None,
        measured_otf: MeasuredOtf | None,
        filter_options: FilterOptions,
    ) -> None:
        self.pattern, self._filter_options = pattern, filter_options
        self._separator = BandSeparator(pattern, shape)
        otf_model = build_otf_model(pattern, volume, measured_otf)
        otfs = otf_model.compute_tables(pattern.orders, self._separator.depth)
        self._modulation_estimator = ModulationEstimator(self._separator, otfs)
        attenuation = filter_options.attenuation
        if attenuation is None:
            attenuation = 0.99 if pattern.has_three_beams and not volume else 0.0
        self._filter = WienerFilter(
            self._separator, otf_model, otfs, scale, min(attenuation, 0.999)
        )

    def __call__(self, stack: Float32Array) -> Reconstruction:
        """Reconstruct finite frames (angle, phase, z, y, x)."""
        patches = compute_patch_means(stack)
        brightness = estimate_frame_brightness(patches)
        offset = self._filter_options.offset
        offset = estimate_camera_offset(patches) if offset is None else offset
        separated = self._separator.separate_bands(stack, brightness, offset)
        phases_rad, confirmed, missing_angles = self._measure_phases(separated)
        combined = self._filter.combine_bands(separated, phases_rad, self._filter_options.wiener)
        image, widefield = combined.image, separated.widefield
        image += widefield.mean() - image.mean()

        # The centre of the ring that contains the cut-off may lie beyond it.
        widefield_frequencies = np.minimum(combined.frequencies, self.pattern.cutoff)
        quality = SimQuality(
            significance=self.pattern.significance,
            confirmed=confirmed,
            contrast_to_noise=compute_contrast_to_noise(separated, self._separator.stride),
            resolution_px=find_finest_period(combined.frequencies, combined.signal_to_noise),
            widefield_resolution_px=find_finest_period(
                widefield_frequencies, combined.widefield_signal_to_noise
            ),
            wiener=combined.wiener,
            cutoff=self.pattern.cutoff,
            offset=offset,
            brightness=tuple(map(tuple, brightness.tolist())),
        )
        return Reconstruction(image, widefield, quality, missing_angles)

    def _measure_phases(
        self, separated: SeparatedBands
    ) -> tuple[list[float], bool, tuple[int, ...]]:
        """Return each band's phase, whether all angles were measured, and the missing angles.

        The pattern drifts between acquisitions, so phases are measured again where the SNR allows.
        """
        phases = {(angle, 0): 0.0 for angle in range(self.pattern.angles)}
        drifts: dict[int, float] = {}
        undetected_angles = set()
        ratios = self._modulation_estimator.measure_ratios(
            separated, slice_count=1, bin_count=_FIRST_PASS_BIN_COUNT
        )
        if min(ratio.significance for ratio in ratios) < _SUFFICIENT_SIGNIFICANCE:
            ratios = self._modulation_estimator.measure_ratios(separated, slice_count=1)
        for ratio in ratios:
            angle, order = ratio.geometry.angle, ratio.geometry.order
            stripes = self.pattern.stripes[angle]
            stored_phase = stripes.phases_rad[order - 1]
            value, standard_error = ratio.compute_value()
            expected = stripes.depths[order - 1] / (
                stripes.depths[ratio.reference_order - 1] if ratio.reference_order else 2
            )
            if (
                expected > _DETECTABLE_SIGNIFICANCE * standard_error
                and abs(value) < 0.25 * expected
            ):
                undetected_angles.add(angle)
            elif ratio.significance > _MIN_PHASE_SIGNIFICANCE:
                phases[angle, order] = float(np.angle(value)) + phases[angle, ratio.reference_order]
                drifts.setdefault(angle, (phases[angle, order] - stored_phase) / order)
            phases.setdefault((angle, order), stored_phase + order * drifts.get(angle, 0))
        band_phases = [
            phases[geometry.angle, geometry.order] for geometry in self._separator.geometries
        ]
        return (
            band_phases,
            len(drifts) == self.pattern.angles,
            tuple(sorted(undetected_angles - set(drifts))),
        )
