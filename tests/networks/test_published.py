import os
import pickle
import sys
import types

import numpy as np
import pytest
from PIL import Image

from w2s.core.errors import InputError
from w2s.metrics import average_scores, compute_paper_score

torch = pytest.importorskip("torch")

from w2s.networks.layers import ResidualSequence  # noqa: E402
from w2s.networks.pth import read_tensors  # noqa: E402
from w2s.networks.published import load_published_network  # noqa: E402
from w2s.networks.registry import build_network  # noqa: E402

parametrize_formats = pytest.mark.parametrize("zipped", [True, False])


class AuthorsModel(torch.nn.Module):
    """Represents a class of the authors' code, which is unavailable when their file is read."""


@parametrize_formats
@pytest.mark.filterwarnings("ignore:Couldn't retrieve source code")
def test_a_pickled_model_loads_without_its_classes(tmp_path, monkeypatch, zipped):
    network, authors_model = build_network("epsr"), AuthorsModel()
    authors_model.head, authors_model.body, authors_model.tail = (
        network.head,
        network.body,
        network.tail,
    )
    authors_model.sub_mean = torch.nn.Conv2d(1, 1, 1)
    with monkeypatch.context() as patch:
        classes = {"AuthorsModel": AuthorsModel, "ResidualSequence": ResidualSequence}
        for pickled_class in classes.values():
            patch.setattr(pickled_class, "__module__", "model.common")
        patch.setitem(sys.modules, "model", types.ModuleType("model"))
        patch.setitem(sys.modules, "model.common", types.SimpleNamespace(**classes))
        content = {"epoch": 49, "name": "x", "model": torch.nn.DataParallel(authors_model)}
        torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    published = load_published_network(tmp_path / "a.pth")
    planes = torch.rand(1, 1, 8, 8)
    assert published.name == "epsr"
    assert torch.equal(published.network(planes), network(planes))


@parametrize_formats
def test_tensor_views_and_dtypes_are_preserved(tmp_path, zipped):
    matrix = torch.arange(24.0).reshape(4, 6)
    saved = {"transposed": matrix.T, "part": matrix[1:, ::2], "count": torch.tensor(7)}
    torch.save(saved, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read_tensors(tmp_path / "a.pth"), saved)
    with pytest.raises(InputError, match=r"3 .*a\.pth"):
        load_published_network(tmp_path / "a.pth")


class DirectoryCreatingPickle:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("form", ["zip", "legacy", "bare"])
def test_a_pickle_that_would_run_code_is_refused(tmp_path, form):
    file, content = tmp_path / "a.pth", {"model": DirectoryCreatingPickle(tmp_path / "ran")}
    if form == "bare":
        file.write_bytes(pickle.dumps(content))
    else:
        torch.save(content, file, _use_new_zipfile_serialization=form == "zip")
    with pytest.raises(InputError, match=r"mkdir"):
        load_published_network(file)
    assert not (tmp_path / "ran").exists()


@parametrize_formats
@pytest.mark.parametrize("kept_fraction", [0, 0.1, 0.9])
def test_truncated_file_is_rejected(tmp_path, zipped, kept_fraction):
    file = tmp_path / "a.pth"
    torch.save({"a": torch.rand(2000)}, file, _use_new_zipfile_serialization=zipped)
    os.truncate(file, int(kept_fraction * file.stat().st_size))
    with pytest.raises(InputError, match=r"a\.pth"):
        read_tensors(file)


@pytest.mark.parametrize(("file", "name"), [("D_1", "dncnn"), ("M_1", "memnet")])
def test_the_authors_denoisers_denoise(real_data_directory, file, name):
    published = load_published_network(real_data_directory / f"w2s/checkpoints/{file}_epoch_49.pth")
    scores = []
    for path in sorted((real_data_directory / "w2s/test/avg1").glob("*.png"))[:3]:
        noisy, clean = (
            np.array(Image.open(path.parents[1] / level / path.name))[192:320, 192:320]
            for level in ("avg1", "avg400")
        )
        with torch.no_grad():
            result = published.network(torch.tensor(noisy / 255).float()[None, None])[0, 0] * 255
        scores.append(
            (compute_paper_score(noisy, clean), compute_paper_score(result.numpy(), clean))
        )
    before, after = (average_scores(column).psnr for column in zip(*scores, strict=True))
    assert published.name == name
    assert after > before + 9
