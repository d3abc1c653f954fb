import numpy as np
import pytest
from scipy import special

from w2s.core.errors import SettingError
from w2s.physics.optics import compute_ideal_otf
from w2s.physics.psf import PsfModel

Z_UM = np.linspace(-3, 3, 301)


def compute_axial_profile(model):
    return model.compute_profiles(Z_UM, np.zeros(1))[:, 0]


def test_low_na_gives_the_airy_pattern_and_the_paraxial_axial_profile():
    model = PsfModel(0.15, 500, 1.0)
    radii_um, z_um = np.linspace(0.01, 6, 50), np.linspace(0, 80, 50)
    lateral = model.compute_profiles(np.zeros(1), np.r_[0, radii_um])[0]
    phase = 2 * np.pi * 0.15 / 0.5 * radii_um
    assert lateral[1:] / lateral[0] == pytest.approx((2 * special.j1(phase) / phase) ** 2, abs=0.01)
    axial = model.compute_profiles(z_um, np.zeros(1))[:, 0]
    assert axial / axial[0] == pytest.approx(np.sinc(z_um * 0.15**2 / (2 * 0.5)) ** 2, abs=0.01)
    rho = model.frequencies_per_um / model.cutoff_per_um
    assert model.compute_otfs(np.zeros(1))[0] == pytest.approx(compute_ideal_otf(rho), abs=0.02)


def test_polarisation_widens_the_psf_at_high_na():
    radii_um = np.linspace(0, 0.3, 601)
    profile = PsfModel(1.4, 520, 1.515).compute_profiles(np.zeros(1), radii_um)[0]
    width_um = 2 * radii_um[np.argmax(profile < profile[0] / 2)]
    assert 1.05 < width_um / (0.514 * 0.52 / 1.4) < 1.2


def test_widefield_planes_near_the_focus_hold_equal_light():
    otfs = PsfModel(1.2, 600, 1.333).compute_otfs(np.array([-2.0, 0.0, 1.0]))
    assert otfs[:, 1] == pytest.approx(1, abs=0.02)  # the lowest frequency above 0


def test_index_mismatch_elongates_and_skews_the_psf_about_its_peak():
    matched = compute_axial_profile(PsfModel(1.3, 520, 1.515))
    deep, mirrored = (
        compute_axial_profile(PsfModel(1.3, 520, 1.515, 1.36, depth_um)) for depth_um in (8, -8)
    )
    assert matched == pytest.approx(matched[::-1])
    assert deep.argmax() == matched.argmax()
    assert deep == pytest.approx(mirrored[::-1], abs=1e-3 * deep.max())
    assert deep.sum() / deep.max() > 1.4 * matched.sum() / matched.max()
    assert np.abs(deep - deep[::-1]).max() > 0.1 * deep.max()


def test_pinhole_rejects_defocused_light_and_narrows_the_psf():
    small, large = (PsfModel(1.3, 520, 1.515, pinhole_au=size) for size in (0.05, 3))
    light = [model.compute_otfs(np.array([1.0]))[0, 0] for model in (small, large)]
    assert light[0] < 0.03 < 0.15 < light[1] < 1
    # A point detector multiplies the PSFs of excitation and emission.
    expected = compute_axial_profile(PsfModel(1.3, 520, 1.515))
    expected *= compute_axial_profile(PsfModel(1.3, 0.94 * 520, 1.515))
    actual = compute_axial_profile(small)
    assert actual / actual.max() == pytest.approx(expected / expected.max(), abs=0.01)


def test_na_above_the_immersion_index_is_refused():
    with pytest.raises(SettingError) as error:
        PsfModel(1.4, 520, 1.33)
    assert error.value.parameters == ("na", "refractive_index")
