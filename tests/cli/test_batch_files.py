"""A batch's summary, report and pattern file, and their updates in a rerun."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2s
from w2s.reports.private_paths import shorten_paths
from w2s.reports.spreadsheets import protect_text


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_summary_has_a_row_per_image_and_channel(
    run_command, tmp_path, make_filaments, simulate_frames
):
    pixels = simulate_frames(make_filaments((2, 64, 64)))
    image = w2s.Image(pixels, "CYX", 0.065, channel_names=("=1+1", "01"), name="1E02", well="B03")
    w2s.write(tmp_path / "in/a.ome.tif", image)
    (tmp_path / "in/b.tif").write_text("no image")
    summary = tmp_path / "summary.csv"
    arguments = "denoise", tmp_path / "in", "-o", tmp_path / "out", "--summary", summary
    options = "--na", 1.4, "--wavelength", "450,520", "--gain", 2
    assert run_command(*arguments, *options).status == 1
    first, second, failed = rows = read_rows(summary)
    assert [row["status"] for row in rows] == ["done", "done", "failed"]
    assert (first["input"], first["name"], first["well"]) == ("a.ome.tif", "'1E02", "B03")
    assert (first["channel_name"], second["channel_name"]) == ("'=1+1", "'01")
    assert (second["gain"], second["na"], second["wavelength_nm"]) == ("2", "1.4", "520")
    assert float(second["cutoff"]) == pytest.approx(2 * 1.4 * 0.065 / 0.52)
    assert float(second["flagged_share"]) < 0.01
    assert (second["check_saturation"], second["check_agreement"]) == ("good", "good")
    assert failed["error"].startswith("Cannot read b.tif")

    run_command(*arguments, *options)
    for before, after in zip(rows[:2], read_rows(summary), strict=False):
        assert after == before | {"status": "skipped", "signature": after["signature"]}
    edited = summary.read_bytes().replace(b"B03", b"my note")
    summary.write_bytes(edited)
    assert "already exists" in run_command(*arguments, *options).err
    assert summary.read_bytes() == edited


def test_rerun_updates_a_report_that_has_no_absolute_path(run_command, tmp_path):
    w2s.write(tmp_path / "in/a.tif", np.full((16, 20), 9, np.uint8))
    (tmp_path / "in/b.tif").write_text("no image")
    report = tmp_path / "all.html"
    arguments = "denoise", tmp_path / "in", "--report", report, "--json", "-o"
    run_command(*arguments, tmp_path / "out")
    pages = [path.read_text() for path in tmp_path.rglob("*.html")]
    assert len(pages) == 2
    assert not any(tmp_path.name in page for page in pages)
    assert "Cannot read b.tif" in report.read_text()
    assert "already exists" in run_command(*arguments, tmp_path / "other").err

    (tmp_path / "in/b.tif").write_bytes((tmp_path / "in/a.tif").read_bytes())
    rerun = json.loads(run_command(*arguments, tmp_path / "out").out)
    assert (rerun["skipped"], rerun["done"]) == (1, 1)
    assert "Failed" not in report.read_text()


def test_namesakes_keep_only_the_directories_that_distinguish_them():
    paths = map(Path, ["/home/ann/mon/a.tif", "/data/tue/a.tif", "/home/ann/b.tif"])
    assert list(shorten_paths(paths).values()) == ["mon/a.tif", "tue/a.tif", "b.tif"]


TEXTS = st.lists(st.sampled_from("=+-@' \t\n01.eA"), max_size=5).map("".join)


@given(TEXTS | st.floats(allow_nan=False, allow_infinity=False).map(str) | st.dates().map(str))
def test_protected_text_is_reversible_and_never_a_formula_or_number(text):
    cell = protect_text(text)
    assert cell.removeprefix("'") == text
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert not cell.replace(".", "", 1).replace("-", "").isdecimal()
