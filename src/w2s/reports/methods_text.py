"""A paragraph for a paper's methods, from a result's provenance."""

from collections.abc import Mapping, Sequence
from typing import Any

import w2s
from w2s.diagnostics.assessment import Assessment

_CLASSICAL = {"bm3d": "BM3D", "epll": "EPLL", "purelet": "PURE-LET"}


def build_methods_paragraph(assessment: Assessment) -> str:
    """The paragraph describes the processing only if `restore` or `denoise` recorded that."""
    provenance = assessment.provenance
    is_w2s_result = provenance.get("software") == "w2s" and provenance.get("job") in (
        "restore",
        "denoise",
    )
    noises = "; ".join(
        f"gain {statistics.noise.gain:.3g} and background {statistics.background:.4g}"
        for statistics in (channel.statistics for channel in assessment.channels)
    )
    areas = ", ".join(f"{channel.distortion.area_fraction:.2%}" for channel in assessment.channels)
    resolutions = "; ".join(channel.resolution_text for channel in assessment.channels)
    compares_means = any(channel.mean_score is not None for channel in assessment.channels)
    means = ", and regional mean intensities were compared" if compares_means else ""
    interpolated = assessment.interpolated_channels
    return (
        f"{_describe_processing(provenance, interpolated) if is_w2s_result else ''}"
        f"The camera's noise was modelled as Poisson-Gaussian ({noises}). To test it for invented "
        f"or lost structure (w2s {w2s.__version__}), the result was blurred and binned back to the "
        f"raw image, the difference was searched with matched filters for spots and lines{means}; "
        f"{areas} of the area checked differed by more than the noise and a tolerance relative to "
        "the local intensity. Decorrelation analysis (Descloux et al., Nature Methods 16, 918, "
        f"2019) gave a resolution of {resolutions}; this describes the image's sharpness, and is "
        "not a measured optical resolution."
    )


def _describe_processing(provenance: Mapping[str, Any], interpolated_channels: list[int]) -> str:
    method = _CLASSICAL.get(provenance.get("method", ""), provenance.get("method"))
    if "model" in provenance:
        digest = str(provenance.get("model_sha256"))[:12]
        method = f'the convolutional network "{provenance["model"]}" (SHA-256 {digest})'
    tool = f"plane by plane with w2s {provenance.get('version')}, using {method}"
    if provenance.get("settings", {}).get("neighbours"):
        tool += " and up to six adjacent planes, registered, where they agreed within the noise"
    if provenance["job"] == "denoise":
        return f"Images were denoised {tool}. "
    haze = "kept" if provenance.get("settings", {}).get("keep_haze") else "removed"
    text = (
        f"Widefield images were denoised and enlarged {tool}, with out-of-focus light {haze}. "
        "Detail beyond the optics' cut-off is the network's prediction, not a measurement. "
    )
    text += _describe_removed_light(provenance.get("channels", ()))
    if any("haze_left" in channel for channel in provenance.get("channels", ())):
        text += (
            "The fraction of light removed was corrected for the change in dose along the series, "
            "by a calibration on its brightest frame, dimmed in simulation. "
        )
    if interpolated_channels:
        text += (
            f"Channel {', '.join(map(str, interpolated_channels))} did not support such detail, "
            "so it was denoised with w2s's denoising network and interpolated bicubically. "
        )
    return text


def _describe_removed_light(records: Sequence[Mapping[str, Any]]) -> str:
    measured = [record for record in records if "removed_light_fraction" in record]
    if not measured:
        return ""
    fractions = ", ".join(
        f"{record['removed_light_fraction']:.0%}"
        + (f" (channel {record['channel'] or record['colour']})" if len(records) > 1 else "")
        for record in measured
    )
    is_sampled = any(record.get("removed_light_is_sampled") for record in measured)
    basis = ", as measured on a sample of the data" if is_sampled else ""
    return f"Haze removal subtracted {fractions} of the light above the background{basis}. "
