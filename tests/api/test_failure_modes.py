"""Inputs on which restoration tools are known to fail, with the shipped networks."""

from functools import partial

import dask.array as da
import numpy as np
import pytest

import w2s

JOBS = {
    "remove-haze": partial(w2s.restore, keep_haze=False),
    "restore": w2s.restore,
    "denoise": w2s.denoise,
}
parametrize_all_jobs = pytest.mark.parametrize("job", JOBS.values(), ids=list(JOBS))
parametrize_flux_conserving_jobs = pytest.mark.parametrize(
    "job", list(JOBS.values())[1:], ids=list(JOBS)[1:]
)


def make_spot(y, x, shape=(64, 64)):
    rows, columns = np.indices(shape)
    return np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * 1.5**2))


def measure_flux(result, y, x, side=64):
    """The sum above the offset around an input pixel, per input pixel."""
    scale = result.shape[-1] // side
    window = result[..., scale * (y - 7) : scale * (y + 8), scale * (x - 7) : scale * (x + 8)]
    return (window - 100).sum(axis=(-2, -1)) / scale**2


def assert_close(result, expected, relative_tolerance):
    np.testing.assert_allclose(result, expected, rtol=0, atol=relative_tolerance * np.ptp(expected))


@parametrize_all_jobs
def test_empty_planes_stay_at_the_offset(job, simulate_frames, make_filaments):
    photons = np.zeros((21, 64, 64))
    photons[10] = make_filaments()
    result = job(simulate_frames(photons), axes="ZYX")
    empty = np.delete(result, 10, axis=0)
    assert np.abs(empty.mean(axis=(1, 2)) - 100).max() < 1
    assert np.abs(empty - 100).max() < 0.05 * (result[10].max() - 100)
    assert empty.std() < 1


@parametrize_all_jobs
def test_spots_keep_their_ratios_over_time(job, simulate_frames):
    photons = [300 * (make_spot(16, 16) + step * make_spot(48, 48)) for step in (1, 2, 4)]
    result = job(simulate_frames(np.array(photons)), axes="TYX")
    constant, increasing = measure_flux(result, 16, 16), measure_flux(result, 48, 48)
    np.testing.assert_allclose(constant / constant[0], 1, rtol=0.1)
    np.testing.assert_allclose(increasing / constant, [1, 2, 4], rtol=0.1)


@parametrize_flux_conserving_jobs
def test_bleaching_curve_is_preserved(job, simulate_frames, make_filaments):
    curve = np.geomspace(1, 0.1, 6)
    result = job(simulate_frames(curve[:, None, None] * make_filaments((96, 96), 500)), axes="TYX")
    sums = (result - 100).sum(axis=(1, 2))
    np.testing.assert_allclose(sums / sums[0], curve, rtol=0.05)


@parametrize_all_jobs
def test_result_is_equivariant_to_gain_and_offset(job, simulate_frames, make_filaments):
    image = simulate_frames(make_filaments((30, 48, 48)))
    result = job(image)
    assert_close(job(image * 16), result * 16, 0.001)
    assert_close(job(image + 1000), result + 1000, 0.001)


@parametrize_flux_conserving_jobs
def test_bead_flux_is_conserved(job, simulate_frames):
    image = simulate_frames(500 * make_spot(30, 34))
    assert measure_flux(job(image), 30, 34) == pytest.approx(
        measure_flux(image * 1.0, 30, 34), rel=0.1
    )


@parametrize_all_jobs
@pytest.mark.parametrize("level", [0, 100])
def test_constant_image_stays_constant(job, level):
    np.testing.assert_allclose(job(np.full((40, 40), level, np.uint16)), level, atol=0.05)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", ">i2", "i4", "u4", "i8", ">f4", "f2", "f8"])
def test_result_is_independent_of_the_input_dtype(dtype, simulate_frames, make_filaments):
    values = simulate_frames(make_filaments(peak=15)).astype(int) - (80 if "u" in dtype else 110)
    values = values.clip(max=127)
    result = w2s.restore(values.astype(dtype))
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, w2s.restore(values.astype(np.float32)))


@parametrize_all_jobs
def test_no_structure_appears_in_noise(job, simulate_frames, make_filaments):
    photons = make_filaments((128, 192))
    photons[:, 96:] = 0
    image = simulate_frames(photons + 10)
    result = job(image)
    right = result[:, result.shape[1] * 5 // 8 :]
    assert right.std() < 0.35 * image[:, 120:].std()
    assert right.max() - np.median(right) < 2 * image[:, 120:].std()


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (67, 43), (840, 643)])
def test_any_size_is_exactly_doubled(shape, simulate_frames):
    result = w2s.restore(simulate_frames(np.full(shape, 20)), tile=1000)
    assert result.shape == (2 * shape[0], 2 * shape[1])
    assert np.isfinite(result).all()


