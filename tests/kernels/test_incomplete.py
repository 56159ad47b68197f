"""The kernels for rows with missing values, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers.missing_values import (
    compute_observed_means,
    compute_observed_sq_distances,
    find_observed_nearest,
    remove_values,
)
from helpers.reference import DATA_GENERATORS, make_random_weights


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=8)
@given(
    shape=st.sampled_from(
        [
            (37, 1, 3),
            (200, 3, 1),
            (8300, 2, 6),
            (500, 9, 17),
            (90, 150, 5),
            (1300, 3, 90),
            (1100, 35, 70),
        ]
    ),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
    fraction=st.sampled_from([0.1, 0.7]),
    is_weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_iterations_match_numpy(kernels, kind, shape, dtype, order, fraction, is_weighted, seed):
    (n, d, k), rng = shape, np.random.default_rng(seed)
    complete = DATA_GENERATORS[kind](rng, n, d)
    X, centers = remove_values(complete, fraction, seed).astype(dtype, order), complete[:k].copy()
    weights = make_random_weights(rng, n) if is_weighted else np.ones(n)
    assigner = kernels.IncompleteAssigner(X, k, 3)
    sums = kernels.IncompleteClusterSums(X, weights if is_weighted else None, k, 3)
    previous_labels = np.full(n, -1)
    for iteration in range(5):
        assigner.update(centers)
        labels = find_observed_nearest(X, centers)
        assert_array_equal(assigner.labels, labels)
        expected = compute_observed_sq_distances(X, centers)
        assert_array_equal(kernels.compute_incomplete_distances(X, centers, True, 3), expected)
        sq_distances = expected.min(axis=1)
        actual = kernels.compute_incomplete_assigned_sq_distances(X, centers, assigner.labels, 3)
        assert_array_equal(actual, sq_distances)
        expected = np.where(np.isnan(X), centers[np.maximum(labels, 0)].astype(dtype), X)
        assert_array_equal(kernels.fill_missing_values(X, centers, assigner.labels, 3), expected)

        means, cluster_weights, weight_added = sums.update(assigner.labels)
        memberships = (labels == np.arange(k)[:, None]) * weights
        expected_means, feature_weights = compute_observed_means(X, labels, k, weights)
        assert_allclose(cluster_weights, memberships.sum(axis=1), rtol=1e-10)
        assert_allclose(weight_added, memberships @ (labels != previous_labels), rtol=1e-10)
        assert_allclose(sums.feature_weights, feature_weights, rtol=1e-10)
        inertia, is_observed = memberships @ sq_distances, feature_weights > 0
        assert_allclose(sums.compute_inertia(centers), inertia, rtol=1e-9)
        radii = np.sqrt(inertia[:, None] / np.where(is_observed, feature_weights, 1))
        tolerance = 1e-10 * radii + 1e-14 * np.abs(expected_means)
        assert (np.abs(means - expected_means) <= tolerance)[is_observed].all()

        centers, previous_labels = np.where(is_observed, means, centers), labels
        if iteration == 2:
            centers[rng.integers(k)] = complete[rng.integers(n)]


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@pytest.mark.parametrize(("dtype", "is_single_pass"), [(np.float32, False), (np.float64, True)])
def test_dot_form_gives_nearest_labels(kernels, kind, dtype, is_single_pass):
    complete = DATA_GENERATORS[kind](np.random.default_rng(0), 600, 37)
    X, centers = remove_values(complete).astype(dtype), complete[:70].copy()
    X[5] = np.nan
    assigner = kernels.IncompleteAssigner(X, len(centers), 2, is_single_pass)
    for start in (100, 200, 300):
        assigner.update(centers)
        assert_array_equal(assigner.labels, find_observed_nearest(X, centers))
        centers += (complete[start : start + len(centers)] - centers) / start


def test_single_pass_over_several_groups_gives_nearest_labels(kernels):
    complete = DATA_GENERATORS["mixture"](np.random.default_rng(0), 300, 900)
    X, centers = remove_values(complete), complete[:150] * 0.9
    assigner = kernels.IncompleteAssigner(X, len(centers), 2, True)
    assigner.update(centers)
    assert_array_equal(assigner.labels, find_observed_nearest(X, centers))


@pytest.mark.parametrize("n_features", [1, 4, 11])
def test_observed_values_are_counted(kernels, n_features):
    X = remove_values(np.random.default_rng(0).normal(5, 1, (20_000, n_features)), 0.4, seed=1)
    counts, minima, maxima = kernels.count_observed_values(X, 3)
    assert_array_equal(counts, (~np.isnan(X)).sum(axis=1))
    assert_array_equal([minima, maxima], [np.nanmin(X, axis=0), np.nanmax(X, axis=0)])
