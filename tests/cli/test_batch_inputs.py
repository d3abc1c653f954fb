"""Which files a batch takes as inputs, and the messages on the others."""

import io
import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import w2s
from w2s.batch.inputs import find_inputs
from w2s.cli import main
from w2s.core.commands import format_command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and quoting")


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_image(path, **fields):
    w2s.write(path, w2s.Image(np.full((16, 20), 9, np.uint8), "YX", **fields))


def test_each_inaccessible_file_gets_one_error(run_command):
    write_image("in/d.tif")
    Path("in/a.tif").symlink_to("gone.tif")
    Path("in/b.tif").symlink_to("b.tif")
    os.mkfifo("in/c.tif")
    run = run_command("denoise", "in", "-o", "out")
    assert (run.status, run.err.count("Error:")) == (1, 3)
    assert "a.tif: it is a link to a file that does not exist" in run.err
    assert [path.name for path in Path("out").iterdir()] == ["d.ome.tif"]


def test_earlier_results_are_inputs_only_if_named(run_command):
    write_image("in/a.tif")
    run_command("restore", "in/a.tif", "-o", "in/sharp.tif", "--uncertainty", "in/error.ome.zarr")
    for entry in ("in", "in/*"):
        run = run_command("denoise", entry, "-o", "out", "--json")
        assert [result["input"] for result in json.loads(run.out)["results"]] == ["in/a.tif"]
        assert "earlier results of w2s: error.ome.zarr, sharp.tif" in run.err
    assert run_command("denoise", "out", "-o", "again").status == 1
    assert run_command("denoise", "in/sharp.tif", "out/a.ome.tif", "-o", "again").status == 0
    assert len(list(Path("again").iterdir())) == 2


@pytest.mark.parametrize("name", ["plate[1]", "Bob's data", "-x $HOME", "p*"])
def test_suggested_pattern_selects_only_its_directory(name):
    write_image(Path(name, "day/a.tif"))
    write_image("plate1/day/b.tif")
    (message,) = find_inputs([name])[1].values()
    (pattern,) = shlex.split(message.partition(", use ")[2].removesuffix("."))
    assert not pattern.startswith("-")
    assert find_inputs([pattern]) == ([Path(name, "day/a.tif")], {})


def test_suggested_command_keeps_its_arguments():
    command = format_command("restore", Path("-a b's.tif"), "-o", Path("x;y"))
    assert shlex.split(command) == ["w2s", "restore", "./-a b's.tif", "-o", "x;y"]


@pytest.mark.parametrize("arguments", [["info", "細胞.ome.tif"], ["restore", "--help"]])
def test_output_survives_a_legacy_encoding(monkeypatch, arguments):
    write_image("細胞.ome.tif", channel_names=("λ 488",))
    output = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output, "cp1252", write_through=True))
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    assert exit_info.value.code == 0
    assert (b"\\u03bb 488" if "info" in arguments else b"--summary") in output.getvalue()
