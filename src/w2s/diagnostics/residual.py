"""Compares a result with the data: after the forward model, only noise and haze should differ.

    plane = blur(result) + haze + noise

The blur is fitted, so the result may come from any tool, in any units and on any grid. The residual
is searched with matched filters for spots and lines, which are more significant than any pixel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.optimize import isotonic_regression

from w2s.core.array_types import Float32Array, Float64Array
from w2s.core.resampling import apply_radial_filter, make_gaussian_transfer
from w2s.diagnostics.detail import DEFAULT_CUTOFF
from w2s.diagnostics.local_noise import compute_local_mean, compute_local_noise
from w2s.diagnostics.matched_filters import compute_filter_scores, remove_stripes
from w2s.diagnostics.spectrum import RINGS_PER_CYCLE, RadialSpectrum
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.noise_fit import EPSILON
from w2s.physics.optics import compute_ideal_otf

_HAZE_SIGMA = 3.0  # in pixels; smoother differences may be haze
_LINE_SIGMA = 1.2  # in pixels: the width of the thinnest line that a microscope shows
_HAZE_TEXTURES = (0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2)  # as fractions of the intensity
_MAX_Z_SCORE = 4.0  # standard deviations, so that a hot pixel is not scored as a spot
_MIN_CORRELATION = 0.05
_MIN_OTF_FRACTION = 0.7  # of an ideal objective's OTF
_MIN_OTF_FRACTION_IF_ESTIMATED = 0.85  # a cut-off estimated from the image includes its aberrations
_MAX_SHIFT_PX = 1.0


@dataclass(frozen=True, eq=False)
class Residual:
    """The blurred and binned result minus the input, without haze, stripes or sub-pixel shift.

    Attributes
    ----------
    difference, noise, local_intensity
        On the input's grid, in multiples of `unit`: the difference, the standard deviation of the
        camera noise, and the local mean above the background.
    cutoff
        The known or estimated cut-off frequency, in cycles per input pixel.
    blur
        The fitted transfer from result to input, for each ring of `spectrum.FREQUENCIES`.
    """

    difference: Float32Array
    noise: Float32Array
    local_intensity: Float32Array
    unit: float
    cutoff: float
    blur: Float64Array


def compute_residual(
    plane: Float32Array, result: Float32Array, channel: ChannelStatistics
) -> Residual:
    """Compare a result (Y, X) with the finite plane that covers the same field."""
    noise = compute_local_noise(plane, channel)
    unit = np.float32(noise.max())  # keeps squares within float32
    centred = plane - np.float32(channel.background)
    estimated_cutoff = (
        None if channel.cutoff else RadialSpectrum.from_plane(centred / unit).estimated_cutoff
    )
    cutoff = channel.cutoff or estimated_cutoff or DEFAULT_CUTOFF
    min_otf_fraction = _MIN_OTF_FRACTION_IF_ESTIMATED if estimated_cutoff else _MIN_OTF_FRACTION
    varying = (result - result.mean()) / unit, (plane - plane.mean()) / unit
    same_units = has_input_units(result, channel, float(noise.min()))
    predicted, blur = _apply_forward_model(*varying, cutoff, min_otf_fraction, same_units)
    difference = _remove_subpixel_shift(
        _remove_low_frequencies(predicted - centred / unit), predicted
    )
    noise /= unit
    intensity = np.abs(compute_local_mean(centred / unit, 8))
    # A bright object's haze extends beyond it.
    intensity = np.maximum(intensity, compute_local_mean(intensity, 12))
    # Weight by the inverse noise, so that a bright residual creates no stripe elsewhere.
    total_std = np.hypot(noise, np.float32(_HAZE_TEXTURES[-1]) * intensity)
    weighted = (difference / total_std).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    difference -= (weighted - remove_stripes(weighted)) * noise
    return Residual(difference, noise, intensity, float(unit), cutoff, blur)


def score_residual(residual: Residual, tolerance: Float32Array | None = None) -> Float32Array:
    """Search the residual for spots and lines, and return their signed score at each pixel.

    The score is in multiples of `tolerance`: by default, standard deviations of the noise and of
    the haze's texture. It is positive where the result has light that the input lacks.
    """
    if tolerance is None:
        tolerance = _estimate_tolerance(
            residual.difference, residual.noise, residual.local_intensity
        )
    return compute_filter_scores(
        (residual.difference / tolerance).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), _compute_band_transfer
    )


def _compute_band_transfer(frequency: Float32Array) -> Float32Array:
    return make_gaussian_transfer(_LINE_SIGMA)(frequency) * (
        1 - make_gaussian_transfer(_HAZE_SIGMA)(frequency)
    )


def _remove_low_frequencies(plane: Float32Array) -> Float32Array:
    return apply_radial_filter(
        plane, lambda frequency: 1 - make_gaussian_transfer(2 * _HAZE_SIGMA)(frequency)
    )


def has_input_units(result: Float32Array, channel: ChannelStatistics, noise: float) -> bool:
    """Whether the result has the channel's dark level, and a similar range above it."""
    intensity_range = max(channel.peak - channel.background, noise)
    dark, bright = np.quantile(result[::4, ::4], [0.1, 0.999]) - channel.background
    return bool(abs(dark) < max(noise, 0.05 * intensity_range) and bright < 3 * intensity_range)


