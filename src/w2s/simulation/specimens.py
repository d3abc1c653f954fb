"""Generated specimens: planes of fluorophore density that resemble biological structures.

Each call samples its own density, sizes and brightness, so seeds range from a single filament to a
dense mesh. The training recipes depend on the order of the random draws.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Voronoi

from w2s.core.array_types import Float32Array
from w2s.core.errors import SettingError
from w2s.core.resampling import apply_radial_filter, make_gaussian_transfer, resize_plane

Points = NDArray[np.complex128]
"""Positions in pixels, as column + i row."""

# The spacing of the points of a drawn curve.
_POINT_SPACING_PX = 0.7


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Sample a number from `low` to `high` whose logarithm is uniformly distributed."""
    return float(low * (high / low) ** rng.random())


@dataclass(frozen=True)
class Canvas:
    """A pixel grid to draw on, and the random generator to draw with."""

    shape: tuple[int, int]
    pixel_size_um: float
    rng: np.random.Generator

    def sample_length_px(self, low_um: float, high_um: float) -> float:
        """Sample a length in pixels, from a log-uniform range in µm."""
        return sample_log_uniform(self.rng, low_um, high_um) / self.pixel_size_um

    def sample_count(self, low: float, high: float) -> int:
        """Sample a number of objects, from a log-uniform range per million pixels."""
        return 1 + int(
            sample_log_uniform(self.rng, low, high) * self.shape[0] * self.shape[1] / 1e6
        )

    def sample_positions(self, count: int) -> Points:
        return self.rng.uniform(0, self.shape[1], count) + 1j * self.rng.uniform(
            0, self.shape[0], count
        )

    def sample_curves(
        self, count: int, step_count: int, persistence: float, spread_range_rad: tuple[float, float]
    ) -> tuple[Points, Points]:
        """Sample worm-like chains. Return their points, and the unit tangent at each point.

        `persistence` is the persistence length in pixels. Initial directions scatter around a
        common one, with a standard deviation sampled from `spread_range_rad`.
        """
        rng = self.rng
        angle_steps = rng.normal(0, (_POINT_SPACING_PX / persistence) ** 0.5, (count, step_count))
        start = rng.uniform(0, np.pi) + rng.normal(
            0, sample_log_uniform(rng, *spread_range_rad), (count, 1)
        )
        tangents = np.exp(1j * (start + angle_steps.cumsum(axis=1)))
        curves = _POINT_SPACING_PX * tangents.cumsum(axis=1)
        return curves + (
            self.sample_positions(count)[:, None] - curves[:, [step_count // 2]]
        ), tangents

    def sample_smooth_field(self, size: float) -> Float32Array:
        """Sample a smooth field of about unit variance, with features `size` pixels wide."""
        coarse = [2 + int(n / max(size, 1.5)) for n in self.shape]
        return resize_plane(self.rng.standard_normal(coarse, dtype=np.float32), self.shape)

    def sample_texture(self, contrast: float) -> Float32Array:
        """Sample a positive field around 1 that varies on three spatial scales."""
        size = self.sample_length_px(0.08, 1.5)
        log_texture = sum(
            self.sample_smooth_field(size * 3**i) * self.rng.uniform(0.2, 1) for i in range(3)
        )
        return np.exp(np.float32(contrast) * log_texture)

    def draw_points(
        self, points: Points, weights: NDArray[np.float64] | float = 1.0
    ) -> Float32Array:
        """Distribute the weight of each point bilinearly over its four nearest pixels."""
        rows, columns = self.shape
        # Coordinates in an array with one pixel of padding on each side.
        y, x = points.imag + 1, points.real + 1
        inside = (y >= 0) & (y < rows + 1) & (x >= 0) & (x < columns + 1)
        y, x, point_weights = y[inside], x[inside], np.broadcast_to(weights, points.shape)[inside]
        corner = y.astype(int) * (columns + 2) + x.astype(int)
        row_fraction, column_fraction = y % 1, x % 1
        bilinear_weights = [
            (1 - row_fraction) * (1 - column_fraction),
            (1 - row_fraction) * column_fraction,
            row_fraction * (1 - column_fraction),
            row_fraction * column_fraction,
        ]
        index = corner + np.array([[0], [1], [columns + 2], [columns + 3]])
        padded = np.bincount(
            index.ravel(), np.ravel(bilinear_weights * point_weights), (rows + 2) * (columns + 2)
        )
        return padded.reshape(rows + 2, -1)[1:-1, 1:-1].astype(np.float32)


def draw_filaments(canvas: Canvas) -> Float32Array:
    """Worm-like curves, some with a close neighbour: microtubules, actin, mitochondria."""
    rng = canvas.rng
    step_count = int(np.clip(canvas.sample_length_px(1.5, 60), 8, 1500) / _POINT_SPACING_PX)
    count = max(1, canvas.sample_count(2e3, 2e5) // step_count)
    curves, tangents = canvas.sample_curves(
        count, step_count, canvas.sample_length_px(1, 3000), (0.15, 6)
    )
    brightness = rng.lognormal(0, rng.uniform(0, 0.6), (count, 1))

    paired = rng.random(count) < rng.choice([0, 0.4, 0.5, 0.7])
    gap_um = rng.uniform(0.1, 0.28, (count, 1))
    gap_um = gap_um + rng.normal(0, 0.06, (count, 1)) * np.linspace(-1, 1, step_count)
    neighbours = curves + 1j * tangents * gap_um / canvas.pixel_size_um
    plane = canvas.draw_points(curves, brightness)
    plane += canvas.draw_points(
        neighbours[paired], (brightness * rng.lognormal(0, 0.2, (count, 1)))[paired]
    )
    if rng.random() < 0.12:
        plane = _dilate_curves(plane, canvas.sample_length_px(0.05, 0.25))
    return plane * canvas.sample_texture(float(rng.choice([0, 0.15, 0.4])))


def draw_twins(canvas: Canvas, twin_fraction: float | None = None) -> Float32Array:
    """A few long, thin filaments, of which some have a twin 130 to 220 nm away."""
    rng = canvas.rng
    step_count = int(1.5 * max(canvas.shape) / _POINT_SPACING_PX)
    count = int(rng.integers(3, 14))
    curves, tangents = canvas.sample_curves(
        count, step_count, canvas.sample_length_px(30, 1e5), (0.02, 2)
    )
    gap = rng.uniform(0.13, 0.22, (count, 1)) / canvas.pixel_size_um
    draws, random_fraction = rng.random(count), rng.choice([0, 0.5, 0.6, 1])
    paired = draws < (random_fraction if twin_fraction is None else twin_fraction)
    return canvas.draw_points(curves) + canvas.draw_points((curves + 1j * tangents * gap)[paired])


def _dilate_curves(curves: Float32Array, radius: float) -> Float32Array:
    """Dilate thin `curves` into tubes with a distinct edge, of `radius` pixels."""
    blurred = np.maximum(apply_radial_filter(curves, make_gaussian_transfer(0.7 * radius)), 0)
    tubes = np.tanh((2 * max(radius, 1) * blurred) ** 2) + 0.3 * blurred
    return np.asarray(tubes, np.float32)


def draw_puncta(canvas: Canvas) -> Float32Array:
    """Points, small blobs and rings: beads, single molecules, vesicles, pits."""
    rng = canvas.rng
    count = canvas.sample_count(5, 1e4)
    centres = canvas.sample_positions(count)
    if rng.random() < 0.3:
        offsets = rng.normal(0, canvas.sample_length_px(0.2, 2), (2, count))
        centres = rng.choice(centres[: 1 + count // 10], count) + offsets[0] + 1j * offsets[1]
    brightness = rng.lognormal(0, rng.uniform(0, 0.9), (count, 1))
    if rng.random() < 0.5:
        return canvas.draw_points(centres[:, None], brightness)
    radius = canvas.sample_length_px(0.03, 0.25) * rng.lognormal(0, 0.4, (count, 1))
    unit_circle = np.exp(2j * np.pi * np.arange(48) / 48)
    plane = canvas.draw_points(centres[:, None] + radius * unit_circle, brightness * radius)
    if rng.random() < 0.5:
        plane = apply_radial_filter(plane, make_gaussian_transfer(0.6 * float(radius.mean())))
    return plane


def draw_membranes(canvas: Canvas) -> Float32Array:
    """Closed, winding outlines, more or less filled: cell borders and nuclear envelopes."""
    height = canvas.sample_smooth_field(
        max(canvas.sample_length_px(1, 12), 8)
    ) - canvas.rng.uniform(0, 1)
    slope = np.hypot(*np.gradient(np.pad(height, 1, mode="edge")))[1:-1, 1:-1]
    signed_distance = height / (slope + 1e-6)
    outline = np.exp(-((signed_distance / max(canvas.sample_length_px(0.02, 0.15), 0.8)) ** 2))
    filling = signed_distance.clip(0, 1) * canvas.rng.uniform(0, 0.3)
    plane: Float32Array = (outline + filling) * canvas.sample_texture(canvas.rng.uniform(0, 0.5))
    return plane


def draw_networks(canvas: Canvas) -> Float32Array:
    """A mesh of tubules with three-way junctions, like the endoplasmic reticulum."""
    rng = canvas.rng
    mesh_size_px = max(canvas.sample_length_px(0.5, 4), 10)
    seeds = canvas.sample_positions(8 + int(canvas.shape[0] * canvas.shape[1] / mesh_size_px**2))
    cells = Voronoi(np.column_stack([seeds.real, seeds.imag]))
    edges = np.array(cells.ridge_vertices)
    edges = edges[(edges.min(axis=1) >= 0) & (rng.random(len(edges)) < 0.85)]
    start, end = (cells.vertices @ [1, 1j])[edges].T[..., None]
    edge_fractions = np.linspace(0, 1, int(3 * mesh_size_px))
    bend = 1j * rng.normal(0, 0.1, start.shape) * np.sin(np.pi * edge_fractions)
    point_spacing = np.abs(end - start) / len(edge_fractions)
    plane = canvas.draw_points(
        start + (end - start) * (edge_fractions + bend), point_spacing * (point_spacing < 1.5)
    )
    if rng.random() < 0.6:
        plane = _dilate_curves(plane, canvas.sample_length_px(0.03, 0.1))
    return plane * canvas.sample_texture(rng.uniform(0, 0.4))


def draw_diffuse(canvas: Canvas) -> Float32Array:
    """Overlapping textured ellipses of many sizes: nuclei, cytoplasm, tissue."""
    rng = canvas.rng
    plane = np.zeros(canvas.shape, np.float32)
    max_radius_px = float(np.clip(canvas.sample_length_px(1, 10), 6, 200))
    count = canvas.sample_count(5e4 / max_radius_px**2, 2e6 / max_radius_px**2)
    edge_width_px = max(canvas.sample_length_px(0.02, 0.6), 1)
    radii = max_radius_px * rng.uniform(rng.uniform(0.05, 0.8), 1, count)
    for centre, radius in zip(canvas.sample_positions(count), np.sort(radii)[::-1], strict=True):
        rows, columns = (
            slice(max(int(coordinate - radius), 0), min(int(coordinate + radius) + 2, size))
            for coordinate, size in zip((centre.imag, centre.real), canvas.shape, strict=True)
        )
        y, x = np.ogrid[rows, columns]
        rotated = (x + 1j * y - centre) * np.exp(1j * rng.uniform(0, np.pi))
        edge_distance = radius - np.hypot(rotated.real, rotated.imag * rng.uniform(1, 1.8))
        opacity = (edge_distance / edge_width_px).clip(0, 1)
        plane[rows, columns] += opacity * (rng.lognormal(0, 0.5) - plane[rows, columns])
    return plane * canvas.sample_texture(sample_log_uniform(rng, 0.05, 0.5))


def draw_speckle(canvas: Canvas) -> Float32Array:
    """Cells filled with a Gaussian or log-normal random texture: chromatin, granular cytoplasm."""
    rng = canvas.rng
    sigma_px = sample_log_uniform(rng, 0.6, 8)
    coarse_weight = rng.choice([0, 0, sample_log_uniform(rng, 0.5, 8)])
    fine, coarse = (
        make_gaussian_transfer(sigma_px),
        make_gaussian_transfer(sigma_px * rng.uniform(2, 5)),
    )
    white_noise = rng.standard_normal(canvas.shape, dtype=np.float32)
    texture = apply_radial_filter(
        white_noise, lambda f: fine(f) + np.float32(coarse_weight) * coarse(f)
    )
    texture *= sample_log_uniform(rng, 0.06, 0.5) / (texture.std() or 1)
    density = np.exp(texture) if rng.random() < 0.25 else 1 + texture
    return density * _draw_cell_mask(canvas)


def draw_foci(canvas: Canvas) -> Float32Array:
    """Point sources on cytoplasm, from barely visible to bright: FISH spots, repair foci."""
    rng = canvas.rng
    spot_count = canvas.sample_count(60, 3000)
    # A flux is in units of the cytoplasm's density in one pixel.
    flux = sample_log_uniform(rng, 8, 600) * rng.lognormal(0, rng.uniform(0.2, 1.1), spot_count)
    spots = canvas.draw_points(canvas.sample_positions(spot_count), flux)
    cytoplasm = canvas.sample_texture(float(rng.choice([0, sample_log_uniform(rng, 0.01, 0.2)])))
    return (cytoplasm + spots) * _draw_cell_mask(canvas)


def _draw_cell_mask(canvas: Canvas) -> Float32Array:
    """1 inside large cells, and a small constant on the glass between them."""
    rng = canvas.rng
    cell_size_px = sample_log_uniform(rng, 80, 500)
    height = canvas.sample_smooth_field(cell_size_px) + rng.uniform(-0.2, 1.8)
    inside = (height * (cell_size_px / sample_log_uniform(rng, 2, 60))).clip(0, 1)
    glass_density = sample_log_uniform(rng, 0.01, 0.3) * (rng.random() < 0.5)
    return np.asarray(inside + glass_density * (1 - inside), np.float32)


def draw_empty(canvas: Canvas) -> Float32Array:
    """An empty field, whose acquisition contains only camera noise."""
    return np.zeros(canvas.shape, np.float32)


STRUCTURES: dict[str, Callable[[Canvas], Float32Array]] = {
    draw.__name__.removeprefix("draw_"): draw
    for draw in (
        draw_filaments,
        draw_twins,
        draw_puncta,
        draw_membranes,
        draw_networks,
        draw_diffuse,
        draw_speckle,
        draw_foci,
        draw_empty,
    )
}


def generate_specimen(
    structure: str, shape: tuple[int, int], pixel_size_um: float, rng: np.random.Generator
) -> Float32Array:
    """Draw one of `STRUCTURES` with pixels of `pixel_size_um`, scaled to a maximum of 1."""
    if structure not in STRUCTURES:
        raise SettingError(
            f"Unknown specimen structure {structure!r}; choose from {', '.join(STRUCTURES)}."
        )
    plane = np.maximum(STRUCTURES[structure](Canvas(shape, pixel_size_um, rng)), 0)
    return np.asarray(plane / (plane.max() or 1), dtype=np.float32)
