"""The components of the classical methods, compared with NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

import w2s
from w2s.classical import block_matching, lanes
from w2s.classical.anscombe import AnscombeTransform
from w2s.classical.mixture import FORMAT_VERSION, load_mixture
from w2s.classical.mixture_training import fit_mixture, train_mixture
from w2s.estimation.channel_statistics import ChannelStatistics


def test_vector_operations_equal_numpy():
    @njit
    def run_vector_operations(plane, results):
        a, b = lanes.load_block(plane, (1, 2)), lanes.load_vector(plane, 3)
        lanes.store_vector(results, 0, lanes.transpose_block(a @ b))
        lanes.store_vector(results, 1, max(a, 0) / (2 + b * b) - min(a, b))
        lanes.store_vector(
            results, 2, lanes.shift_lanes(lanes.compare_greater(a, b), 3) * lanes.sum_lanes(a)
        )

    plane = np.random.default_rng(0).normal(size=(10, 64)).astype(np.float32)
    a, b = plane[1:9, 2:10], plane[3].reshape(8, 8)
    results = np.empty((3, 64), np.float32)
    run_vector_operations(plane, results)
    expected = [
        (a @ b).T.ravel(),
        (a.clip(0) / (2 + b * b) - np.minimum(a, b)).ravel(),
        np.append((a > b).ravel()[3:], [0, 0, 0]) * a.sum(),
    ]
    np.testing.assert_allclose(results, expected, atol=1e-5)


def test_the_search_finds_the_nearest_blocks():
    radius, reference = block_matching.SEARCH_RADIUS_PX, 61
    tile = (
        np.random.default_rng(0)
        .normal(size=(2 * radius + 8, block_matching.TILE_WIDTH_PX))
        .astype(np.float32)
    )
    offsets, ranked_distances = (
        block_matching.build_search_offsets(),
        np.empty((16, 64), np.float32),
    )
    find_matches = block_matching.find_matches
    njit(lambda *arguments: find_matches(*arguments))(
        block_matching.deinterleave_columns(tile), 0, offsets, ranked_distances
    )

    blocks = sliding_window_view(tile[:, block_matching.REFERENCE_STRIDE_PX * reference :], (8, 8))[
        :, : 2 * radius + 1
    ]
    distances = np.square(blocks - blocks[radius, radius]).sum(axis=(2, 3))
    matches = offsets[ranked_distances.view(np.int32)[:, reference] % 2**lanes.TAG_BITS]
    np.testing.assert_allclose(distances[*matches.T], np.sort(distances, axis=None)[:16], rtol=1e-3)


@pytest.mark.parametrize("photons", [0.2, 2, 10, 1000])
@pytest.mark.parametrize("read_noise", [0, 1])
def test_anscombe_stabilises_variance_and_its_inverse_is_unbiased(photons, read_noise):
    rng = np.random.default_rng(0)
    counts = 100 + 4 * rng.normal(rng.poisson(photons, (500, 500)), read_noise)
    transform = AnscombeTransform.from_statistics(
        ChannelStatistics(w2s.NoiseModel(4, 16 * read_noise**2 - 400), 100, 5000)
    )
    transformed = transform.apply_forward(counts.astype(np.float32))
    if photons >= 2:
        assert transformed.std() == pytest.approx(1, abs=0.1)
    mean = transform.apply_inverse(transformed.mean(keepdims=True)).item()
    assert (mean - 100) / 4 == pytest.approx(photons, rel=0.01, abs=0.02 + 0.1 * read_noise)


@given(gain=st.sampled_from([0, 1e-12, 0.5, 30]), value=st.floats(-1e4, 6e4, width=32))
def test_anscombe_round_trip_error_is_below_a_third_of_a_photon(gain, value):
    transform = AnscombeTransform.from_statistics(
        ChannelStatistics(w2s.NoiseModel(gain, 9 - 100 * gain), 100, 5000)
    )
    round_trip = transform.apply_inverse(transform.apply_forward(np.float32([[value]]))).item()
    assert round_trip == pytest.approx(value, abs=0.3 * gain + 0.02)


def test_expectation_maximisation_finds_the_components():
    rng = np.random.default_rng(0)
    patches = rng.normal(0, 0.1, (4000, 64)).astype(np.float32)
    patches[:1000, 5] *= 100
    patches[1000:, 9] *= 20
    mixture = fit_mixture(patches, components=2, rounds=15, rng=rng)
    order = np.argsort(mixture.weights)
    assert mixture.weights[order] == pytest.approx([0.25, 0.75], abs=0.02)
    assert mixture.variances[order, 0] == pytest.approx([100, 4], rel=0.15)
    assert np.abs(mixture.directions[order, 0]).argmax(axis=1).tolist() == [5, 9]


def test_a_trained_mixture_loads_and_a_newer_one_is_refused(tmp_path):
    w2s.write(tmp_path / "clean.tif", np.random.default_rng(0).random((48, 48), np.float32))
    train_mixture(tmp_path / "mixture.npz", [tmp_path / "clean.tif"], components=2, rounds=2)
    assert load_mixture(tmp_path / "mixture.npz").directions.shape == (3, 64, 64)
    np.savez(tmp_path / "newer.npz", version=FORMAT_VERSION + 1)
    with pytest.raises(w2s.InputError, match=r"newer\.npz"):
        load_mixture(tmp_path / "newer.npz")
