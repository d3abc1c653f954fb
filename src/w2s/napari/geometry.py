"""The transform from a layer's pixel indices to napari's world coordinates.

napari puts the centre of pixel i at `translate + i * scale`. Two grids with the same outer edge
therefore differ in `translate` by half the difference of their scales.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.utils.transforms import CompositeAffine
from numpy.typing import NDArray
from pint import get_application_registry

from w2s.core.image import Image
from w2s.io.placement import get_cumulative_scale

_DIMENSIONLESS_UNIT = "pixel"


@dataclass(frozen=True)
class LayerAxis:
    """One dimension of a layer. `label` is its name in the viewer."""

    size: int
    scale: float = 1.0
    translate: float = 0.0
    unit: str = _DIMENSIONLESS_UNIT
    label: str | None = None

    def resample_grid(self, size: int, step_factor: float) -> LayerAxis:
        """Return an axis of `size` pixels, `step_factor` times as large, from the same edge."""
        scale = self.scale * step_factor
        translate = self.translate + (scale - self.scale) / 2
        return replace(self, size=size, scale=scale, translate=translate)

    def convert_step(self, unit: str) -> float | None:
        """Return the absolute `scale` in `unit`, or None if the units are incompatible."""
        step = get_application_registry().Quantity(abs(self.scale), self.unit)
        return float(step.m_as(unit)) if step.is_compatible_with(unit) else None


@dataclass(frozen=True, eq=False)
class LayerGeometry:
    """A layer's `axes` by letter, and the `affine` matrix applied after scale and translation."""

    axes: Mapping[str, LayerAxis]
    affine: NDArray[np.float64] | None = None

    @classmethod
    def from_image(cls, image: Image, letters: str) -> LayerGeometry:
        """Use the calibration of `image`, so that an input file and its result file align."""
        sizes = image.sizes
        axes = {letter: LayerAxis(sizes[letter], label=letter) for letter in letters}
        for letter, step, unit in (
            ("Z", image.z_step_um, "um"),
            ("T", image.frame_interval_s, "s"),
        ):
            if letter in axes and step:
                axes[letter] = replace(axes[letter], scale=step, unit=unit)
        x_um, y_um = image.position_um or (None, None)
        for letter, aspect, centre_um in (("Y", image.pixel_aspect, y_um), ("X", 1.0, x_um)):
            size = sizes[letter]
            if image.pixel_size_um:
                step = image.pixel_size_um * aspect
                edge_um = 0.0 if centre_um is None else centre_um - step * size / 2
                axes[letter] = LayerAxis(size, step, edge_um + step / 2, "um", letter)
            else:
                step_factor = 1 / get_cumulative_scale(image.provenance)
                axes[letter] = axes[letter].resample_grid(size, step_factor)
        return cls(axes)

    @classmethod
    def from_layer(cls, state: Mapping[str, Any], sizes: Mapping[str, int]) -> LayerGeometry:
        """Use a layer's `state`. Its rotation and shear are folded into `affine`."""
        scale, translate = state["scale"], state["translate"]
        columns = sizes.values(), scale, translate, map(str, state["units"]), state["axis_labels"]
        axes = dict(
            zip(sizes, (LayerAxis(*row) for row in zip(*columns, strict=True)), strict=True)
        )
        axis_aligned = CompositeAffine(scale, translate)
        rotated = CompositeAffine(scale, translate, rotate=state["rotate"], shear=state["shear"])
        affine = state["affine"] @ rotated.affine_matrix @ axis_aligned.inverse.affine_matrix
        return cls(axes, None if np.allclose(affine, np.eye(len(affine))) else affine)

    @property
    def letters(self) -> str:
        return "".join(self.axes)

    def derive_for_result(self, sizes: Mapping[str, int], scale: int) -> LayerGeometry:
        """Return the geometry of a result with `sizes`, upsampled `scale` times in Y and X.

        SIM reconstruction removes axes. napari aligns dimensions from the last one, so a removed
        axis that follows a remaining axis is kept as one pixel that spans all raw frames. A Z axis
        with fewer planes keeps its step.
        """
        axes = {
            letter: LayerAxis(size, label=letter)
            for letter, size in sizes.items()
            if letter not in self.axes
        }
        for letter, axis in self.axes.items():
            size = sizes.get(letter, 1)
            if letter in "YX":
                axes[letter] = axis.resample_grid(size, 1 / scale)
            elif letter == "Z" and size > 1:
                axes[letter] = replace(axis, size=size)
            elif letter in sizes or axes:
                axes[letter] = axis.resample_grid(size, axis.size / size)
        return self._replace_axes(axes)

    def derive_for_crop(self, rows: slice, columns: slice) -> LayerGeometry:
        """Return the 2D geometry of `rows` and `columns` of one plane."""
        axes = {}
        for letter, span in (("Y", rows), ("X", columns)):
            axis = self.axes[letter]
            translate = axis.translate + span.start * axis.scale
            axes[letter] = replace(axis, size=span.stop - span.start, translate=translate)
        return self._replace_axes(axes)

    def _replace_axes(self, axes: Mapping[str, LayerAxis]) -> LayerGeometry:
        """Crop `affine` to the last `len(axes)` dimensions, or pad it with the identity."""
        if self.affine is None:
            return LayerGeometry(axes)
        affine = np.eye(len(axes) + 1)
        common_size = min(len(affine), len(self.affine))
        affine[-common_size:, -common_size:] = self.affine[-common_size:, -common_size:]
        return LayerGeometry(axes, affine)

    @property
    def calibration(self) -> dict[str, Any]:
        """The `Image` fields that the scales define. A scale without a unit gives None."""

        def get_step(letter: str, unit: str) -> float | None:
            return self.axes[letter].convert_step(unit) if letter in self.axes else None

        height_um, width_um = get_step("Y", "um"), get_step("X", "um")
        return {
            "pixel_size_um": width_um,
            "pixel_aspect": height_um / width_um if height_um and width_um else 1.0,
            "z_step_um": get_step("Z", "um"),
            "frame_interval_s": get_step("T", "s"),
        }

    @property
    def layer_state(self) -> dict[str, Any]:
        """The geometry as keyword arguments of a napari layer."""
        axes = self.axes.values()
        return {
            "scale": [axis.scale for axis in axes],
            "translate": [axis.translate for axis in axes],
            "units": [axis.unit for axis in axes],
            "axis_labels": [axis.label for axis in axes],
            "affine": self.affine,
        }
