import numpy as np
import pytest
from scipy import ndimage

from w2s.core.resampling import bin_pixels
from w2s.estimation.channel_statistics import measure_channel
from w2s.estimation.noise_spots import exclude_undersampled_spots


@pytest.mark.parametrize(("sigma_px", "photon_count"), [(0.25, 800), (0.33, 300), (0.4, 2000)])
def test_undersampled_spots_are_not_taken_for_noise(sigma_px, photon_count, simulate_frames):
    specimen = np.zeros((640, 640))
    specimen[41::81, 41::81] = 16 * photon_count
    image = simulate_frames(4 + bin_pixels(ndimage.gaussian_filter(specimen, 4 * sigma_px), 4))
    channel = measure_channel([image])
    assert channel.noise.compute_std(np.float32(108)) == pytest.approx(20**0.5, rel=0.15)
    assert channel.noise.gain < 4


@pytest.mark.parametrize("rate", [0.002, 0.02])
def test_single_photons_on_an_emccd_remain_noise(rate):
    rng = np.random.default_rng(0)
    photons = rng.poisson(rate * np.linspace(0, 2, 256), (256, 256))
    image = rng.gamma(photons, 60) + rng.normal(100, 3, photons.shape)
    assert exclude_undersampled_spots([np.float32(image)], 100, 3) is None
