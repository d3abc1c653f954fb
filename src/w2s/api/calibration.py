"""`calibrate_noise`."""

from w2s.core.errors import InputError, SettingError
from w2s.core.image import Image, PixelArray, get_stack_sizes, read_plane
from w2s.estimation.noise_calibration import estimate_noise_from_frames
from w2s.jobs.channels import select_channels
from w2s.jobs.image_sources import convert_to_image
from w2s.physics.noise import NoiseModel

_MAX_FRAME_COUNT = 100


def calibrate_noise(
    frames: Image | PixelArray, *, axes: str | None = None, channel: int | str | None = None
) -> NoiseModel:
    """Measure a camera's noise from repeated frames of a stationary specimen.

    Pass the result as `noise` to `w2s.denoise` or `w2s.restore`, for images acquired with the same
    camera settings. A field with both dark and bright regions gives the best fit. Flicker and
    bleaching do not affect it.

    Parameters
    ----------
    frames
        Two or more frames along T, or else along the only non-channel axis besides Y and X. The
        first 100 are read, at the middle index of any other axis.
    axes
        One letter per dimension, such as "TYX".
    channel
        The index from 0, or the name, of the channel. It is required if there are several.

    Examples
    --------
    >>> import numpy as np, w2s
    >>> photons = np.broadcast_to(np.linspace(0, 200, 128), (10, 128, 128))
    >>> round(w2s.calibrate_noise(2 * np.random.default_rng(0).poisson(photons)).gain, 1)
    2.0
    """
    image = convert_to_image(frames, axes)
    indices, _ = select_channels(image, None if channel is None else [channel], "channel")
    if len(indices) != 1:
        raise SettingError(f"Calibration requires 1 channel, not {len(indices)}. Pass `channel`.")
    return calibrate_channel_noise(image, indices[0])


def calibrate_channel_noise(image: Image, index: tuple[int, int]) -> NoiseModel:
    """Measure the noise model of the channel at `index` along (C, S)."""
    sizes = image.sizes
    stack_axes = [letter for letter, size in get_stack_sizes(image).items() if size > 1]
    if "T" not in stack_axes and len(stack_axes) != 1:
        raise InputError(
            "Calibration requires two or more frames of the same field along T, but the image has "
            f"axes {image.axes} and shape {image.data.shape}. If the axes are wrong, pass `axes`."
        )
    time_axis = "T" if "T" in stack_axes else stack_axes[0]
    position = {letter: size // 2 for letter, size in sizes.items() if letter not in "YX"}
    position["C"], position["S"] = index
    frame_count = min(sizes[time_axis], _MAX_FRAME_COUNT)
    return estimate_noise_from_frames(
        read_plane(image, {**position, time_axis: frame}) for frame in range(frame_count)
    )
