"""The sources of a recipe's [mix], and the generation of examples from them."""

import multiprocessing
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from w2s import io
from w2s.core.array_types import Float32Array
from w2s.core.errors import InputError
from w2s.physics.optics import Optics
from w2s.simulation.specimens import sample_log_uniform
from w2s.training.data.augmentation import sample_rotation_degrees
from w2s.training.data.examples import (
    DEFAULT_HAZE_WEIGHT,
    DEFAULT_TOLERANCE_FRACTION,
    Example,
    build_example,
    compute_baseline_error,
)
from w2s.training.data.real_images import build_pair_scene, subtract_baseline
from w2s.training.data.scenes import Scene
from w2s.training.data.simulated_scenes import (
    generate_scene,
    generate_twin_scene,
    simulate_sim_scene,
    simulate_specimen_scene,
)


@dataclass(frozen=True)
class MixSource:
    """A source of scenes. Directories are relative to the data directory; files pair by name.

    With `widefield` and `sim`, scenes are real pairs. With only `sim`, they are simulated from
    those images. With `specimens`, they are simulated from clean images of any kind, under random
    optics. With none of these, they are generated.

    Attributes
    ----------
    share
        The relative number of examples from this source.
    weight
        The weight of each of its patches in the loss.
    leniency
        Errors under this fraction of a field's variance count by their square, larger ones by their
        logarithm. A larger value favours the mean of ambiguous structures over the likeliest one.
    photometry
        The weight of a loss on block means, which penalises faint, wide halos.
    haze_weight
        The weight of the output without haze, relative to the output with it.
    baseline_weight
        The weight of a penalty on patches whose error nears or exceeds that of Gaussian smoothing.
        Where the blur is ambiguous, it makes the network sharpen too little rather than too much.
    skewness_weight
        The weight of a penalty on the difference in skewness between the detail of result and
        target, which arises when a random texture is restored as filaments or puncta.
    known_optics
        The fraction of examples whose cut-off the network is given.
    clean
        Noise-free widefield images, where there are any.
    optics
        The optics of the widefield images.
    real_noise
        The fraction of pairs that keep their own noise. The others are rotated and exposed again,
        most of them at a random `zoom`.
    zoom
        Of simulations from `sim` alone, a third are at a random zoom from this range, and of those
        from `specimens`, three quarters.
    cutoffs
        For `specimens`, a range of cut-offs in cycles per pixel that replaces the usual ones.
    min_photons
        For `specimens`, the lowest peak photon count.
    refit
        Fit the gain of each SIM target to its widefield image locally, which removes shading.
    grain
        The fraction of scenes without real noise that get a fine texture. It suits only denoising.
    structure
        Generate only this one of the simulator's structures.
    twins
        Generate close pairs of filaments under `optics`, with enough light to resolve them.
    include, exclude
        Patterns of the file names to use, and to leave out.
    held_out
        Patterns of the file names that are kept for validation.
    """

    name: str
    share: float
    weight: float = 1.0
    leniency: float = DEFAULT_TOLERANCE_FRACTION
    photometry: float = 0.0
    haze_weight: float = DEFAULT_HAZE_WEIGHT
    baseline_weight: float = 0.0
    skewness_weight: float = 0.0
    known_optics: float = 0.5
    widefield: str = ""
    clean: str = ""
    sim: str = ""
    specimens: str = ""
    optics: Optics = field(default_factory=Optics)
    real_noise: float = 0.0
    zoom: tuple[float, float] = (0.8, 1.25)
    cutoffs: tuple[float, float] | None = None
    min_photons: float = 0.0
    refit: bool = False
    grain: float = 0.0
    structure: str = ""
    twins: bool = False
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    held_out: tuple[str, ...] = ()

    @property
    def target_directory(self) -> str:
        """The directory that lists this source's files, or "" if it generates its scenes."""
        return self.specimens or self.sim

    def sample_scene(
        self, root: Path, validation: bool, position: float, size: int, rng: Generator
    ) -> Scene:
        """Draw a scene from the file at `position`, from 0 to 1, in the sorted list of files."""
        scene = self._sample_base_scene(root, validation, position, size, rng)
        return scene.add_grain(rng) if scene.noise is None and rng.random() < self.grain else scene

    def _sample_base_scene(
        self, root: Path, validation: bool, position: float, size: int, rng: Generator
    ) -> Scene:
        if not self.target_directory:
            if self.twins:
                return generate_twin_scene(self.optics, size, rng)
            return generate_scene(size, rng, self.structure)
        names = _list_file_names(self, root, validation)
        name = names[int(position * len(names))]
        if self.specimens:
            zoom = sample_log_uniform(rng, *self.zoom) if rng.random() < 0.75 else 1.0
            specimen = _read_specimen(root / self.specimens / name)
            scene = simulate_specimen_scene(specimen, zoom, size, rng, self.cutoffs)
            return replace(scene, min_photons=self.min_photons)
        if not self.widefield:
            zoom = float(
                rng.choice(
                    [1, sample_log_uniform(rng, 0.75, 1.3), sample_log_uniform(rng, *self.zoom)]
                )
            )
            return simulate_sim_scene(
                _read_specimen(root / self.sim / name), self.optics, zoom, size, rng
            )
        pair = _read_pair_scene(self, root, name)
        if rng.random() < self.real_noise:
            return pair
        zoom = 1 if rng.random() < 0.3 else sample_log_uniform(rng, *self.zoom)
        return pair.zoom_and_rotate(zoom, sample_rotation_degrees(rng), size)


