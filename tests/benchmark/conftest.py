import pytest
from scipy import ndimage

from w2s.benchmark import Preset
from w2s.datasets import prepare


@pytest.fixture(scope="session")
def dataset(w2s_download_directory, tmp_path_factory):
    return prepare(
        w2s_download_directory, output=tmp_path_factory.mktemp("set") / "data", as_published=True
    )


@pytest.fixture(scope="session")
def baseline_preset():
    """A preset with no denoiser and bicubic interpolation, at one level."""
    return Preset("plain", levels=["avg1"])


@pytest.fixture(scope="session")
def smoothing_denoiser():
    def smooth_image(image):
        return ndimage.gaussian_filter(image, 1)

    return smooth_image
