"""The kd-tree kernels, against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers import reference
from helpers.kernels import check_seeding, dense_cases

narrow_cases = dense_cases(feature_counts=[1, 2, 3], row_counts=[1, 17, 128, 129, 1025, 9001])


@given(narrow_cases)
def test_every_pass_has_exact_labels(kernels, case):
    X, centers, rng = case
    pairs = rng.integers(len(centers), size=(2, len(X[::2])))
    X[::2] = (centers[pairs[0]] + centers[pairs[1]]) / 2  # ties, up to rounding
    assigner = kernels.KDTreeAssigner(kernels.KDTree(X, None, 2), len(centers))
    for iteration in range(4):
        assigner.update(centers)
        labels = reference.find_nearest(X, centers)
        assert_array_equal(assigner.labels, labels)
        if iteration == 0:
            centers = np.nextafter(centers, centers * rng.choice([0, 1, 2], centers.shape))
        else:
            means = reference.compute_means(X, labels, len(centers))
            centers = np.where(np.isnan(means), centers, means)


@given(narrow_cases, st.sampled_from([1, 2, 7, 50]), st.booleans())
def test_seeding_samples_by_distance_and_adds_best_candidate(kernels, case, n_candidates, weighted):
    X, _, rng = case
    weights = reference.make_random_weights(rng, len(X)) if weighted else None
    state = kernels.KDTreeSeedingState(kernels.KDTree(X, weights, 2), n_candidates, False)
    check_seeding(state, X, weights, n_candidates, rng)


@pytest.mark.parametrize("kind", ["mixture", "ties", "duplicates", "heavy tails"])
def test_bucketed_construction_is_exact_and_independent_of_threads(kernels, kind):
    rng = np.random.default_rng(0)
    X = reference.DATA_GENERATORS[kind](rng, 270_000, 2)
    centers = X[:3].copy()
    seeds = []
    for n_threads in (1, 3):
        tree = kernels.KDTree(X, None, n_threads)
        assert tree.l1_deviation == pytest.approx(np.abs(X - X[0]).sum())
        assigner = kernels.KDTreeAssigner(tree, len(centers))
        assigner.update(centers)
        assert_array_equal(assigner.labels, reference.find_nearest(X, centers))
        state = kernels.KDTreeSeedingState(tree, 3, False)
        seeds.append([state.add_best_candidate(rows) for rows in ([0], [1, 2, 3], [4, 5, 6])])
    assert seeds[0] == seeds[1]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("rows", [0, 9000, np.s_[::2]])
def test_l1_deviation_reveals_non_finite_values(kernels, value, rows):
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    X[rows, 0] = value
    assert not np.isfinite(kernels.KDTree(X, None, 2).l1_deviation)


def test_invalid_arguments_are_named(kernels):
    with pytest.raises(TypeError, match="n_features=4"):
        kernels.KDTree(np.eye(4), None, 1)
    tree = kernels.KDTree(np.eye(3), None, 1)
    with pytest.raises(ValueError, match=f"n_clusters={2**24 + 1}"):
        kernels.KDTreeAssigner(tree, 2**24 + 1)
    with pytest.raises(ValueError, match="center 1 is not"):
        kernels.KDTreeAssigner(tree, 2).update(np.array([[0, 0, 0], [0, np.inf, 0]]))
