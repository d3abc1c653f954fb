"""Image formation in a SIM microscope: from a specimen to noise-free raw frames."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from w2s.core.array_types import Float32Array
from w2s.core.image import Image
from w2s.core.resampling import bin_pixels
from w2s.physics.illumination import Illumination, compute_axial_frequency
from w2s.physics.optics import Optics, check_wavelength
from w2s.physics.through_focus import compute_through_focus_otf
from w2s.simulation.widefield import Widefield

# Mirror padding in camera pixels, which prevents wrap-around in the FFT of a volume.
_MARGIN_PX = 16


@dataclass(frozen=True)
class SimMicroscope:
    """A widefield microscope with striped illumination.

    Specimens are fluorophore densities, `scale` times finer than the camera's pixels along y and x.
    """

    widefield: Widefield = field(default_factory=Widefield)
    illumination: Illumination = field(default_factory=Illumination)
    excitation_nm: float | None = None

    def __post_init__(self) -> None:
        if self.excitation_nm is not None:
            check_wavelength("excitation_nm", self.excitation_nm)

    @property
    def optics(self) -> Optics:
        return self.widefield.optics

    @property
    def wave_vectors(self) -> NDArray[np.float64]:
        """The first order's (kx, ky) at each angle, in cycles per camera pixel."""
        return self.illumination.compute_wave_vectors(self.optics)

    def render_image(self, specimen: Image, scale: int, rng: np.random.Generator) -> Image:
        """Render `specimen`, whose last axes are Y and X. Frames lie along Z as angle, z, phase.

        A specimen with a z step is imaged as a volume. Otherwise each plane is imaged
        independently.
        """
        outer_axes = specimen.axes[:-2].replace("Z", "")
        density = np.asarray(specimen.data)
        if "Z" in specimen.axes:
            density = np.moveaxis(density, specimen.axes.index("Z"), -3)
        stacks = density.reshape(-1, specimen.sizes.get("Z", 1), *density.shape[-2:])
        seed = rng.integers(2**32)

        def render_stack(planes: Float32Array) -> Float32Array:
            # Reuse one seed, so that every plane and time point has the same pattern phases.
            if len(planes) > 1 and specimen.z_step_um:
                stack_rng = np.random.default_rng(seed)
                return self.render_volume_frames(planes, scale, specimen.z_step_um, stack_rng)
            return np.stack(
                [self.render_frames(plane, scale, np.random.default_rng(seed)) for plane in planes],
                1,
            )

        intensity = np.array([render_stack(planes) for planes in stacks])
        shape = (*density.shape[: len(outer_axes)], -1, *intensity.shape[-2:])
        return replace(specimen, data=intensity.reshape(shape), axes=outer_axes + "ZYX")

    def render_frames(
        self, specimen: Float32Array, scale: int, rng: np.random.Generator
    ) -> Float32Array:
        """Render the frames (angle, phase, y, x) of a thin specimen. Its haze is unmodulated."""
        haze = self.widefield.render_haze(specimen, scale) if self.widefield.haze else np.float32(0)

        def render_frame(odd: Float32Array, even: Float32Array) -> Float32Array:
            return self.widefield.render_direct_light(specimen * (even + odd), scale) + haze

        return self._render_pattern_sequence(render_frame, specimen.shape, scale, rng)

    def render_volume_frames(
        self, specimen: Float32Array, scale: int, z_step_um: float, rng: np.random.Generator
    ) -> Float32Array:
        """Render the frames (angle, z, phase, y, x) of `specimen` (z, y, x) through focus."""
        depth, margin = len(specimen), _MARGIN_PX * scale
        shape = (2 * depth, *(n + 2 * margin for n in specimen.shape[1:]))
        even_otf, odd_otf = self._compute_volume_otfs(shape, scale, z_step_um)

        def compute_spectrum(emission: Float32Array) -> NDArray[np.complex64]:
            padded = np.pad(emission, [(0, depth), (0, 0), (0, 0)])
            padded = np.pad(padded, [(0, 0), (margin, margin), (margin, margin)], "symmetric")
            return np.asarray(fft.rfftn(padded))

        def render_frame(odd: Float32Array, even: Float32Array) -> Float32Array:
            filtered = (
                compute_spectrum(specimen * even) * even_otf
                + compute_spectrum(specimen * odd) * odd_otf
            )
            upsampled = np.asarray(fft.irfftn(filtered, shape), np.float32)
            return np.maximum(
                bin_pixels(upsampled[:depth, margin:-margin, margin:-margin], scale), 0
            )

        return self._render_pattern_sequence(render_frame, specimen.shape[1:], scale, rng).swapaxes(
            1, 2
        )

    def _compute_volume_otfs(
        self, shape: tuple[int, ...], scale: int, z_step_um: float
    ) -> list[Float32Array]:
        """Return the 3D OTFs of the even orders and of the odd orders.

        The pattern is fixed relative to the objective, so its axial variation is part of the PSF.
        """
        optics = self.optics
        z_um = fft.fftfreq(shape[0]) * shape[0] * z_step_um
        steps = np.arange(1024, dtype=np.float32) * np.float32(scale / 1024)
        planes = compute_through_focus_otf(optics, z_um, steps)
        first_order = float(np.hypot(*self.wave_vectors[0]))
        kz = compute_axial_frequency(first_order, optics, self.excitation_nm)
        contrast = np.cos(2 * np.pi * kz * z_um * (self.illumination.beams == 3))[:, None]
        radius = np.hypot(fft.fftfreq(shape[1])[:, None], fft.rfftfreq(shape[2]))
        index = np.rint(radius * 1024).astype(np.intp)
        tables = (fft.fft(otfs, axis=0).real for otfs in (planes, planes * contrast))
        return [table.astype(np.float32)[:, index] for table in tables]

    def _render_pattern_sequence(
        self,
        render_frame: Callable[[Float32Array, Float32Array], Float32Array],
        shape: tuple[int, ...],
        scale: int,
        rng: np.random.Generator,
    ) -> Float32Array:
        """Call `render_frame` with the odd and the even orders of each frame's illumination."""
        illumination = self.illumination
        y, x = ((np.arange(n) + 0.5) / scale - 0.5 for n in shape)
        frames = []
        for kx, ky in self.wave_vectors:
            carrier = 2 * np.pi * (kx * x + ky * y[:, None]) + rng.uniform(0, 2 * np.pi)
            for step in 2 * np.pi * np.arange(illumination.phases) / illumination.phases:
                phase = (carrier + rng.normal(step, illumination.phase_error_rad)).astype(
                    np.float32
                )
                orders_by_parity = [np.ones(shape, np.float32), np.zeros(shape, np.float32)]
                for order, depth in enumerate(illumination.compute_modulation_depths(), 1):
                    orders_by_parity[order % 2] += np.float32(depth) * np.cos(order * phase)
                frames.append(
                    render_frame(orders_by_parity[1], orders_by_parity[0])
                    * rng.lognormal(0, illumination.flicker)
                )
        return np.reshape(frames, (illumination.angles, illumination.phases, *frames[0].shape))
