"""Pattern estimation from one stack: wave vectors and phase steps, then modulation and OTF."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.sim.bands import BandSeparator
from w2s.sim.brightness import (
    compute_patch_means,
    estimate_camera_offset,
    estimate_frame_brightness,
)
from w2s.sim.frame_spectra import FrameSpectra
from w2s.sim.measured_otf import MeasuredOtf
from w2s.sim.modulation import BandRatio, ModulationEstimator, fit_damping
from w2s.sim.otf_model import OtfModel, VolumeOptics
from w2s.sim.pattern import Pattern, Stripes
from w2s.sim.search import PatternSearch, get_finest_linear_frequency

_SEARCH_PIXEL_COUNT = 2**20
_MODULATION_PIXEL_COUNT = 2**22
_MAX_ORDER = 4
_RELATIVE_STD_BETWEEN_ANGLES = 0.25


def create_pattern_search(stack: Float32Array, cutoff: float | None) -> PatternSearch:
    """Create the search on the sharpest planes of `stack` (angle, phase, z, y, x)."""
    return PatternSearch(
        FrameSpectra(select_sharpest_planes(stack, _SEARCH_PIXEL_COUNT, 1), cutoff)
    )


def measure_pattern(
    stack: Float32Array,
    cutoff: float | None,
    volume: VolumeOptics | None,
    measured_otf: MeasuredOtf | None,
) -> Pattern:
    """Measure the pattern in `stack` (angle, phase, z, y, x), or raise `PatternNotFoundError`."""
    search = create_pattern_search(stack, cutoff)
    estimates = search.find_wave_vectors()
    order_count = min((stack.shape[1] - 1) // 2, _MAX_ORDER)
    frequency = np.mean([abs(estimate.vector) for estimate, _ in estimates])
    max_detected_order = max(order for estimate, _ in estimates for order in estimate.matches)
    cutoff = search.spectra.estimate_cutoff(
        get_finest_linear_frequency(search.spectra, float(frequency), max_detected_order)
    )
    stripes = tuple(
        Stripes(
            estimate.vector.real,
            estimate.vector.imag,
            tuple(steps.tolist()),
            (1.0,) * order_count,
            (0.0,) * order_count,
            estimate.significance,
            estimate.standard_error,
        )
        for estimate, steps in estimates
    )
    planes = (
        select_sharpest_planes(stack, _MODULATION_PIXEL_COUNT, 12)
        if volume
        else select_sharpest_planes(stack, 0, 1)
    )
    return _fit_modulation(
        Pattern(stripes, cutoff, 0.0), planes, volume, measured_otf, max_detected_order
    )


def build_otf_model(
    pattern: Pattern, volume: VolumeOptics | None, measured_otf: MeasuredOtf | None
) -> OtfModel:
    frequency = pattern.frequency if pattern.has_three_beams else None
    return OtfModel(pattern.cutoff, pattern.damping, volume, measured_otf, frequency)


def select_sharpest_planes(
    stack: Float32Array, pixel_count: int, min_plane_count: int
) -> Float32Array:
    """Return the consecutive planes with the highest contrast.

    They total about `pixel_count` pixels per angle and phase, and number at least
    `min_plane_count`.
    """
    plane_count = max(pixel_count // (stack.shape[-2] * stack.shape[-1]), min_plane_count)
    if plane_count >= stack.shape[2]:
        return stack
    sample = stack[:, :, :, ::4, ::4].mean(axis=(0, 1), dtype=np.float64)
    contrast = np.diff(sample, axis=-1).var(axis=(1, 2))
    start = int(np.convolve(contrast, np.ones(plane_count), "valid").argmax())
    return np.ascontiguousarray(stack[:, :, start : start + plane_count])


def _fit_modulation(
    pattern: Pattern,
    stack: Float32Array,
    volume: VolumeOptics | None,
    measured_otf: MeasuredOtf | None,
    max_detected_order: int,
) -> Pattern:
    """Fit modulation depths, phases and damping, and drop the orders that are not detected."""
    separator = BandSeparator(pattern, stack.shape[2:], taper_borders=True)
    patches = compute_patch_means(stack)
    separated = separator.separate_bands(
        stack, estimate_frame_brightness(patches), estimate_camera_offset(patches)
    )
    otf_model = build_otf_model(pattern, volume, measured_otf)
    ratios = ModulationEstimator(
        separator, otf_model.compute_tables(pattern.orders, separator.depth)
    ).measure_ratios(separated)
    ratios_by_order = [ratios[order :: pattern.orders] for order in range(pattern.orders)]
    order_count = max_detected_order
    while order_count < pattern.orders and _is_order_detected(ratios_by_order[order_count]):
        order_count += 1
    if order_count == 1 and otf_model.axial_shift:
        # The pattern is two-beam, so the three-beam OTF assumed for order 1 was wrong. Refit.
        return _fit_modulation(
            _keep_first_order(pattern), stack, volume, measured_otf, max_detected_order
        )
    damping = (
        0.0
        if measured_otf
        else fit_damping(
            [ratio for order_ratios in ratios_by_order[:order_count] for ratio in order_ratios], 0.0
        )
    )

    amplitudes = [np.ones(pattern.angles, np.complex128)]
    for order_ratios in ratios_by_order[:order_count]:
        reference_amplitudes = [
            amplitudes[ratio.reference_order][ratio.geometry.angle] for ratio in order_ratios
        ]
        amplitudes.append(_pool_ratios(order_ratios, damping) * np.array(reference_amplitudes))
    stripes = tuple(
        replace(
            stripes,
            depths=tuple(np.clip(2 * abs(angle_amplitudes), 0.02, 2).tolist()),
            phases_rad=tuple(np.angle(angle_amplitudes).tolist()),
        )
        for stripes, angle_amplitudes in zip(
            pattern.stripes, np.transpose(amplitudes[1:]), strict=True
        )
    )
    return Pattern(stripes, pattern.cutoff, damping)


def _keep_first_order(pattern: Pattern) -> Pattern:
    first_orders = (
        replace(stripes, depths=(1.0,), phases_rad=(0.0,)) for stripes in pattern.stripes
    )
    return replace(pattern, stripes=tuple(first_orders))


def _is_order_detected(ratios: list[BandRatio]) -> bool:
    """Test one order across all angles. Under noise alone, each squared significance is about 1."""
    return sum(ratio.significance**2 for ratio in ratios) > 10 + 3 * len(ratios)


def _pool_ratios(ratios: list[BandRatio], damping: float) -> NDArray[np.complex128]:
    """Return one order's ratio per angle, with uncertain magnitudes shrunk towards the mean."""
    values, standard_errors = map(
        np.array, zip(*(ratio.compute_value(damping) for ratio in ratios), strict=True)
    )
    magnitudes = np.minimum(abs(values), 1)
    variances = standard_errors**2 + 1e-12
    mean = np.average(magnitudes, weights=1 / variances)
    shrinkage_weights = 1 / (1 + variances / (_RELATIVE_STD_BETWEEN_ANGLES * mean + 1e-6) ** 2)
    return np.asarray(
        (mean + shrinkage_weights * (magnitudes - mean)) * np.exp(1j * np.angle(values))
    )
