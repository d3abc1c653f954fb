"""Selects the channels of an image that are processed, and determines their optics."""

from collections.abc import Sequence

from w2s.core.errors import SettingError
from w2s.core.image import Image, get_sample_names
from w2s.physics.optics import Optics

# The smallest camera pixels, before magnification, have about this size.
_MIN_SENSOR_PIXEL_UM = 2.4
# A larger pixel size is more likely the dpi of a screen or printer.
_MAX_SENSOR_PIXEL_UM = 40
# In cycles per pixel: from ten times oversampled to eight times undersampled.
_MIN_CUTOFF, _MAX_CUTOFF = 0.05, 4.0


def _format_index_and_name(index: int, names: Sequence[str] | None) -> str:
    name = names[index] if names and index < len(names) else None
    return f"{index} ({name})" if name else str(index)


def format_channel_label(image: Image, index: tuple[int, int]) -> str:
    """The capitalized label of the channel at `index` along (C, S)."""
    colour = f", colour {index[1]}" if image.sizes.get("S", 1) > 1 else ""
    return f"Channel {_format_index_and_name(index[0], image.channel_names)}{colour}"


def select_channels(
    image: Image, requested: Sequence[int | str] | None, parameter: str = "channels"
) -> tuple[list[tuple[int, int]], list[str]]:
    """The indices along (C, S) to process, and messages on those that are skipped by default.

    `requested` holds indices or names along C, or along S for an RGB image that has no C.
    `parameter` is its name in error messages.
    """
    channels, samples = (range(image.sizes.get(letter, 1)) for letter in "CS")
    if requested is not None and len(channels) == 1 and len(samples) > 1:
        # The colour names also select among four samples that include no alpha.
        names = get_sample_names(image) or ("red", "green", "blue")[: len(samples)]
        return [(0, s) for s in _resolve_indices(requested, len(samples), names, parameter)], []

    messages = []
    if requested is not None:
        selected = _resolve_indices(requested, len(channels), image.channel_names or (), parameter)
    else:
        selected = [c for c in channels if not (image.transmitted and image.transmitted[c])]
        if skipped := [c for c in channels if c not in selected]:
            labels = ", ".join(_format_index_and_name(c, image.channel_names) for c in skipped)
            messages.append(
                f"Transmitted light was not processed: channel {labels}. "
                "To process it, list it in `channels`."
            )
    if image.alpha_samples:
        remedy = f" If it holds intensities, pass `channels={list(samples)}`."
        messages.append(
            f"Sample {', '.join(map(str, image.alpha_samples))} is declared as alpha (opacity) and "
            f"was not processed.{remedy if len(channels) == 1 else ''}"
        )
    return [(c, s) for c in selected for s in samples if s not in image.alpha_samples], messages


def _resolve_indices(
    requested: Sequence[int | str], count: int, names: Sequence[str], parameter: str
) -> list[int]:
    """The sorted indices that `requested` selects. An index takes precedence over a name."""
    indices = set()
    for selector in requested:
        key = str(selector).strip().casefold()
        matches = {index for index, name in enumerate(names) if name.strip().casefold() == key}
        if key.isdecimal() and int(key) < count:
            indices.add(int(key))
        elif matches and isinstance(selector, str):
            indices |= matches
        else:
            available = ", ".join(_format_index_and_name(index, names) for index in range(count))
            raise SettingError(
                f"`{parameter}` selects {selector!r}, but the image's channels are {available}."
            )
    return sorted(indices)


def broadcast_wavelengths(image: Image, wavelengths_nm: Sequence[float]) -> list[list[float]]:
    """Expand the user's `wavelengths_nm` to a table that is indexed by C and S."""
    channel_count, sample_count = (image.sizes.get(letter, 1) for letter in "CS")
    value_count, alpha = len(wavelengths_nm), image.alpha_samples
    if value_count in (1, channel_count):
        return [[wavelengths_nm[c % value_count]] * sample_count for c in range(channel_count)]
    if channel_count == 1 and value_count == sample_count:
        return [list(wavelengths_nm)]
    if channel_count == 1 and value_count == sample_count - len(alpha):
        remaining = iter(wavelengths_nm)
        return [
            [wavelengths_nm[-1] if s in alpha else next(remaining) for s in range(sample_count)]
        ]
    raise SettingError(
        f"`wavelength_nm` has {value_count} values, but the number of channels is "
        f"{channel_count if channel_count > 1 else sample_count}. "
        "Pass one value per channel, or one for all."
    )


def find_cutoff(
    pixel_size_um: float | None, na: float | None, wavelength_nm: float | None
) -> tuple[float | None, str | None]:
    """The cut-off frequency in cycles per pixel, and a message if the optics are implausible.

    The cut-off is None if a parameter is missing or implausible.
    """
    remedy = "so the optics were ignored. Set `pixel_size_um` to the pixel size in the specimen."
    if pixel_size_um is not None and pixel_size_um >= _MIN_SENSOR_PIXEL_UM:
        is_sensor_pixel = pixel_size_um < _MAX_SENSOR_PIXEL_UM
        origin = "the camera's sensor pixel" if is_sensor_pixel else "a screen or printer dpi value"
        return None, f"The pixel size of {pixel_size_um:.4g} µm is probably {origin}, {remedy}"
    if pixel_size_um is None or na is None or wavelength_nm is None:
        return None, None
    try:
        cutoff = Optics(pixel_size_um, na, wavelength_nm).cutoff
    except SettingError as error:
        return None, f"The optics in the metadata were ignored. {error}"
    if not _MIN_CUTOFF <= cutoff <= _MAX_CUTOFF:
        problem = f"The pixel size of {pixel_size_um:.4g} µm is implausible for an NA of {na:g}"
        return None, f"{problem}, {remedy}"
    return cutoff, None
