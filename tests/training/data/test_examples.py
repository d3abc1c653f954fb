from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import w2s
from w2s.core.resampling import apply_radial_filter, bin_pixels, make_gaussian_transfer
from w2s.simulation.specimens import generate_specimen
from w2s.training.data.examples import build_example
from w2s.training.data.real_images import build_pair_scene
from w2s.training.data.scenes import Scene
from w2s.training.data.simulated_scenes import generate_scene
from w2s.training.data.sources import MixSource

generators = st.integers(0, 10_000).map(np.random.default_rng)


@given(generators)
def test_scene_flux_is_in_focus_flux_plus_haze(rng):
    scene = generate_scene(48, rng)
    assert scene.light.mean() == pytest.approx(scene.sharp.mean() + scene.haze.mean(), rel=0.02)


@given(generators, st.sampled_from([1, 2]))
def test_examples_are_finite_and_have_the_requested_size(rng, scale):
    example = build_example(generate_scene(48, rng), scale, 32, 0.04, 0.5, rng)
    assert (example["image"].shape, example["result"].shape) == ((32, 32), (32 * scale,) * 2)
    assert all(np.isfinite(values).all() for values in example.values())


def test_real_pair_is_registered_and_converted_to_widefield_units():
    rng = np.random.default_rng(0)
    sharp = 900 * apply_radial_filter(
        generate_specimen("networks", (256, 256), 0.032, rng), make_gaussian_transfer(1.3)
    )
    sharp[:, :60] = 0
    clean = 100 + w2s.Widefield().render_image(sharp, 2)
    noisy = clean + rng.normal(0, 3, clean.shape).astype(np.float32)
    sim = 7 * ndimage.shift(sharp, (1.2, -0.7), mode="nearest") + 500
    scene = build_pair_scene(noisy, clean, sim, w2s.Optics())
    error = bin_pixels(scene.sharp - sharp, 2)[4:-4, 4:-4]
    assert np.sqrt(np.mean(error**2)) < 0.05 * sharp.std()
    assert scene.noise.std() == pytest.approx(3, rel=0.05)


def test_local_gain_removes_the_shading_of_a_sim_image():
    rng = np.random.default_rng(0)
    sharp = 900 * apply_radial_filter(
        generate_specimen("networks", (768, 768), 0.032, rng), make_gaussian_transfer(1.3)
    )
    sharp[:60] = 0
    widefield = 100 + w2s.Widefield().render_image(sharp, 2)
    sim = sharp * np.linspace(0.6, 1.4, 768, dtype=np.float32)
    global_error, local_error = (
        np.std(build_pair_scene(widefield, widefield, sim, w2s.Optics(), local_gain).sharp - sharp)
        for local_gain in (False, True)
    )
    assert local_error < 0.5 * global_error


@given(generators)
def test_upsampled_target_conserves_input_flux(rng):
    scene = replace(generate_scene(48, rng, "diffuse"), min_photons=5000)
    planes = build_example(scene, 2, 48, 0.04, 0.5, rng)
    assert planes["result"].mean() == pytest.approx(planes["image"].mean(), rel=0.02, abs=0.02)


def test_a_source_selects_specimens_by_name(tmp_path):
    square = np.pad(np.ones((24, 24), np.float32), 20)
    for name, image in {"a_1": square, "a_2": 0 * square, "b": 0 * square}.items():
        np.save(tmp_path / f"{name}.npy", image)
    source = MixSource("a", 1, specimens=".", include=("a_*",), exclude=("*_2.*",), zoom=(1, 1))
    for position in (0, 0.5, 0.9):
        assert source.sample_scene(
            tmp_path, False, position, 32, np.random.default_rng(0)
        ).light.any()


@given(generators)
def test_grain_adds_texture_and_conserves_flux(rng):
    flat = np.ones((96, 96), np.float32)
    light = Scene(flat, flat, flat, 0.3).add_grain(rng).light
    assert light.min() > 0
    assert light.mean() == pytest.approx(1, abs=0.15)
    assert 0.01 < light.std() < 0.4


def test_source_generates_the_requested_structure(tmp_path):
    source, rng = MixSource("dark", 1, structure="empty"), np.random.default_rng(0)
    assert not any(source.sample_scene(tmp_path, False, 0, 32, rng).sharp.any() for _ in range(5))
