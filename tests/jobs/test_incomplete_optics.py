"""Every command that takes optics parameters reports those that lack a counterpart."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2s
from w2s.core.messages import find_parameters
from w2s.jobs.acquisition import Acquisition
from w2s.jobs.incomplete_optics import describe_incomplete_optics

PARAMETERS = {"pixel_size_um": "pixel_size_um", "na": "na", "wavelengths_nm": "wavelength_nm"}
VALUES = {"pixel_size_um": 0.065, "na": 1.4, "wavelengths_nm": (525.0,)}


@pytest.fixture(scope="module")
def pixels(simulate_frames, make_filaments):
    return simulate_frames(make_filaments())


@given(st.sets(st.sampled_from(list(VALUES))), st.sets(st.sampled_from(list(VALUES))))
def test_message_names_the_supplied_and_then_the_missing_parameters(supplied, recorded):
    image = w2s.Image(np.zeros((4, 4)), "YX", **{name: VALUES[name] for name in recorded})
    acquisition = Acquisition(**{name: VALUES[name] for name in supplied})
    messages = describe_incomplete_optics(image, acquisition, [0])
    missing = set(VALUES) - supplied - recorded
    expected = tuple(
        PARAMETERS[name] for names in (supplied, missing) for name in VALUES if name in names
    )
    assert [*map(find_parameters, messages)] == ([expected] if supplied and missing else [])


def test_only_processed_channels_require_a_wavelength():
    image = w2s.Image(np.zeros((2, 4, 4)), "CYX", 0.065, wavelengths_nm=(525.0, None))
    assert describe_incomplete_optics(image, Acquisition(na=1.4), [0]) == []
    (message,) = describe_incomplete_optics(image, Acquisition(na=1.4), [0, 1])
    assert find_parameters(message) == ("na", "wavelength_nm")
    assert "channel 1" in message


@pytest.mark.parametrize("name", ["restore", "denoise", "check", "disagreement"])
def test_function_warns_at_the_call_site(name, pixels):
    images = [pixels] if name in ("restore", "denoise") else [pixels, pixels]
    with pytest.warns(UserWarning, match="`pixel_size_um`") as warnings:
        getattr(w2s, name)(*images, na=1.4, wavelength_nm=525)
    filenames = {find_parameters(str(warning.message)): warning.filename for warning in warnings}
    assert filenames["na", "wavelength_nm", "pixel_size_um"] == __file__


@pytest.mark.parametrize("command", ["restore", "denoise", "check", "sim"])
def test_command_prints_the_missing_option(command, pixels, run_command, tmp_path):
    source = tmp_path / "input.npy"
    if command == "sim":
        simulation = w2s.simulate(illumination=w2s.Illumination(), photons=1000, size=128, seed=1)
        pixels = simulation.noisy.data
    np.save(source, pixels)
    arguments = [source] if command == "check" else ["-o", tmp_path / "output.tif"]
    run = run_command(command, source, *arguments, "--na", 1.4, "--wavelength", 525, "--json")
    assert run.status == 0
    flags = "--na", "--wavelength", "--pixel-size"
    assert all(flag in run.err for flag in flags)
    assert any(all(flag in note for flag in flags) for note in json.loads(run.out)["notes"])


def test_pixel_size_alone_still_calibrates_the_result(pixels):
    with pytest.warns(UserWarning, match="`na`.*`wavelength_nm`"):
        result = w2s.restore(w2s.Image(pixels, "YX"), pixel_size_um=0.1)
    assert result.pixel_size_um == 0.05
