"""`restore` and `denoise`."""

from typing import Any, Literal, Unpack, overload

from numpy.typing import NDArray

from w2s.api.job_runner import run_job
from w2s.api.keywords import DenoiseKeywords, RestoreKeywords, expand_signature
from w2s.core.image import Image, PixelArray
from w2s.jobs.builders import build_denoise_job, build_restore_job
from w2s.jobs.options import DenoiseOptions, RestoreOptions


@overload
def restore[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, *, uncertainty: Literal[False] = ..., **keywords: Unpack[RestoreKeywords]
) -> Data: ...
@overload
def restore[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, *, uncertainty: Literal[True], **keywords: Unpack[RestoreKeywords]
) -> tuple[Data, Data]: ...
@overload
def restore[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, *, uncertainty: bool, **keywords: Unpack[RestoreKeywords]
) -> Data | tuple[Data, Data]: ...
@expand_signature(RestoreOptions)
def restore(
    image: Image | PixelArray,
    *,
    uncertainty: bool = RestoreOptions.uncertainty,
    **keywords: Unpack[RestoreKeywords],
) -> Any:
    """Denoise a widefield image and restore it at 2x, with intensities conserved.

    Planes are processed independently. The added detail is predicted, not measured. Each channel's
    noise is estimated once, during this call, from a bounded sample of its planes.

    Parameters
    ----------
    image
        An `Image`, or an array of any real type. NaN and infinite pixels are NaN in the result.
    axes
        One letter per dimension, such as "TCYX". By default Y and X are last, and the other
        dimensions are planes of one channel: mark channels with C, or RGB colours with S.
    keep_haze
        True conserves intensities. False subtracts the estimated out-of-focus light, which gives
        the contrast of SIM. A warning then states the fraction removed from each channel, which an
        `Image` also records as "removed_light_fraction" in `provenance["channels"]`.
    neighbours
        Also use the three preceding and following planes, along T or else Z, wherever they show
        the same structure.
    uncertainty
        Return a pair: the result, and the predicted standard deviation of its error at each pixel.
    force_detail
        Apply super-resolution even to a channel whose known optics are clearly undersampled. By
        default such a channel is only denoised and interpolated, with a warning.
    model
        The name of a shipped model, or the path of an .onnx file.
    channels
        The indices from 0, or the names, of the channels to restore; the others are interpolated.
        By default, all channels except transmitted light.
    noise, gain, offset
        Known camera parameters, in the image's units. The missing ones are estimated.
    dark
        Frames acquired with no light, or their path. The camera's fixed pattern is subtracted, and
        its offset is kept.
    pixel_size_um, na, wavelength_nm
        The optics, which override the metadata. Pass one emission wavelength, or one per channel.
        All three must be known to take effect; a warning names those that are missing.
    tile
        The tile side in input pixels. Smaller tiles need less memory, and give the same result.
    device
        "auto", "cpu", "gpu" (any vendor's, through WebGPU) or "cuda".
    threads
        The number of CPU threads. By default, one per available core.

    Returns
    -------
    The same type as `image`, in float32 and in its units, with twice the rows and columns. Each
    input pixel covers a 2x2 block. A NumPy array is computed immediately. A Dask array gives a Dask
    array. Other lazy pixels, such as a file's, are computed when they are indexed or written.

    Examples
    --------
    >>> import numpy as np, w2s
    >>> w2s.restore(np.full((2, 30, 40), 100), axes="CYX").shape
    (2, 60, 80)
    """
    options = RestoreOptions(uncertainty=uncertainty, **keywords)
    return run_job(build_restore_job(options), image, options.axes, options.threads)


@overload
def denoise[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, *, uncertainty: Literal[False] = ..., **keywords: Unpack[DenoiseKeywords]
) -> Data: ...
@overload
def denoise[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, *, uncertainty: Literal[True], **keywords: Unpack[DenoiseKeywords]
) -> tuple[Data, Data]: ...
@overload
def denoise[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, *, uncertainty: bool, **keywords: Unpack[DenoiseKeywords]
) -> Data | tuple[Data, Data]: ...
@expand_signature(DenoiseOptions)
def denoise(
    image: Image | PixelArray,
    *,
    uncertainty: bool = DenoiseOptions.uncertainty,
    **keywords: Unpack[DenoiseKeywords],
) -> Any:
    """Denoise an image on its own pixel grid, with intensities conserved.

    `method` is "w2s" (the shipped network), "bm3d", "epll" or "purelet". The other parameters and
    the result are as for `w2s.restore`, except that unselected channels are copied. Only the
    network predicts an `uncertainty`.

    Examples
    --------
    >>> import numpy as np, w2s
    >>> noisy = np.random.default_rng(0).normal(100, 25, (64, 64))
    >>> bool(w2s.denoise(noisy, noise=w2s.NoiseModel(gain=0.0, variance=625.0)).std() < 10)
    True
    """
    options = DenoiseOptions(uncertainty=uncertainty, **keywords)
    return run_job(build_denoise_job(options), image, options.axes, options.threads)
