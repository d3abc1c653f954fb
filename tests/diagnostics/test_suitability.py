import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import w2s
from w2s.diagnostics.suitability import check_suitability
from w2s.estimation.channel_statistics import measure_channel

Y, X = np.mgrid[:256, :256]


def check_planes(*planes, cutoff=None, additional_crops=()):
    planes = [np.asarray(plane, np.float32) for plane in planes]
    return check_suitability(
        planes,
        measure_channel(planes, cutoff=cutoff),
        is_upscaling=True,
        additional_crops=additional_crops,
    )


def get_failed_checks(*planes, **options):
    return {
        finding.check: finding.grade
        for finding in check_planes(*planes, **options).findings
        if finding.grade != "good"
    }


@pytest.mark.parametrize("photons", [10, 100, 10_000])
@pytest.mark.parametrize("haze", [0, 4])
@pytest.mark.parametrize("pixel_size_um", [0.04, 0.064, 0.11])
def test_images_in_focus_pass(render_image, simulate_counts, photons, haze, pixel_size_um):
    assert (
        get_failed_checks(simulate_counts(photons * render_image(pixel_size_um, haze=haze))) == {}
    )


@pytest.mark.parametrize("width", [0.8, 1.4, 2.5])
@pytest.mark.parametrize("distance", [np.hypot(Y - 100, X - 77), Y - 90 - 0.3 * X, Y - 90])
def test_a_lone_bead_or_filament_on_a_bright_glow_is_in_focus(simulate_counts, distance, width):
    glow = np.exp(-((Y - 128) ** 2 + (X - 128) ** 2) / 5000)
    feature = np.exp(-0.5 * (distance / width) ** 2)
    assert get_failed_checks(simulate_counts(1000 * glow + 300 * feature)) == {}
    assert get_failed_checks(simulate_counts(1000 * feature)) == {}


def test_far_out_of_focus_is_found_despite_hot_pixels_and_stripes(render_image, simulate_counts):
    for blurred in (
        render_image(defocus_um=4),
        render_image(blur_um=0.3),
        render_image(blur_um=0.6),
    ):
        assert get_failed_checks(simulate_counts(500 * blurred, hot_pixels=1e-4, stripes=1)) == {
            "focus": "bad"
        }


def test_a_stack_with_one_plane_in_focus_passes(render_image, simulate_counts):
    blurred, dim = (
        simulate_counts(500 * render_image(blur_um=0.6)),
        simulate_counts(200 * render_image()),
    )
    assert get_failed_checks(blurred, dim) == {}
    assert get_failed_checks(blurred, additional_crops=[blurred, dim]) == {}
    assert get_failed_checks(
        blurred, additional_crops=[blurred, simulate_counts(0 * render_image())]
    ) == {"focus": "bad"}


def test_known_optics_distinguish_oversampling_from_blur(render_image, simulate_counts):
    oversampled = simulate_counts(300 * render_image(0.018))
    assert get_failed_checks(oversampled, cutoff=w2s.Optics(0.018).cutoff) == {}
    assert get_failed_checks(oversampled, cutoff=w2s.Optics(0.064).cutoff) == {"focus": "bad"}


def test_undersampling_is_detected_from_the_image_or_the_optics(render_image, simulate_counts):
    assert get_failed_checks(simulate_counts(1000 * render_image(0.256))) == {"sampling": "bad"}
    for cutoff, expected in [(0.6, {}), (0.9, {"sampling": "warn"}), (1.3, {"sampling": "bad"})]:
        assert (
            get_failed_checks(simulate_counts(20 * render_image(0.11)), cutoff=cutoff) == expected
        )


@pytest.mark.parametrize("outside", [0, np.nan])
def test_a_mask_edge_is_not_classified_as_undersampling(render_image, simulate_counts, outside):
    masked = np.where(
        np.hypot(Y - 128, X - 128) < 100, simulate_counts(300 * render_image()), outside
    )
    assert get_failed_checks(masked) == {}


@pytest.mark.parametrize("pixel_size_um", [0.04, 0.064, 0.1])
def test_the_cutoff_is_estimated(render_image, simulate_counts, pixel_size_um):
    cutoff = check_planes(simulate_counts(2000 * render_image(pixel_size_um))).estimated_cutoff
    assert cutoff == pytest.approx(w2s.Optics(pixel_size_um).cutoff, rel=0.25)


def test_noise_alone_has_too_little_light_and_no_cutoff(simulate_counts):
    noise = simulate_counts(np.full((128, 128), 5))
    assert get_failed_checks(noise) == {"dose": "warn"}
    assert check_planes(noise).estimated_cutoff is None


def test_saturation_and_stripes_are_found(render_image, simulate_counts):
    assert get_failed_checks(simulate_counts(3000 * render_image(), bits=12)) == {
        "saturation": "warn"
    }
    assert get_failed_checks(simulate_counts(50 * render_image(), stripes=5)) == {"stripes": "warn"}


def test_filtering_and_compression_are_found(render_image, simulate_counts):
    raw, jpeg = simulate_counts(40 * render_image()), io.BytesIO()
    PIL.Image.fromarray(np.uint8(raw - 60)).save(jpeg, "jpeg", quality=60)
    for processed in (
        np.asarray(PIL.Image.open(jpeg))[3:, 5:],
        ndimage.gaussian_filter(raw, 0.6),
        ndimage.shift(raw, (0.3, 0.4), order=1, mode="nearest"),
    ):
        assert get_failed_checks(processed) == {"processing": "warn"}


@given(st.integers(-40, 40), st.integers(1, 80), st.integers(1, 80), st.integers(0, 99))
def test_findings_do_not_depend_on_the_units(power, rows, columns, seed):
    plane = np.random.default_rng(seed).poisson(5 + X[:rows, :columns])
    assert get_failed_checks(plane * 2.0**power) == get_failed_checks(plane)


def test_real_training_images_pass(real_data_directory):
    paths = [
        *real_data_directory.glob("w2s/train/avg*/0[0-4]*"),
        *real_data_directory.glob("biosr/pairs/train/widefield/*"),
    ]
    assert len(paths) > 100
    assert [path for path in paths if get_failed_checks(w2s.read(path).data)] == []