@parametrize_all_jobs
def test_tiled_result_equals_untiled_result(job, simulate_frames):
    photons = np.add.outer(np.linspace(0, 5, 150), np.linspace(0, 5, 270))
    photons[:30, :30] = 5000
    image = simulate_frames(photons)
    assert_close(job(image, tile=50), job(image), 1e-4)


@parametrize_all_jobs
def test_nonfinite_pixels_become_nan_and_do_not_spread(job, simulate_frames, make_filaments):
    image = simulate_frames(make_filaments()).astype(np.float32)
    image[:9], image[:, -5:] = np.nan, np.nan
    image[30, 30], image[40, 20], image[50, 10] = np.nan, np.inf, -np.inf
    result = job(image)
    scale = len(result) // 64
    is_nonfinite = ~np.isfinite(image).repeat(scale, 0).repeat(scale, 1)
    assert np.isnan(result[is_nonfinite]).all()
    assert np.isfinite(result[~is_nonfinite]).all()
    assert np.isnan(job(np.full((20, 20), np.nan))).all()


@pytest.mark.parametrize("defect", ["border", "hot", "saturated"])
def test_defects_do_not_bias_the_noise_estimate(defect, simulate_frames, make_filaments):
    def estimate_noise_std(pixels):
        record = w2s.denoise(w2s.Image(pixels, "YX")).provenance["channels"][0]["noise"]
        return w2s.NoiseModel(**record).compute_std(np.float32([130, 300]))

    clean = simulate_frames(make_filaments((192, 192)) + 10)
    image = clean.copy()
    if defect == "border":
        image[:45], image[:, :30] = 0, 0
    elif defect == "hot":
        image.flat[np.random.default_rng(0).choice(image.size, 60)] = 5000
    else:
        image[50:110, 60:130] = 65535
    np.testing.assert_allclose(estimate_noise_std(image), estimate_noise_std(clean), rtol=0.2)


def test_channels_are_independent_in_any_axis_order(simulate_frames, make_filaments):
    image = simulate_frames(make_filaments((2, 48, 56))) * np.float32([1, 100])[:, None, None]
    result = w2s.restore(image, axes="CYX")
    last = w2s.restore(image.transpose(1, 2, 0), axes="YXC")
    np.testing.assert_array_equal(last.transpose(2, 0, 1), result)
    assert_close(result[0], w2s.restore(image[0]), 1e-5)


@pytest.mark.parametrize("array_type", ["dask", "other"])
def test_one_plane_of_a_huge_lazy_array_needs_bounded_reads(
    array_type, simulate_frames, make_filaments
):
    plane, read_sizes = simulate_frames(make_filaments((256, 256))), []

    class HugeArray:
        shape, dtype, ndim = (40_000, 256, 256), plane.dtype, 3

        def __getitem__(self, key):
            pixels = np.broadcast_to(plane, self.shape)[key]
            read_sizes.append(pixels.size)
            return pixels

    data = da.from_array(HugeArray(), chunks=(10, -1, -1)) if array_type == "dask" else HugeArray()
    result = w2s.restore(data)
    assert result.shape == (40_000, 512, 512)
    assert isinstance(result, da.Array) == (array_type == "dask")
    assert_close(np.asarray(result[39_999]), w2s.restore(plane), 0.02)
    assert sum(read_sizes) < 120 * plane.size


@pytest.mark.parametrize("recorded_um", [6.5, 352.8, 1.0])
def test_implausible_pixel_size_is_not_used_as_optics(recorded_um, simulate_frames, make_filaments):
    pixels = simulate_frames(make_filaments())
    image = w2s.Image(pixels, "YX", pixel_size_um=recorded_um, na=1.4, wavelengths_nm=(525,))
    with pytest.warns(UserWarning, match=f"{recorded_um:g} µm.*`pixel_size_um`"):
        result = w2s.restore(image)
    np.testing.assert_array_equal(result.data, w2s.restore(pixels))
    assert result.pixel_size_um == recorded_um / 2


def test_raw_sim_frames_give_a_warning_that_names_the_sim_command(simulate_frames, make_filaments):
    y, x = np.indices((128, 128))
    stripes = [
        1 + 0.8 * np.cos(2 * np.pi * (0.2 * (x * np.cos(angle) + y * np.sin(angle)) + phase / 3))
        for angle in (0.2, 1.25, 2.3)
        for phase in range(3)
    ]
    with pytest.warns(UserWarning, match="w2s sim"):
        w2s.restore(simulate_frames((make_filaments((128, 128)) + 30) * np.array(stripes)))
