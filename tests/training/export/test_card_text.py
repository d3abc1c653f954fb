import json
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2s.models.card import ModelCard
from w2s.training.export.card_text import remove_directories


def shorten_about(about):
    return remove_directories(ModelCard("model", 1, 0, 1, about=about)).about


@given(
    root=st.sampled_from(["/home/", "C:\\Users\\", "\\\\server\\share\\", "~/", "../../"]),
    user=st.text("abµ '\"[]", min_size=1),
    key=st.sampled_from(["recipe", "earlier model: recipe"]),
)
def test_paths_keep_only_their_last_part(root, user, key):
    def build_recipe(directory):
        return {
            "start": f"{directory}start.onnx",
            "loss": {"l1": 1.0, "vgg": f"{directory}vgg"},
            "mix": {"sources": [{"sim": f"{directory}sim", "clean": "w2s/train/avg400"}]},
        }

    about = shorten_about({key: json.dumps(build_recipe(f"{root}{user}/"))})
    assert json.loads(about[key]) == build_recipe("")


def test_other_text_is_unchanged():
    about = {"recipe": '{"loss":{"vgg":"timm/vgg19.tv_in1k"}}', "old: recipe": "As in a/b."}
    assert shorten_about(about) == about


def test_no_shared_file_names_a_local_directory(
    tmp_path, run_command, dataset_directory, small_vgg_directory
):
    pytest.importorskip("torch")
    from w2s.networks.registry import build_network
    from w2s.training.export.onnx_files import build_card, export_model

    settings = {"name": "rdn", "scale": 2, "width": 8, "depth": 1}
    network, start = build_network(**settings), tmp_path / "start.onnx"
    card = build_card(network, "start", settings, (100.0, 50.0), {})
    old_recipe = json.dumps({"start": str(tmp_path / "first.onnx")})
    export_model(network, replace(card, about={"recipe": old_recipe}), start)
    recipe_options = ["--recipe", "rdn", "--vgg", small_vgg_directory, "--steps", 1]
    recipe_options += ["--set", "schedule.batch=2", "--set", "schedule.patch=16"]
    for arguments in (
        ["train", dataset_directory, "-o", tmp_path / "m.onnx", "--from", start, *recipe_options],
        ["export", start, "-o", tmp_path / "copy.onnx"],
        ["export", start, "-o", tmp_path / "m.zip"],
    ):
        assert (outcome := run_command(*arguments)).status == 0, outcome.err
    package = zipfile.ZipFile(tmp_path / "m.zip")
    contents = {name: package.read(name) for name in package.namelist()} | {
        name: (tmp_path / name).read_bytes() for name in ("m.onnx", "m.html", "copy.onnx")
    }
    assert b"start.onnx" in contents["m.onnx"]
    assert b"first.onnx" in contents["README.md"]
    assert [name for name in contents if bytes(tmp_path.parent) in contents[name]] == []
