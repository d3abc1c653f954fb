import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from w2s.benchmark import load_preset, run

EXTERNAL_SOURCE = """
import os
def exit_process(image):
    print("diagnostic output")
    os._exit(9)
"""


def test_external_methods_run_in_isolated_processes(run_command, dataset, tmp_path):
    onnx = pytest.importorskip("onnx")
    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[1, Y, X, 1] x) => (float[1, V, U, 1] y) <float[4] s = {1, 2, 2, 1}>
        { y = Resize(x, , s) }""")
    onnx.save(graph, tmp_path / "nearest.onnx")
    (tmp_path / "external.py").write_text(EXTERNAL_SOURCE)
    (tmp_path / "invalid.onnx").write_text("no model")
    process = run_command(
        *("benchmark", dataset.folder, "-o", tmp_path / "out", "--levels", "avg1", "--json"),
        *("--denoisers", f"none,lab={tmp_path}/external.py:exit_process", "--joint", ""),
        *("--sr", tmp_path / "nearest.onnx", "--sr", tmp_path / "invalid.onnx"),
    )
    assert process.status == 1
    assert re.search(r"lab: .*\b9\b", process.err)
    rows = {(row["denoiser"], row["sr"]): row for row in json.loads(process.out)["rows"]}
    item = dataset.select_items("test")[0]
    error = np.kron(dataset.read_plane(item, "avg1"), np.ones((2, 2))) - dataset.read_plane(
        item, "sim"
    )
    psnr = 10 * np.log10(255**2 / np.mean(error**2))
    assert rows["none", "nearest"]["by_image"]["png_psnr"][0] == pytest.approx(psnr)
    assert rows["lab", "nearest"]["error"]
    assert "invalid.onnx" in rows["none", "invalid"]["error"]
    shared_paths = list(filter(Path.is_file, (tmp_path / "out").iterdir()))
    assert [path.name for path in shared_paths if bytes(tmp_path.parent) in path.read_bytes()] == []


def test_quick_preset_trains_each_network_once_and_scores_its_chains(dataset, tmp_path):
    pytest.importorskip("torch")
    quick = load_preset("quick")
    assert len({*quick.denoisers} - {"none"}) * len({*quick.sr} - {"bicubic"}) == 36
    options = {"denoisers": ["dncnn", "memnet", "ridnet"], "joint": ["joint"], "levels": ["avg4"]}
    preset, messages = replace(quick.override_steps(1), images=1), []
    assert (
        run(dataset.folder, tmp_path, preset, **options, dry_run=True, say=messages.append) is None
    )
    network_count, cell_count = re.findall(r"\d+", messages[0])[-2:]
    assert (network_count, cell_count) == ("10", "25")
    assert not (tmp_path / "models").exists()

    results = run(dataset.folder, tmp_path, preset, **options)
    assert not results.failed
    assert len(results.rows) == 3 + 3 * 7 + 1
    methods_by_name = {method["name"]: method for method in results.methods}
    assert re.search("avg4.*clean", methods_by_name["dncnn"]["training"])
    assert re.search("clean.*sim", methods_by_name["rdn"]["training"])
    assert re.search("avg4.*sim", methods_by_name["joint"]["training"])
    dncnn_parameter_count = 9 * (16 + 4 * 16 * 16 + 16) + 4 * 2 * 16
    assert (
        results.row("avg4", "dncnn + rdn").parameters
        == dncnn_parameter_count + methods_by_name["rdn"]["parameters"]
    )

    (model,) = (tmp_path / "models").glob("dncnn-avg4-*.onnx")
    model_specs = [f"given={str(model).replace('avg4', '{level}')}"]
    second_results = run(
        dataset.folder,
        tmp_path / "b",
        preset,
        denoisers=model_specs,
        sr=[],
        joint=[],
        levels=["avg4"],
    )
    assert second_results.row("avg4", "given").scores == results.row("avg4", "dncnn").scores


def test_training_failure_affects_only_its_own_cells(dataset, tmp_path):
    pytest.importorskip("torch")
    preset = replace(load_preset("paper"), denoisers=["none"], sr=["bicubic", "epsr"], joint=[])
    results = run(dataset.folder, tmp_path, replace(preset, vgg=str(tmp_path)), levels=["avg1"])
    assert [row.name for row in results.failed] == ["none + epsr"]
    assert "model.safetensors" in results.failed[0].error
    assert str(tmp_path) not in results.failed[0].error
