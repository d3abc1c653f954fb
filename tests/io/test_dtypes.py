import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2s import io


def test_out_of_range_values_are_clipped_and_counted():
    values = np.array([-3, -0.4, 0.6, 65535.4, 70000, np.inf, np.nan], np.float32)
    converted, clipped_count = io.convert_dtype(values, "uint16")
    assert converted.tolist() == [0, 0, 1, 65535, 65535, 65535, 0]
    assert clipped_count == 4


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64"])
@given(value=st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_result_is_the_nearest_representable_value(dtype, value):
    limits = np.iinfo(dtype)
    converted, clipped_count = io.convert_dtype(np.array([value], np.float32), dtype)
    nearest = min(max(round(value), limits.min), limits.max)
    assert int(converted[0]) == pytest.approx(nearest, rel=1e-15, abs=0)
    assert clipped_count == (nearest != round(value))


def test_floats_keep_nan_and_signed_integers_do_not_wrap():
    assert np.isnan(io.convert_dtype(np.array([np.nan]), "float32")[0][0])
    converted, clipped_count = io.convert_dtype(np.array([-1, 300], ">i2"), "uint8")
    assert (converted.tolist(), clipped_count) == ([0, 255], 2)
