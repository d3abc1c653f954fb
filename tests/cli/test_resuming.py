"""Reruns after SIGKILL. Run as a script, this module starts every batch and kills itself."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile

from w2s import io
from w2s.batch.runner import Batch
from w2s.core.errors import OutputError
from w2s.execution.workers import start_workers
from w2s.execution_context import ExecutionContext, MemoryBudget
from w2s.jobs.restoration import RestorationJob
from w2s.methods.interpolation import Interpolation

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

PLANE_COUNT = 8
# The settings of each batch, by the name of its output.
CASES = {
    "plain.ome.tif": {},
    "imagej.tif": {},
    "compressed.ome.tif": {"compression": "zlib"},
    "planes.ome.zarr": {},
    "tiles.ome.zarr": {"tile": 16},
    "plate.ome.zarr": {"source": "wells"},
}


def run_batch(output, progress=None, source="frames", tile=None, dtype="uint8", **settings):
    """Enlarge the sequence in `source` with a block per plane, or per tile."""
    context = ExecutionContext(memory_budget=MemoryBudget(batch_pixel_count=1))
    job = RestorationJob("enlarge", Interpolation(2), tile=tile, context=context)
    batch = Batch(job, [source], [output], dtype=dtype, sequence=True, **settings)
    with start_workers(1) as workers:
        return list(batch.run(workers, progress))


def kill_all_batches_halfway():
    barrier = threading.Barrier(len(CASES), lambda: os.kill(os.getpid(), signal.SIGKILL), 60)

    def wait_halfway(done, total):
        if done / total > 0.499:
            barrier.wait()

    with ThreadPoolExecutor(len(CASES)) as executor:
        for name, settings in CASES.items():
            executor.submit(run_batch, Path("killed", name), wait_halfway, **settings)


@pytest.fixture(scope="module")
def killed_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("resuming")
    rng = np.random.default_rng(0)
    wells = [f"wells/screen_{well}" for well in ("B02", "B03", "B04")]
    for prefix in ["frames/cells", *wells]:
        (directory / prefix).parent.mkdir(exist_ok=True)
        for t in range(PLANE_COUNT):
            plane = rng.poisson(250, (24, 32)).astype(np.uint16)
            tifffile.imwrite(directory / f"{prefix}_t{t}.tif", plane)
    process = subprocess.run([sys.executable, __file__], cwd=directory)
    assert process.returncode == -signal.SIGKILL
    return directory


@pytest.fixture
def output_directory(killed_directory, tmp_path, monkeypatch):
    """A copy of what the killed process left."""
    monkeypatch.chdir(killed_directory)
    return shutil.copytree("killed", tmp_path / "out")


@pytest.fixture
def computed_blocks(monkeypatch):
    """A list that gains an entry for each computed block."""
    blocks, process_block = [], Interpolation.process_block

    def record_block(self, block, *arguments):
        blocks.append(block)
        return process_block(self, block, *arguments)

    monkeypatch.setattr(Interpolation, "process_block", record_block)
    return blocks


def read_contents(path):
    """Return the bytes of each file of an OME-Zarr, or the pixels of a TIFF."""
    if path.is_file():
        return np.asarray(io.read(path).data).tolist()
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def assert_equals_uninterrupted_run(path, outcomes, **settings):
    expected_path = path.parent.with_name("expected") / path.name
    expected_outcomes = run_batch(expected_path, **settings)
    assert read_contents(path) == read_contents(expected_path)
    for outcome, expected in zip(outcomes, expected_outcomes, strict=True):
        assert outcome.status == "skipped" or outcome.clipped_count == expected.clipped_count
    assert not list(path.parent.glob(f".{path.name}.*"))


@pytest.mark.parametrize("name", [name for name in CASES if name != "plate.ome.zarr"])
def test_rerun_computes_only_the_missing_half(output_directory, computed_blocks, name):
    assert not (output_directory / name).exists()
    (outcome,) = run_batch(output_directory / name, **CASES[name])
    block_count = PLANE_COUNT * (4 if "tile" in CASES[name] else 1)
    assert len(computed_blocks) == block_count // 2
    assert f"{block_count // 2} of {block_count} blocks" in outcome.notes[-1]
    assert outcome.clipped_count > 0
    assert_equals_uninterrupted_run(output_directory / name, [outcome], **CASES[name])


def test_plate_keeps_finished_wells_and_continues_the_current_one(
    output_directory, computed_blocks
):
    path = output_directory / "plate.ome.zarr"
    assert not path.exists()
    outcomes = run_batch(path, source="wells")
    assert [outcome.status for outcome in outcomes] == ["skipped", "done", "done"]
    assert len(computed_blocks) == 3 * PLANE_COUNT // 2
    assert_equals_uninterrupted_run(path, outcomes, source="wells")


@pytest.mark.parametrize(
    "settings", [{"dtype": "uint16"}, {"overwrite": True}, {"compression": "lzw"}]
)
def test_other_settings_or_overwrite_discard_the_partial_output(
    output_directory, computed_blocks, settings
):
    path = output_directory / "plain.ome.tif"
    outcomes = run_batch(path, **settings)
    assert len(computed_blocks) == PLANE_COUNT
    assert_equals_uninterrupted_run(path, outcomes, **settings)


def test_changed_input_discards_the_partial_output(output_directory, computed_blocks, tmp_path):
    source = shutil.copytree("frames", tmp_path / "frames")
    tifffile.imwrite(source / "cells_t1.tif", tifffile.imread(source / "cells_t1.tif")[::-1])
    path = output_directory / "plain.ome.tif"
    outcomes = run_batch(path, source=source)
    assert len(computed_blocks) == PLANE_COUNT
    assert_equals_uninterrupted_run(path, outcomes, source=source)


@pytest.mark.parametrize(
    ("name", "pattern", "damage", "expected_block_count"),
    [
        ("plain.ome.tif", "*.journal", lambda data: data[:-5], 5),
        ("plain.ome.tif", "*.journal", lambda data: b"\xff" + data[1:], 5),
        ("plain.ome.tif", "*.tif", lambda data: data[:-100], 8),
        ("plain.ome.tif", "*.tif", lambda data: bytes(len(data)), 8),
        ("compressed.ome.tif", "*.tif", lambda data: bytes(9) + data[9:], 5),
        ("planes.ome.zarr", "*.zarr/0/2/0/0", lambda data: b"", 5),
        ("planes.ome.zarr", "*.zarr/1/2/0/0", lambda data: b"", 4),
    ],
)
def test_damaged_blocks_are_recomputed(
    output_directory, computed_blocks, name, pattern, damage, expected_block_count
):
    (file,) = output_directory.glob(f".{name}.partial/*/{pattern}")
    file.write_bytes(damage(file.read_bytes()))
    outcomes = run_batch(output_directory / name, **CASES[name])
    assert len(computed_blocks) == expected_block_count
    assert_equals_uninterrupted_run(output_directory / name, outcomes, **CASES[name])


def test_partial_output_of_a_running_batch_is_not_adopted(output_directory):
    path, later_outcomes = output_directory / "plain.ome.tif", []

    def start_second_run(done, total):
        if not later_outcomes:
            later_outcomes.extend(run_batch(path))

    (earlier_outcome,) = run_batch(path, start_second_run)
    assert isinstance(earlier_outcome.error, OutputError)
    assert not any("Resumed" in note for note in later_outcomes[0].notes)
    assert_equals_uninterrupted_run(path, later_outcomes)


if __name__ == "__main__":
    kill_all_batches_halfway()
