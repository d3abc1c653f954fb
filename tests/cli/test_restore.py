"""`w2s restore` and `w2s denoise` on one file."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tifffile

import w2s


@pytest.fixture
def pixels(simulate_frames, make_filaments):
    return simulate_frames(make_filaments((3, 2, 32, 40)))


@pytest.fixture
def input_path(pixels, tmp_path):
    metadata = {"axes": "TCYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "cells.ome.tif", pixels, metadata=metadata)
    return tmp_path / "cells.ome.tif"


def assert_one_line_error(run, status, *words):
    assert run.status == status
    (line,) = run.err.splitlines()
    assert all(word in line for word in words), line


@pytest.mark.parametrize("suffix", [".tif", ".OME.TIF", ".ome.zarr"])
@pytest.mark.parametrize("axes", ["TCYX", "TZCYX"])
def test_metadata_is_preserved_and_the_pixel_size_is_halved(
    run_command, pixels, tmp_path, suffix, axes
):
    pixels = np.stack([pixels, pixels], 1) if "Z" in axes else pixels
    z_step_um = 0.3 if "Z" in axes else None
    source, target = tmp_path / "zelle ä.TIF", tmp_path / f"sharp{suffix}"
    w2s.write(source, w2s.Image(pixels, axes, 0.1, z_step_um, 2.5, ("DAPI", "GFP")))
    run = run_command("restore", source, "-o", target)
    assert (run.status, run.out) == (0, "")
    assert f"Wrote {target}" in run.err
    result = w2s.read(target)
    metadata = dict(result.sizes), result.z_step_um, result.frame_interval_s, result.channel_names
    sizes = dict(zip(axes, (*pixels.shape[:-2], 64, 80), strict=True))
    assert metadata == (sizes, z_step_um, 2.5, ("DAPI", "GFP"))
    assert result.pixel_size_um == pytest.approx(0.05)
    order = [result.axes.index(letter) for letter in axes]
    expected = w2s.restore(pixels, axes=axes)
    np.testing.assert_allclose(np.transpose(result.data, order), expected, atol=1e-3)


def test_result_records_its_provenance(run_command, input_path, tmp_path):
    options = ["--keep-haze", "--gain", 2, "--wavelength", "450,525", "--device", "cpu"]
    run = run_command(
        "restore", input_path, "-o", tmp_path / "a.tif", "--json", "--quiet", *options
    )
    provenance = w2s.read(tmp_path / "a.tif").provenance
    assert provenance["settings"] == {"keep_haze": True, "gain": 2, "wavelengths_nm": [450, 525]}
    assert (provenance["version"], provenance["method"], provenance["device"]) == (
        w2s.__version__,
        "w2s",
        "cpu",
    )
    assert len(provenance["model_sha256"]) == 64
    assert provenance["source"]["name"] == "cells.ome.tif"
    assert json.loads(run.out)["results"][0]["channels"] == provenance["channels"]
    assert run.err == ""


def test_options_reach_the_library(run_command, input_path, pixels, tmp_path):
    dark = np.random.default_rng(0).integers(95, 105, (4, 32, 40), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "dark.tif", dark, photometric="minisblack")
    options = ["--axes", "czyx", "--channels", "0, 2", "--dark", tmp_path / "dark.tif"]
    run_command("denoise", input_path, "-o", tmp_path / "a.ome.tif", "--offset", 99, *options)
    expected = w2s.denoise(pixels, axes="CZYX", channels=[0, 2], dark=dark, offset=99)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "a.ome.tif"), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["uint16", "same"])
def test_overshoot_is_clipped_and_counted(run_command, tmp_path, dtype):
    block = np.zeros((48, 48), np.uint16)
    block[16:32, 16:32] = 65535
    tifffile.imwrite(tmp_path / "a.tif", block)
    target = tmp_path / "b.tif"
    run = run_command("restore", tmp_path / "a.tif", "-o", target, "--dtype", dtype, "--json")
    exact = np.rint(w2s.restore(block))
    assert tifffile.imread(target).dtype == np.uint16
    np.testing.assert_allclose(tifffile.imread(target), exact.clip(0, 65535), atol=1)
    assert json.loads(run.out)["clipped"] == np.sum((exact < 0) | (exact > 65535)) > 0
    assert "--dtype float32" in run.err


@pytest.mark.parametrize("defect", ["missing", "empty", "truncated", "text"])
def test_unreadable_file_gives_a_one_line_error(run_command, input_path, tmp_path, defect):
    contents = {"empty": b"", "truncated": input_path.read_bytes()[:3000], "text": b"a,b\n1,2\n"}
    if defect in contents:
        (tmp_path / "bad.tif").write_bytes(contents[defect])
    run = run_command("restore", tmp_path / "bad.tif", "-o", tmp_path / "out" / "a.tif")
    assert_one_line_error(run, 1, "bad.tif")
    assert not (tmp_path / "out").exists()


def test_an_existing_result_is_replaced_only_on_request(run_command, input_path, tmp_path):
    target = tmp_path / "a.tif"
    target.write_text("mine")
    assert_one_line_error(
        run_command("restore", input_path, "-o", target), 1, "a.tif", "--overwrite"
    )
    assert target.read_text() == "mine"
    assert run_command("restore", input_path, "-o", target, "--overwrite").status == 0
    assert_one_line_error(
        run_command("restore", input_path, "-o", target), 1, "a.tif", "--overwrite"
    )


def test_an_input_is_never_replaced(run_command, input_path, tmp_path):
    before = input_path.read_bytes()
    (tmp_path / "link").symlink_to(tmp_path)
    store, dark = tmp_path / "store.ome.zarr", tmp_path / "dark.tif"
    w2s.write(store, w2s.read(input_path))
    w2s.write(dark, np.zeros((32, 40), np.uint16))
    for source, target in [
        (input_path, input_path),
        (input_path, tmp_path),
        (input_path, tmp_path / "link" / input_path.name),
        (input_path, dark),
        (store, store),
        (store, store / "0" / "inner.tif"),
    ]:
        run = run_command("restore", source, "-o", target, "--dark", dark, "--overwrite")
        assert_one_line_error(run, 1)
    assert input_path.read_bytes() == before


def test_unwritable_output_gives_a_one_line_error(run_command, input_path, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for target in ("notes", "notes/a.tif", "x" * 300 + ".tif", "x" * 300):
        assert_one_line_error(
            run_command("restore", input_path, "-o", tmp_path / target), 1, target[:5]
        )


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--series", 1),
        ("--channels", "RFP"),
        ("--wavelength", "green"),
        ("--wavelength", "450,525,600"),
        ("--wavelength", 0.5),
        ("--pixel-size", 0),
        ("--axes", "YX"),
        ("--na", 14),
        ("--gain", -1),
        ("--tile", 0),
        ("--threads", 0),
        ("--device", "tpu"),
        ("--model", "best"),
        ("--output", "sharp.jpg"),
    ],
)
def test_invalid_value_exits_with_2_and_names_the_flag(
    run_command, input_path, tmp_path, flag, value
):
    run = run_command("restore", input_path, "-o", tmp_path / "a.tif", flag, value)
    assert_one_line_error(run, 2, flag)


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA is available"
)
def test_cuda_without_a_gpu_names_the_remedies(run_command, input_path, tmp_path):
    run = run_command("restore", input_path, "-o", tmp_path / "a.tif", "--device", "cuda")
    assert_one_line_error(run, 2, "--device", "pip install")


def test_missing_extra_gives_the_install_command(run_command, input_path, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    run = run_command("restore", input_path, "-o", tmp_path / "a.tif", "--scheduler", "unused")
    assert_one_line_error(run, 1, 'pip install ".[cluster]"')


def evaluate_after_command(expression, *arguments):
    """Run `w2s` in a subprocess, and return the printed value of `expression` at its exit."""
    script = (
        f"import atexit, sys, w2s.cli; atexit.register(lambda: print({expression})); w2s.cli.main()"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)])
    return output.decode().splitlines()[-1]


def test_unneeded_packages_are_not_imported(input_path, tmp_path):
    unneeded = {"torch", "numba", "scipy", "dask", "zarr", "matplotlib"}
    assert not {*unneeded, "onnxruntime", "numpy"} & set(
        evaluate_after_command("*sys.modules", "--help").split()
    )
    loaded = evaluate_after_command(
        "*sys.modules", "restore", input_path, "-o", tmp_path / "a.tif"
    ).split()
    assert "onnxruntime" in loaded
    assert not unneeded & set(loaded)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")
def test_peak_memory_is_nearly_independent_of_the_plane_count(
    simulate_frames, make_filaments, tmp_path
):
    plane, peaks_kib = simulate_frames(make_filaments((256, 256))), []
    for count in (12, 80):
        source = tmp_path / f"{count}.tif"
        tifffile.imwrite(source, np.broadcast_to(plane, (count, 256, 256)))
        expression = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]"
        arguments = "restore", source, "-o", tmp_path / "a.ome.tif", "--overwrite", "--threads", 1
        peaks_kib.append(int(evaluate_after_command(expression, *arguments)))
    assert peaks_kib[1] < 1.15 * peaks_kib[0]


def test_every_real_format_is_restored(run_command, real_data_directory, tmp_path):
    run = run_command("restore", real_data_directory / "formats", "-o", tmp_path, "--json")
    assert run.status == 0
    results = json.loads(run.out)["results"]
    expected = json.loads((real_data_directory / "formats" / "expected.json").read_text("utf-8"))[
        "files"
    ]
    assert {Path(result["input"]).name for result in results} == set(expected)
    for result in results:
        recorded = expected[Path(result["input"]).name]["series"]
        series = recorded[min(result["series"], len(recorded) - 1)]
        sizes = dict(zip(series["axes"], series["shape"], strict=True))
        with tifffile.TiffFile(result["outputs"][0]) as file:
            written = dict(zip(file.series[0].axes, file.series[0].shape, strict=True))
            ome = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert written == {
            a: n * (2 if a in "YX" else 1) for a, n in sizes.items() if a in "TZCYXS"
        }
        if pixel_um := series["pixel_size_um"]["x"]:
            assert ome["PhysicalSizeX"] == pytest.approx(pixel_um / 2, rel=1e-4)
        if names := series["channel_names"]:
            assert [channel["Name"] for channel in np.ravel(ome["Channel"])] == names
    (yeast,) = (result for result in results if result["input"].endswith("nikon_cyx.nd2"))
    assert [record["channel"] for record in yeast["channels"]] == [1]
