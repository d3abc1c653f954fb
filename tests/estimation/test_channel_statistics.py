import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from w2s.core.errors import SettingError
from w2s.estimation.channel_statistics import measure_channel
from w2s.physics.noise import NoiseModel

GAIN, OFFSET, READ_VARIANCE = 2.0, 100.0, 4.0
CAMERA = NoiseModel(GAIN, READ_VARIANCE - GAIN * OFFSET)


def draw_cells(size=384):
    """Blobs from 0 to 1 on a dark field."""
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(size, size)), 12)
    return np.maximum(field, 0) / field.max()


def draw_beads(count=150, width=1.3, size=384):
    field = np.zeros((size, size))
    field[*np.random.default_rng(0).integers(size, size=(2, count))] = 2 * np.pi * width**2
    return ndimage.gaussian_filter(field, width)


def simulate_counts(photons):
    rng = np.random.default_rng(1)
    return np.round(GAIN * rng.poisson(photons) + rng.normal(OFFSET, 2, photons.shape))


def compute_stds(noise, peak):
    return noise.compute_std(OFFSET + GAIN * np.linspace(0, peak, 5, dtype=np.float32))


@pytest.mark.parametrize(
    ("draw_scene", "peak"),
    [(draw_cells, 2), (draw_cells, 30), (draw_cells, 1000), (draw_beads, 10), (draw_beads, 1000)],
)
def test_noise_is_accurate_across_the_intensity_range(draw_scene, peak):
    channel = measure_channel([simulate_counts(peak * draw_scene())])
    assert compute_stds(channel.noise, peak) == pytest.approx(compute_stds(CAMERA, peak), rel=0.1)
    assert channel.background == pytest.approx(OFFSET, abs=0.2)


@pytest.mark.parametrize("peak", [2, 30, 1000])
@pytest.mark.parametrize("draw_scene", [draw_cells, draw_beads])
def test_photon_counts_have_poisson_noise(draw_scene, peak):
    channel = measure_channel([np.random.default_rng(2).poisson(peak * draw_scene())])
    values = np.float32([peak / 4, peak])
    assert channel.noise.compute_std(values) == pytest.approx(np.sqrt(values), rel=0.1)
    assert 0 <= channel.background < 0.1 * peak


def test_noise_clipped_at_zero():
    signal = 150 * draw_cells()
    rng = np.random.default_rng(3)
    noisy = np.round(6 * rng.poisson(signal / 6) + rng.normal(0, 1.5, signal.shape)).clip(0, 255)
    noise = measure_channel([noisy.astype(np.uint8)]).noise
    values = np.float32([20, 150])
    assert noise.compute_std(values) == pytest.approx(np.sqrt(6 * values + 1.5**2), rel=0.1)


def test_undersampled_texture_is_not_taken_for_noise():
    photons = 300 * draw_cells() + 1000 * draw_beads(width=0.6)
    noise = measure_channel([simulate_counts(photons)]).noise
    assert compute_stds(noise, 1000) == pytest.approx(compute_stds(CAMERA, 1000), rel=0.1)


@pytest.mark.parametrize(
    "blur",
    [
        lambda image: ndimage.shift(image, 0.3, order=1, mode="nearest"),
        lambda image: ndimage.zoom(image[:192, :192], 2),
        lambda image: ndimage.gaussian_filter1d(image, 0.7),
    ],
    ids=["registered", "enlarged", "slow amplifier"],
)
def test_correlated_noise_gives_its_total_variance(blur):
    photons = 100 * draw_cells() + 10
    noisy, clean = blur(simulate_counts(photons)), blur(OFFSET + GAIN * photons)
    std = measure_channel([noisy]).noise.compute_std(clean.astype(np.float32))
    assert np.std((noisy - clean) / std) == pytest.approx(1, rel=0.15)


def test_full_field_texture_is_not_correlated_noise():
    photons = 30 * draw_beads(count=15000, width=0.8)
    noise = measure_channel([simulate_counts(photons)]).noise
    typical = np.float32(OFFSET + GAIN * photons.mean())
    assert noise.compute_std(typical) == pytest.approx(CAMERA.compute_std(typical), rel=0.15)


def add_thin_border(image):
    return np.pad(image, 3)


def add_wide_border(image):
    return np.pad(image, ((0, 205), (43, 0)))


def add_slanted_border(image):
    return np.triu(image, -200)


def add_seam(image):
    return np.insert(image, [150] * 3, 0, axis=1)


def add_nan_border(image):
    return np.pad(image, 21, constant_values=np.nan)


def make_pixel_defects(value, fraction):
    def add_defect(image):
        return np.where(np.random.default_rng(4).random(image.shape) < fraction, value, image)

    add_defect.__name__ = f"scattered_{value}"
    return add_defect


def add_saturated_patch(image):
    image[101:190, 53:200] = 4095
    return image


def clip_highlights(image):
    return np.minimum(image, 300)


