"""`deconvolve`."""

from typing import Any, Unpack, cast

from numpy.typing import NDArray

from w2s.api.job_runner import run_job
from w2s.api.keywords import DeconvolveKeywords, expand_signature
from w2s.core.image import Image, PixelArray
from w2s.jobs.builders import build_deconvolve_job
from w2s.jobs.options import DeconvolveOptions


@expand_signature(DeconvolveOptions)
def deconvolve[Data: (Image, NDArray[Any], PixelArray)](
    image: Data, **keywords: Unpack[DeconvolveKeywords]
) -> Data:
    """Deconvolve a z-stack or a single plane, with light from outside the image modelled.

    Each plane is denoised, and the stack is then deconvolved by accelerated Richardson-Lucy
    iteration. The settings are chosen once for each channel, so time points stay comparable.

    Parameters
    ----------
    image
        An `Image`, or an array of any real type. NaN and infinite pixels are NaN in the result.
    axes
        One letter per dimension, such as "TZCYX". By default a 3D array is "ZYX". Without Z, or
        with fewer than four planes along it, each plane is deconvolved on its own.
    denoise
        False skips the denoising network, for a purely classical result.
    scale
        2 interpolates the result onto a grid twice as fine along Y and X.
    iterations
        The number at full resolution; by default from the SNR. More give a sharper and noisier
        result. One does the work of many plain Richardson-Lucy iterations.
    smoothing
        The FWHM of the final Gaussian filter as a fraction of the PSF's; by default from the SNR.
    psf
        A measured PSF or a raw stack of beads, or its path. By default the PSF is computed.
    pixel_size_um, z_step_um, na, wavelength_nm, refractive_index
        The optics, which override the metadata. Pass one emission wavelength, or one per channel.
        `refractive_index` is the immersion medium's; if it is unknown, the NA selects it.
    sample_index, depth_um
        The specimen's refractive index and its distance from the coverslip, for the spherical
        aberration of a mismatch. The depth is negative if the stack runs towards the coverslip.
    pinhole_au
        The diameter of the confocal pinhole in Airy units, or 0 for widefield.
    channels, noise, gain, offset, dark, threads
        As for `w2s.restore`.
    tile
        The tile side in input pixels. Smaller tiles need less memory and more time.
    device
        "auto", "cpu", "cuda" or "gpu". On a GPU, the iteration requires the `torch` extra.

    Returns
    -------
    The same type as `image`, in float32 and in its units. An object well inside the stack keeps
    its sum over all planes. A lazy result computes a whole stack whenever it is indexed.

    Examples
    --------
    >>> import numpy as np, w2s
    >>> stack = w2s.simulate("puncta", size=32, planes=8, z_step_um=0.25).noisy
    >>> sharp = w2s.deconvolve(stack, refractive_index=1.515)
    >>> bool(np.max(sharp.data) > np.max(stack.data))
    True
    """
    options = DeconvolveOptions(**keywords)
    return cast(Data, run_job(build_deconvolve_job(options), image, options.axes, options.threads))
