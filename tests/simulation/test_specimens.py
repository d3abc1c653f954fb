import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2s.simulation.specimens import STRUCTURES, Canvas, generate_specimen


@pytest.mark.parametrize("structure", STRUCTURES)
@given(st.integers(1, 70), st.integers(1, 70), st.floats(0.005, 3), st.integers(0, 1000))
def test_specimen_is_normalised_and_reproducible(structure, rows, columns, pixel_size_um, seed):
    first, second = (
        generate_specimen(structure, (rows, columns), pixel_size_um, np.random.default_rng(seed))
        for _ in range(2)
    )
    assert (first.shape, first.dtype) == ((rows, columns), np.float32)
    assert 0 <= first.min() <= first.max() <= 1
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("seed", range(5))
def test_only_the_empty_structure_is_constant(structure, seed):
    plane = generate_specimen(structure, (256, 256), 0.032, np.random.default_rng(seed))
    assert np.ptp(plane) == 0 if structure == "empty" else np.ptp(plane) > 0.3


def test_points_are_drawn_with_bilinear_weights():
    plane = Canvas((2, 3), 1, None).draw_points(np.array([1.25 + 0.5j, 9 + 9j]), 8.0)
    np.testing.assert_allclose(plane, [[0, 3, 1], [0, 3, 1]])
