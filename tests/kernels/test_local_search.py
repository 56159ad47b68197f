"""Hartigan passes and center swaps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.instruction_sets import assert_same_on_all_instruction_sets


def make_problem(n_samples, n_features, n_clusters, is_spherical=False):
    """Return the arguments of LocalSearch, with random labels and weights."""
    rng = np.random.default_rng([n_samples, n_features, n_clusters])
    X = rng.normal(size=(n_samples, n_features))
    if is_spherical:
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    labels = rng.permutation(n_samples).astype(np.int32) % n_clusters
    return X, 0.5 + rng.random(n_samples), labels, n_clusters, None if is_spherical else X[0]


def run_search(kernels, problem, n_threads=2):
    search = kernels.LocalSearch(*problem, n_threads)
    search.run_hartigan()
    search.run_swaps(np.random.default_rng(0).random((30, 3)))
    return search.get_labels(), search.get_centers(), search.inertia


@settings(max_examples=40)
@given(
    n_samples=st.sampled_from([21, 33, 64, 300]),
    n_features=st.sampled_from([2, 3, 5, 8, 19]),
    n_clusters=st.sampled_from([2, 5, 16, 20]),
    is_spherical=st.booleans(),
)
def test_centers_are_means_and_inertia_decreases(
    kernels, n_samples, n_features, n_clusters, is_spherical
):
    X, weights, *_ = problem = make_problem(n_samples, n_features, n_clusters, is_spherical)
    labels, centers, inertia = run_search(kernels, problem)
    assert inertia < kernels.LocalSearch(*problem, 1).inertia
    expected = np.array(
        [np.average(X[labels == c], 0, weights[labels == c]) for c in range(n_clusters)]
    )
    if is_spherical:
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert_allclose(centers, expected, atol=1e-5)


def test_hartigan_leaves_a_fixed_point_of_lloyd(kernels):
    X, labels = np.array([[0.0], [2.0], [3.2]]), np.array([0, 0, 1], np.int32)
    search = kernels.LocalSearch(X, None, labels, 2, X[0], 1)
    search.run_hartigan()
    assert_array_equal(search.get_labels(), [0, 1, 1])


def test_a_swap_moves_a_redundant_center(kernels):
    X, groups = reference.make_blobs()
    labels = np.where(groups == 0, X[:, 0] > 0, 2).astype(np.int32)
    actual, _, _ = run_search(kernels, (X, None, labels, 3, X[0]))
    assert reference.is_same_partition(actual, groups)


def test_rows_of_zero_weight_are_ignored(kernels):
    X, weights, labels, k, origin = make_problem(200, 3, 5)
    expected = run_search(kernels, (X[:150], weights[:150], labels[:150], k, origin))
    X[150:], weights[150:] = 1e6, 0
    actual = run_search(kernels, (X, weights, labels, k, origin))
    assert_array_equal(actual[0], np.pad(expected[0], (0, 50)))
    assert_array_equal(actual[1], expected[1])


def test_result_does_not_depend_on_the_thread_count(kernels):
    problem = make_problem(1000, 6, 20)
    assert_array_equal(run_search(kernels, problem, 3)[1], run_search(kernels, problem, 1)[1])


@pytest.mark.parametrize("n_features", [1, 3, 5, 8, 19])
@pytest.mark.parametrize("is_spherical", [False, True])
def test_result_does_not_depend_on_the_instruction_set(n_features, is_spherical):
    problem = make_problem(500, n_features, 20, is_spherical)
    assert_same_on_all_instruction_sets(lambda kernels: run_search(kernels, problem))