def _apply_forward_model(
    result: Float32Array,
    plane: Float32Array,
    cutoff: float,
    min_otf_fraction: float,
    same_units: bool,
) -> tuple[Float32Array, Float64Array]:
    """`result` on the grid of `plane` with the best-fitting radial blur, and that blur by ring.

    A free fit would blur away a result whose detail is all invented. So where the units are the
    same, or nothing can be fitted, the blur is at most a little stronger than the optics'.
    """
    data = fft.dctn(plane, norm="ortho")
    model = fft.dctn(result, norm="ortho")[: plane.shape[0], : plane.shape[1]]
    model *= np.float32((plane.size / result.size) ** 0.5)
    rows, columns = (np.arange(n, dtype=np.float32) / (2 * n) for n in plane.shape)
    frequency = np.hypot(rows[:, None], columns)
    rings = (frequency * RINGS_PER_CYCLE).astype(np.intp).ravel()

    def sum_by_ring(first: Float32Array, second: Float32Array) -> Float64Array:
        products = np.multiply(first, second, dtype=np.float64)
        return np.bincount(rings, products.ravel()).astype(np.float64)

    cross_power, model_power = sum_by_ring(data, model), sum_by_ring(model, model) + EPSILON
    blur = isotonic_regression(
        cross_power / model_power, weights=model_power, increasing=False
    ).x.clip(min=0)
    ring_centres = (np.arange(len(blur)) + 0.5) / RINGS_PER_CYCLE
    is_uncorrelated = cross_power.sum() < _MIN_CORRELATION * np.sqrt(
        model_power.sum() * sum_by_ring(data, data).sum()
    )
    if same_units or is_uncorrelated:
        blur = np.maximum(
            blur, min_otf_fraction * compute_ideal_otf((ring_centres / cutoff).astype(np.float32))
        )
    model *= np.interp(frequency, ring_centres, blur).astype(np.float32)
    return np.asarray(fft.idctn(model, norm="ortho"), np.float32), blur


def _remove_subpixel_shift(difference: Float32Array, predicted: Float32Array) -> Float32Array:
    """Subtract the effect of a sub-pixel shift, since tools define pixel centres differently."""
    if min(predicted.shape) < 2:
        return difference
    slopes = np.array(np.gradient(_remove_low_frequencies(predicted)))
    flat = slopes.reshape(2, -1).astype(np.float64)
    normal = np.einsum("ap,bp", flat, flat), np.einsum("ap,p", flat, difference.ravel())
    shift = np.linalg.lstsq(*normal)[0].clip(-_MAX_SHIFT_PX, _MAX_SHIFT_PX).astype(np.float32)
    corrected: Float32Array = difference - shift[0] * slopes[0] - shift[1] * slopes[1]
    return corrected


def _estimate_tolerance(
    difference: Float32Array, noise: Float32Array, intensity: Float32Array
) -> Float32Array:
    """The noise, plus the smallest haze texture that explains nearly all of the plane.

    It adds nothing to a noisy plane. In a very bright one, haze near the focus outweighs the noise.
    """
    frequency = np.linspace(0, 0.5, 100, dtype=np.float32)
    gain = np.sqrt(
        np.trapezoid(2 * np.pi * frequency * _compute_band_transfer(frequency) ** 2, frequency)
    )
    spots = np.abs(apply_radial_filter(difference, _compute_band_transfer)) / gain
    for texture in _HAZE_TEXTURES:
        tolerance: Float32Array = np.hypot(noise, np.float32(texture) * intensity)
        if np.mean(spots > 2.5 * tolerance) < 0.014:  # noise alone gives 0.012
            break
    return tolerance
