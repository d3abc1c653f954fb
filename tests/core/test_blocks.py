import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from w2s.core.blocks import ComputedArray, get_region_shape, split_slice

VALUES = np.arange(5 * 22 * 14, dtype=np.float32).reshape(5, 22, 14)


def make_computed_array(requested_regions):
    def compute_region(region):
        requested_regions.append(region)
        return VALUES[region]

    return ComputedArray(compute_region, VALUES.shape, block_shape=(2, 8, 14), alignment=(1, 4, 14))


@settings(max_examples=200)
@given(arrays.basic_indices(VALUES.shape))
def test_indexing_matches_numpy_and_requests_only_aligned_blocks(key):
    requested_regions = []
    data = make_computed_array(requested_regions)
    np.testing.assert_array_equal(data[key], VALUES[key], strict=True)
    assert bool(requested_regions) == bool(VALUES[key].size)
    for region in requested_regions:
        for span, block, step, size in zip(
            region, data.block_shape, data.alignment, data.shape, strict=True
        ):
            assert span.stop - span.start <= block
            assert span.start % step == 0
            assert span.stop % step == 0 or span.stop == size


def test_one_row_computes_one_aligned_region():
    requested_regions = []
    make_computed_array(requested_regions)[3, 9]
    assert list(map(get_region_shape, requested_regions)) == [(1, 4, 14)]


def test_regions_cover_each_pixel_once():
    counts = np.zeros(VALUES.shape, int)
    for region in make_computed_array([]).iterate_regions():
        counts[region] += 1
    assert (counts == 1).all()


def test_out_of_range_index_raises():
    with pytest.raises(IndexError):
        make_computed_array([])[5]


@given(st.integers(1, 5000), st.integers(1, 40), st.sampled_from([1, 16]))
def test_slices_are_split_evenly(size, step_count, step):
    lengths = get_region_shape(split_slice(slice(0, size), step_count * step, step))
    assert sum(lengths) == size
    assert len(lengths) == -(-size // (step_count * step))
    assert max(lengths) - min(lengths) < 2 * step
