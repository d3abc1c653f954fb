from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import w2s
from w2s.core.errors import SettingError
from w2s.datasets import open_dataset, prepare
from w2s.simulation.camera import Camera
from w2s.simulation.specimens import generate_specimen
from w2s.simulation.widefield import Widefield

torch = pytest.importorskip("torch")

from w2s.datasets.pairs import list_pairs  # noqa: E402
from w2s.networks.registry import build_network  # noqa: E402
from w2s.training.export.onnx_files import build_card, export_model, load_network  # noqa: E402
from w2s.training.recipe import load_recipe  # noqa: E402
from w2s.training.run import train  # noqa: E402
from w2s.training.tasks.fine_tuning import FineTuningTask  # noqa: E402
from w2s.training.tasks.self_supervised import CorrelatedNoiseError, SelfSupervisedTask  # noqa: E402

CPU = torch.device("cpu")


def load_short_recipe(**schedule):
    schedule = {"steps": 20, "batch": 2, "patch": 48, "validations": 2} | schedule
    return load_recipe(changes={f"schedule.{key}": value for key, value in schedule.items()})


def prepare_noisy_dataset(directory, generate_noise, side):
    """A data set of two fields, with their ground truth saved in `directory`."""
    rng = np.random.default_rng(0)
    (directory / "noisy").mkdir()
    for name in "ab":
        clean = 100 + 3000 * ndimage.gaussian_filter(rng.random((side, side)) ** 60, 2)
        tifffile.imwrite(
            directory / f"noisy/{name}.tif", np.float32(clean + generate_noise(rng, clean.shape))
        )
        np.save(directory / f"{name}.npy", clean)
    return prepare(directory / "noisy", output=directory / "data")


def export_random_unet(path, scale, width):
    torch.manual_seed(0)
    settings = {"name": "unet", "scale": scale, "widths": [width] * 3}
    network = build_network(**settings)
    export_model(network, build_card(network, "start", settings, None, {}), path, overwrite=True)


def test_format_1_unet_is_tuned_and_gives_both_outputs(dataset_directory, tmp_path):
    start = Path(__file__).parents[1] / "samples/format1-unet.onnx"
    recipe = replace(
        load_short_recipe(steps=60, rate=1e-2, warm_up_steps=0, averaging=0), start=str(start)
    )
    messages, page = [], tmp_path / "m.html"
    outcome = train(dataset_directory, tmp_path / "m.onnx", recipe, page=page, say=messages.append)
    assert not outcome.verdict.kept_start
    assert outcome.verdict.after > outcome.verdict.before + 1
    before_without_haze, after_without_haze = outcome.verdict.without_haze
    assert after_without_haze > before_without_haze + 1
    card = load_network(outcome.model)[1]
    assert card.network["name"] == "unet"
    assert set(card.calibration) == {"result", "result_without_haze"}
    assert card.calibration != load_network(start)[1].calibration

    dataset = open_dataset(dataset_directory)
    plane = np.array(dataset.read_plane(dataset.items[0], "avg1"))
    with_haze, without_haze = (
        w2s.restore(plane, model=outcome.model, keep_haze=keep_haze, force_detail=True)
        for keep_haze in (True, False)
    )
    assert with_haze.shape == without_haze.shape == (128, 128)
    assert with_haze.mean() == pytest.approx(plane.mean(), rel=0.01)
    assert without_haze.mean() < with_haze.mean() + 0.01
    assert not np.allclose(with_haze, without_haze)

    assert outcome.history[-1]["loss"] < 0
    assert FineTuningTask.loss_description in messages
    assert FineTuningTask.loss_description in page.read_text()


def test_shipped_model_tunes_to_another_scale_and_conserves_flux(create_dataset, tmp_path):
    dataset = open_dataset(create_dataset(3, blur=(0, 2.5)))
    outcome = train(dataset.folder, tmp_path / "m.onnx", load_short_recipe(steps=40))
    assert outcome.verdict.after > outcome.verdict.before + 0.1
    before_without_haze, after_without_haze = outcome.verdict.without_haze
    assert after_without_haze > before_without_haze + 0.1
    assert outcome.verdict.text == load_network(outcome.model)[1].about["scores"]
    plane = np.array(dataset.read_plane(dataset.items[0], "avg1"))
    result = w2s.restore(plane, model=outcome.model, keep_haze=True)
    assert result.shape == (192, 192)
    assert result.mean() == pytest.approx(plane.mean(), rel=0.01)


def test_harmful_run_exports_the_initial_weights(dataset_directory, tmp_path):
    outcome = train(
        dataset_directory,
        tmp_path / "m.onnx",
        load_short_recipe(steps=2, rate=0.03, warm_up_steps=0),
    )
    assert outcome.verdict.kept_start
    shipped, exported = (
        load_network(model)[0].state_dict() for model in ("w2s-restore", outcome.model)
    )
    torch.testing.assert_close(exported, shipped, rtol=0, atol=0)


