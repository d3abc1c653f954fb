"""Quality metrics of a SIM reconstruction, and their summary for users."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.sim.bands import SeparatedBands

_MIN_GOOD_GAIN = 1.45
# A smaller gain is within the quantisation of the frequency rings.
_MIN_REPORTED_GAIN = 1.05
# A fraction of the widefield cut-off that a bright widefield image also reaches.
_MIN_CUTOFF_FRACTION = 0.85


@dataclass(frozen=True)
class SimQuality:
    """The quality metrics of one reconstruction.

    Attributes
    ----------
    significance
        The lowest significance of any angle's correlation peak, in standard deviations, in the
        frames on which the pattern was measured.
    confirmed
        Whether the stripes of every angle were detected in this stack. If not, the stored phases of
        the pattern were used for some angles.
    contrast_to_noise
        The modulation amplitude over the noise in the specimen's bright features (SIMcheck's MCNR,
        doi:10.1038/srep15915). Fine stripes lower it, because the OTF attenuates them.
    resolution_px, widefield_resolution_px
        The shortest period, in input pixels, at which the SNR is at least 1: in the reconstruction,
        and in the mean of the same frames. Smaller is better.
    cutoff
        The widefield cut-off, in cycles per pixel.
    wiener
        The Wiener constant at the widefield cut-off.
    offset
        The camera offset, as given or as estimated from the darkest patches.
    brightness
        The relative brightness of each frame, by angle and phase, with a mean of 1.
    """

    significance: float
    confirmed: bool
    contrast_to_noise: float
    resolution_px: float
    widefield_resolution_px: float
    cutoff: float
    wiener: float
    offset: float
    brightness: tuple[tuple[float, ...], ...]
    pixel_size_um: float | None = None

    @property
    def verdict(self) -> str:
        """One of good, moderate and poor. A poor result does not reach the widefield cut-off."""
        if not self.confirmed or self.resolution_px * self.cutoff * _MIN_CUTOFF_FRACTION > 1:
            return "poor"
        return "good" if self.resolution_gain >= _MIN_GOOD_GAIN else "moderate"

    @property
    def resolution_nm(self) -> float | None:
        return self._convert_to_nm(self.resolution_px)

    @property
    def widefield_resolution_nm(self) -> float | None:
        return self._convert_to_nm(self.widefield_resolution_px)

    @property
    def resolution_gain(self) -> float:
        return self.widefield_resolution_px / self.resolution_px

    def to_record(self) -> dict[str, Any]:
        derived = ("verdict", "resolution_nm", "widefield_resolution_nm", "resolution_gain")
        return {name: getattr(self, name) for name in derived} | asdict(self)

    def format_length(self, length_px: float) -> str:
        """Format a length in input pixels, in nm if the pixel size is known."""
        length_nm = self._convert_to_nm(length_px)
        return f"{length_nm:.0f} nm" if length_nm else f"{length_px:.1f} pixels"

    def describe_resolution(self) -> str:
        """State the SIM and widefield resolutions in one unit, and the gain between them.

        If noise limits the result, add the diffraction limit, which users would otherwise assume
        to be the widefield resolution.
        """
        gain = self.resolution_gain
        comparison = f"SIM is {gain:.1f}x finer" if gain >= _MIN_REPORTED_GAIN else "no gain"
        text = (
            f"resolution {self.format_length(self.resolution_px)} in SIM, "
            f"{self.format_length(self.widefield_resolution_px)} in widefield ({comparison})"
        )
        if self.resolution_px * self.cutoff > 1:
            limit = self.format_length(1 / self.cutoff)
            text += f", limited by low SNR (widefield diffraction limit {limit})"
        return text

    def __str__(self) -> str:
        return (
            f"{self.verdict}: {self.describe_resolution()}; pattern significance "
            f"{self.significance:.0f}, modulation contrast-to-noise {self.contrast_to_noise:.1f}"
            + ("" if self.confirmed else "; SNR too low to confirm the pattern")
        )

    def _convert_to_nm(self, length_px: float) -> float | None:
        return self.pixel_size_um and 1000 * self.pixel_size_um * length_px


def compute_contrast_to_noise(separated: SeparatedBands, stride: int) -> float:
    """Return the mean MCNR over angles and bright features. As in SIMcheck, 3 planes are pooled."""
    widefield = separated.widefield[:, ::stride, ::stride]
    features = widefield >= _compute_otsu_threshold(widefield)
    ratio = np.sqrt(
        separated.modulation_power[:, features] / separated.variance[features].mean()
    ).mean()
    return float(ratio * min(len(widefield), 3) ** 0.5)


def find_finest_period(
    frequencies: NDArray[np.floating], signal_to_noise: NDArray[np.floating]
) -> float:
    """Return the period of the highest ring whose SNR, like its predecessor's, is at least 1."""
    is_above_noise = signal_to_noise >= 1
    last_index = np.flatnonzero(is_above_noise[1:] & is_above_noise[:-1]).max(initial=0) + 1
    return float(1 / frequencies[last_index])


def _compute_otsu_threshold(values: Float32Array) -> float:
    """Return Otsu's threshold, computed exactly from the sorted `values`."""
    sorted_values = np.sort(values, axis=None).astype(np.float64)
    lower_counts = np.arange(1, len(sorted_values))
    cumulative_deviation = np.cumsum(sorted_values - sorted_values.mean())[:-1]
    return float(
        sorted_values[np.argmax(cumulative_deviation**2 / (lower_counts * lower_counts[::-1])) + 1]
    )
