"""The camera and optics parameters that the user supplies."""

from dataclasses import dataclass, fields, replace
from typing import Any

from w2s.core.image import Image
from w2s.estimation.channel_statistics import measure_channel
from w2s.jobs.channels import broadcast_wavelengths
from w2s.methods.dark_frames import DarkFrames
from w2s.physics.noise import NoiseModel
from w2s.physics.optics import Optics


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """User-supplied camera and optics parameters, which override metadata and estimates.

    `w2s.jobs.builders.build_acquisition` creates it from a job's options.
    """

    noise: NoiseModel | None = None
    gain: float | None = None
    offset: float | None = None
    dark: DarkFrames | None = None
    pixel_size_um: float | None = None
    na: float | None = None
    wavelengths_nm: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        # Validate the values now, so that a batch reports an invalid one once, not for each file.
        values = {"pixel_size_um": self.pixel_size_um, "na": self.na}
        optics = Optics(**{name: value for name, value in values.items() if value is not None})
        for wavelength_nm in self.wavelengths_nm or ():
            replace(optics, wavelength_nm=wavelength_nm)
        if self.gain is not None or self.offset is not None:
            measure_channel([], gain=self.gain, offset=self.offset)

    @property
    def record(self) -> dict[str, Any]:
        """The parameters that are not None, in JSON-serializable form."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["noise"] = self.noise and [self.noise.gain, self.noise.variance]
        values["dark"] = self.dark and self.dark.digest
        return {name: value for name, value in values.items() if value is not None}

    def get_wavelength_nm(self, image: Image, index: tuple[int, int]) -> float | None:
        """The emission wavelength of the channel at `index` along (C, S), given or recorded."""
        if self.wavelengths_nm:
            return broadcast_wavelengths(image, self.wavelengths_nm)[index[0]][index[1]]
        return image.wavelengths_nm[index[0]] if image.wavelengths_nm else None

    def apply_calibration(self, image: Image) -> Image:
        """`image` with its recorded optics replaced by the parameters that are not None."""
        wavelengths_nm = image.wavelengths_nm
        if self.wavelengths_nm:
            table = broadcast_wavelengths(image, self.wavelengths_nm)
            wavelengths_nm = tuple(row[0] if len(set(row)) == 1 else None for row in table)
        return replace(
            image,
            pixel_size_um=self.pixel_size_um or image.pixel_size_um,
            na=self.na or image.na,
            wavelengths_nm=wavelengths_nm,
        )
