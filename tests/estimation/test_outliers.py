import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from w2s.core.resampling import bin_pixels
from w2s.estimation.channel_statistics import measure_channel
from w2s.estimation.outliers import find_outliers
from w2s.physics.noise import NoiseModel

NOISE = NoiseModel(2, -196)


def simulate_spots(cutoff, photon_count):
    """Diffraction-limited spots at 16 different subpixel positions."""
    specimen = np.zeros((260, 260))
    specimen[32::65, 32::65] = 16 * photon_count
    frequencies = np.arange(260) * 2 / 260
    radius = np.minimum(np.hypot(frequencies[:, None], frequencies) / cutoff, 1)
    otf = 2 / np.pi * (np.arccos(radius) - radius * np.sqrt(1 - radius**2))
    return bin_pixels(fft.idctn(fft.dctn(specimen) * otf), 4).clip(min=0)


@given(st.integers(0, 31), st.integers(0, 31), st.integers(1500, 65535))
def test_a_hot_pixel_is_found_anywhere(simulate_frames, make_filaments, row, column, value):
    image = np.float32(simulate_frames(make_filaments((32, 32), 50)))
    expected, image[row, column] = image[row, column], value
    outliers = find_outliers(image[None], NOISE, 100, 300)
    assert outliers.indices.T.tolist() == [[0, row, column]]
    assert outliers.replacements[0] == pytest.approx(
        expected, abs=5 * float(NOISE.compute_std(expected)) + 10
    )


@pytest.mark.parametrize("photon_count", [100, 1e4, 5e4])
@pytest.mark.parametrize("cutoff", [0.3, 0.5, 0.6])
def test_sampled_spots_are_not_outliers(cutoff, photon_count, simulate_frames):
    image = np.float32(simulate_frames(simulate_spots(cutoff, photon_count)))
    assert find_outliers(image[None], NOISE, 100, image.max()) is None


@pytest.mark.parametrize("photon_count", [500, 3e4])
@pytest.mark.parametrize("cutoff", [1.5, 2])
def test_undersampled_spots_are_never_removed(cutoff, photon_count, simulate_frames):
    image = np.float32(simulate_frames(simulate_spots(cutoff, photon_count)))[None]
    outliers = find_outliers(image, NOISE, 100, image.max())
    restored = outliers.replacements + outliers.excesses
    np.testing.assert_allclose(restored, image[*outliers.indices], rtol=1e-5)


def test_known_optics_identify_a_weaker_hot_pixel(simulate_frames):
    image = np.float32(simulate_frames(np.full((1, 16, 16), 100)))
    image[0, 8, 8] += 1200
    assert find_outliers(image, NOISE, 300, 300).excesses == pytest.approx([1200], abs=60)
    assert find_outliers(image, NOISE, 300, 300, cutoff=0.4).excesses.tolist() == [0]


def test_single_photons_and_saturated_areas_are_not_outliers(simulate_frames):
    counts = np.float32(np.random.default_rng(0).poisson(0.01, (1, 128, 128)))
    assert find_outliers(counts, NoiseModel(1, 0), 0, 1) is None
    image = np.float32(simulate_frames(np.zeros((1, 32, 32))))
    image[0, 8:11, 8:20] = 65535
    assert find_outliers(image, NOISE, 100, 65535) is None


def test_a_cosmic_ray_does_not_change_the_statistics(simulate_frames, make_filaments):
    image = simulate_frames(make_filaments((128, 128)) + 10)
    expected = measure_channel([image])
    image[40:42, 50:52] = image[80, 20:29] = 60_000
    channel = measure_channel([image])
    assert channel.noise.gain == pytest.approx(expected.noise.gain, rel=0.02)
    assert channel.background == pytest.approx(expected.background, abs=0.2)
