from dataclasses import replace

import numpy as np
import pytest

import w2s
from w2s.deconvolution.beads import measure_psf
from w2s.deconvolution.psf import VoxelSize

VOXEL = VoxelSize(0.2, 0.08, 0.08)
# Of the Airy pattern, and of a uniform pupil along Z, for the optics of `simulate_beads`.
EXPECTED_WIDTHS_UM = (0.514 * 0.55 / 1.3, 0.88 * 0.55 / (1.515 - (1.515**2 - 1.3**2) ** 0.5))


def test_bead_field_is_averaged_without_aggregates_neighbours_and_hot_pixels(simulate_beads):
    isolated = [(7.3, 20.2, 21.6), (8.5, 22.4, 66.1), (9.1, 68.7, 20.3), (7.8, 108.5, 104.5)]
    others = {(8, 66, 70): 60_000, (8, 22, 104): 15_000, (8, 29, 108): 15_000, (0, 108, 50): 15_000}
    stack = simulate_beads(dict.fromkeys(isolated, 15_000) | others, (17, 128, 128)).data
    stack[5, 90, 44] = 65535
    psf = measure_psf(stack, VOXEL, VOXEL)
    assert (psf.bead_count, psf.rejected_count) == (4, 4)
    assert psf.widths_um == pytest.approx(EXPECTED_WIDTHS_UM, rel=0.08)
    centre = tuple(size // 2 for size in psf.kernel.shape)
    assert np.unravel_index(psf.kernel.argmax(), psf.kernel.shape) == centre
    assert np.abs(psf.kernel - psf.kernel[::-1, ::-1, ::-1]).max() < 0.06 * psf.kernel.max()


def test_resampling_keeps_the_width_in_micrometres(bead_stack):
    kernel = measure_psf(bead_stack.data, VOXEL, VoxelSize(0.1, 0.04, 0.04)).kernel
    z, y, x = (size // 2 for size in kernel.shape)
    counts = [np.sum(profile > kernel.max() / 2) for profile in (kernel[z, y], kernel[:, y, x])]
    assert (0.04 * counts[0], 0.1 * counts[1]) == pytest.approx(EXPECTED_WIDTHS_UM, rel=0.15)


@pytest.mark.parametrize("position", [(10, 24, 24), (5.4, 11.3, 35.5)])
def test_measured_psf_sharpens_in_place_wherever_its_bead_lies(simulate_beads, position):
    image = replace(simulate_beads({(9, 20, 27): 20_000}, seed=1), na=None, wavelengths_nm=None)
    with pytest.warns(UserWarning, match="1 of 1 beads"):
        result = w2s.deconvolve(image, psf=simulate_beads({position: 200_000})).data
    assert np.unravel_index(result.argmax(), result.shape) == (9, 20, 27)
    assert result.max() > 8 * image.data.max()


@pytest.mark.parametrize(
    ("create_pixels", "cause"),
    [
        (np.zeros_like, "no bead"),
        (lambda bead: np.random.default_rng(0).normal(100, 5, bead.shape), "no bead"),
        (lambda bead: bead * np.nan, "NaN"),
        (lambda bead: bead[10:], "cut off"),
        (lambda bead: np.fft.ifftshift(bead), "cut off"),
        (lambda bead: np.minimum(bead, 0.3 * bead.max()), "saturated"),
        (lambda bead: np.stack([bead, bead]), "one z-stack"),
    ],
)
def test_unusable_psf_image_is_refused_with_its_cause(bead_stack, create_pixels, cause):
    with pytest.raises(w2s.InputError, match=cause):
        w2s.deconvolve(bead_stack, psf=create_pixels(bead_stack.data), denoise=False)


def test_real_bead_has_about_the_theoretical_widths(real_data_directory):
    stack = np.asarray(w2s.read(real_data_directory / "volumes/bead.tif").data, np.float32)
    voxel = VoxelSize(0.3, 0.13, 0.13)
    psf = measure_psf(stack, voxel, voxel)
    assert psf.bead_count == 1
    assert psf.widths_um == pytest.approx((0.35, 1.0), rel=0.4)
