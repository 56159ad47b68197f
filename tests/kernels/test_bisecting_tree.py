"""Partitioning a node's rows, and descending the tree of splits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers import reference
from helpers.kernels import dense_cases


@given(st.lists(st.integers(0, 1), min_size=1, max_size=50).map(np.int32))
def test_partition_is_stable(kernels, labels):
    indices = 3 * np.arange(len(labels))
    expected = indices[labels.argsort(kind="stable")]
    assert kernels.partition_indices(indices, labels) == np.count_nonzero(labels == 0)
    assert_array_equal(indices, expected)


@settings(max_examples=30)
@given(dense_cases(row_counts=[1, 17, 257, 600]))
def test_descent_takes_the_nearer_child(kernels, case):
    X, centers, _ = case
    centers = np.resize(centers, (4, X.shape[1]))
    children = np.array([[~2, 1], [~0, ~1]], np.int32)
    root, second = np.split(reference.compute_sq_distances(X, centers), 2, axis=1)
    goes_right = root.argmin(axis=1) == 1
    labels, total = kernels.descend_tree(X, centers, children, 2)
    assert_array_equal(labels, np.where(goes_right, second.argmin(axis=1), 2))
    assert total == pytest.approx(root.min(axis=1).sum() + second.min(axis=1)[goes_right].sum())
