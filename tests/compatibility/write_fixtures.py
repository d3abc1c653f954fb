"""Write the files in `release-0.3.2`, except its TOML files. Run it with w2s 0.3.2 installed."""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

import w2s
from w2s.benchmark import load_preset, run
from w2s.datasets import prepare
from w2s.training.recipe import load_recipe
from w2s.training.run import train

FIXTURE_DIRECTORY = Path(__file__).resolve().with_name("release-0.3.2")


def write_pairs(directory, field_count):
    for seed in range(field_count):
        simulation = w2s.simulate("networks", photons=500, size=64, repeats=2, seed=seed)
        w2s.write(f"{directory}/widefield/{seed}.ome.tif", simulation.noisy)
        w2s.write(f"{directory}/sim/{seed}.ome.tif", simulation.truth)
    return f"{directory}/widefield", f"{directory}/sim"


def interrupt_training(completed, total):
    if completed > 0.5 * total:
        raise KeyboardInterrupt


def write_training_files():
    prepare(*write_pairs("one", 1), output="dataset")
    recipe = load_recipe(FIXTURE_DIRECTORY / "pairs-recipe.toml")
    with suppress(KeyboardInterrupt):
        train("dataset", "interrupted.onnx", recipe, progress=interrupt_training)
    outcome = train("dataset", "model.onnx", recipe)
    recipes = {path.name: load_recipe(path) for path in FIXTURE_DIRECTORY.glob("*-recipe.toml")}
    return {
        "history": [{**entry, "seconds": None} for entry in outcome.history],
        "recipes": {name: json.loads(recipe.to_json()) for name, recipe in recipes.items()},
    }


def write_restoration_files():
    w2s.write("input.ome.tif", w2s.simulate(photons=500, size=32).noisy)
    for name in ("result.tif", "result.ome.tif", "result.ome.zarr"):
        arguments = ["restore", "input.ome.tif", "-o", name, "--model", "model.onnx", "--keep-haze"]
        subprocess.run([sys.executable, "-m", "w2s", *arguments], check=True)
    return dict(w2s.read("result.ome.tif").provenance)


def write_pattern_file():
    frames = w2s.simulate("networks", illumination=w2s.Illumination(), photons=1000, size=96).noisy
    w2s.reconstruct_sim(frames).save_pattern("pattern.json")
    return w2s.reconstruct_sim(frames, pattern="pattern.json").image.provenance["settings"]


def write_benchmark_results():
    inputs, targets = write_pairs("two", 2)
    preset = load_preset(FIXTURE_DIRECTORY / "preset.toml")
    denoisers = ["none", ("flipped", np.flipud)]
    run(inputs, "benchmark", preset, targets=targets, denoisers=denoisers, joint=[])
    shutil.move("benchmark/results.json", "results.json")
    return asdict(preset)


def write_fixtures():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        expected = write_training_files()
        expected["provenance"] = write_restoration_files()
        expected["sim_settings"] = write_pattern_file()
        expected["preset"] = write_benchmark_results()
        Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        for name in ("one", "two", "benchmark"):
            shutil.rmtree(name)
        shutil.copytree(".", FIXTURE_DIRECTORY, dirs_exist_ok=True)


if __name__ == "__main__":
    write_fixtures()
