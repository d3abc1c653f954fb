"""Determines each channel's PSF from an image's metadata, the options and an image of beads."""

import hashlib
import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError, SettingError
from w2s.core.image import Image, convert_to_float32
from w2s.deconvolution.beads import MeasuredPsf, measure_psf
from w2s.deconvolution.psf import Psf, TheoreticalPsf, VoxelSize
from w2s.jobs.channels import find_cutoff
from w2s.physics.optics import Optics
from w2s.physics.psf import PsfModel

MIN_STACK_DEPTH = 4
"""Fewer planes do not determine the out-of-focus light, so they are deconvolved one by one."""

MAX_BEAD_VOXEL_COUNT = 2**29
_MIN_Z_STEP_UM, _MAX_Z_STEP_UM = 0.005, 100.0
# Beyond this ratio of the two voxel sizes, one of the calibrations is wrong.
_MAX_VOXEL_RATIO = 12.0


@dataclass(frozen=True, eq=False)
class BeadImage:
    """The pixels (C, Z, Y, X) of a `psf` file, with its calibration."""

    stacks: Float32Array
    pixel_size_um: float | None
    pixel_aspect: float
    z_step_um: float | None
    _psfs: dict[tuple[int, VoxelSize], MeasuredPsf] = field(default_factory=dict)

    @classmethod
    def from_image(cls, image: Image) -> Self:
        if not 0 < math.prod(shape := image.data.shape) <= MAX_BEAD_VOXEL_COUNT:
            raise InputError(
                f"The `psf` image has the shape {shape}, but must have from 1 to "
                f"{MAX_BEAD_VOXEL_COUNT:,} pixels."
            )
        stack_axes = [axis for axis, size in image.sizes.items() if size > 1 and axis not in "CYX"]
        if len(stack_axes) > 1:
            raise InputError(f"The `psf` image has the axes {image.axes}, but must be one z-stack.")
        ranks = {"C": 0, "Y": 2, "X": 3}
        order = sorted(range(len(shape)), key=lambda index: ranks.get(image.axes[index], 1))
        sizes = image.sizes
        stacks = convert_to_float32(image.data).transpose(order)
        stacks = stacks.reshape(sizes.get("C", 1), -1, sizes["Y"], sizes["X"])
        return cls(stacks, image.pixel_size_um, image.pixel_aspect, image.z_step_um)

    @cached_property
    def digest(self) -> str:
        calibration = repr((self.stacks.shape, self.pixel_size_um, self.z_step_um)).encode()
        digest = hashlib.sha256(calibration)
        digest.update(np.ascontiguousarray(self.stacks))
        return digest.hexdigest()

    def get_psf(self, channel: int, voxel: VoxelSize) -> MeasuredPsf:
        """Return the PSF on the grid of `voxel`. A size that the file lacks equals the image's."""
        if (channel, voxel) not in self._psfs:
            x_um = self.pixel_size_um or voxel.x
            y_um = x_um * self.pixel_aspect if self.pixel_size_um else voxel.y
            source = VoxelSize(self.z_step_um or voxel.z, y_um, x_um)
            ratios = [source.x / voxel.x, source.z / voxel.z if source.z and voxel.z else 1]
            if max(*ratios, *(1 / ratio for ratio in ratios)) > _MAX_VOXEL_RATIO:
                raise InputError(
                    f"The `psf` image has pixels of {source.x:.4g} µm and a z step of "
                    f"{source.z or 0:.4g} µm, which do not fit the image's {voxel.x:.4g} and "
                    f"{voxel.z or 0:.4g} µm. Correct the calibration of one of them."
                )
            self._psfs[channel, voxel] = measure_psf(self.stacks[channel], source, voxel)
        return self._psfs[channel, voxel]


