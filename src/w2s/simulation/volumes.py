"""Generated specimens in three dimensions."""

import numpy as np
from scipy import ndimage

from w2s.core.array_types import Float32Array, Float64Array
from w2s.core.resampling import resize_plane
from w2s.simulation.specimens import generate_specimen, sample_log_uniform

NUCLEI = "nuclei"
"""A structure that exists only as a volume. The others are those of `generate_specimen`."""


def generate_volume(
    structure: str,
    shape: tuple[int, int, int],
    pixel_size_um: float,
    z_step_um: float,
    rng: np.random.Generator,
) -> Float32Array:
    """Draw a fluorophore density (Z, Y, X). A planar structure lies on two random surfaces."""
    if structure == NUCLEI:
        return _draw_nuclei(shape, np.array([z_step_um, pixel_size_um, pixel_size_um]), rng)
    layers = [generate_specimen(structure, shape[1:], pixel_size_um, rng) for _ in range(2)]
    volume = np.zeros(shape, np.float32)
    z = np.arange(shape[0], dtype=np.float32)[:, None, None]
    for layer in layers:
        height = resize_plane(rng.uniform(0.2, 0.8, (3, 3)).astype(np.float32), layer.shape)
        volume += layer * np.maximum(1 - abs(z - height * (shape[0] - 1)), 0)
    return volume


def _draw_nuclei(
    shape: tuple[int, int, int], voxel_um: Float64Array, rng: np.random.Generator
) -> Float32Array:
    """Solid bodies with a granular interior and a rim, which fill about a fifth of the volume."""

    def sample_field(feature_um: float) -> Float32Array:
        node_counts = np.minimum(2 + shape * voxel_um // feature_um, shape).astype(int)
        nodes = rng.standard_normal(node_counts, np.float32)
        planes = np.stack([resize_plane(plane, shape[1:]) for plane in nodes])
        field = ndimage.zoom(planes, (shape[0] / len(planes), 1, 1), order=1)
        return np.asarray(field / (field.std() or 1), np.float32)

    level = sample_field(sample_log_uniform(rng, 2, 5))
    level -= np.quantile(level, 0.8)
    rim = rng.uniform(0, 1.2) * np.exp(-np.square(level / 0.08))
    texture = np.exp(rng.uniform(0.15, 0.5) * sample_field(sample_log_uniform(rng, 0.2, 0.7)))
    return np.asarray(((level > 0) + rim) * texture, np.float32)
