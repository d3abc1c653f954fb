"""Directories, glob patterns and reruns."""

import json
import os
import uuid
from pathlib import Path

import numpy as np
import pytest
import tifffile
import typer

import w2s
from w2s.batch.runner import Batch
from w2s.cli.batch import run_batch
from w2s.cli.options import BatchOptions
from w2s.execution.workers import start_workers
from w2s.jobs.restoration import RestorationJob
from w2s.methods.interpolation import Interpolation


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_restore(run_command):
    """Run `w2s restore`, and add the JSON `results` and `statuses` to the process."""

    def run_with_json(*arguments):
        process = run_command("restore", *arguments, "--json")
        process.results = json.loads(process.out)["results"] if process.out else []
        process.statuses = [result["status"] for result in process.results]
        return process

    return run_with_json


def write_constant_image(path, level=100):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    w2s.write(path, np.full((20, 24), level, np.uint16), overwrite=True)


def read_levels(directory="out"):
    """The mean of each file in `directory`. Fails if it holds anything but images."""
    return {path.name: round(np.mean(w2s.read(path).data)) for path in Path(directory).iterdir()}


def test_unreadable_file_does_not_stop_the_batch(run_restore):
    write_constant_image("in/a.tif", 1)
    write_constant_image("in/c.PNG", 3)
    for name in ("b.tif", "notes.txt", "._a.tif"):
        Path("in", name).write_text("no image")
    run = run_restore("in", "gone.tif", "-o", "out")
    assert (run.status, run.statuses) == (1, ["failed", "done", "failed", "done"])
    assert read_levels() == {"a.ome.tif": 1, "c.ome.tif": 3}
    assert "2 done, 0 skipped as finished, 2 failed" in run.err.splitlines()[-1]
    write_constant_image("in/b.tif", 2)
    run = run_restore("in", "-o", "out")
    assert (run.status, run.statuses) == (0, ["skipped", "done", "skipped"])


class FailingInterpolation(Interpolation):
    """Raises `MemoryError` for a block whose maximum is from 2 to 8."""

    def process_block(self, block, statistics, context):
        if 2 <= block.pixels.max() < 9:
            raise MemoryError
        return super().process_block(block, statistics, context)


def test_failure_in_a_later_block_leaves_no_partial_output(capsys):
    write_constant_image("in/b.tif", 9)
    w2s.write("in/a.tif", np.arange(7, dtype=np.uint8).repeat(512 * 512).reshape(7, 512, 512))
    job = RestorationJob("enlarge", FailingInterpolation(2))
    options = BatchOptions(inputs=[Path("in")], output="out", as_json=True)
    with pytest.raises(typer.Exit) as stop:
        run_batch(job, options, axes=None, threads=None)
    assert stop.value.exit_code == 1
    failed, done = json.loads(capsys.readouterr().out)["results"]
    assert (failed["status"], done["status"]) == ("failed", "done")
    assert "a.tif" in failed["error"]
    assert read_levels() == {"b.ome.tif": 9}


def test_patterns_and_duplicate_paths_select_each_file_once(run_restore):
    for level, name in enumerate(["a.tif", "deep/er/b.tif", "c[1].tif", "d.png"]):
        write_constant_image(f"in/{name}", level)
    assert run_restore("in/**/*.tif", "in/c[1].tif", "in/../in/a.tif", "-o", "out").status == 0
    assert read_levels() == {"a.ome.tif": 0, "b.ome.tif": 1, "c[1].ome.tif": 2}
    assert "in/*.nd2" in run_restore("in/*.nd2", "-o", "out").err
    assert "in/deep/**" in run_restore("in/deep", "-o", "out").err
    assert run_restore("in", "-o", "one.tif").status == 2


def test_duplicate_input_stems_get_unique_output_paths(run_restore):
    names = ["mon/a.tif", "tue/a.tif", "tue/a.png", "tue/b.tif", "tue/mon_a.tif"]
    for level, name in enumerate(names):
        write_constant_image(f"in/{name}", level)
    assert run_restore("in/**", "-o", "out", "--overwrite").status == 0
    stems = ["mon_a", "tue_a_tif", "tue_a_png", "b", "mon_a-2"]
    assert read_levels() == {f"{stem}.ome.tif": level for level, stem in enumerate(stems)}
    assert run_restore("in/**", "-o", "out").statuses == ["skipped"] * 5


@pytest.mark.parametrize("options", [["--remove-haze"], ["--gain", 2], ["--dtype", "uint16"]])
def test_result_of_other_settings_is_not_skipped(run_restore, options):
    write_constant_image("in/a.tif")
    run_restore("in", "-o", "out")
    assert run_restore("in", "-o", "out", "--tile", 16, "--threads", 1).statuses == ["skipped"]
    run = run_restore("in", "-o", "out", *options)
    assert (run.status, run.statuses) == (1, ["failed"])
    assert "--overwrite" in run.err
    assert run_restore("in", "-o", "out", "--overwrite", *options).statuses == ["done"]


