"""The records of a result's assessment, and its verdict as text."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from w2s.core.array_types import Float32Array
from w2s.diagnostics.distortion import DistortionKind
from w2s.diagnostics.suitability import GRADES, Finding, Grade, get_worst_grade
from w2s.estimation.channel_statistics import ChannelStatistics

_DISTORTION_HEADLINES: dict[Grade, str] = {
    "warn": "The result differs from the data locally.",
    "bad": "The result is distorted: do not measure on it.",
}
_INPUT_HEADLINES: dict[Grade, str] = {
    "good": "The input is suitable, and the result agrees with the data.",
    "warn": "The result agrees with the data, but the input has limitations.",
    "bad": "Do not rely on the fine detail of this result.",
}
_DESCRIPTIONS: dict[DistortionKind, str] = {
    "invented": "structure was added",
    "lost": "structure was lost",
    "brighter": "the mean intensity rose",
    "dimmer": "the mean intensity fell",
}
_WIDESPREAD_FRACTION = 0.1  # of the area or of the light


@dataclass(frozen=True, eq=False)
class ComparisonView:
    """One plane, or a tile of a large one, whose first pixel has the input index `origin`.

    `score` is the disagreement. Where it is NaN, `plane` and `result` hold fill values.
    """

    origin: Mapping[str, int]
    plane: Float32Array
    result: Float32Array
    score: Float32Array
    uncertainty: Float32Array | None = None

    @property
    def scale(self) -> int:
        return len(self.result) // len(self.plane)

    def crop(self, rows: slice, columns: slice) -> ComparisonView:
        """Copy a window, given in input pixels, without the uncertainty."""
        origin = {
            **self.origin,
            "Y": self.origin["Y"] + rows.start,
            "X": self.origin["X"] + columns.start,
        }
        result_window = tuple(
            slice(self.scale * s.start, self.scale * s.stop) for s in (rows, columns)
        )
        plane, score = self.plane[rows, columns].copy(), self.score[rows, columns].copy()
        return ComparisonView(origin, plane, self.result[result_window].copy(), score)


@dataclass(frozen=True, eq=False)
class Mismatch:
    """A region where the result is distorted.

    Attributes
    ----------
    at
        The index of its strongest pixel along each axis of the input.
    score
        At that pixel, positive for added light. It is the disagreement for "invented" and "lost",
        and the change of the mean over its tolerance for "brighter" and "dimmer".
    pixel_count, error_sum
        Its area in input pixels, and its summed absolute error in the input's units.
    crop
        The surroundings of that pixel.
    """

    at: Mapping[str, int]
    score: float
    kind: DistortionKind
    pixel_count: int
    error_sum: float
    crop: ComparisonView

    @property
    def location_text(self) -> str:
        return ", ".join(f"{axis} {index}" for axis, index in self.at.items())

    @property
    def record(self) -> dict[str, Any]:
        names = ("kind", "at", "score", "pixel_count", "error_sum")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class DistortionSummary:
    """The distorted regions of one channel, relative to all that was checked.

    Attributes
    ----------
    area_fraction, light_fraction
        The fraction of the area, and of the input's light above the background, that lies in them.
    relative_error
        Their summed absolute error over the input's light, at most 1.
    """

    region_count: int
    area_fraction: float
    light_fraction: float
    relative_error: float

    @property
    def grade(self) -> Grade:
        if max(self.area_fraction, self.light_fraction) > _WIDESPREAD_FRACTION:
            return "bad"
        return "warn" if self.region_count else "good"


@dataclass(frozen=True, eq=False)
class ChannelAssessment:
    """The assessment of one channel.

    Attributes
    ----------
    flagged_share
        The flagged fraction of the checked area, which is `checked_share` of the channel.
    mismatches
        Up to ten distorted regions, the largest error first. `distortion` summarizes all of them.
    resolution_before, resolution_after
        The finest period by decorrelation analysis, both in input pixels, on the part of the
        channel with the most signal. They are equal unless the result `is_sharpened`.
    view
        The part with the largest error, or else with the most signal.
    mean_score
        The change of the regional means in `view` over its tolerance, if they were compared.
    has_input_units
        Whether the result's values are on the input's scale.
    removed_light_fraction
        The fraction that haze removal subtracted, as the result records it.
    """

    label: str
    statistics: ChannelStatistics
    sample: list[Float32Array]
    findings: tuple[Finding, ...]
    flagged_share: float
    checked_share: float
    mismatches: tuple[Mismatch, ...]
    resolution_before: float | None
    resolution_after: float | None
    pixel_size_um: float | None
    view: ComparisonView
    distortion: DistortionSummary
    is_sharpened: bool
    mean_score: Float32Array | None
    has_input_units: bool
    removed_light_fraction: float | None

    @property
    def grade(self) -> Grade:
        return get_worst_grade(finding.grade for finding in self.findings)

    @property
    def resolution_before_nm(self) -> float | None:
        return self._convert_to_nm(self.resolution_before)

    @property
    def resolution_after_nm(self) -> float | None:
        return self._convert_to_nm(self.resolution_after)

    @property
    def resolution_text(self) -> str:
        before, after = map(self._format_length, (self.resolution_before, self.resolution_after))
        if self.resolution_before and not self.is_sharpened:
            return f"{before} before and after (no sharpening measured)"
        return f"{before} before, {after} after"

    @property
    def record(self) -> dict[str, Any]:
        """The findings and measurements, serialisable as JSON."""
        names = (
            *("label", "grade", "flagged_share", "checked_share"),
            *("resolution_before", "resolution_after"),
            *("resolution_before_nm", "resolution_after_nm"),
            *("is_sharpened", "removed_light_fraction"),
        )
        return {
            **{name: getattr(self, name) for name in names},
            "findings": [asdict(finding) for finding in self.findings],
            "distortion": asdict(self.distortion),
            "mismatches": [mismatch.record for mismatch in self.mismatches],
        }

    def _convert_to_nm(self, pixels: float | None) -> float | None:
        return pixels and self.pixel_size_um and 1000 * pixels * self.pixel_size_um

    def _format_length(self, pixels: float | None) -> str:
        if nm := self._convert_to_nm(pixels):
            return f"{nm:.0f} nm"
        return f"{pixels:.1f} input pixels" if pixels else "not measurable"


@dataclass(frozen=True, eq=False)
class Assessment:
    """The assessment of a result's `channels`. `provenance` is the result's own, if it has any."""

    channels: tuple[ChannelAssessment, ...]
    provenance: Mapping[str, Any]

    @property
    def grade(self) -> Grade:
        return get_worst_grade(channel.grade for channel in self.channels)

    @property
    def flagged_share(self) -> float:
        """The maximum over the channels."""
        return max(channel.flagged_share for channel in self.channels)

    @property
    def distortion_grade(self) -> Grade:
        """The grade of the result alone, whatever the input's limitations."""
        return get_worst_grade(channel.distortion.grade for channel in self.channels)

    @property
    def relative_error(self) -> float:
        """The maximum over the channels."""
        return max(channel.distortion.relative_error for channel in self.channels)

    @property
    def severity(self) -> tuple[int, float, int]:
        """A sort key. Any distortion outranks the limitations of an input."""
        return GRADES.index(self.distortion_grade), self.relative_error, GRADES.index(self.grade)

    @property
    def headline(self) -> str:
        return _DISTORTION_HEADLINES.get(self.distortion_grade, _INPUT_HEADLINES[self.grade])

    @property
    def interpolated_channels(self) -> list[int]:
        """The channels to which, as the result records, `restore` added no detail."""
        records = (
            self.provenance.get("channels", []) if self.provenance.get("job") == "restore" else []
        )
        return sorted({record["channel"] for record in records if record.get("detail_withheld")})

    @property
    def explanation(self) -> str:
        """The reasons for the grade, each channel's distortion first."""
        reasons = [
            (f"{channel.label}: " if len(self.channels) > 1 else "") + finding.text
            for channel in self.channels
            for finding in sorted(channel.findings, key=lambda item: item.check != "agreement")
            if finding.grade != "good"
        ]
        if self.interpolated_channels:
            channels = ", ".join(map(str, self.interpolated_channels))
            reasons.append(f"Channel {channels} was only denoised and interpolated.")
        return " ".join(reasons)

    @property
    def verdict(self) -> str:
        return f"{self.headline} {self.explanation}".rstrip()

    @property
    def record(self) -> dict[str, Any]:
        names = ("grade", "verdict", "flagged_share", "relative_error")
        summary = {name: getattr(self, name) for name in names}
        return {**summary, "channels": [channel.record for channel in self.channels]}


def describe_distortion(summary: DistortionSummary, mismatches: list[Mismatch]) -> Finding:
    """The finding on a channel's distorted regions. `mismatches` has the largest error first."""
    if not mismatches:
        return Finding("agreement", "good", "No difference exceeds the noise and the tolerance.")
    count, largest = summary.region_count, mismatches[0]
    subject = "One region differs" if count == 1 else f"{count:,} regions differ"
    text = (
        f"{subject} from the data ({summary.area_fraction:.2%} of the area, with "
        f"{summary.light_fraction:.2%} of the light){'' if count == 1 else '. In the largest'}: "
        f"{_DESCRIPTIONS[largest.kind]} at {largest.location_text}."
    )
    return Finding("agreement", summary.grade, text)
