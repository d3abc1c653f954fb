"""Plates and sequences: their output layouts, names and reruns."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaozarrs
import zarr
from hypothesis import given
from hypothesis import strategies as st

import w2s
from w2s import io
from w2s.batch.runner import Batch
from w2s.batch.series_names import build_series_tags
from w2s.execution.workers import start_workers
from w2s.jobs.restoration import RestorationJob
from w2s.methods.interpolation import Interpolation

LEVELS = {"B/3/0": 10, "B/3/1": 20, "C/12/0": 30}


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_plate(levels=LEVELS, unwritten_wells=()):
    """Write, or add to, `plate.zarr`. Each field is constant, and translated by its level."""
    root = zarr.open_group("plate.zarr", mode="a", zarr_format=2)
    wells = {}
    for path, level in levels.items():
        well, _, field = path.rpartition("/")
        wells.setdefault(well, []).append({"path": field, "acquisition": 7})
        if path not in root:
            group = root.create_group(path)
            group.create_array("0", data=np.full((16, 20), level, np.uint16))
            transforms = [
                {"type": "scale", "scale": [0.1, 0.1]},
                {"type": "translation", "translation": [level, -level]},
            ]
            axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
            datasets = [{"path": "0", "coordinateTransformations": transforms}]
            group.attrs["multiscales"] = [{"axes": axes, "datasets": datasets}]
    for well, images in wells.items():
        root[well].attrs["well"] = {"images": images}
    root.attrs["plate"] = {
        "name": "screen",
        "acquisitions": [{"id": 7}],
        "rows": [{"name": name} for name in "ABCD"],
        "columns": [{"name": str(column)} for column in range(1, 13)],
        "wells": [{"path": well} for well in (*unwritten_wells, *wells)],
    }


def iterate_batch(source, output, **settings):
    with start_workers(1) as workers:
        job = RestorationJob("enlarge", Interpolation(2))
        yield from Batch(job, [source], [output], **settings).run(workers)


def run_batch(source, output, **settings):
    return [outcome.status for outcome in iterate_batch(source, output, **settings)]


def read_levels(path):
    return {
        (image.well, image.field_index): round(np.mean(image.data))
        for image in io.read_series(path)
    }


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


@pytest.mark.filterwarnings("default:.*never written")
def test_plate_gives_a_valid_plate_that_overlays_it(run_command):
    write_plate(unwritten_wells=["A/1"])
    arguments = "-o", "out/a.ome.zarr", "--uncertainty", "errors", "--compression", "zstd"
    run = run_command("restore", "plate.zarr", *arguments)
    assert run.status == 0
    assert "never written: A/1" in run.err
    assert (list_names("out"), list_names("errors")) == (["a.ome.zarr"], ["plate.ome.zarr"])
    yaozarrs.validate_zarr_store("out/a.ome.zarr")
    assert read_levels("out/a.ome.zarr") == {("B03", 0): 10, ("B03", 1): 20, ("C12", 0): 30}
    root = zarr.open_group("out/a.ome.zarr", mode="r")
    plate = root.attrs["plate"]
    assert (plate["name"], len(plate["rows"]), plate["acquisitions"]) == ("screen", 4, [{"id": 7}])
    assert plate["wells"][1] == {"path": "C/12", "rowIndex": 2, "columnIndex": 11}
    assert root["C/12/0/0"].compressors
    _, shift = root["C/12/0"].attrs["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    assert shift["translation"] == pytest.approx([30 - 0.025, -30 - 0.025])


def test_files_are_named_by_well_and_field():
    write_plate()
    run_batch("plate.zarr", "out", format="tif")
    assert list_names("out") == ["plate_B03_f00.tif", "plate_B03_f01.tif", "plate_C12_f00.tif"]
    assert run_batch("plate.zarr", "a.ome.tif") == ["failed"]
    assert run_batch("plate.zarr", "a.ome.zarr", series=2) == ["done"]
    assert read_levels("a.ome.zarr") == {("C12", 0): 30}


def test_interrupted_plate_resumes_and_accepts_new_wells():
    write_plate()
    outcomes = iterate_batch("plate.zarr", "out/a.ome.zarr")
    next(outcomes)
    outcomes.close()
    assert list_names("out") == [".a.ome.zarr.incomplete"]
    assert run_batch("plate.zarr", "out/a.ome.zarr") == ["skipped", "done", "done"]
    write_plate({"A/1/0": 5, **LEVELS})
    assert run_batch("plate.zarr", "out/a.ome.zarr") == ["done", "skipped", "skipped", "skipped"]
    assert list(read_levels("out/a.ome.zarr").values()) == [5, 10, 20, 30]
    assert list_names("out") == ["a.ome.zarr"]


def test_plate_with_a_damaged_field_gets_no_final_name():
    write_plate()
    chunk = Path("plate.zarr/B/3/1/0/0.0")
    content = chunk.read_bytes()
    chunk.write_bytes(content[:9])
    outcomes = list(iterate_batch("plate.zarr", "a.ome.zarr"))
    assert [outcome.status for outcome in outcomes] == ["done", "failed", "done", "failed"]
    assert "B03_f01" in str(outcomes[1].error)
    assert not Path("a.ome.zarr").exists()
    assert list(read_levels(".a.ome.zarr.incomplete/a.ome.zarr").values()) == [10, 30]
    chunk.write_bytes(content)
    assert run_batch("plate.zarr", "a.ome.zarr") == ["skipped", "done", "skipped"]


def test_another_plate_is_neither_changed_nor_merged():
    write_plate({"A/1/0": 5})
    run_batch("plate.zarr", "a.ome.zarr")
    shutil.rmtree("plate.zarr")
    write_plate({"B/2/0": 6})
    assert run_batch("plate.zarr", "a.ome.zarr") == ["failed"]
    assert run_batch("plate.zarr", "plate.zarr", overwrite=True) == ["failed"]
    assert read_levels("a.ome.zarr") == {("A01", 0): 5}
    assert run_batch("plate.zarr", "a.ome.zarr", overwrite=True) == ["done"]
    assert read_levels("a.ome.zarr") == {("B02", 0): 6}


def test_sequence_of_wells_gives_a_plate(run_command):
    for level, name in enumerate(["B02_s1_w1", "B02_s1_w2", "C10_s1_w1", "C10_s1_w2"]):
        w2s.write(f"in/screen_{name}.tif", np.full((16, 20), 10 * level, np.uint8))
    shutil.copy("in/screen_B02_s1_w1.tif", "in/screen_B02_s1_w1_thumb.tif")
    assert run_command("denoise", "in", "--sequence", "-o", "a.ome.zarr").status == 0
    yaozarrs.validate_zarr_store("a.ome.zarr")
    assert read_levels("a.ome.zarr") == {("B02", 0): 5, ("C10", 0): 25}
    run_batch("in", "out", sequence=True)
    assert list_names("out") == ["screen_B02.ome.tif", "screen_C10.ome.tif"]
    w2s.write("in/screen_C10_s1_w2.tif", np.zeros((16, 20), np.uint8), overwrite=True)
    assert run_batch("in", "out", sequence=True) == ["skipped", "failed"]
    assert "--sequence" in run_command("denoise", "in", "-o", "each.tif").err


def test_sequence_pattern_orders_files_numerically(run_command):
    for index in (8, 9, 10):
        w2s.write(f"in/frame{index}x.tif", np.full((16, 20), index, np.uint8))
    run = run_command("denoise", "in", "--sequence-pattern", "frame{z}x.tif", "-o", "a.tif")
    result = w2s.read("a.tif")
    assert (run.status, result.axes) == (0, "ZYX")
    np.testing.assert_allclose(np.mean(result.data, axis=(1, 2)), [8, 9, 10], atol=0.1)
    assert run_command("denoise", "in", "--sequence-pattern", "f{t}.tif", "-o", "out").status == 2


def test_series_without_wells_give_a_collection():
    for index in range(2):
        w2s.write(f"in/cells_s{index + 1}.tif", np.full((16, 20), index, np.uint8))
    assert run_batch("in", "b.ome.zarr", sequence=True) == ["done", "done"]
    assert json.loads(Path("b.ome.zarr/.zattrs").read_text())["bioformats2raw.layout"] == 3
    yaozarrs.validate_zarr_store("b.ome.zarr")
    assert list(read_levels("b.ome.zarr").values()) == [0, 1]


IMAGE = w2s.Image(np.zeros((1, 1)), "YX")


def test_scenes_are_named_unless_their_names_are_defaults():
    names = ["control", "Series002", "day 2/drug"]
    tags = build_series_tags([replace(IMAGE, name=name) for name in names])
    assert tags == ["_s00_control", "_s01", "_s02_day-2-drug"]


NAMES = st.lists(st.sampled_from("aB3 /\\:.*\0é"), max_size=4).map("".join)


@given(st.lists(st.tuples(NAMES, st.none() | NAMES, st.none() | st.integers(0, 2)), min_size=1))
def test_series_tags_are_distinct_and_safe(series):
    images = [replace(IMAGE, name=name, well=well, field_index=i) for name, well, i in series]
    tags = build_series_tags(images)
    assert len(set(tags)) == len(images)
    assert not set("".join(tags)) & set('/\\:*?"<>|.\0')


def test_sequence_omits_earlier_results_without_opening_every_file(monkeypatch):
    Path("frames").mkdir()
    for t in range(6):
        w2s.write(f"frames/cells_t{t}.tif", np.full((16, 20), t, np.uint16))
    assert run_batch("frames/cells_t2.tif", "frames") == ["done"]
    opened_names, read = [], io.read
    monkeypatch.setattr(io, "read", lambda path: opened_names.append(path.name) or read(path))
    assert run_batch("frames", "a.ome.tif", sequence=True) == ["done"]
    assert set(opened_names) == {"cells_t0.tif", "cells_t5.tif", "cells_t2.ome.tif"}
    assert np.mean(read("a.ome.tif").data, axis=(1, 2)) == pytest.approx(range(6), abs=1e-3)
