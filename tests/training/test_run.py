import json
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest

import w2s
from w2s.core.errors import OutputError, SettingError

torch = pytest.importorskip("torch")

from w2s.training.checkpoint import read_checkpoint  # noqa: E402
from w2s.training.export.onnx_files import load_network, read_weights  # noqa: E402
from w2s.training.loop import DivergedError  # noqa: E402
from w2s.training.recipe import load_recipe  # noqa: E402
from w2s.training.run import train  # noqa: E402

PAPER_RECIPE_NAMES = [
    "dncnn",
    "memnet",
    "ridnet",
    "rcan",
    "rdn",
    "san",
    "srfbn",
    "epsr",
    "esrgan",
    "joint",
]
PLANE = np.random.default_rng(0).normal(130, 20, (64, 128)).astype(np.float32)


@pytest.fixture(autouse=True)
def limit_to_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def apply_model(plane, outcome):
    if outcome.scale == 1:
        return w2s.denoise(plane, model=outcome.model)
    return w2s.restore(plane, model=outcome.model, force_detail=True)


@pytest.mark.parametrize("name", PAPER_RECIPE_NAMES)
def test_paper_recipe_improves_and_its_export_matches_torch(
    dataset_directory, load_small_recipe, tmp_path, name
):
    outcome = train(dataset_directory, tmp_path / "m.onnx", load_small_recipe(name, steps=30))
    assert outcome.verdict.after > outcome.verdict.before + 0.1
    network, card = load_network(outcome.model)
    mean, std = card.units
    with torch.no_grad():
        expected = network(torch.tensor(PLANE[None, None] - mean) / std)[0, 0] * std + mean
    np.testing.assert_allclose(apply_model(PLANE, outcome), expected, atol=0.01)
    assert card.tiles_matter == ("tiles" in card.about) == (name in ("ridnet", "rcan", "san"))
    assert apply_model(PLANE[:1, :1], outcome).shape == (card.scale, card.scale)


def interrupt_after(fraction):
    def report_progress(completed, total):
        if completed / total > fraction:
            raise KeyboardInterrupt

    return report_progress


@pytest.mark.parametrize("name", ["dncnn", "esrgan"])
def test_resumed_run_equals_uninterrupted_run(dataset_directory, load_small_recipe, tmp_path, name):
    recipe = load_small_recipe(name, steps=12, validations=3, averaging=0.5)
    uninterrupted = train(dataset_directory, tmp_path / "whole.onnx", recipe)
    with pytest.raises(KeyboardInterrupt):
        train(dataset_directory, tmp_path / "m.onnx", recipe, progress=interrupt_after(4 / 12))
    assert read_checkpoint(tmp_path / "m.checkpoint")["progress"]["step"] == 4
    with pytest.raises(OutputError) as error:
        train(dataset_directory, tmp_path / "m.onnx", load_small_recipe(name, seed=1))
    assert error.value.parameters == ("overwrite",)
    resumed = train(dataset_directory, tmp_path / "m.onnx", recipe)
    torch.testing.assert_close(
        read_weights(resumed.model), read_weights(uninterrupted.model), rtol=0, atol=0
    )
    assert [entry["step"] for entry in resumed.history] == [0, 4, 8, 12]
    assert not (tmp_path / "m.checkpoint").exists()


def test_seeds_differ_and_mixed_precision_learns(dataset_directory, load_small_recipe, tmp_path):
    runs = [{}, {"seed": 1}, {"precision": "bf16"}]
    plain, reseeded, mixed = (
        train(
            dataset_directory,
            tmp_path / f"{index}.onnx",
            load_small_recipe("epsr", rate=3e-4, **settings),
        ).verdict.after
        for index, settings in enumerate(runs)
    )
    assert len({plain, reseeded, mixed}) == 3
    assert mixed == pytest.approx(plain, abs=0.3)


