import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

import w2s
from w2s.datasets import prepare
from w2s.datasets.simulated import simulate_missing_pairs


@pytest.fixture(scope="module")
def stretched_dataset(tmp_path_factory):
    """A miniature 8-bit W2S: inputs of different contrast, whose targets all reach 255."""
    root, rng = tmp_path_factory.mktemp("w2s"), np.random.default_rng(0)
    for field, contrast in ((1, 40), (2, 200), (3, 70), (4, 120), (81, 50), (82, 180)):
        spots = np.zeros((96, 96))
        spots[10:40:12, 10:90:20] = 1
        pattern = ndimage.gaussian_filter(spots, 3)
        clean = 20 + contrast * pattern / pattern.max()
        planes = {"avg400": clean, "avg1": rng.poisson(clean * 2) / 2}
        planes["sim"] = np.kron(255 * pattern / pattern.max(), np.ones((2, 2)))
        planes |= {"avg4": rng.poisson(clean * 8) / 8} if field == 1 else {}
        for level, plane in planes.items():
            (root / level).mkdir(exist_ok=True)
            PIL.Image.fromarray(np.uint8(plane.round())).save(root / level / f"{field:03}_0.png")
    return prepare(root, output=root / "data", as_published=True)


def test_simulated_level_has_the_noise_of_its_frame_count(stretched_dataset):
    pairs = simulate_missing_pairs(stretched_dataset, "train", ["avg1", "avg4"])
    assert [(pair.item.field, pair.level) for pair in pairs] == [(f"00{n}", "avg4") for n in "234"]
    image, target = pairs[0].read_crop(0, 0, 96, 96)
    clean = stretched_dataset.read_plane(pairs[0].item, "clean")
    assert np.array_equal(target, stretched_dataset.read_plane(pairs[0].item, "sim"))
    assert abs(np.mean(image - clean)) < 0.1
    assert np.var(image - clean) == pytest.approx(clean.mean() / 8, rel=0.2)


def test_the_stretch_of_new_images_is_predicted(stretched_dataset, tmp_path):
    pytest.importorskip("torch")
    from w2s.training.recipe import load_recipe
    from w2s.training.run import train

    changes = {"network.widths": [8], "network.blocks_down": [1], "network.blocks_up": []}
    changes |= {"schedule.steps": 100, "schedule.batch": 4, "schedule.patch": 32}
    changes |= {"schedule.rate": 5e-3, "schedule.warm_up_steps": 0, "schedule.validations": 1}
    recipe = load_recipe("w2s-paper", changes | {"data.inputs": ["avg1", "avg4"]})
    model = train(stretched_dataset.folder, tmp_path / "m.onnx", recipe).model
    for item in stretched_dataset.select_items("test"):  # one is 3.6 times as bright as the other
        image, target = (stretched_dataset.read_plane(item, level) for level in ("avg1", "sim"))
        result = w2s.restore(np.array(image), model=model, force_detail=True)
        assert np.polyfit(target.ravel(), result.ravel(), 1)[0] == pytest.approx(1, abs=0.25)