@dataclass(frozen=True)
class Mix:
    """A pool of `fields` examples of `size` x `size` input pixels, drawn from `sources`."""

    sources: tuple[MixSource, ...]
    fields: int = 4000
    size: int = 384

    def generate_training_examples(self, root: Path, scale: int, seed: int) -> Iterator[Example]:
        proportions = np.array([source.share for source in self.sources])
        counts = np.diff(
            np.round(self.fields * proportions.cumsum() / proportions.sum()), prepend=0
        )
        return self._generate_examples(root, scale, False, seed, counts.astype(int).tolist())

    def generate_validation_examples(
        self, root: Path, scale: int, count_per_source: int
    ) -> Iterator[Example]:
        """Generate `count_per_source` examples from each source in turn, with a fixed seed."""
        return self._generate_examples(root, scale, True, 0, [count_per_source] * len(self.sources))

    def _generate_examples(
        self, root: Path, scale: int, validation: bool, seed: int, counts: list[int]
    ) -> Iterator[Example]:
        # In the order of the files, so that a worker seldom has to read and register another.
        draws = [
            (
                source,
                example_index / count,
                np.random.default_rng([seed, validation, index, example_index]),
            )
            for index, (source, count) in enumerate(zip(self.sources, counts, strict=True))
            for example_index in range(count)
        ]
        generate = partial(self._generate_example, root, scale, validation)
        with multiprocessing.get_context("spawn").Pool() as pool:
            yield from pool.imap(generate, draws, chunksize=16)

    def _generate_example(
        self, root: Path, scale: int, validation: bool, draw: tuple[MixSource, float, Generator]
    ) -> Example:
        source, position, rng = draw
        scene = source.sample_scene(root, validation, position, self.size, rng)
        example = build_example(scene, scale, self.size, source.leniency, source.known_optics, rng)
        if any(other.baseline_weight for other in self.sources):
            # As a magnitude, since its square would underflow float16.
            example["baseline_error"] = np.sqrt(
                compute_baseline_error(example["image"], example["result"])
            )
        example |= {
            name: np.array(getattr(source, name))
            for name in (
                "weight",
                "photometry",
                "haze_weight",
                "baseline_weight",
                "skewness_weight",
            )
        }
        return {
            name: values.clip(-1e3, 1e3).astype(np.float16 if values.ndim == 2 else np.float32)
            for name, values in example.items()
        }


@cache
def _list_file_names(source: MixSource, root: Path, validation: bool) -> list[str]:
    names = sorted(
        path.name
        for path in (root / source.target_directory).glob("*")
        if io.is_image_path(path)
        and any(map(path.match, source.include))
        and not any(map(path.match, source.exclude))
        and any(map(path.match, source.held_out)) == validation
    )
    if not names:
        split = "validation" if validation else "training"
        raise InputError(f"{root / source.target_directory} contains no images for {split}.")
    return names


def _read_plane(path: Path) -> Float32Array:
    return np.asarray(io.read(path).data, dtype=np.float32)


@lru_cache(maxsize=2)
def _read_specimen(path: Path) -> Float32Array:
    return subtract_baseline(_read_plane(path))


@lru_cache(maxsize=2)
def _read_pair_scene(source: MixSource, root: Path, name: str) -> Scene:
    noisy, sim = _read_plane(root / source.widefield / name), _read_plane(root / source.sim / name)
    clean = _read_plane(root / source.clean / name) if source.clean else None
    return build_pair_scene(noisy, clean, sim, source.optics, source.refit)