def test_divergence_stops_the_run_and_keeps_the_checkpoint(
    dataset_directory, load_small_recipe, tmp_path
):
    model = tmp_path / "m.onnx"
    with pytest.raises(KeyboardInterrupt):
        train(dataset_directory, model, load_small_recipe("rdn"), progress=interrupt_after(10 / 20))
    stable_weights = load_network(tmp_path / "m.checkpoint")[0].state_dict()
    with pytest.raises(DivergedError, match=r"m\.checkpoint"):
        train(dataset_directory, model, load_small_recipe("rdn", rate=1e3))
    assert not model.exists()
    torch.testing.assert_close(
        load_network(tmp_path / "m.checkpoint")[0].state_dict(), stable_weights
    )
    assert train(dataset_directory, model, load_small_recipe("rdn")).history[-1]["step"] == 20


def test_command_infers_scale_from_pairs(create_dataset, tmp_path, run_command):
    model = tmp_path / "<b>.onnx" if os.name == "posix" else tmp_path / "b.onnx"
    changes = "--recipe srfbn --width 4 --depth 1 --input avg2 --minutes 0.002 --json"
    run = run_command(
        "train", create_dataset(3), "-o", model, "--set", "schedule.batch=1", *changes.split()
    )
    assert run.status == 0
    assert w2s.restore(PLANE, model=model).shape == (192, 384)
    assert json.loads(run.out)["history"][-1]["seconds"] >= 0.12
    page = model.with_suffix(".html").read_text()
    assert page.count("<img") == 4
    assert load_network(model)[1].about["data"] in page
    assert "avg2" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("name", "changes", "expected_value"),
    [
        ("rdm", {}, "rdm.*rdn"),
        ("rdn", {"schedule.rat": 1}, "'rate'"),
        ("rdn", {"network.widht": 1}, "'widht'"),
        ("rdn", {"data.inputs": ["avg16"]}, "avg1, avg2, avg4, clean"),
        ("dncnn", {"data.target": "sim"}, "dncnn.* 2"),
        ("dncnn", {"data.target": "none"}, "dncnn.*`recipe="),
        ("fine-tune", {"start": "w2s-denoise"}, "1x.*2x"),
        ("fine-tune", {"network.width": 8}, r"\[network\]"),
        ("w2s-restore", {"network.name": "stretched"}, r"\[mix\]"),
    ],
)
def test_invalid_recipe_is_rejected_before_training(
    dataset_directory, tmp_path, name, changes, expected_value
):
    with pytest.raises(SettingError, match=expected_value):
        train(dataset_directory, tmp_path / "m.onnx", load_recipe(name, changes))
    assert not list(tmp_path.iterdir())


WORKER_SCRIPT = """
import os, pickle, sys, torch
from pathlib import Path
from w2s.training import loop, run
from w2s.training.plan import make_plan

data, recipe, cpu = Path(sys.argv[1]), pickle.load(open("recipe", "rb")), torch.device("cpu")
plan = make_plan(recipe, data, cpu)
checkpoint = Path("loop.checkpoint")
network = loop.run_training_loop(plan.network, plan.task, plan.schedule, checkpoint, cpu, print)
torch.save(list(network.parameters()), f"rank{os.environ['RANK']}.pt")
run.train(data, "m.onnx", recipe, device="cpu")
"""


def test_two_processes_train_one_model(dataset_directory, load_small_recipe, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group_environment = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "OMP_NUM_THREADS": "1",
    }
    (tmp_path / "recipe").write_bytes(pickle.dumps(load_small_recipe("esrgan", steps=6, batch=4)))
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER_SCRIPT, dataset_directory],
            cwd=tmp_path,
            env=os.environ
            | group_environment
            | {"WORLD_SIZE": "2", "RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in "01")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(list(load_network(tmp_path / "m.onnx")[0].parameters()), first)
    # Rank 0's half of each batch alone gives different weights.
    single_process = train(
        dataset_directory, tmp_path / "alone.onnx", load_small_recipe("esrgan", steps=6, batch=2)
    )
    assert not torch.allclose(
        next(load_network(single_process.model)[0].parameters()), first[0], atol=1e-4
    )
