import numpy as np
import pytest
import tifffile
from scipy import ndimage

from w2s.core.resampling import bin_pixels
from w2s.datasets import prepare


@pytest.fixture(scope="session")
def create_dataset(tmp_path_factory):
    """Creates bursts with targets at `scale`, or single frames if `scale` is None."""

    def create_dataset(scale, blur=1, field_count=3, side=64):
        directory, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
        factor = scale or 1
        for name in ("wf", "sim"):
            (directory / name).mkdir()
        for field in range(field_count):
            spots = np.kron(rng.random((side, side)) ** 30, np.ones((factor, factor)))
            specimen = 100 + 900 * ndimage.gaussian_filter(spots, factor)
            light = bin_pixels(ndimage.gaussian_filter(specimen, np.multiply(blur, factor)), factor)
            frames = rng.normal(light, 12, (8 if scale else 1, side, side)).squeeze()
            tifffile.imwrite(directory / f"wf/{field}.tif", frames.astype(np.float32))
            tifffile.imwrite(directory / f"sim/{field}.tif", specimen.astype(np.float32))
        return prepare(
            directory / "wf", scale and directory / "sim", output=directory / "data"
        ).folder

    return create_dataset


@pytest.fixture(scope="session")
def dataset_directory(create_dataset):
    return create_dataset(2)


@pytest.fixture
def load_small_recipe(small_vgg_directory):
    """Loads one of the paper's recipes with a tiny network and a short schedule."""
    from w2s.training.recipe import load_recipe

    def load_small_recipe(name, **schedule):
        changes = {"network.width": 8, "network.depth": 1, "loss.vgg": str(small_vgg_directory)}
        changes |= {"loss.discriminator_width": 2}
        changes |= {"network.blocks": 1} if name in ("rcan", "san") else {}
        schedule = {"steps": 20, "batch": 2, "patch": 16, "rate": 3e-3, "validations": 2} | schedule
        return load_recipe(
            name, changes | {f"schedule.{key}": value for key, value in schedule.items()}
        )

    return load_small_recipe
