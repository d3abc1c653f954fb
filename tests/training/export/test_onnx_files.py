import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import w2s
from w2s.core.errors import InputError
from w2s.metrics import compute_fitted_psnr
from w2s.models import runtime

torch = pytest.importorskip("torch")

import onnx  # noqa: E402
import onnxruntime  # noqa: E402

from w2s.networks.registry import build_network  # noqa: E402
from w2s.training.checkpoint import read_checkpoint  # noqa: E402
from w2s.training.export.onnx_files import (  # noqa: E402
    UNTRAINED_OUTPUT_KEY,
    build_card,
    export_model,
    load_network,
)


def export_random_model(path, units=(100.0, 50.0), **settings):
    torch.manual_seed(0)
    network = build_network(**settings)
    export_model(network, build_card(network, "mine", settings, units, {"summary": "a\nb"}), path)
    return path


def test_published_checkpoint_exports_to_a_model(tmp_path, run_command):
    network, plane = build_network("memnet").eval(), 255 * torch.rand(1, 1, 24, 20)
    torch.save(torch.nn.DataParallel(network).state_dict(), tmp_path / "M_1.pth")
    assert run_command("export", tmp_path / "M_1.pth", "-o", tmp_path / "m.onnx").status == 0
    expected = 255 * network(plane / 255).detach()[0, 0].numpy()
    result = w2s.denoise(plane[0, 0].numpy(), model=tmp_path / "m.onnx")
    np.testing.assert_allclose(result, expected, atol=1e-4 * np.abs(expected).max())
    assert load_network(tmp_path / "m.onnx")[1].network == {"name": "memnet"}


@pytest.mark.parametrize("name", ["unet", "detail_unet"])
@pytest.mark.parametrize("output_name", ["uncertainty", "result_without_haze"])
def test_optional_output_is_computed_unless_switched_off(tmp_path, name, output_name):
    model = export_random_model(tmp_path / "m.onnx", name=name, widths=[8, 8, 8])
    inputs = {"image": torch.rand(1, 1, 32, 48), "channel": torch.full((1, 4), 0.01)}
    expected = load_network(model)[0](**inputs)
    session, arrays = (
        runtime.load_session(model, "cpu", 1).inference_session,
        {key: tensor.numpy() for key, tensor in inputs.items()},
    )
    names, switch_off = ["result", output_name], {f"compute_{output_name}": np.array(False)}
    for name, plane in zip(names, session.run(names, arrays), strict=True):
        np.testing.assert_allclose(plane, expected[name].detach(), atol=1e-5)
    result, skipped = session.run(names, arrays | switch_off)
    np.testing.assert_allclose(result, expected["result"].detach(), atol=1e-5)
    assert skipped.size == 0


def test_an_untrained_output_is_not_computed_but_keeps_its_weights(tmp_path):
    model = export_random_model(
        tmp_path / "m.onnx", name="unet", widths=[8], blocks_down=[1], blocks_up=[]
    )
    network, card = load_network(model)
    export_model(
        network,
        replace(card, about={UNTRAINED_OUTPUT_KEY: "uncertainty"}),
        tuned := tmp_path / "t.onnx",
    )
    assert runtime.load_session(tuned, "cpu", 1).output_names == ["result", "result_without_haze"]
    assert "Abs" not in {node.op_type for node in onnx.load(tuned).graph.node}
    torch.testing.assert_close(load_network(tuned)[0].state_dict(), network.state_dict())


def test_global_pooling_network_always_uses_paper_tiling(tmp_path):
    model = export_random_model(tmp_path / "m.onnx", name="rcan", width=16, depth=1, blocks=1)
    plane = np.random.default_rng(0).normal(np.linspace(0, 900, 256), 9, (192, 256)).astype("f4")
    default_result = w2s.restore(plane, model=model, force_detail=True)
    np.testing.assert_allclose(
        w2s.restore(plane, model=model, force_detail=True, tile=50), default_result, atol=1e-4
    )
    tile = torch.tensor(plane[None, None, 64:, 64:192] - 100) / 50
    expected = 100 + 50 * load_network(model)[0](tile).detach()[0, 0].numpy()
    np.testing.assert_allclose(default_result[192:, 192:320], expected[64:, 64:192], atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{"name": "san", "scale": 3, "width": 4, "depth": 1, "blocks": 1}, None],
    ids=["san", "shipped"],
)
def test_package_passes_bioimageio_test_model(tmp_path, run_command, settings):
    core = pytest.importorskip("bioimageio.core")
    model = export_random_model(tmp_path / "m.onnx", **settings) if settings else "w2s-restore"
    assert run_command("export", model, "-o", tmp_path / "m.zip").status == 0
    summary = core.test_model(tmp_path / "m.zip")
    assert summary.status == "passed", summary.format()

    # What JDLL, which runs deepImageJ's models, requires beyond the specification.
    from bioimageio.spec.utils import read_yaml

    description = read_yaml(zipfile.Path(tmp_path / "m.zip", "rdf.yaml"))
    assert description["authors"][0]["name"]
    assert description["config"]["bioimageio"]["nickname"]
    assert description["documentation"] == "README.md"
    scale = settings["scale"] if settings else 2
    for axis in description["outputs"][0]["axes"][2:]:
        assert axis["scale"] == scale
        assert axis["halo"] % scale == 0


def test_standalone_package_matches_w2s_result(tmp_path, run_command):
    run_command("export", "w2s-restore", "-o", tmp_path / "m.zip")
    session = onnxruntime.InferenceSession(zipfile.ZipFile(tmp_path / "m.zip").read("weights.onnx"))
    simulation = w2s.simulate(size=192, photons=40)
    noisy, truth = np.asarray(simulation.noisy.data, np.float32), np.asarray(simulation.truth.data)
    package_result, w2s_result = (
        session.run(None, {"image": noisy[None, None]})[0][0, 0],
        w2s.restore(noisy, keep_haze=True, force_detail=True),
    )
    assert compute_fitted_psnr(package_result, truth) > compute_fitted_psnr(w2s_result, truth) - 0.2
    assert np.abs(package_result - w2s_result).mean() < 0.02 * np.ptp(w2s_result)


def test_newer_and_executable_checkpoints_are_rejected(tmp_path):
    torch.save({"version": 2}, tmp_path / "newer.checkpoint")
    torch.save({"version": 1, "code": print}, tmp_path / "hostile.checkpoint")
    with pytest.raises(InputError, match=r"newer\.checkpoint.* 2"):
        read_checkpoint(tmp_path / "newer.checkpoint")
    with pytest.raises(InputError, match=r"hostile\.checkpoint"):
        load_network(tmp_path / "hostile.checkpoint")


def test_files_of_format_1_still_open():
    sample_directory, ramp = (
        Path(__file__).parents[1] / "samples",
        np.arange(100, 164.0).reshape(8, 8),
    )
    result = w2s.denoise(ramp, model=sample_directory / "format1.onnx")
    assert result[3, 3:5] == pytest.approx([137.7035, 139.5295], abs=1e-3)
    network, card = load_network(sample_directory / "format1.checkpoint")
    assert card.network == {"name": "dncnn", "scale": 1, "width": 2, "depth": 1}
    assert network(torch.ones(1, 1, 8, 8))[0, 0, 3, 3].item() == pytest.approx(3.38019, abs=1e-4)