@pytest.mark.parametrize(
    "add_defect",
    [
        add_thin_border,
        add_wide_border,
        add_slanted_border,
        add_seam,
        add_nan_border,
        make_pixel_defects(65535, 0.002),
        make_pixel_defects(400, 0.002),
        make_pixel_defects(0, 0.001),
        make_pixel_defects(np.inf, 0.001),
        add_saturated_patch,
        clip_highlights,
    ],
)
def test_defects_do_not_bias_the_statistics(add_defect):
    channel = measure_channel([add_defect(simulate_counts(200 * draw_cells()))])
    assert compute_stds(channel.noise, 200) == pytest.approx(compute_stds(CAMERA, 200), rel=0.1)
    assert channel.background == pytest.approx(OFFSET, abs=0.3)


def test_stripes_are_not_noise():
    rows, columns = np.random.default_rng(5).normal(0, 2, (2, 384))
    noise = measure_channel([simulate_counts(30 * draw_cells()) + rows[:, None] + columns]).noise
    assert compute_stds(noise, 30) == pytest.approx(compute_stds(CAMERA, 30), rel=0.1)


def test_the_peak_ignores_hot_pixels():
    image = make_pixel_defects(65535, 0.002)(simulate_counts(1000 * draw_cells()))
    assert measure_channel([image]).peak == pytest.approx(OFFSET + GAIN * 1000, rel=0.05)


@pytest.mark.parametrize("photons", [0.01, 0.5, 400])
def test_an_empty_field_gives_its_mean_and_its_noise(photons):
    image = np.random.default_rng(6).poisson(photons, (4, 256, 256))
    channel = measure_channel(image)
    assert channel.background == pytest.approx(photons, abs=0.04 * photons**0.5)
    assert channel.noise.compute_std(np.float32(channel.background)) == pytest.approx(
        photons**0.5, rel=0.1
    )


@given(
    factor=st.sampled_from([1e-12, 1 / 255, 3, 16, 1e12]),
    shift=st.sampled_from([0, -100, 1000, 60000]),
    peak=st.sampled_from([0, 2, 300]),
    size=st.sampled_from([5, 20, 130, 384]),
)
def test_statistics_are_equivariant_to_gain_and_offset(factor, shift, peak, size):
    image = simulate_counts(peak * draw_cells()[:size, :size])
    original, rescaled = measure_channel([image]), measure_channel([factor * (image + shift)])
    tolerance = 1e-3 + 1e-6 * shift  # float32 rounds the rescaled image
    for value, rescaled_value in [
        (original.background, rescaled.background),
        (original.peak, rescaled.peak),
    ]:
        assert rescaled_value / factor - shift == pytest.approx(value, abs=tolerance)
        rescaled_variance = (
            rescaled.noise.gain * rescaled_value + rescaled.noise.variance
        ) / factor**2
        variance = original.noise.gain * value + original.noise.variance
        assert rescaled_variance == pytest.approx(variance, rel=tolerance)


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=24)))
def test_any_plane_gives_finite_statistics(plane):
    channel = measure_channel([plane])
    assert np.isfinite([channel.noise.gain, channel.noise.variance, channel.peak]).all()
    assert -np.inf < channel.background <= channel.peak


@pytest.mark.parametrize(
    ("plane", "background"),
    [
        (np.full((1, 1), 7), 7),
        (np.full((64, 64), 100), 100),
        (np.full((64, 64), np.nan), 0),
        (np.pad(np.full((21, 21), 65535), 21), 0),
        (100 + 1000 * draw_beads(count=1, size=64), 100),
    ],
)
def test_images_without_noise_have_none(plane, background):
    channel = measure_channel([plane])
    assert channel.noise.compute_std(np.float32(channel.peak)) <= 0.005 * (
        channel.peak - background
    )
    assert channel.background == pytest.approx(background, abs=1e-3)


def test_given_settings_override_estimates():
    image = simulate_counts(50 * draw_cells())
    channel = measure_channel([image], gain=GAIN, offset=OFFSET, cutoff=0.3)
    assert (channel.noise.gain, channel.background, channel.cutoff) == (GAIN, OFFSET, 0.3)
    assert compute_stds(channel.noise, 50) == pytest.approx(compute_stds(CAMERA, 50), rel=0.03)
    assert measure_channel([image], noise=NoiseModel(0, 9)).noise == NoiseModel(0, 9)


@pytest.mark.parametrize("values", [(-1, 0), (np.nan, 0), (1, np.inf), (0, -1)])
def test_impossible_noise_is_refused(values):
    with pytest.raises(SettingError):
        NoiseModel(*values)


def test_noise_of_a_real_camera_is_estimated(real_data_directory):
    paths = sorted((real_data_directory / "biosr/pairs/train/widefield").iterdir())[:4]
    noise = measure_channel(map(tifffile.imread, paths)).noise
    values = np.float32([102, 150])
    assert noise.compute_std(values) == pytest.approx(np.sqrt(0.83 * (values - 100) + 3), rel=0.1)
