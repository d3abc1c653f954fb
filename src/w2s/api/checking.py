"""`check` and `disagreement`, which compare the result of any software with its input."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from w2s.api.keywords import CameraKeywords, CheckKeywords, expand_signature
from w2s.core.image import Image, PixelArray
from w2s.diagnostics.assessment import Assessment
from w2s.io.atomic import PathLike
from w2s.jobs.builders import build_acquisition, list_requested_channels
from w2s.jobs.caller_warnings import warn_caller
from w2s.jobs.check import assess_result
from w2s.jobs.comparison import Comparison
from w2s.jobs.image_sources import convert_to_image, find_matching_axes, load_image
from w2s.jobs.incomplete_optics import describe_incomplete_optics
from w2s.jobs.options import CameraOptions, CheckOptions


@expand_signature(CheckOptions)
def check(
    image: Image | PixelArray,
    result: Image | PixelArray,
    *,
    report: PathLike | None = None,
    overwrite: bool = False,
    **keywords: Unpack[CheckKeywords],
) -> Assessment:
    """Check that `image` is suitable for restoration, and that all of `result` agrees with it.

    Parameters
    ----------
    image, result
        `result` may come from any software and have any units. It has the planes of `image`, and
        the same number of rows and columns or an integer multiple.
    uncertainty
        The uncertainty of `result`, or its path, to show in the report.
    keep_haze
        Whether `result` should conserve intensities, so that regional means are compared. By
        default this follows its provenance, or else whether most of the means agree.
    report
        The path of an HTML report with the findings and figures.
    overwrite
        Replace an existing `report`.
    axes, channels, noise, gain, offset, dark, pixel_size_um, na, wavelength_nm
        As for `w2s.restore`.

    Returns
    -------
    An `Assessment`. Its `grade` is "good", "warn" or "bad", and its `verdict` gives the reason.
    `relative_error` is the largest error of any channel in distorted regions, as a fraction of
    that channel's light. Each of its `channels` has `findings`, `distortion`, `mismatches`,
    `flagged_share`, `resolution_before_nm` and `resolution_after_nm`.

    Examples
    --------
    >>> import w2s
    >>> noisy = w2s.simulate(size=128, seed=1).noisy
    >>> w2s.check(noisy, w2s.restore(noisy)).flagged_share < 0.01
    True
    """
    from w2s.reports.page import check_report_path

    options = CheckOptions(**keywords)
    if report is not None:
        check_report_path(report, overwrite)
    comparison = _build_comparison(image, result, options)
    uncertainty = None
    if options.uncertainty is not None:
        axes = find_matching_axes(options.uncertainty, comparison.result.image)
        uncertainty = load_image(options.uncertainty, axes)
    assessment = assess_result(comparison, uncertainty, keep_haze=options.keep_haze)
    if report is not None:
        from w2s.reports.restoration import write_restoration_report

        write_restoration_report(
            report, assessment, comparison.image.name or "image", overwrite=overwrite
        )
    return assessment


@expand_signature(CameraOptions)
def disagreement[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, result: Image | PixelArray, **keywords: Unpack[CameraKeywords]
) -> Data:
    """Map where `result` has structure that `image` rules out, or lacks structure that it shows.

    `result` is blurred and binned to the grid of `image`. The residual, excluding out-of-focus
    light, is searched for spots and lines.

    Parameters
    ----------
    axes, channels, noise, gain, offset, dark, pixel_size_um, na, wavelength_nm
        As for `w2s.restore`.

    Returns
    -------
    The same type and shape as `image`, in standard deviations of the noise. Values above
    `w2s.diagnostics.Z_SCORE_THRESHOLD` mark invented structure, and values below its negative mark
    lost structure. Two NumPy arrays are compared immediately. Otherwise the map is computed when it
    is indexed or written.
    """
    comparison = _build_comparison(image, result, CameraOptions(**keywords))
    z_scores = comparison.build_disagreement_image()
    sources = comparison.image, comparison.result.image
    if all(isinstance(source.data, np.ndarray) for source in sources):
        z_scores = replace(z_scores, data=np.asarray(z_scores.data))
    output: Any = z_scores if isinstance(image, Image) else z_scores.data
    return output  # type: ignore[no-any-return]


def _build_comparison(
    image: Image | PixelArray, result: Image | PixelArray, options: CameraOptions
) -> Comparison:
    acquisition = build_acquisition(options)
    source = convert_to_image(image, options.axes)
    comparison = Comparison.from_images(
        source,
        convert_to_image(result, find_matching_axes(result, source)),
        acquisition,
        list_requested_channels(options),
    )
    channel_indices = (channel for channel, _ in comparison.measurements)
    for message in describe_incomplete_optics(source, acquisition, channel_indices):
        warn_caller(message)
    return comparison
