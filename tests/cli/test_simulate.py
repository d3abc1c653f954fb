"""`w2s simulate`."""

import json

import numpy as np
import pytest

import w2s


def test_noisy_clean_and_truth_have_the_same_units_and_field(run_command, tmp_path):
    noisy, clean, truth = (tmp_path / f"{name}.ome.tif" for name in "abc")
    options = [
        "--structure",
        "networks",
        "--size",
        "96",
        "--photons",
        "50",
        "--gain",
        "4",
        "--repeats",
        "3",
        "--json",
    ]
    run = run_command(
        "simulate", "-o", noisy, "--save-clean", clean, "--save-truth", truth, *options
    )
    assert json.loads(run.out)["camera"]["gain"] == 4
    noisy, clean, truth = map(w2s.read, (noisy, clean, truth))
    assert (noisy.axes, noisy.data.shape, truth.data.shape) == ("TYX", (3, 96, 96), (192, 192))
    assert (noisy.pixel_size_um, truth.pixel_size_um, noisy.na) == pytest.approx(
        (0.064, 0.032, 1.4)
    )
    assert np.max(clean.data[...]) == pytest.approx(100 + 4 * 50)
    for image in (noisy, truth):
        assert np.mean(image.data[...]) == pytest.approx(np.mean(clean.data[...]), rel=0.005)


def test_a_truth_keeps_its_axes_calibration_and_brightness_ratios(run_command, tmp_path):
    specimen = np.ones((2, 41, 60), np.float32) * [[[1]], [[4]]]
    w2s.write(tmp_path / "truth.tif", w2s.Image(specimen.astype("f"), "ZYX", pixel_size_um=0.05))
    assert run_command("simulate", tmp_path / "truth.tif", "-o", tmp_path / "out.tif").status == 0
    simulated = w2s.read(tmp_path / "out.tif")
    assert (simulated.axes, simulated.data.shape) == ("ZYX", (2, 20, 30))
    assert simulated.pixel_size_um == pytest.approx(0.1)
    assert np.mean(simulated.data[...], axis=(1, 2)) == pytest.approx([200, 500], rel=0.02)


@pytest.mark.parametrize(
    "option",
    [
        "--size=0",
        "--size=99999",
        "--photons=-1",
        "--na=3",
        "--haze=nan",
        "--average=0",
        "--bits=0",
        "--seed=-1",
        "--scale=0",
        "--z-step=50",
        "--pixel-size=0",
        "--wavelength=1",
        "--phase-error=1",
    ],
)
def test_invalid_value_gives_a_one_line_error_that_names_the_flag(run_command, tmp_path, option):
    run = run_command("simulate", "-o", tmp_path / "out.tif", "--size=16", option)
    assert (run.status, len(run.err.splitlines()), list(tmp_path.iterdir())) == (2, 1, [])
    assert option.partition("=")[0] in run.err


def test_the_truth_is_never_overwritten(run_command, tmp_path):
    w2s.write(path := tmp_path / "truth.tif", np.ones((8, 8), np.float32))
    assert run_command("simulate", path, "-o", path, "--overwrite").status == 2
    assert w2s.read(path).data.shape == (8, 8)
