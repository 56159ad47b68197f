"""The conversion of nested lists."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

numbers = st.floats() | st.integers(-(2**70), 2**70)


@given(
    st.lists(st.tuples(numbers, numbers) | st.lists(numbers, min_size=2, max_size=2), min_size=1)
)
def test_numbers_convert_as_in_numpy(kernels, rows):
    assert_array_equal(kernels.convert_number_rows(rows), np.array(rows, np.float64), strict=True)


@pytest.mark.parametrize(
    "rows",
    [[], [[]], [1.0], [[1], [1, 2]], [[1], "a"], [["1"]], [[None]], [[[1]]], [[1j]], [np.ones(1)]],
)
def test_other_lists_are_left_to_numpy(kernels, rows):
    assert kernels.convert_number_rows(rows) is None
