"""`write`."""

from pathlib import Path

from numpy.typing import DTypeLike

from w2s import io
from w2s.core.blocks import ComputedArray
from w2s.core.image import Image, PixelArray
from w2s.execution.streaming import OutputTarget, ProgressCallback, compute_and_save
from w2s.execution.workers import start_workers
from w2s.io.atomic import PathLike
from w2s.io.dtypes import resolve_dtype
from w2s.jobs.caller_warnings import warn_caller
from w2s.jobs.clipping import describe_clipping
from w2s.jobs.image_sources import convert_to_image


def write(
    path: PathLike,
    image: Image | PixelArray,
    *,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    compression: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> io.WriteSummary:
    """Write an image with its metadata. Lazy pixels are computed in blocks, in bounded memory.

    The write is atomic: `path` appears only when the file is complete.

    Parameters
    ----------
    path
        Its suffix selects the format: `.tif` (ImageJ), `.ome.tif` or `.ome.zarr`.
    axes
        One letter per dimension. For an array, Y and X are last by default.
    dtype
        By default, or with "same", the image's own. For an integer type, values are rounded and
        clipped.
    compression
        A lossless codec: "none", "zlib", "lzw" (TIFF only) or "zstd" (OME-TIFF and OME-Zarr only).
        By default TIFF is uncompressed, and OME-Zarr uses "zstd".
    overwrite
        Replace an existing file.
    scheduler
        The address of a Dask scheduler whose workers compute a lazy result of `restore`
        or `denoise`. They must have access to the same paths.
    progress
        Called with (done, total) as such a result is computed. Raise an exception to cancel.

    Returns
    -------
    The `paths` written, which are several if the format lacks one of the image's axes, and the
    number of pixels `clipped`.
    """
    image = convert_to_image(image, axes)
    dtype = resolve_dtype(dtype, image.data.dtype)
    if isinstance(image.data, ComputedArray):
        target = OutputTarget(image, Path(path), dtype, overwrite, compression)
        with start_workers(scheduler=scheduler) as workers:
            clipped_count = compute_and_save([target], workers, progress)
        summary = io.WriteSummary(io.get_output_paths(path, target.template), clipped_count)
    else:
        summary = io.write_image(
            path, image, dtype=dtype, overwrite=overwrite, compression=compression
        )
    if summary.clipped:
        warn_caller(f"{path}: {describe_clipping(summary.clipped)}")
    return summary
