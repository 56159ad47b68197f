"""The selection between the two assignment kernels for dense rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers import reference
from kmeans_fast._datasets.dense import DenseDataset


@pytest.mark.parametrize("has_approximate_labels", [False, True])
def test_labels_are_exact_across_changes_of_the_kernel(has_approximate_labels):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 24))
    dataset, centers = DenseDataset(X, None, 2), X[:120]
    if has_approximate_labels:
        dataset.approximate_labels = rng.integers(120, size=4000, dtype=np.int32)
    assigner, is_sorted = dataset.create_assignment_kernel(120), []
    for _ in range(36):
        centers = centers + rng.normal(size=centers.shape) / 20
        assigner.update(centers)
        assert_array_equal(assigner.labels[::7], reference.find_nearest(X[::7], centers))
        is_sorted.append(assigner._sorted is not None)
    assert is_sorted[0] == has_approximate_labels
    assert np.count_nonzero(np.diff(is_sorted)) >= 2


def test_values_are_validated_when_the_first_pass_is_sorted():
    X = np.random.default_rng(0).random((1000, 24))
    X[500, 3] = np.nan
    dataset = DenseDataset(X, None, 1)
    dataset.approximate_labels = np.zeros(1000, np.int32)
    with pytest.raises(ValueError, match="NaN"):
        dataset.create_assignment_kernel(120).update(X[:120])