def test_run_resumes_after_its_initial_model_is_replaced(dataset_directory, tmp_path):
    def interrupt(completed, total):
        raise KeyboardInterrupt

    start = tmp_path / "start.onnx"
    recipe = replace(load_short_recipe(steps=4), start=str(start))
    export_random_unet(start, scale=2, width=4)
    with pytest.raises(KeyboardInterrupt):
        train(dataset_directory, tmp_path / "m.onnx", recipe, progress=interrupt)
    export_random_unet(start, scale=2, width=8)
    outcome = train(dataset_directory, tmp_path / "m.onnx", recipe)
    assert load_network(outcome.model)[1].network["widths"] == [4, 4, 4]


def test_burst_target_excludes_the_input_frames(dataset_directory):
    pair = list_pairs(open_dataset(dataset_directory), "train", ["avg4"], "clean")[0]
    fine = [np.diff(plane, 4).ravel() for plane in pair.read_central_crop(64)]
    assert abs(np.corrcoef(fine)[0, 1]) < 0.2


class GaussianDenoiser(torch.nn.Module):
    def __init__(self, sigma_px):
        super().__init__()
        self.sigma_px = sigma_px

    def forward(self, image, channel):
        return {"result": torch.tensor(ndimage.gaussian_filter(image, self.sigma_px, axes=(2, 3)))}


NOISE_GENERATORS = {
    "white": lambda rng, shape: rng.normal(0, 20, shape),
    "spikes": lambda rng, shape: rng.normal(0, 3, shape) ** 3 / 5,
    "streaks": lambda rng, shape: (
        ndimage.gaussian_filter1d(rng.normal(0, 50, shape), 2, axis=1) + rng.normal(0, 5, shape)
    ),
}


@pytest.mark.parametrize("noise", NOISE_GENERATORS)
def test_self_supervised_score_ranks_denoisers_like_ground_truth(tmp_path, noise):
    dataset = prepare_noisy_dataset(tmp_path, NOISE_GENERATORS[noise], side=256)
    training, (pair,) = (list_pairs(dataset, s, ["avg1"], None) for s in ("train", "validation"))
    task = SelfSupervisedTask(training, [pair], 1, CPU)
    noisy, clean = pair.read_central_crop(256)[0], np.load(tmp_path / f"{pair.item.name}.npy")
    sigmas_px = [0.3, 0.6, 1.0, 2.5]
    scores = [
        task.score_outputs(GaussianDenoiser(sigma_px), task.validation_crops)["result"][0]
        for sigma_px in sigmas_px
    ]
    errors = [
        np.mean((ndimage.gaussian_filter(noisy, sigma_px) - clean) ** 2) for sigma_px in sigmas_px
    ]
    assert list(np.argsort(scores)) == list(np.argsort(errors)[::-1])


def test_self_supervised_tuning_improves_psnr_and_drops_uncertainty(tmp_path):
    rng, microscope = np.random.default_rng(0), Widefield(haze=0.3)
    (tmp_path / "noisy").mkdir()
    for index in range(5):
        specimen = generate_specimen(
            "filaments", (512, 512), microscope.optics.pixel_size_um / 2, rng
        )
        light = microscope.render_image(specimen, 2)
        photons = 100 * light / light.max()
        noisy, clean = (
            Camera().simulate_exposure(photons, rng),
            Camera().compute_mean_counts(photons),
        )
        if index < 4:  # the last field is held out for the assertions
            tifffile.imwrite(tmp_path / f"noisy/{index}.tif", np.float32(noisy))
    dataset = prepare(tmp_path / "noisy", output=tmp_path / "data")
    export_random_unet(start := tmp_path / "start.onnx", scale=1, width=8)
    recipe = replace(load_short_recipe(steps=80, batch=4, patch=64, rate=1e-2), start=str(start))
    outcome = train(dataset.folder, tmp_path / "m.onnx", recipe)
    before, after = (
        np.std(w2s.denoise(noisy, model=model) - clean) for model in (start, outcome.model)
    )
    assert 20 * np.log10(before / after) > 3
    with pytest.raises(SettingError):
        w2s.denoise(noisy, model=outcome.model, uncertainty=True)
    assert load_network(outcome.model)[1].about["untrained"] == "uncertainty"


def test_noise_correlated_along_both_axes_is_rejected(tmp_path):
    dataset = prepare_noisy_dataset(
        tmp_path, lambda rng, shape: ndimage.gaussian_filter(rng.normal(0, 30, shape), 0.6), 128
    )
    with pytest.raises(CorrelatedNoiseError):
        train(dataset.folder, tmp_path / "m.onnx", load_short_recipe())
