from dataclasses import replace

import pytest

import w2s


@pytest.mark.parametrize("photons", [2, 5, 20, 100])
def test_sim_resolution_is_not_worse_than_widefield_in_dim_frames(photons):
    bright, dim = (
        w2s.simulate("networks", illumination=w2s.Illumination(), photons=count, size=128).noisy
        for count in (1000, photons)
    )
    quality = w2s.reconstruct_sim(dim, pattern=w2s.reconstruct_sim(bright).pattern).quality
    assert quality.resolution_nm <= quality.widefield_resolution_nm


def test_bright_widefield_resolution_approaches_the_diffraction_limit(acquire):
    quality = w2s.reconstruct_sim(acquire(photons=1e4).image).quality
    diffraction_limit_nm = 525 / (2 * 1.4)
    assert 0.999 <= quality.widefield_resolution_nm / diffraction_limit_nm < 1.1
    assert quality.to_record()["widefield_resolution_nm"] == quality.widefield_resolution_nm


@pytest.mark.parametrize(
    ("pixel_size_um", "resolution_px", "widefield_resolution_px", "expected_values"),
    [
        pytest.param(0.05, 2.0, 4.4, ["100 nm", "220 nm", "2.2x"], id="calibrated"),
        pytest.param(None, 2.0, 4.4, ["2.0 pixels", "4.4 pixels", "2.2x"], id="uncalibrated"),
        pytest.param(0.05, 6.0, 9.0, ["300 nm", "450 nm", "1.5x", "200 nm"], id="noise-limited"),
    ],
)
def test_summary_states_both_resolutions_in_one_unit(
    result, pixel_size_um, resolution_px, widefield_resolution_px, expected_values
):
    quality = replace(
        result.quality,
        pixel_size_um=pixel_size_um,
        resolution_px=resolution_px,
        widefield_resolution_px=widefield_resolution_px,
        cutoff=0.25,
    )
    assert [value for value in expected_values if value in str(quality)] == expected_values
