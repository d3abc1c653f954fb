import numpy as np
import pytest
import tifffile
from PIL import Image


@pytest.fixture
def save_image(tmp_path):
    """Return a function that writes an array under `tmp_path`, in the format of its suffix."""

    def save_image(name, array, **tiff_options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, array)
        elif path.suffix == ".png":
            Image.fromarray(array.astype(np.uint8)).save(path)
        else:
            tifffile.imwrite(
                path, array.astype(np.float32), photometric="minisblack", **tiff_options
            )

    return save_image
