"""`w2s.restore` and `w2s.denoise`: channels, options and invalid arguments."""

import numpy as np
import pytest

import w2s
from w2s.core.resampling import resize_plane


@pytest.fixture
def pixels(simulate_frames, make_filaments):
    return simulate_frames(make_filaments((3, 40, 48)))


def get_channel_records(image):
    return {
        (record["channel"], record["colour"]): record for record in image.provenance["channels"]
    }


def test_input_is_not_modified(pixels):
    image = pixels.astype(np.float32)
    image[0, 3, 3] = np.nan
    before = image.copy()
    w2s.restore(image)
    w2s.denoise(image)
    np.testing.assert_array_equal(image, before)


def test_result_is_independent_of_the_thread_count(simulate_frames, make_filaments):
    stack = simulate_frames(make_filaments((2, 200, 200)))
    np.testing.assert_allclose(w2s.restore(stack, threads=1), w2s.restore(stack), atol=1e-3)


@pytest.mark.parametrize("channels", [[1], ["gfp"], ["1"], 1, "GFP"])
def test_unselected_channels_are_interpolated(pixels, channels):
    image = w2s.Image(pixels, "CYX", channel_names=("DAPI", "GFP", "RFP"))
    result = w2s.restore(image, channels=channels).data
    np.testing.assert_array_equal(result[0], resize_plane(pixels[0], (80, 96)))
    np.testing.assert_array_equal(result[1], w2s.restore(pixels[1]))
    np.testing.assert_array_equal(w2s.denoise(image, channels=channels).data[2], pixels[2])


def test_transmitted_light_is_interpolated_unless_selected(pixels):
    image = w2s.Image(pixels, "CYX", transmitted=(True, False, False))
    with pytest.warns(UserWarning, match="channel 0.*`channels`"):
        result = w2s.restore(image)
    np.testing.assert_array_equal(result.data[0], resize_plane(pixels[0], (80, 96)))
    assert list(get_channel_records(w2s.restore(image, channels=[0]))) == [(0, 0)]


def test_colours_are_channels(pixels):
    rgb = w2s.Image(pixels.transpose(1, 2, 0), "YXS")
    as_channels = w2s.restore(pixels, axes="CYX").transpose(1, 2, 0)
    np.testing.assert_array_equal(w2s.restore(rgb).data, as_channels)
    assert list(get_channel_records(w2s.restore(rgb, channels=["green"]))) == [(0, 1)]
    with pytest.warns(UserWarning, match="YXS"):
        w2s.denoise(rgb.data)


def test_options_override_metadata_and_estimates(pixels):
    image = w2s.Image(pixels, "CYX", pixel_size_um=6.5, na=0.5)
    optics = {"pixel_size_um": 0.1, "na": 1.0, "wavelength_nm": [400, 500, 800]}
    result = w2s.restore(image, gain=3, offset=90, **optics)
    records = list(get_channel_records(result).values())
    assert [record["cutoff"] for record in records] == pytest.approx([0.5, 0.4, 0.25])
    assert {(record["noise"]["gain"], record["background"]) for record in records} == {(3, 90)}
    assert (result.pixel_size_um, result.wavelengths_nm) == (0.05, (400, 500, 800))


def test_dark_frames_subtract_the_fixed_pattern_and_keep_the_offset(pixels, tmp_path):
    pattern = np.zeros((40, 48))
    pattern[:, ::5], pattern[7, 9] = 30, 900
    dark = np.stack([pattern + 99, pattern + 101])
    result = w2s.restore(pixels + pattern, dark=dark, tile=16)
    np.testing.assert_allclose(result, w2s.restore(pixels), atol=0.01)
    np.save(tmp_path / "dark.npy", dark)
    from_path = w2s.restore(pixels + pattern, dark=tmp_path / "dark.npy", tile=16)
    np.testing.assert_array_equal(from_path, result)


def test_masked_pixels_become_nan(pixels):
    result = w2s.denoise(np.ma.masked_greater(pixels, 300))
    np.testing.assert_array_equal(np.isnan(result), pixels > 300)


def test_a_file_stays_lazy_from_read_to_write(pixels, tmp_path):
    w2s.write(tmp_path / "a.tif", pixels, axes="TYX")
    result = w2s.restore(w2s.read(tmp_path / "a.tif"))
    assert not isinstance(result.data, np.ndarray)
    w2s.write(tmp_path / "b.ome.tif", result)
    np.testing.assert_array_equal(w2s.read(tmp_path / "b.ome.tif").data, w2s.restore(pixels))
    with pytest.raises(w2s.OutputError) as error:
        w2s.write(tmp_path / "b.ome.tif", result)
    assert "overwrite" in error.value.parameters


@pytest.mark.parametrize(
    ("name", "value", "error_type"),
    [
        ("axes", "YX", w2s.SettingError),
        ("channels", [3], w2s.SettingError),
        ("wavelength_nm", [500, 600], w2s.SettingError),
        ("wavelength_nm", 0.525, w2s.SettingError),
        ("pixel_size_um", 0, w2s.SettingError),
        ("gain", -1, w2s.SettingError),
        ("gain", np.nan, w2s.SettingError),
        ("tile", 0, w2s.SettingError),
        ("threads", 0, w2s.SettingError),
        ("device", "tpu", w2s.SettingError),
        ("dark", np.zeros((8, 8)), w2s.InputError),
        ("method", "median", w2s.SettingError),
    ],
)
def test_invalid_option_is_named_by_the_error(pixels, name, value, error_type):
    with pytest.raises(error_type) as error:
        w2s.denoise(pixels, **{"axes": "CYX", name: value})
    assert error.value.parameters == (name,)


@pytest.mark.parametrize(
    "image", ["cells.tif", np.zeros(5), np.zeros((0, 4, 5)), np.zeros((4, 5), complex), None]
)
def test_non_image_is_rejected(image):
    with pytest.raises(w2s.W2SError):
        w2s.restore(image)
