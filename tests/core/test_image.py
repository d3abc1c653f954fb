import numpy as np
import pytest

from w2s.core.errors import SettingError
from w2s.core.image import Image, assign_axis_letters


@pytest.mark.parametrize("axes", ["YX", "YYX", "TZX", "Y,X"])
def test_invalid_axes_are_rejected_with_their_value(axes):
    with pytest.raises(SettingError, match=f"'{axes}'") as caught:
        Image(np.zeros((2, 3, 4)), axes)
    assert caught.value.parameters == ("axes",)


def test_axes_are_upper_cased_except_for_lambda():
    assert Image(np.zeros((1, 2, 3, 4, 5)), "tλΛyx").axes == "TλΛYX"


def test_channel_name_count_must_match_the_channel_axis():
    with pytest.raises(SettingError) as caught:
        Image(np.zeros((2, 3, 4)), "CYX", channel_names=("GFP",))
    assert caught.value.parameters == ("channel_names",)


def test_renaming_axes_clears_channel_names_if_the_channel_axis_moves():
    image = Image(np.zeros((2, 2, 3, 4)), "ZCYX", channel_names=("a", "b"))
    assert image.with_axes("TCYX").channel_names == ("a", "b")
    assert image.with_axes("CZYX").channel_names is None


@pytest.mark.parametrize(
    ("axes", "expected"),
    [("IYX", "ZYX"), ("QQYX", "TZYX"), ("QQQYX", "TZCYX"), ("QZYXS", "TZYXS"), ("CYX", "CYX")],
)
def test_unnamed_axes_become_depth_then_time_then_channels(axes, expected):
    assert assign_axis_letters(axes) == expected
