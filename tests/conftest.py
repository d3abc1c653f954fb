import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from hypothesis import settings
from scipy import ndimage

from w2s.core.resampling import bin_pixels

settings.register_profile("fast", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("fast")

# Parallel workers start with these, so that they end with short files and at the same time.
SLOW_TEST_PREFIXES = (
    "tests/test_docs.py",
    "tests/models/",
    "tests/training/",
    "tests/benchmark/",
    "tests/classical/",
    "tests/deconvolution/",
    "tests/sim/",
    "tests/napari/",
    "tests/cli/",
    "tests/methods/",
)


def pytest_configure(config):
    """Give each parallel worker one OpenMP thread, and distribute the files in collection order."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        config.option.loadscopereorder = False


def pytest_collection_modifyitems(config, items):
    def get_rank(item):
        matches = [*map(item.nodeid.startswith, SLOW_TEST_PREFIXES), True]
        return matches.index(True)

    if hasattr(config, "workerinput"):
        items.sort(key=get_rank)


@pytest.fixture(scope="session")
def real_data_directory():
    """The directory of real images, from `W2S_DATA`. Skips the test if that is unset."""
    if "W2S_DATA" not in os.environ:
        pytest.skip("set W2S_DATA to run on real images")
    return Path(os.environ["W2S_DATA"]).resolve()


@pytest.fixture
def run_command(capsys):
    """A function that runs `w2s ARGUMENTS` in-process and returns `status`, `out` and `err`."""
    from w2s.cli import main

    def run_main(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run_main


@pytest.fixture(scope="session")
def small_vgg_directory(tmp_path_factory):
    """A directory with random weights in the layout of VGG19, four channels wide."""
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    torch.manual_seed(0)
    weights = {}
    for layer_index in (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34):
        weights[f"features.{layer_index}.weight"] = (
            torch.randn(4, 4 if layer_index else 3, 3, 3) / 5
        )
        weights[f"features.{layer_index}.bias"] = torch.rand(4) / 10
    directory = tmp_path_factory.mktemp("vgg")
    save_file(weights, directory / "model.safetensors")
    return directory


@pytest.fixture(scope="session")
def simulate_frames():
    """A function from mean photon counts to uint16 frames, with gain 2 and offset 100."""

    def simulate(photons, seed=0):
        rng = np.random.default_rng(seed)
        counts = 2 * rng.poisson(photons) + rng.normal(100, 2, np.shape(photons))
        return np.rint(counts).astype(np.uint16)

    return simulate


@pytest.fixture(scope="session")
def make_filaments():
    """A function that draws blurred lines of `peak` photons on a zero background."""

    def draw_filaments(shape=(64, 64), peak=100, seed=0):
        rng = np.random.default_rng(seed)
        y, x = np.indices(shape[-2:])
        planes = np.zeros(shape)
        for plane in planes.reshape(-1, *shape[-2:]):
            for angle, origin_y, origin_x in rng.random((5, 3)) * (np.pi, *shape[-2:]):
                distance = (y - origin_y) * np.cos(angle) + (x - origin_x) * np.sin(angle)
                plane += peak * np.exp(-0.5 * (distance / 1.5) ** 2)
        return planes

    return draw_filaments


@pytest.fixture(scope="session")
def w2s_download_directory(tmp_path_factory):
    """A mock 8-bit W2S dataset: 2 training and 4 test fields, with SIM shifted by one pixel."""
    root, rng = tmp_path_factory.mktemp("w2s"), np.random.default_rng(0)
    frame_counts = {"avg1": 1, "avg4": 4, "avg400": 400}
    for field in (1, 2, 81, 82, 83, 84):
        sharp = ndimage.gaussian_filter(rng.random((128, 128)) ** 60, 1.5, mode="wrap")
        sim = 255 * (sharp - sharp.min()) / np.ptp(sharp)
        widefield = 40 + bin_pixels(ndimage.gaussian_filter(sim, 2), 2)
        planes = {name: rng.normal(widefield, 12 / n**0.5) for name, n in frame_counts.items()}
        for level, plane in (planes | {"sim": np.roll(sim, 1, axis=1)}).items():
            directory = root / ("train" if field < 81 else "test") / level
            directory.mkdir(parents=True, exist_ok=True)
            pillow_image = PIL.Image.fromarray(plane.round().clip(0, 255).astype(np.uint8))
            pillow_image.save(directory / f"{field:03}_0.png")
    return root
