"""Files that w2s 0.3.2 wrote open with every stored value. `write_fixtures.py` writes them."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import w2s
from w2s.benchmark import load_preset, read_results
from w2s.datasets import open_dataset

FIXTURE_DIRECTORY = Path(__file__).with_name("release-0.3.2")
MODEL_PATH = FIXTURE_DIRECTORY / "model.onnx"


def read_json(name):
    return json.loads((FIXTURE_DIRECTORY / name).read_text(encoding="utf-8"))


def convert_to_json_values(record):
    return json.loads(json.dumps(asdict(record), default=str))


def assert_contains(actual, expected, key_path="root"):
    """Assert that `actual` has every value of `expected`. Its mappings may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{key_path}.{key}"
            assert_contains(actual[key], value, f"{key_path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key_path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{key_path}[{index}]")
    else:
        assert actual == expected, key_path


def read_stored_values(name):
    return {key: value for key, value in read_json(name).items() if key != "version"}


def test_dataset_has_every_manifest_value_and_plane():
    dataset = open_dataset(FIXTURE_DIRECTORY / "dataset")
    assert_contains(convert_to_json_values(dataset), read_stored_values("dataset/dataset.json"))
    keys = [(item, level) for item in dataset.items for level in item.levels]
    assert len(keys) == 6
    for item, level in keys:
        expected = np.load(dataset.folder / level / f"{item.name}.npy")
        np.testing.assert_array_equal(dataset.read_plane(item, level), expected)


@pytest.mark.parametrize("name", ["pairs", "adversarial", "mix"])
def test_recipe_has_every_value(name):
    pytest.importorskip("torch")
    from w2s.training.recipe import load_recipe

    recipe = load_recipe(FIXTURE_DIRECTORY / f"{name}-recipe.toml")
    expected = read_json("expected.json")["recipes"][f"{name}-recipe.toml"]
    assert_contains(convert_to_json_values(recipe), expected)


def test_interrupted_training_resumes_with_its_history(tmp_path):
    torch = pytest.importorskip("torch")
    from w2s.training.recipe import load_recipe
    from w2s.training.run import train

    checkpoint = shutil.copy(FIXTURE_DIRECTORY / "interrupted.checkpoint", tmp_path)
    stored_history = torch.load(checkpoint)["progress"]["history"]
    recipe = load_recipe(FIXTURE_DIRECTORY / "pairs-recipe.toml")
    outcome = train(FIXTURE_DIRECTORY / "dataset", tmp_path / "interrupted.onnx", recipe)
    assert outcome.history[: len(stored_history)] == stored_history
    expected_steps = [entry["step"] for entry in read_json("expected.json")["history"]]
    assert [entry["step"] for entry in outcome.history] == expected_steps
    assert len(stored_history) < len(expected_steps)


def test_model_card_and_weights_survive_export(run_command, tmp_path):
    pytest.importorskip("torch")
    onnx = pytest.importorskip("onnx")
    run = run_command("export", MODEL_PATH, "-o", tmp_path / "exported.onnx")
    assert run.status == 0, run.err
    stored, exported = onnx.load(MODEL_PATH), onnx.load(tmp_path / "exported.onnx")
    stored_card, exported_card = (json.loads(m.metadata_props[0].value) for m in (stored, exported))
    del stored_card["version"]
    assert exported_card.pop("margin") >= stored_card.pop("margin")
    assert_contains(exported_card, stored_card)
    stored_weights, exported_weights = (
        {t.name: t.raw_data for t in model.graph.initializer if t.name.endswith(":half")}
        for model in (stored, exported)
    )
    assert stored_weights
    assert exported_weights == stored_weights


def test_model_reproduces_the_stored_result():
    result = w2s.restore(w2s.read(FIXTURE_DIRECTORY / "input.ome.tif"), model=MODEL_PATH)
    expected = np.asarray(w2s.read(FIXTURE_DIRECTORY / "result.ome.tif").data)
    np.testing.assert_allclose(np.asarray(result.data), expected, atol=1e-3 * np.ptp(expected))


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr"])
def test_result_has_its_pixels_calibration_and_provenance(suffix):
    result = w2s.read(FIXTURE_DIRECTORY / f"result{suffix}")
    assert result.provenance == read_json("expected.json")["provenance"]
    assert result.sizes == {"Y": 64, "X": 64}
    assert (result.na, result.wavelengths_nm) == (1.4, (525.0,))
    assert result.pixel_size_um == pytest.approx(0.032)
    expected = np.fromfile(FIXTURE_DIRECTORY / "result.ome.zarr/0/0/0", "<f4").reshape(64, 64)
    np.testing.assert_array_equal(np.asarray(result.data), expected)


def test_check_reports_the_provenance_of_a_stored_result():
    images = (w2s.read(FIXTURE_DIRECTORY / f"{name}.ome.tif") for name in ("input", "result"))
    assert w2s.check(*images).provenance == read_json("expected.json")["provenance"]


def test_sim_pattern_keeps_its_values_and_its_digest(tmp_path):
    frames = w2s.simulate("networks", illumination=w2s.Illumination(), photons=1000, size=96).noisy
    result = w2s.reconstruct_sim(frames, pattern=FIXTURE_DIRECTORY / "pattern.json")
    assert_contains(result.image.provenance["settings"], read_json("expected.json")["sim_settings"])
    result.save_pattern(tmp_path / "pattern.json")
    assert json.loads((tmp_path / "pattern.json").read_text()) == read_json("pattern.json")


def test_benchmark_preset_has_every_value():
    preset = load_preset(FIXTURE_DIRECTORY / "preset.toml")
    assert_contains(convert_to_json_values(preset), read_json("expected.json")["preset"])


def test_benchmark_results_have_every_value():
    results = read_results(FIXTURE_DIRECTORY / "results.json")
    assert_contains(convert_to_json_values(results), read_stored_values("results.json"))
    assert results.row("avg1", "none + bicubic").scores["fitted_psnr"].mean > 10
