"""Reports optics parameters that have no effect because another one is missing."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from w2s.core.image import Image

if TYPE_CHECKING:
    from w2s.jobs.acquisition import Acquisition


def describe_incomplete_optics(
    image: Image, acquisition: Acquisition, channel_indices: Iterable[int]
) -> list[str]:
    """A message that names the missing parameters, if the user gave some optics but not enough.

    The cut-off frequency requires a pixel size, an NA and a wavelength, each from `acquisition` or
    from `image`. Only the wavelengths at `channel_indices` along C are required.
    """
    user_values = {
        "pixel_size_um": acquisition.pixel_size_um,
        "na": acquisition.na,
        "wavelength_nm": acquisition.wavelengths_nm,
    }
    indices = sorted(set(channel_indices))
    without_wavelength = [
        index for index in indices if not (image.wavelengths_nm and image.wavelengths_nm[index])
    ]
    is_recorded = {
        "pixel_size_um": bool(image.pixel_size_um),
        "na": bool(image.na),
        "wavelength_nm": not without_wavelength,
    }
    supplied = [name for name, value in user_values.items() if value]
    missing = [name for name in user_values if name not in supplied and not is_recorded[name]]
    if not (supplied and missing):
        return []
    message = (
        f"Incomplete optics: {_join_parameters(supplied)} cannot give the cut-off frequency "
        f"without {_join_parameters(missing)}, which the image does not record"
    )
    if "wavelength_nm" in missing and without_wavelength != indices:
        message += f" (no wavelength for channel {', '.join(map(str, without_wavelength))})"
    if acquisition.pixel_size_um:
        message += ". The pixel size is still used for spatial calibration"
    return [f"{message}."]


def _join_parameters(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
