"""Runs the installed macro in Debian's ImageJ, on a virtual screen."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

import w2s
from w2s.cli.fiji_bridge import run_command as run_bridge
from w2s.fiji import install_macro

IMAGEJ_JAR = Path("/usr/share/java/ij.jar")
TITLE = """Bob's "best" [1] 5 µm+%20 $(x).nd2"""
SCRIPT = r"""
directory = getArgument();
open(directory + "/stack.tif");
run("Add...", "value=50 stack");
rename("Bob's \"best\" [1] 5 " + fromCharCode(181) + "m+%20 $(x).nd2");
makeRectangle(3, 3, 10, 10);
original = getImageID();
run("Run w2s", "command=restore options=[--dtype uint16]");
print("result|" + getTitle() + "|" + is("changes") + "|" + nImages);
saveAs("Tiff", directory + "/restored.tif");
selectImage(original);
print("original|" + getTitle() + "|" + is("changes") + "|" + selectionType() + "|"
    + getInfo("image.filename"));
run("Run w2s", "command=deconvolve aperture=1.4 emission=450,525 options=[--iterations 2]");
saveAs("Tiff", directory + "/deconvolved.tif");
selectImage(original);
run("Run w2s", "command=denoise aperture=-1");
"""


@pytest.fixture(scope="module")
def imagej_run(tmp_path_factory, simulate_frames, make_filaments):
    if not (IMAGEJ_JAR.is_file() and shutil.which("xvfb-run")):
        pytest.skip("requires Debian's imagej and xvfb")
    directory = tmp_path_factory.mktemp("imagej")
    for name in ("plugins", "Bob's µ temp"):
        (directory / name).mkdir()
    # A link stands for an environment whose path is not a valid macro literal.
    (environment := directory / 'my "µ" \\n env+').symlink_to(sys.prefix)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", str(environment / "bin" / "python"))
        install_macro(directory)
    pixels = simulate_frames(make_filaments((2, 4, 2, 24, 32)))
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 0.3, "finterval": 2.5}
    tifffile.imwrite(
        directory / "stack.tif", pixels, imagej=True, resolution=(16, 16), metadata=metadata
    )
    (directory / "script.ijm").write_text(SCRIPT)
    java = ["java", f"-Duser.home={directory}", "-XX:TieredStopAtLevel=1", "-jar", IMAGEJ_JAR]
    arguments = ["-ijpath", directory, "-batch", directory / "script.ijm", directory]
    process = subprocess.run(
        ["xvfb-run", "-a", "env", f"TMPDIR={directory}/Bob's µ temp", *java, *arguments],
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    return SimpleNamespace(directory=directory, pixels=pixels, log=process.stdout + process.stderr)


def test_result_has_the_unsaved_pixels_axes_and_calibration(imagej_run):
    result = w2s.read(imagej_run.directory / "restored.tif")
    assert result.sizes == {"T": 2, "Z": 4, "C": 2, "Y": 48, "X": 64}
    calibration = (result.pixel_size_um, result.z_step_um, result.frame_interval_s)
    assert calibration == pytest.approx((1 / 32, 0.3, 2.5))
    expected = w2s.restore(imagej_run.pixels + 50, axes="TZCYX")
    assert result.data.dtype == np.uint16
    np.testing.assert_allclose(result.data, expected, atol=0.51)


def test_deconvolve_takes_the_optics_from_the_dialog_and_the_calibration(imagej_run):
    result = w2s.read(imagej_run.directory / "deconvolved.tif")
    image = w2s.Image(imagej_run.pixels + 50, "TZCYX", pixel_size_um=1 / 16, z_step_um=0.3)
    expected = w2s.deconvolve(image, na=1.4, wavelength_nm=[450, 525], iterations=2)
    np.testing.assert_allclose(result.data, expected.data, atol=0.05)


def test_result_is_a_new_unsaved_window_and_the_original_is_unchanged(imagej_run):
    assert f"result|{TITLE.removesuffix('.nd2')} (restore)|1|2\n" in imagej_run.log
    assert f"original|{TITLE}|1|0|stack.tif\n" in imagej_run.log


def test_an_error_is_shown_and_no_temporary_file_remains(imagej_run):
    assert "--na" in imagej_run.log.partition("w2s denoise failed.")[2]
    assert not list((imagej_run.directory / "Bob's µ temp").glob("w2s*"))


def test_messages_name_the_window_instead_of_the_temporary_file(tmp_path):
    paths = str(tmp_path / "input.tif"), str(tmp_path / "result.tif")
    (tmp_path / "input.tif").write_bytes(b"not an image")
    message = run_bridge("denoise", *paths, TITLE, "result", "")
    assert TITLE in message
    assert str(tmp_path) not in message
    assert "unclosed" in run_bridge("denoise", *paths, TITLE, "result", '--dark "a b')


def test_installation_keeps_an_edited_macro(tmp_path, run_command):
    assert "plugins" in run_command("fiji", tmp_path).err
    (tmp_path / "plugins").mkdir()
    assert [run_command("fiji", tmp_path).status for _ in range(2)] == [0, 0]
    (macro := tmp_path / "plugins" / "Run_w2s.ijm").write_text("edited")
    assert "--overwrite" in run_command("fiji", tmp_path).err
    assert macro.read_text() == "edited"
    assert run_command("fiji", tmp_path, "--overwrite").status == 0
    assert "fiji_bridge" in macro.read_text()
