import base64
import io

import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure

from w2s.core.errors import OutputError
from w2s.reports.page import encode_figure, encode_plane, write_page


def decode_image(uri):
    return PIL.Image.open(io.BytesIO(base64.b64decode(uri.removeprefix("data:image/png;base64,"))))


def test_a_plane_is_drawn_between_its_limits():
    plane = np.array([[-5, 0, 5, 10, 99, np.nan]])
    assert np.asarray(decode_image(encode_plane(plane, (0, 10)))).tolist() == [
        [0, 0, 128, 255, 255, 0]
    ]


def test_a_colormap_colours_the_plane():
    picture = decode_image(encode_plane(np.array([[0, 1]]), (0, 1), "bwr")).convert("RGB")
    assert np.asarray(picture).tolist() == [[[0, 0, 255], [255, 0, 0]]]


@pytest.mark.parametrize("value", [7.0, np.nan])
def test_a_plane_without_contrast_is_black(value):
    assert not np.asarray(decode_image(encode_plane(np.full((4, 4), value)))).any()


def test_a_figure_keeps_its_size():
    assert decode_image(encode_figure(Figure(figsize=(2, 1), dpi=50))).size == (100, 50)


def test_a_page_is_not_overwritten_unasked(tmp_path):
    write_page(tmp_path / "page.html", "base.html")
    with pytest.raises(OutputError) as raised:
        write_page(tmp_path / "page.html", "base.html")
    assert "overwrite" in raised.value.parameters