@pytest.mark.parametrize("version", ["0.3.2", w2s.__version__])
def test_default_rerun_does_not_skip_a_result_with_haze_removed(run_restore, monkeypatch, version):
    write_constant_image("in/a.tif")
    with monkeypatch.context() as patch:
        patch.setattr(w2s, "__version__", version)
        assert run_restore("in", "-o", "out", "--remove-haze").statuses == ["done"]
    run = run_restore("in", "-o", "out")
    assert run.statuses == ["failed"]
    assert "--overwrite" in run.err


def test_result_of_another_input_is_not_skipped(run_restore):
    for name, level in (("mon/a.tif", 1), ("tue/a.tif", 2)):
        write_constant_image(name, level)
        os.utime(name, (1e9, 1e9))
    run_restore("mon", "-o", "out")
    assert run_restore("tue", "-o", "out").statuses == ["failed"]
    Path("mon").rename("monday")
    assert run_restore("monday", "-o", "out").statuses == ["skipped"]
    write_constant_image("monday/a.tif", 3)
    assert run_restore("monday", "-o", "out").statuses == ["failed"]
    assert read_levels() == {"a.ome.tif": 1}


@pytest.mark.parametrize(("options", "status"), [([], "skipped"), (["--overwrite"], "done")])
def test_results_in_the_input_directory_do_not_become_inputs(run_restore, options, status):
    write_constant_image("in/a.tif", 1)
    run_restore("in", "-o", "in")
    assert run_restore("in", "-o", "in", *options).statuses == [status]
    assert run_restore(*Path("in").iterdir(), "-o", "in", *options).statuses == [status]
    assert read_levels("in") == {"a.tif": 1, "a.ome.tif": 1}


def test_each_series_gets_its_own_file(run_restore):
    with tifffile.TiffWriter("cells.ome.tif") as file:
        for level in range(3):
            file.write(np.full((20, 24 + level), level, np.uint8))
    run_restore("cells.ome.tif", "--series", 1, "-o", "out")
    assert read_levels() == {"cells_s01.ome.tif": 1}
    assert run_restore("cells.ome.tif", "-o", "out").statuses == ["done", "skipped", "done"]
    refusal = run_restore("cells.ome.tif", "-o", "named/all.tif")
    assert refusal.status == 2
    assert "has 3 series" in refusal.err
    run_restore("cells.ome.tif", "--series", 2, "-o", "named/one.tif")
    assert read_levels("named") == {"one.tif": 2}


def test_rerun_completes_a_multi_file_result(run_restore):
    np.save("a.npy", np.arange(2).repeat(400).reshape(2, 20, 20))
    assert run_restore("a.npy", "--axes", "MYX", "-o", "out/a.tif").status == 2
    arguments = "a.npy", "--axes", "MYX", "-o", "out"
    run_restore(*arguments)
    assert run_restore(*arguments).statuses == ["skipped"]
    Path("out/a_tile01.ome.tif").unlink()
    assert run_restore(*arguments).statuses == ["done"]
    assert read_levels() == {"a_tile00.ome.tif": 0, "a_tile01.ome.tif": 1}


def test_multi_file_ome_tiff_is_one_input(run_restore):
    ids = [f"urn:uuid:{uuid.UUID(int=t + 1)}" for t in range(2)]
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{t}.ome.tif">{ids[t]}</UUID></TiffData>'
        for t in range(2)
    )
    Path("in").mkdir()
    for t in range(2):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{ids[t]}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" '
            f'SizeX="24" SizeY="20" SizeZ="1" SizeC="1" SizeT="2">{planes}</Pixels></Image></OME>'
        )
        pixels = np.full((20, 24), 5, np.uint8)
        tifffile.imwrite(f"in/t{t}.ome.tif", pixels, description=xml, metadata=None, ome=False)
    assert run_restore("in", "-o", "all.tif").statuses == ["done"]
    assert w2s.read("all.tif").sizes == {"T": 2, "Y": 40, "X": 48}
    original = Path("in/t1.ome.tif").read_bytes()
    assert run_restore("in/t0.ome.tif", "-o", "in/t1.ome.tif", "--overwrite").status == 1
    assert Path("in/t1.ome.tif").read_bytes() == original


def test_progress_is_monotonic_over_all_files():
    write_constant_image("in/a.tif")
    Path("in/b.tif").write_text("no image")
    w2s.write("in/c.tif", np.zeros((3, 512, 512), np.uint8))
    fractions = []
    with start_workers() as workers:
        batch = Batch(RestorationJob("enlarge", Interpolation(2)), ["in"], ["out"])
        list(batch.run(workers, lambda done, total: fractions.append(done / total)))
    assert np.diff(fractions).min() > -1e-9
    assert np.diff(fractions).max() < 0.4
    assert fractions[-1] == pytest.approx(1)
