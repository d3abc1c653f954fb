"""Interrupts real processes during a run: the command, and the workers of a cluster."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import w2s

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, simulate_frames, make_filaments):
    """A directory with a small file and a large one, and their expected results."""
    directory = tmp_path_factory.mktemp("inputs")
    images = {
        "a": simulate_frames(make_filaments()),
        "b": simulate_frames(np.broadcast_to(make_filaments((500, 500)), (8, 500, 500))),
    }
    for name, pixels in images.items():
        w2s.write(directory / f"{name}.tif", pixels)
    return directory, {f"{name}.ome.tif": w2s.restore(pixels) for name, pixels in images.items()}


def assert_directory_contents(directory, expected):
    assert {path.name for path in directory.iterdir()} == set(expected)
    for name, pixels in expected.items():
        np.testing.assert_allclose(w2s.read(directory / name).data, pixels, atol=1e-3)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("interruption", ["SIGINT", "SIGKILL", "full disk"])
def test_interrupted_run_leaves_only_complete_results(run_command, inputs, tmp_path, interruption):
    directory, expected = inputs
    script = "import signal, resource, w2s.cli; signal.signal(2, signal.default_int_handler);"
    if interruption == "full disk":
        script += "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6));"
    arguments = ["restore", directory, "-o", tmp_path]
    command = [sys.executable, "-c", script + "w2s.cli.main()", *arguments, "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        if interruption != "full disk":
            wait_until((tmp_path / "a.ome.tif").exists)
            wait_until(lambda: not (tmp_path / ".a.ome.tif.partial").exists())
            process.send_signal(getattr(signal, interruption))
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == {"SIGINT": 130, "SIGKILL": -9, "full disk": 1}[interruption]
    remaining_names = {path.name for path in tmp_path.iterdir()}
    assert remaining_names == {"a.ome.tif", *[".b.ome.tif.partial"] * (interruption == "SIGKILL")}

    rerun = json.loads(run_command(*arguments, "--json").out)
    assert (rerun["skipped"], rerun["done"]) == (1, 1)
    assert_directory_contents(tmp_path, expected)


@pytest.fixture(scope="module")
def cluster():
    """A scheduler and two worker processes on loopback, and their client."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", silence_logs=50, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def count_executed_tasks(cluster):
    return cluster.run(lambda dask_worker: dask_worker.state.executed_count)


def test_a_cluster_gives_the_local_result(run_command, inputs, cluster, tmp_path, monkeypatch):
    directory, expected = inputs
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.tif").write_text("no image")
    options = "--scheduler", cluster.scheduler.address, "--threads", 1
    run = run_command("restore", "bad.tif", directory, "-o", "out", *options)
    assert "2 done, 0 skipped as finished, 1 failed" in run.err
    assert_directory_contents(tmp_path / "out", expected)
    assert min(count_executed_tasks(cluster).values()) > 0


def test_killed_worker_does_not_change_the_result(inputs, cluster, tmp_path):
    directory, expected = inputs
    worker_pid = next(iter(cluster.run(os.getpid).values()))
    progress_at_kill = []

    def kill_once(done, total):
        if not progress_at_kill:
            progress_at_kill.append(done / total)
            os.kill(worker_pid, signal.SIGKILL)

    result = w2s.restore(w2s.read(directory / "b.tif"), threads=1)
    address = cluster.scheduler.address
    w2s.write(tmp_path / "b.ome.zarr", result, scheduler=address, progress=kill_once)
    assert progress_at_kill[0] < 0.5
    assert_directory_contents(tmp_path, {"b.ome.zarr": expected["b.ome.tif"]})
