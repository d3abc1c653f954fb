"""Grades and ranks of results with injected artifacts. The base is the true specimen."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import w2s
from w2s.core.resampling import resize_plane

OFFSET = 100
Y, X = np.indices((384, 384))
RADII = [np.hypot(Y - row, X - column) for row in (100, 284) for column in (100, 284)]
OPTICS = {"pixel_size_um": 0.064, "na": 1.4, "wavelength_nm": 525}


@pytest.fixture(scope="module")
def create_pair(simulate_frames):
    """Four cells with dim nuclei: the noisy input, and the true 2x signal above the offset."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(Y.shape), 2)
    cells = sum((radius < 75) - 0.4 * (radius < 30) for radius in RADII)
    specimen = np.float32(ndimage.gaussian_filter(cells * (1 + texture), 1))
    light = w2s.Widefield(w2s.Optics(**OPTICS)).render_image(specimen, 2)

    def simulate_pair(photons=200, seed=0):
        return np.float32(simulate_frames(photons * light, seed)), 2 * photons * specimen

    return simulate_pair


def add_rings(signal, contrast=0.8):
    rings = sum(np.exp(-0.5 * ((radius - 34) / 3) ** 2) for radius in RADII)
    return signal * (1 + contrast * rings)


def add_mesh(signal):
    return signal * (1 + 0.3 * (np.cos(X / 3) + np.cos(Y / 3)) * (X < 192))


def add_spot(signal, height):
    return signal + height * np.exp(-0.5 * (np.hypot(Y - 192, X - 192) / 2.5) ** 2)


def scale_nucleus(signal, factor):
    return signal * (1 + (factor - 1) * np.exp(-((RADII[0] / 36) ** 4)))


@settings(max_examples=8)
@given(
    st.sampled_from([10, 100, 1000, 20_000]), st.integers(0, 1000), st.sampled_from([{}, OPTICS])
)
def test_the_true_specimen_passes_at_any_exposure(create_pair, photons, seed, optics):
    noisy, signal = create_pair(photons, seed)
    assessment = w2s.check(noisy, OFFSET + signal, keep_haze=True, **optics)
    assert (assessment.distortion_grade, assessment.relative_error) == ("good", 0)


def test_a_six_sigma_speck_passes(create_pair):
    noisy, signal = create_pair(10)
    result = OFFSET + add_spot(signal, 14)
    assert 6 < w2s.disagreement(noisy, result)[96, 96] < 8
    assert w2s.check(noisy, result).distortion_grade == "good"


def test_a_significant_but_small_error_passes(create_pair):
    noisy, signal = create_pair(20_000)
    result = OFFSET + add_spot(signal, 0.005 * signal.max())
    assert w2s.disagreement(noisy, result)[96, 96] > 6
    assert w2s.check(noisy, result).distortion_grade == "good"


def test_severity_follows_the_extent_and_the_contrast_of_artifacts(create_pair):
    noisy, signal = create_pair()
    results = [signal, add_spot(signal, 300), add_rings(signal), add_rings(signal, 1.6)]
    assessments = [w2s.check(noisy, OFFSET + result, **OPTICS) for result in results]
    assert [assessment.distortion_grade for assessment in assessments] == [
        "good",
        "warn",
        "bad",
        "bad",
    ]
    severities = [assessment.severity for assessment in assessments]
    assert severities == sorted(set(severities))
    assert len({assessment.headline for assessment in assessments}) == 3


@pytest.mark.parametrize(("gain", "offset"), [(1, OFFSET), (1e-3, 0)])
def test_a_mesh_is_located_in_any_units(create_pair, gain, offset):
    noisy, signal = create_pair()
    (channel,) = w2s.check(noisy, offset + gain * add_mesh(signal)).channels
    assert channel.distortion.grade == "bad"
    assert channel.mismatches[0].at["X"] < 96
    assert channel.has_input_units == (gain == 1)


@pytest.mark.parametrize(("factor", "kind"), [(0.8, "dimmer"), (1.25, "brighter")])
def test_a_changed_regional_mean_is_located(create_pair, factor, kind):
    noisy, signal = create_pair()
    result = OFFSET + scale_nucleus(signal, factor)
    (mismatch,) = w2s.check(noisy, result).channels[0].mismatches
    assert mismatch.kind == kind
    assert np.hypot(mismatch.at["Y"] - 50, mismatch.at["X"] - 50) < 18
    assert w2s.check(noisy, result, keep_haze=False).distortion_grade == "good"


def test_a_dip_in_one_frame_is_located(create_pair):
    noisy, signal = create_pair()
    results = OFFSET + np.stack([signal, 0.8 * signal, signal])
    mismatch = w2s.check(np.stack([noisy] * 3), results, axes="TYX").channels[0].mismatches[0]
    assert (mismatch.kind, mismatch.at["T"]) == ("dimmer", 1)


@pytest.mark.parametrize(
    ("keep_haze", "factor", "expected"),
    [(True, 0.7, "bad"), (False, 0.7, "good"), (True, 16, "good")],
)
def test_the_record_decides_whether_means_are_compared(create_pair, keep_haze, factor, expected):
    noisy, signal = create_pair()
    provenance = {
        "job": "restore",
        "settings": {"keep_haze": keep_haze},
        "channels": [{"channel": 0, "colour": 0}],
    }
    result = w2s.Image(OFFSET + factor * signal, "YX", provenance=provenance)
    assert w2s.check(noisy, result).distortion_grade == expected


@pytest.mark.parametrize("is_kept", [False, True])
def test_hot_pixels_and_padding_are_not_distortions(create_pair, is_kept):
    noisy, signal = create_pair()
    result = OFFSET + signal
    noisy[:, :45], result[:, :90] = 0, 0
    noisy[140, 130] = noisy[96, 96] = 65535
    if is_kept:
        result[280:282, 260:262] = result[192:194, 192:194] = 65535
    assert w2s.check(noisy, result, keep_haze=True).distortion_grade == "good"
    assert np.nanmax(np.abs(w2s.disagreement(noisy, result))) < 6


@pytest.mark.parametrize("photons", [30, 1000])
def test_interpolation_is_not_credited_with_resolution(create_pair, photons):
    noisy, signal = create_pair(photons)
    for plane in (noisy, ndimage.gaussian_filter(noisy, 0.7), w2s.denoise(noisy)):
        (channel,) = w2s.check(noisy, resize_plane(plane, signal.shape)).channels
        assert channel.resolution_after == channel.resolution_before > 2
        assert "no sharpening measured" in channel.resolution_text
    (channel,) = w2s.check(noisy, OFFSET + signal).channels
    assert channel.resolution_after < channel.resolution_before
