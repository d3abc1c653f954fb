import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from w2s import Illumination, Optics, SettingError, Widefield
from w2s.core.resampling import bin_pixels, resize_plane
from w2s.physics.optics import compute_defocused_otf, compute_ideal_otf


def render_psf(microscope):
    point = np.zeros((129, 129), np.float32)
    point[64, 64] = 1
    return microscope.render_image(point, scale=1)


def test_a_point_in_focus_is_an_airy_pattern():
    row = render_psf(Widefield(Optics(0.02, 1.4, 525)))[64, 64:90]
    v = 2 * np.pi * 1.4 / 0.525 * 0.02 * np.arange(1, 26)
    np.testing.assert_allclose(row[1:] / row[0], (2 * special.j1(v) / v) ** 2, atol=0.005)


def test_one_wave_of_defocus_darkens_the_centre():
    optics = Optics(0.04)
    focused = render_psf(Widefield(optics))
    blurred = render_psf(Widefield(optics, defocus_um=1 / optics.compute_defocus_waves(1)))
    assert blurred[64, 64] < 0.005 * focused[64, 64]


def test_no_defocus_is_the_ideal_otf():
    rho = np.linspace(0, 1.2, 13, dtype=np.float32)
    np.testing.assert_allclose(compute_defocused_otf(rho, 0), compute_ideal_otf(rho), atol=1e-6)


@given(st.floats(0.02, 0.5), st.floats(-3, 3), st.floats(0, 5), st.integers(1, 3))
def test_flux_is_conserved_and_haze_adds_its_fraction(pixel_size_um, defocus_um, haze, scale):
    specimen = 1 + np.random.default_rng(0).random((18 * scale, 25 * scale), np.float32)
    image = Widefield(Optics(pixel_size_um), defocus_um, haze=haze).render_image(specimen, scale)
    assert image.shape == (18, 25)
    assert image.mean() == pytest.approx((1 + haze) * specimen.mean(), rel=1e-4)


def test_resizing_and_binning_do_not_shift():
    ramp = np.tile(np.arange(16, dtype=np.float32), (4, 1))
    np.testing.assert_allclose(
        bin_pixels(resize_plane(ramp, (8, 32)), 2)[:, 2:-2], ramp[:, 2:-2], atol=1e-4
    )


@pytest.mark.parametrize(
    ("record_type", "name", "value"),
    [
        (Optics, "pixel_size_um", 0),
        (Optics, "na", 14),
        (Optics, "wavelength_nm", 0.525),
        (Widefield, "haze", -1),
        (Widefield, "defocus_um", 1000),
        (Illumination, "beams", 4),
        (Illumination, "angles", 0),
        (Illumination, "phases", 2),
        (Illumination, "contrast", 2),
    ],
)
def test_invalid_microscope_parameter_is_rejected(record_type, name, value):
    with pytest.raises(SettingError) as raised:
        record_type(**{name: value})
    assert raised.value.parameters == (name,)
