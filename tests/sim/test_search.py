import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import w2s
from w2s.sim.search import AmbiguousPatternError, PatternNotFoundError, UnsupportedPatternError
from w2s.simulation.specimens import generate_specimen


@settings(max_examples=10)
@given(
    beams=st.sampled_from([2, 3]),
    fineness=st.floats(0.5, 0.98),
    angle_rad=st.floats(0, np.pi),
    pixel_um=st.floats(0.05, 0.09),
    with_optics=st.booleans(),
)
def test_a_bright_pattern_is_found(acquire, beams, fineness, angle_rad, pixel_um, with_optics):
    raw = acquire(
        optics=w2s.Optics(pixel_um),
        beams=beams,
        phases=2 * beams - 1,
        fineness=fineness,
        first_angle_rad=angle_rad,
    )
    result = w2s.reconstruct_sim(raw.image if with_optics else raw.frames)
    assert raw.measure_vector_error(result) < 0.0005
    assert result.pattern.orders == beams - 1


def test_pattern_is_accurate_or_rejected_at_every_exposure(acquire):
    is_accepted = []
    for seed, photons in enumerate(np.geomspace(0.3, 100, 14)):
        raw = acquire(photons=photons, seed=seed)
        try:
            assert raw.measure_vector_error(w2s.reconstruct_sim(raw.image)) < 0.002
            is_accepted.append(True)
        except PatternNotFoundError:
            is_accepted.append(False)
    assert not any(is_accepted[:2])
    assert all(is_accepted[-5:])


def test_pattern_is_found_with_twenty_beads(acquire, beads):
    raw = acquire(beads((128, 128), 20), photons=2000)
    assert raw.measure_vector_error(w2s.reconstruct_sim(raw.image)) < 0.001


@pytest.fixture(scope="module")
def run_trial():
    """Return the function that simulates and reconstructs one seed of the reliability benchmark."""
    return runpy.run_path(Path(__file__).parents[2] / "benchmarks/sim_reliability.py")["run_trial"]


@pytest.mark.parametrize(
    ("seed", "layers"),
    [
        pytest.param(60, 4, id="the ridge of one filament exceeds the peak"),
        pytest.param(124, 1, id="a side lobe is the highest peak"),
        pytest.param(865, 1, id="the second order converges to a side lobe"),
    ],
)
def test_the_pattern_of_a_sparse_field_is_found(run_trial, seed, layers):
    outcome = run_trial(seed, layers)
    assert outcome.rejection is None
    assert outcome.error < 0.001


def test_ambiguous_side_lobes_are_rejected(run_trial):
    assert isinstance(run_trial(2387, 1).rejection, AmbiguousPatternError)


PATTERN_VECTORS = 0.25 * np.exp(1j * (0.2 + np.arange(3) * np.pi / 3))


def render_two_patterns(specimen, stray_vectors, stray_depth):
    """Render 3 x 3 frames with `PATTERN_VECTORS`, and stray stripes with the same phase steps."""
    y, x = np.indices(specimen.shape) / 2
    frames = []
    for vectors in zip(PATTERN_VECTORS, stray_vectors, strict=True):
        for step in 2 * np.pi * np.arange(3) / 3:
            pattern, stray = (np.cos(2 * np.pi * (k.real * x + k.imag * y) + step) for k in vectors)
            intensity = 1 + 0.6 * pattern + stray_depth * stray
            frames.append(w2s.Widefield().render_image(np.float32(specimen * intensity), 2))
    return w2s.Camera().simulate_exposure(np.array(frames) * 500, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(3))
def test_stray_orders_with_unequal_periods_are_ignored(beads, seed):
    stray_vectors = [0.06 + 0.02j, 0.1 - 0.08j, 0.09j]
    frames = render_two_patterns(beads((128, 128), 2000, seed), stray_vectors, 0.36)
    measured = w2s.reconstruct_sim(frames).wave_vectors @ [1, 1j]
    errors = np.minimum(abs(measured - PATTERN_VECTORS), abs(measured + PATTERN_VECTORS))
    assert errors.max() < 0.001


def test_pattern_beyond_nyquist_is_not_aliased(acquire):
    raw = acquire(optics=w2s.Optics(0.11), fineness=0.93, first_angle_rad=0.05)
    result = w2s.reconstruct_sim(raw.image)
    assert abs(result.wave_vectors).max() > 0.53
    assert raw.measure_vector_error(result) < 0.001


