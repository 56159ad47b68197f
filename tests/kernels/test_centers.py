"""The center update for dense rows, and the statistics of an iteration."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers.kernels import check_iterations, dense_cases
from helpers.reference import make_random_weights


@given(dense_cases(feature_counts=[1, 2, 3, 5, 8, 9, 17, 33]), st.booleans())
def test_cluster_sums_are_accurate_in_every_iteration(kernels, case, weighted):
    X, centers, rng = case
    centers = centers[:13]
    weights = make_random_weights(rng, len(X)) if weighted else None

    def assign_labels(centers):
        assigner.labels, _ = kernels.find_nearest_brute_force(X, centers, None)

    assigner = SimpleNamespace(update=assign_labels)
    sums = kernels.ClusterSums(X, weights, len(centers), 2)
    check_iterations(assigner, sums, X, centers, weights, rng)


@pytest.mark.parametrize("order", "CF")
def test_cluster_sums_are_independent_of_the_thread_count(kernels, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(20_001, 30)), order=order)  # 4 partitions, so 8 threads shard
    serial, parallel = (kernels.ClusterSums(X, None, 5, n_threads) for n_threads in (1, 8))
    for _ in range(3):
        labels = rng.integers(5, size=len(X), dtype=np.int32)
        for actual, expected in zip(parallel.update(labels), serial.update(labels), strict=True):
            assert_array_equal(actual, expected)
    centers = np.ascontiguousarray(X[:5])
    assert_array_equal(parallel.compute_inertia(centers), serial.compute_inertia(centers))


def test_compute_inertia_requires_an_update(kernels):
    with pytest.raises(RuntimeError, match=r"update\(\) must be called"):
        kernels.ClusterSums(np.ones((3, 2)), None, 1, 1).compute_inertia(np.ones((1, 2)))


@pytest.mark.parametrize(
    ("weights", "weight_added", "previous_weights", "expected"),
    [
        ([90, 10], [90, 10], [0, 0], (1, 1, 0)),
        ([90, 10], [0, 0], [90, 10], (0, 0, 0)),
        ([90, 10], [0, 2], [92, 8], (0.02, 0.2, 0)),
        ([95, 5], [5, 0], [90, 10], (0.05, 0.5, 0)),
        ([100, 0], [10, 0], [90, 10], (0.1, 1, 1)),
    ],
)
def test_label_drift_counts_gains_and_losses(
    kernels, weights, weight_added, previous_weights, expected
):
    arrays = np.array([weights, weight_added, previous_weights], dtype=np.float64)
    assert kernels.compute_label_drift(*arrays) == expected


def test_center_shift_is_the_squared_frobenius_norm(kernels):
    old, new = np.random.default_rng(0).normal(size=(2, 7, 50))
    assert kernels.compute_center_shift(old, new) == ((old - new) ** 2).sum()


def test_minibatch_update_is_the_weighted_mean(kernels):
    centers, means = np.random.default_rng(0).normal(size=(2, 4, 3))
    counts, weights = np.array([5.0, 5, 1, 0]), np.array([0.0, 2, 7, 3])
    expected = (centers.T * counts + means.T * weights) / (counts + weights)
    kernels.update_minibatch_centers(centers, counts, means, weights)
    assert_allclose(means, expected.T, rtol=1e-13)
    assert_array_equal(weights, [5, 7, 8, 3])
