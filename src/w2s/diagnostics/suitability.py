"""The checks of an input's suitability that every run makes on each channel's sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.diagnostics import artifacts, detail
from w2s.diagnostics.spectrum import CORNER_BAND, RadialSpectrum
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.estimation.noise_fit import measure_peak_level
from w2s.physics.noise import NoiseModel

Grade = Literal["good", "warn", "bad"]
GRADES: tuple[Grade, ...] = ("good", "warn", "bad")

MIN_SIDE_PX = 48
"""Smaller planes have too few pixels to judge."""

_NYQUIST = 0.5
_UNRELIABLE = "super-resolution cannot recover fine detail"
_GIVE_OPTICS = "Give `pixel_size_um`, `na` and `wavelength_nm` to compute the sampling."


@dataclass(frozen=True)
class Finding:
    """The outcome of one `check`, in a sentence or two."""

    check: str
    grade: Grade
    text: str


@dataclass(frozen=True)
class Suitability:
    """The findings on one channel. A "bad" one means that super-resolution is unreliable.

    Findings are only reported. They never select the algorithm that processes the channel.

    Attributes
    ----------
    estimated_cutoff
        In cycles per pixel, estimated from the image; None if the SNR is too low.
    """

    findings: tuple[Finding, ...] = ()
    estimated_cutoff: float | None = None

    @property
    def lacks_detail(self) -> bool:
        return any(finding.grade == "bad" for finding in self.findings)


def get_worst_grade(grades: Iterable[Grade]) -> Grade:
    return max(grades, key=GRADES.index, default="good")


def check_suitability(
    sample: Sequence[Float32Array],
    channel: ChannelStatistics,
    *,
    is_upscaling: bool,
    additional_crops: Iterable[Float32Array] = (),
) -> Suitability:
    """Check the brightest crop (Y, X) of a channel's sample.

    Sampling and focus matter only for `is_upscaling`. If the crop is out of focus, the others and
    then `additional_crops` are searched for one that is not.
    """
    crops = [crop for crop in sample if min(crop.shape) >= MIN_SIDE_PX]
    if len(crops) > 1:
        crops.sort(key=lambda crop: -measure_peak_level([crop]))
    if not crops or (plane := _normalise_crop(crops[0], channel)) is None:
        return Suitability(
            (_check_known_sampling(channel.cutoff),) if is_upscaling and channel.cutoff else ()
        )

    normalised_channel, spectrum = _normalise_statistics(channel), RadialSpectrum.from_plane(plane)
    masked = np.where(np.isfinite(crops[0]), plane, np.float32(np.nan))
    processing = _check_processing(plane, masked, spectrum)
    has_raw_noise = processing.grade == "good"
    findings = [
        _check_snr(plane, spectrum, normalised_channel),
        _check_saturation(plane, normalised_channel),
        _check_stripes(plane, spectrum),
        processing,
    ]
    if is_upscaling:
        other_planes = (
            _normalise_crop(crop, channel) for crop in chain(crops[1:], additional_crops)
        )
        probabilities = detail.classify_plane(masked, spectrum, normalised_channel)
        findings[:0] = (
            _check_known_sampling(channel.cutoff)
            if channel.cutoff
            else _check_estimated_sampling(
                detail.estimate_undersampling_probability(
                    masked, spectrum, probabilities, has_raw_noise
                )
            ),
            _check_focus(
                detail.estimate_defocus_probability(plane, probabilities, normalised_channel),
                normalised_channel,
                other_planes,
            ),
        )
    return Suitability(tuple(findings), spectrum.estimated_cutoff if has_raw_noise else None)


def _normalise_crop(crop: Float32Array, channel: ChannelStatistics) -> Float32Array | None:
    """`crop` with the background at 0, the peak at 1 and NaN filled; None if it is constant."""
    if channel.peak <= channel.background:
        return None
    plane = (crop - np.float32(channel.background)) / np.float32(channel.peak - channel.background)
    if not (is_valid := np.abs(plane) < 1e6).all():
        plane = np.where(
            is_valid, plane, np.median(plane[is_valid]) if is_valid.any() else np.float32(0)
        )
    return plane if np.ptp(plane) else None


def _normalise_statistics(channel: ChannelStatistics) -> ChannelStatistics:
    intensity_range, noise = channel.peak - channel.background, channel.noise
    dark_variance = noise.compute_variance(channel.background)
    return ChannelStatistics(
        NoiseModel(noise.gain / intensity_range, dark_variance / intensity_range**2),
        0,
        1,
        channel.cutoff,
    )


def _check_estimated_sampling(probability: float) -> Finding:
    if probability > detail.UNDERSAMPLING_CERTAIN_PROBABILITY:
        text = f"The image's spectrum shows that it is undersampled: {_UNRELIABLE}. {_GIVE_OPTICS}"
        return Finding("sampling", "bad", text)
    if probability > detail.UNDERSAMPLING_LIKELY_PROBABILITY:
        text = f"The image may be undersampled. If it is, {_UNRELIABLE}. {_GIVE_OPTICS}"
        return Finding("sampling", "warn", text)
    return Finding("sampling", "good", "No strong undersampling was detected.")


def _check_known_sampling(cutoff: float) -> Finding:
    ratio = f"The pixel size is {cutoff / _NYQUIST:.2g} times the Nyquist size"
    if detail.is_undersampled(cutoff):
        return Finding("sampling", "bad", f"{ratio}. The image is undersampled: {_UNRELIABLE}.")
    if cutoff > 1.5 * _NYQUIST:
        return Finding("sampling", "warn", f"{ratio}, which limits the resolution gain.")
    return Finding("sampling", "good", f"{ratio}.")


def _check_focus(
    probability: float, channel: ChannelStatistics, other_planes: Iterable[Float32Array | None]
) -> Finding:
    if not probability or any(
        detail.has_fine_detail(plane, channel) for plane in other_planes if plane is not None
    ):
        return Finding("focus", "good", "No strong defocus was detected.")
    if probability > detail.DEFOCUS_CERTAIN_PROBABILITY:
        return Finding("focus", "bad", f"The image is far out of focus: {_UNRELIABLE}.")
    return Finding("focus", "warn", f"The image may be out of focus. If it is, {_UNRELIABLE}.")


def _check_snr(
    plane: Float32Array, spectrum: RadialSpectrum, channel: ChannelStatistics
) -> Finding:
    noise = (channel.noise.gain + channel.noise.variance) ** 0.5
    if not noise:
        return Finding("dose", "good", "The image has no measurable noise.")
    if noise > 1 / 3 and plane.var() < 1.03 * spectrum.compute_band_power(*CORNER_BAND)[0]:
        advice = "Little or no signal exceeds the noise. Increase the exposure or the illumination."
        return Finding("dose", "warn", advice)
    ratio = f"The peak SNR is {1 / noise:,.1f}"
    return Finding("dose", "good", ratio + (": expect a smooth result." if noise > 1 / 4 else "."))


def _check_saturation(plane: Float32Array, channel: ChannelStatistics) -> Finding:
    fraction = artifacts.measure_saturated_fraction(plane)
    # Where single photons are counted, many pixels share the maximum without saturation.
    if fraction > 5e-4 and 0 < channel.noise.gain + channel.noise.variance < 1 / 9:
        text = "Some pixels are saturated, and the result is not quantitative there."
        return Finding("saturation", "warn", text)
    return Finding("saturation", "good", "No saturation was detected.")


def _check_stripes(plane: Float32Array, spectrum: RadialSpectrum) -> Finding:
    if artifacts.measure_stripe_strength(plane, spectrum) > 0.5:
        text = "Row or column stripes may be restored as structure. `dark` subtracts fixed ones."
        return Finding("stripes", "warn", text)
    return Finding("stripes", "good", "Row and column stripes are well below the noise.")


def _check_processing(
    plane: Float32Array, masked: Float32Array, spectrum: RadialSpectrum
) -> Finding:
    if artifacts.has_jpeg_blocks(plane):
        observation = "The image shows the 8x8 blocks of JPEG compression."
    elif artifacts.has_smoothed_noise(masked, spectrum):
        observation = (
            "The noise is smoother than a camera's, as after filtering, resizing or registering."
        )
    else:
        return Finding("processing", "good", "The noise shows no filtering or compression.")
    return Finding(
        "processing", "warn", f"{observation} Use the raw camera frames if you have them."
    )
