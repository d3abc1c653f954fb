import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2s.core.errors import InputError, SettingError
from w2s.datasets import open_dataset
from w2s.datasets.averaging import Moments

VERSION_1_MANIFEST = """{"version": 1, "origin": "wf and sim", "scale": 2, "mean": 100.0,
 "std": 4.0, "as_published": false, "left_out": {"b": "its sim image is flat"},
 "items": [{"name": "a", "field": "a", "stack": "a", "split": "train", "levels": ["avg1", "sim"],
  "frames": null, "shift": [0.5, 0.0], "gain": 2.0, "offset": 1.0, "correlation": 0.9,
  "pixel_size_um": 0.065, "na": null, "wavelength_nm": null}]}"""


def test_version_1_manifest_opens(tmp_path, save_image):
    (tmp_path / "dataset.json").write_text(VERSION_1_MANIFEST)
    save_image("avg1/a.npy", np.full((2, 2), 108, np.float32))
    dataset = open_dataset(tmp_path)
    (item,) = dataset.select_items("train", "sim")
    assert item.shift == (0.5, 0.0)
    assert dataset.compute_z_score(dataset.read_plane(item, "avg1")).tolist() == [[2, 2], [2, 2]]
    with pytest.raises(InputError) as caught:
        dataset.read_plane(item, "sim")
    assert str(tmp_path / "sim" / "a.npy") in str(caught.value)
    with pytest.raises(SettingError, match=r"avg4.*avg1, sim"):
        dataset.select_items("train", "avg4")


@pytest.mark.parametrize("text", [VERSION_1_MANIFEST[:90], "[]"])
def test_damaged_manifest_is_rejected(tmp_path, text):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=r"dataset\.json"):
        open_dataset(tmp_path)


def test_newer_manifest_version_is_rejected(tmp_path):
    (tmp_path / "dataset.json").write_text(VERSION_1_MANIFEST.replace(": 1,", ": 987654,"))
    with pytest.raises(InputError, match="987654"):
        open_dataset(tmp_path)


@given(st.lists(st.lists(st.integers(0, 65535), min_size=1), min_size=1))
def test_pooled_moments_equal_moments_of_all_pixels(frames):
    pooled = sum((Moments.from_plane(np.array(frame, np.uint16)) for frame in frames), Moments())
    pixels = np.concatenate(frames)
    assert (pooled.mean, pooled.std) == pytest.approx((pixels.mean(), pixels.std()), abs=1e-6)
