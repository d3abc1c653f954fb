import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from w2s import Image
from w2s.napari.array_views import AxisView, StackedArray

PIXELS = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)


@given(basic_indices((3, 1, 5, 2), allow_newaxis=False), st.integers(0, 3))
def test_axis_view_indexing_matches_transposed_array(key, channel):
    view = AxisView(Image(PIXELS, "XTCY"), "TZYX", {"C": channel})
    expected = PIXELS[:, :, channel].transpose(1, 2, 0)[:, None]
    np.testing.assert_array_equal(view[key], expected[key], strict=True)


@given(basic_indices(PIXELS.shape, allow_newaxis=False))
def test_stacked_array_indexing_matches_numpy_stack(key):
    stack = StackedArray([PIXELS[0].astype(np.uint8), PIXELS[1].astype(np.float32)])
    np.testing.assert_array_equal(stack[key], PIXELS.astype(np.float32)[key], strict=True)
