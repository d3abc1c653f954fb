"""Runs each page's examples from top to bottom, in a directory with the files that they name."""

import re
import shlex
import shutil
import tomllib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import w2s
from w2s.io.containers import ContainerLayout, ContainerMember, write_layout

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# These install, start other programs, or need a SLURM cluster. `.ci/run` covers the installation.
SKIPPED_PREFIXES = (". ", "python", "pip ", "apt-get ", "napari", "dask ")
SKIPPED_PREFIXES += ("uv tool ", "pipx ", "snakemake ")
SLURM_MARKER = "SLURMCluster"
# Vendors' files cannot be written, so OME-TIFF replaces them.
SUBSTITUTIONS = {
    r"\.(nd2|dv)\b": ".ome.tif",
    r" /data/": " data/",
    r"torchrun .*--no-python ": "",
    r'"schedule.minutes": 3': '"schedule.steps": 2',
}
SHORTENING_ARGUMENTS = {
    "w2s train": "--steps 1 --set schedule.batch=2 --set schedule.patch=32",
    "--recipe (rdn|dncnn)": "--width 8 --depth 1",
    "--recipe w2s-paper": "--input avg1",
    "--recipe w2s-(restore|denoise)": "--set mix.fields=2 --set mix.size=64",
    "w2s benchmark": "--steps 1 --images 2 --levels avg1",
    r"w2s benchmark .*(table|full|findings)": "--denoisers none --sr bicubic --joint ''",
}


def read_code_blocks(page):
    return BLOCK.findall(PAGES[page].read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory, w2s_download_directory):
    directory = tmp_path_factory.mktemp("examples")

    def write_images(image, *names):
        for name in names:
            w2s.write(directory / name, image)

    simulation = w2s.simulate("networks", size=64, repeats=4)
    plane = replace(simulation.noisy, data=np.asarray(simulation.noisy.data)[0], axes="YX")
    channels = np.stack([simulation.noisy.data] * 2, axis=1)
    write_images(w2s.Image(channels, "TCYX", 0.064, channel_names=("DAPI", "GFP")), "cells.ome.tif")
    write_images(simulation.noisy, "still_field.tif", "movie.tif")
    write_images(plane, "cells.tif", "experiment/a.ome.tif", "monday/a.tif", "tuesday/a.tif")
    write_images(plane, "timelapse/cells_t1.tif", "timelapse/cells_t2.tif", "field.ome.zarr")
    (directory / "plate.ome.zarr/B/3").mkdir(parents=True)
    (directory / "field.ome.zarr").rename(directory / "plate.ome.zarr/B/3/0")
    layout = ContainerLayout((ContainerMember("B/3/0"),), plate={})
    write_layout(directory / "plate.ome.zarr", layout, {"version": 1})
    write_images(w2s.simulate("nuclei", size=32, planes=8).noisy, "zstack.ome.tif")
    write_images(plane, "data/plates/a.tif", "test/avg1/a.tif")
    write_images(ndimage.zoom(plane.data, 2, grid_mode=True, mode="reflect"), "other_tool.tif")
    illumination = w2s.Illumination(beams=3, phases=5)
    raw = w2s.simulate("networks", illumination=illumination, photons=1000, size=128, seed=1).noisy
    write_images(raw, "raw.tif", "raw/a.ome.tif", "bright.ome.tif", "dim.ome.tif")
    shutil.copytree(w2s_download_directory, directory / "W2S")
    shutil.copytree(w2s_download_directory / "test/avg1", directory / "widefield")
    shutil.copytree(w2s_download_directory / "test/sim", directory / "sim")
    shutil.copytree(ROOT / "benchmarks", directory / "benchmarks")
    (directory / "Fiji.app" / "plugins").mkdir(parents=True)
    (directory / "filters.py").write_text("def median(image):\n    return image\n")
    names = {"array": channels, "image": plane, "frames": raw.data, "dim_frames": raw.data}
    return directory, names


def prepare_optional_inputs(text, request, stack):
    """Create the inputs that only `text` needs, and return further substitutions."""
    if re.search(r"w2s (train|export|benchmark)", text):
        pytest.importorskip("torch")
    if "theirs.onnx" in text:
        import torch

        upsample, plane = torch.nn.Upsample(scale_factor=2.0), torch.zeros(1, 1, 8, 8)
        dynamic_axes = {"input_names": ["x"], "dynamic_axes": {"x": [2, 3]}}
        torch.onnx.export(upsample, plane, "theirs.onnx", dynamo=False, **dynamic_axes)
    if "my-model.checkpoint" in text:
        return {"my-model.checkpoint": str(next(ROOT.glob("tests/training/samples/*.checkpoint")))}
    if "epoch_49.pth" in text:
        checkpoint_path = (
            request.getfixturevalue("real_data_directory") / "w2s/checkpoints/D_1_epoch_49.pth"
        )
        return {r"\S+epoch_49.pth": str(checkpoint_path)}
    if "w2s train DATA" in text:
        return {r"\bDATA\b": str(request.getfixturevalue("real_data_directory"))}
    if "tcp://head" in text:
        from distributed import LocalCluster

        cluster = LocalCluster(
            1, 1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        )
        return {"tcp://head:8786": stack.enter_context(cluster).scheduler_address}
    return {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", [page for page in PAGES if read_code_blocks(page)])
def test_the_examples_run(page, example_inputs, tmp_path, monkeypatch, request, run_command):
    directory, names = example_inputs[0], {"w2s": w2s, **example_inputs[1]}
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run_line(line):
        assert line.startswith("w2s "), f"{line!r} is neither run nor listed as not run"
        extra_arguments = " ".join(
            arguments
            for pattern, arguments in SHORTENING_ARGUMENTS.items()
            if re.search(pattern, line)
        )
        outcome = run_command(*shlex.split(line, comments=True)[1:], *shlex.split(extra_arguments))
        assert outcome.status == 0, f"{line}\n{outcome.err}"

    for language, text in read_code_blocks(page):
        with ExitStack() as stack:
            substitutions = SUBSTITUTIONS | prepare_optional_inputs(text, request, stack)
            for pattern, replacement in substitutions.items():
                text = re.sub(pattern, replacement, text)
            if language in ("text", "snakemake", "ijm"):  # output, or another program's code
                continue
            if language == "toml":
                Path("recipe.toml").write_text(text)
                run_line("w2s train my-data --recipe recipe.toml --input avg1 -o from-recipe.onnx")
            elif language == "python" and SLURM_MARKER not in text:
                exec(text, names)
            elif language != "python":
                for line in text.replace("\\\n", "").splitlines():
                    if not line.startswith(SKIPPED_PREFIXES):
                        run_line(line)


def test_the_navigation_lists_each_page_once():
    sections = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    listed = [page for section in sections for pages in section.values() for page in pages]
    assert sorted([*listed, "README.md"]) == sorted(PAGES)


def test_relative_links_resolve():
    links = [
        (path.parent / target if target else path, anchor)
        for path in PAGES.values()
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")
        )
    ]
    assert len(links) > len(PAGES)
    for linked_path, anchor in links:
        assert linked_path.exists(), linked_path
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked_path.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in anchors, linked_path