@dataclass(frozen=True)
class ChannelPsf:
    """The PSF to use, the theoretical one if that is another, and messages for the user."""

    psf: Psf
    theoretical: Psf | None
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class PsfSelector:
    """The options that determine the PSF. `w2s.deconvolve` documents them."""

    beads: BeadImage | None = None
    z_step_um: float | None = None
    refractive_index: float | None = None
    sample_index: float | None = None
    depth_um: float | None = None
    pinhole_au: float | None = None

    def __post_init__(self) -> None:
        if self.z_step_um is not None:
            _check_z_step(self.z_step_um)
        if self.depth_um and not self.sample_index:
            raise SettingError("`depth_um` has an effect only with `sample_index`.")

    @property
    def record(self) -> dict[str, Any]:
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        values["beads"] = self.beads and self.beads.digest
        return {name: value for name, value in values.items() if value is not None}

    def apply_calibration(self, image: Image) -> Image:
        return replace(
            image,
            z_step_um=self.z_step_um or image.z_step_um,
            immersion_index=self.refractive_index or image.immersion_index,
        )

    def select_psf(self, image: Image, channel: int, wavelength_nm: float | None) -> ChannelPsf:
        """Return the PSF of `channel` of a calibrated image."""
        depth, notes = image.sizes.get("Z", 1), []
        is_volume = depth >= MIN_STACK_DEPTH
        if 1 < depth < MIN_STACK_DEPTH:
            notes.append(
                f"{depth} planes do not determine the out-of-focus light, so each was deconvolved "
                f"on its own. A 3D deconvolution requires {MIN_STACK_DEPTH} planes or more."
            )
        if self.beads:
            return self._select_measured_psf(self.beads, image, channel, wavelength_nm, notes)
        psf = self._build_theoretical_psf(image, channel, wavelength_nm, is_volume)
        model = psf.model
        if not image.immersion_index:
            notes.append(
                f"The immersion medium is not recorded. Its refractive index was taken as "
                f"{model.immersion_index:g}; set `refractive_index` if that is wrong."
            )
        if psf.voxel.z and psf.voxel.z > 1 / model.axial_cutoff_per_um:
            notes.append(
                f"Undersampled along Z (z step {psf.voxel.z:.3g} µm, Nyquist "
                f"{0.5 / model.axial_cutoff_per_um:.2g} µm): axial resolution cannot improve, and "
                "objects between the planes lose intensity."
            )
        return ChannelPsf(psf, None, tuple(notes))

    def _build_theoretical_psf(
        self, image: Image, channel: int, wavelength_nm: float | None, is_volume: bool
    ) -> TheoreticalPsf:
        pixel_size_um, na, z_step_um = image.pixel_size_um, image.na, image.z_step_um
        values = {"pixel_size_um": pixel_size_um, "na": na, "wavelength_nm": wavelength_nm}
        if not (pixel_size_um and na and wavelength_nm and (z_step_um or not is_volume)):
            values |= {"z_step_um": z_step_um} if is_volume else {}
            names = ", ".join(f"`{name}`" for name, value in values.items() if not value)
            hint = " If the planes are not a z-stack, set `axes`." if "z_step" in names else ""
            raise SettingError(
                f"The PSF requires optics that the image does not record. Set {names}, or give a "
                f"measured `psf`.{hint}"
            )
        if problem := find_cutoff(pixel_size_um, na, wavelength_nm)[1]:
            raise SettingError(problem.replace("were ignored", "do not give a PSF"))
        if is_volume and z_step_um:
            _check_z_step(z_step_um)
        pinhole_au = self.pinhole_au
        if pinhole_au is None and image.pinholes_au:
            pinhole_au = image.pinholes_au[channel]
        depth_um = self.depth_um
        if depth_um is None and self.sample_index:
            depth_um = image.sizes.get("Z", 0) * (z_step_um or 0) / 2
        model = PsfModel(
            na=na,
            wavelength_nm=wavelength_nm,
            immersion_index=image.immersion_index or Optics(na=na).immersion_index,
            sample_index=self.sample_index,
            depth_um=depth_um or 0.0,
            pinhole_au=pinhole_au or None,
        )
        voxel = VoxelSize(
            z_step_um if is_volume else None, pixel_size_um * image.pixel_aspect, pixel_size_um
        )
        return TheoreticalPsf(model, voxel)

    def _select_measured_psf(
        self,
        beads: BeadImage,
        image: Image,
        channel: int,
        wavelength_nm: float | None,
        notes: list[str],
    ) -> ChannelPsf:
        channel_count, (bead_channel_count, bead_depth) = (
            image.sizes.get("C", 1),
            beads.stacks.shape[:2],
        )
        if bead_channel_count not in (1, channel_count):
            raise InputError(
                f"The `psf` image has {bead_channel_count} channels, but the image has "
                f"{channel_count}. It requires one for each, or one for all."
            )
        is_volume = image.sizes.get("Z", 1) >= MIN_STACK_DEPTH
        if is_volume and bead_depth == 1:
            is_volume = False
            notes.append("The `psf` image is one plane, so each plane was deconvolved on its own.")
        if not (beads.pixel_size_um and image.pixel_size_um) or (
            is_volume and not (beads.z_step_um and image.z_step_um)
        ):
            notes.append("A voxel size is not recorded, so the PSF's was taken to be the image's.")
        # Without any calibration, lengths are in voxels.
        x_um = image.pixel_size_um or beads.pixel_size_um or 1.0
        z_um = (image.z_step_um or beads.z_step_um or 1.0) if is_volume else None
        voxel = VoxelSize(z_um, x_um * image.pixel_aspect, x_um)
        psf = beads.get_psf(channel % bead_channel_count, voxel)
        try:
            theoretical = self._build_theoretical_psf(image, channel, wavelength_nm, is_volume)
        except SettingError:  # a measured PSF requires no optics
            theoretical = None
        unit = "µm" if image.pixel_size_um or beads.pixel_size_um else "voxels"
        comparison = f"; theory: {_format_widths(theoretical)} µm" if theoretical else ""
        notes.append(
            f"Measured PSF from {psf.bead_count} of {psf.bead_count + psf.rejected_count} beads: "
            f"FWHM {_format_widths(psf)} {unit}{comparison}."
        )
        return ChannelPsf(psf, theoretical, tuple(notes))


def _check_z_step(z_step_um: float) -> None:
    if not _MIN_Z_STEP_UM <= z_step_um <= _MAX_Z_STEP_UM:
        raise SettingError(
            f"The z step is {z_step_um:g} µm. Set `z_step_um` to a value from "
            f"{_MIN_Z_STEP_UM:g} to {_MAX_Z_STEP_UM:g} µm."
        )


def _format_widths(psf: Psf) -> str:
    lateral_um, axial_um = psf.widths_um
    return f"{lateral_um:.3g} lateral" + (f", {axial_um:.3g} axial" if psf.voxel.z else "")