@pytest.mark.parametrize(("beams", "phases"), [(2, 3), (2, 4), (3, 5)])
def test_uneven_steps_are_measured(beads, beams, phases):
    specimen = beads((160, 160), 3000)
    y, x = np.indices(specimen.shape) / 2
    steps = 2 * np.pi * np.arange(phases) / phases + [0, 0.45, -0.35, 0.2, -0.3][:phases]
    frames = []
    for angle_rad in 0.2 + np.arange(3) * np.pi / 3:
        carrier = 2 * np.pi * 0.28 / (beams - 1) * (x * np.cos(angle_rad) + y * np.sin(angle_rad))
        for step in steps:
            intensity = 2 + sum(np.cos(order * (carrier + step)) for order in range(1, beams))
            frames.append(w2s.Widefield().render_image(np.float32(specimen * intensity), 2))
    frames = w2s.Camera().simulate_exposure(np.array(frames) * 2000, np.random.default_rng(0))
    pattern = w2s.reconstruct_sim(frames, phases=phases).pattern
    assert pattern.angles == 3
    for stripes in pattern.stripes:
        assert np.diff(stripes.steps_rad) == pytest.approx(np.diff(steps), abs=0.2)


def test_modulation_depths_are_measured(acquire):
    pattern = w2s.reconstruct_sim(acquire(beams=3, phases=5, contrast=0.6).image).pattern
    assert pattern.angles == 3
    for stripes in pattern.stripes:
        assert stripes.depths == pytest.approx([0.8, 0.4], rel=0.08)


def test_brightness_offset_and_cutoff_are_measured(acquire):
    specimen = generate_specimen("networks", (384, 384), 0.032, np.random.default_rng(1))
    specimen[:, :80] = 0
    factors = np.array([1.15, 0.9, 1.0, 1.05, 0.85, 1.1, 0.95, 1.0, 1.0])
    frames = (acquire(specimen).frames - 100) * factors[:, None, None] + 100
    result = w2s.reconstruct_sim(frames)
    assert np.ravel(result.quality.brightness) == pytest.approx(factors, abs=0.03)
    assert result.quality.offset == pytest.approx(100, abs=3)
    assert result.pattern.cutoff == pytest.approx(w2s.Optics().cutoff, rel=0.1)


def test_five_phases_of_two_beams_use_one_order(acquire):
    with pytest.warns(UserWarning, match="`phases`"):
        assert w2s.reconstruct_sim(acquire(phases=5, fineness=0.6).image).pattern.orders == 1


@pytest.mark.parametrize("pixel_um", [0.02, 0.3])
def test_optics_that_contradict_the_frames_are_ignored(raw, pixel_um):
    with pytest.warns(UserWarning, match="`pixel_size_um`"):
        result = w2s.reconstruct_sim(raw.image, pixel_size_um=pixel_um)
    assert raw.measure_vector_error(result) < 0.001
    assert result.quality.resolution_nm is None


@pytest.mark.parametrize("artifact", ["none", "drift", "jitter", "flicker", "banding"])
@pytest.mark.parametrize("structure", ["filaments", "networks"])
def test_frames_without_a_pattern_are_rejected(structure, artifact):
    rng = np.random.default_rng(3)
    intensity = w2s.simulate(structure, size=96, photons=2000, seed=2).clean.data - 100
    banding = 1 + 0.3 * np.cos(np.arange(96)[:, None] + rng.uniform(0, 7, (9, 1, 1)))
    frames = {
        "none": [intensity] * 9,
        "drift": [ndimage.shift(intensity, 0.4 * i, order=1) for i in range(9)],
        "jitter": [ndimage.shift(intensity, rng.normal(0, 1, 2), order=1) for _ in range(9)],
        "flicker": [intensity * rng.uniform(0.5, 1) for _ in range(9)],
        "banding": intensity * banding,
    }[artifact]
    with pytest.raises(PatternNotFoundError):
        w2s.reconstruct_sim(w2s.Camera().simulate_exposure(np.array(frames), rng))


@pytest.mark.parametrize("value", [0, 100, np.nan])
def test_constant_frames_are_rejected(value):
    with pytest.raises(PatternNotFoundError) as raised:
        w2s.reconstruct_sim(np.full((9, 48, 48), value))
    assert raised.value.parameters == ("pattern",)


def test_single_straight_line_is_rejected(acquire):
    specimen = np.zeros((192, 192), np.float32)
    specimen[:, 90] = 1
    with pytest.raises(PatternNotFoundError):
        w2s.reconstruct_sim(acquire(specimen, photons=5000).image)


def test_hexagonal_sim_is_rejected(beads):
    specimen = beads((128, 128), 2000)
    y, x = np.indices(specimen.shape) / 2
    carriers = [
        1.7 * (x * np.cos(angle_rad) + y * np.sin(angle_rad)) for angle_rad in (0.1, 2.2, 1.15)
    ]
    illuminations = [
        3 + sum(np.cos(carrier + 2 * np.pi * m * step / 7) for m, carrier in enumerate(carriers, 1))
        for step in range(7)
    ]
    frames = np.array(
        [
            w2s.Widefield().render_image(np.float32(specimen * illumination), 2)
            for illumination in illuminations
        ]
    )
    with pytest.raises(UnsupportedPatternError):
        w2s.reconstruct_sim(frames, angles=1, phases=7)
    with pytest.raises(w2s.InputError, match="7") as raised:
        w2s.reconstruct_sim(frames)
    assert raised.value.parameters == ("angles", "phases")
