import json

import numpy as np
import pytest
from scipy import fft, ndimage
from scipy.spatial import KDTree
from skimage.registration import phase_cross_correlation

import w2s
from w2s.core.resampling import bin_pixels
from w2s.sim.search import UnsupportedPatternError


@pytest.fixture(scope="module")
def raw_sim_directory(real_data_directory):
    return real_data_directory / "sim-raw"


@pytest.fixture(scope="module")
def stack_metadata(raw_sim_directory):
    return json.loads((raw_sim_directory / "sets.json").read_text())["files"]


@pytest.fixture(scope="module")
def reconstruct(raw_sim_directory, stack_metadata):
    def reconstruct_stack(name, **settings):
        metadata = stack_metadata[name]
        return w2s.reconstruct_sim(
            w2s.read(raw_sim_directory / name),
            angles=metadata["angles"],
            phases=metadata["phases"],
            pixel_size_um=metadata["pixel_size_um"],
            na=metadata["na"],
            wavelength_nm=metadata["emission_nm"],
            offset=metadata["camera_offset"],
            **settings,
        )

    return reconstruct_stack


@pytest.mark.parametrize(
    "name",
    [
        "cao-mt/raw.tif",
        "cudasirecon-omx3d/raw.dv",
        "dlsim-nsim-mt/raw.tif",
        "dlsim-nsim-mt/raw_low.tif",
        "spsim/raw.tif",
        "vdlsim-tirf-mt/raw.tif",
        "vdlsim-tirf-mt/raw_level1.tif",
        "vdlsim-tirf-mt/raw_level0.3.tif",
    ],
)
def test_wave_vectors_match_the_listed_ones(reconstruct, stack_metadata, name):
    listed_vectors = (
        stack_metadata[name]["wave_vectors"]
        or stack_metadata[stack_metadata[name]["same_pattern_as"]]["wave_vectors"]
    )
    expected = np.array(
        [(vector["kx"], vector["ky"]) for vector in listed_vectors if vector["order"] == 1]
    )
    if name.endswith(".dv"):  # The listed vectors refer to the stored rows.
        expected[:, 1] *= -1
    measured = reconstruct(name).wave_vectors
    assert (
        np.minimum(*(np.hypot(*(measured + sign * expected).T) for sign in (1, -1))).max() < 0.001
    )


def test_stray_orders_in_dim_frames_do_not_hide_the_pattern(reconstruct, real_data_directory):
    dim = w2s.reconstruct_sim(w2s.read(real_data_directory / "failures" / "dim_raw_sim.tif"))
    bright = reconstruct("vdlsim-tirf-mt/raw.tif")
    assert dim.wave_vectors == pytest.approx(bright.wave_vectors, abs=0.001)


def test_distorted_stripes_do_not_select_a_side_lobe(reconstruct, raw_sim_directory):
    crop = w2s.read(raw_sim_directory / "cao-mt" / "raw.tif").data[:, 10:210, 30:241]
    full_field_vectors = reconstruct("cao-mt/raw.tif").wave_vectors
    assert w2s.reconstruct_sim(crop).wave_vectors == pytest.approx(full_field_vectors, abs=0.002)


def test_hexagonal_sim_is_rejected(reconstruct):
    with pytest.raises(UnsupportedPatternError):
        reconstruct("hexsim/raw.tif")


@pytest.mark.parametrize(
    ("name", "min_correlation", "frequency"),
    [("dlsim-nsim-mt", 0.87, 0.2), ("vdlsim-tirf-mt", 0.9, 0.19)],
)
def test_results_agree_with_the_references(
    reconstruct, raw_sim_directory, correlation, name, min_correlation, frequency
):
    """`frequency`, per pixel of the reference, is over 1.25 times the widefield cut-off."""
    reference = np.asarray(w2s.read(raw_sim_directory / name / "reference.tif").data, np.float32)
    image = np.asarray(reconstruct(f"{name}/raw.tif").image.data)
    image = bin_pixels(image, len(image) // len(reference))
    shift = phase_cross_correlation(reference, image, upsample_factor=20, normalization=None)[0]
    image = ndimage.shift(image, shift, mode="nearest")
    assert correlation(image, reference) > min_correlation

    axis, window = fft.fftfreq(len(image)), np.hanning(len(image))
    ring = abs(np.hypot(axis[:, None], axis) - frequency) < 0.005
    image_ring, reference_ring = (
        fft.fft2(x * window * window[:, None])[ring] for x in (image, reference)
    )
    assert (
        np.vdot(image_ring, reference_ring).real
        / np.linalg.norm(image_ring)
        / np.linalg.norm(reference_ring)
        > 2 / 7
    )


def test_real_beads_have_a_smaller_fwhm(reconstruct):
    result = reconstruct("spsim/raw.tif")
    widefield, image = np.asarray(result.widefield.data), np.asarray(result.image.data)
    peaks = np.argwhere((widefield == ndimage.maximum_filter(widefield, 3)) & (widefield > 8000))
    is_isolated = KDTree(peaks).query(peaks, 2)[0][:, 1] > 8
    beads = peaks[is_isolated & (peaks.min(axis=1) > 10) & (peaks.max(axis=1) < 500)][:30]

    def measure_width(plane, y, x, radius):
        spot = plane[y - radius : y + radius + 1, x - radius : x + radius + 1]
        fine = ndimage.zoom(spot - np.median(spot), 8, grid_mode=True, mode="nearest")
        return np.sum(fine > fine.max() / 2) ** 0.5

    assert len(beads) > 0
    gains = [
        2 * measure_width(widefield, y, x, 4) / measure_width(image, 2 * y, 2 * x, 8)
        for y, x in beads
    ]
    assert np.median(gains) > 1.7


def test_a_dim_stack_reconstructs_with_the_bright_pattern(reconstruct, correlation):
    bright = reconstruct("dlsim-nsim-mt/raw.tif")
    dim = reconstruct("dlsim-nsim-mt/raw_low.tif", pattern=bright.pattern)
    assert correlation(dim.image.data, bright.image.data) > 0.75


def test_the_measured_otf_of_a_volume_agrees_with_theory(
    reconstruct, raw_sim_directory, correlation
):
    name = "cudasirecon-omx3d/raw.dv"
    measured = reconstruct(name, otf=raw_sim_directory / "cudasirecon-omx3d" / "otf.dv").image
    assert measured.sizes == {"Z": 9, "Y": 128, "X": 128}
    assert correlation(measured.data, reconstruct(name).image.data) > 0.95
