"""Assignment among candidate lists, against Hartigan's rule in NumPy."""

from importlib import import_module

import numpy as np
import pytest
from _kmeans_fast import cpu
from numpy.testing import assert_array_equal

from helpers import reference
from helpers.missing_values import compute_observed_sq_distances, remove_values


def run_updates(kernels, X, weights, candidates, k, momentum, n_threads):
    """Yield the labels before and after each update."""
    offset, labels = X.mean(axis=0, dtype=float), candidates[:, 0].copy()
    assigner = kernels.CandidateAssigner(X, weights, labels, candidates, k, offset, 2, 1, n_threads)
    sums = kernels.ClusterSums(X, weights, k, n_threads)
    for iteration in range(4):
        labels = assigner.labels.copy()
        assigner.update(*sums.update(labels)[:2], momentum if iteration else 0)
        yield labels, assigner.labels.copy()


def make_case(n_samples, n_features, n_candidates, is_weighted, dtype):
    rng = np.random.default_rng(n_features)
    X = reference.make_mixture(rng, n_samples, n_features).astype(dtype, order="F")
    order = reference.compute_sq_distances(X, X[:11]).argsort(axis=1)
    weights = rng.uniform(0.5, 2, n_samples) if is_weighted else None
    return X, weights, np.ascontiguousarray(order[:, :n_candidates], np.int32), 11


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n_features", "n_candidates", "dtype"), [(1, 4, "f8"), (13, 8, "f4")])
def test_first_update_follows_hartigans_rule(kernels, n_features, n_candidates, dtype, is_weighted):
    X, weights, candidates, k = case = make_case(1500, n_features, n_candidates, is_weighted, dtype)
    before, after = next(run_updates(kernels, *case, 0, 2))
    row_weights = np.ones(len(X)) if weights is None else weights
    totals = np.bincount(before, row_weights, k)
    signs = np.where(np.arange(k) == before[:, None], -1, 1)
    costs = reference.compute_sq_distances(X, reference.compute_means(X, before, k, weights))
    costs *= totals / (totals + signs * row_weights[:, None])
    min_costs = np.take_along_axis(costs, candidates, axis=1).min(axis=1)
    assert (costs[np.arange(len(X)), after] <= min_costs * 1.001).all()
    assert (after != before).any()


@pytest.mark.parametrize(("n_features", "dtype"), [(3, "f8"), (13, "f4")])
def test_missing_values_are_skipped(kernels, n_features, dtype):
    X, _, candidates, k = make_case(1500, n_features, 8, False, dtype)
    centers, X = np.array(X[:k], float, order="C"), remove_values(X, 0.3)
    labels, offset = candidates[:, 0].copy(), centers.mean(axis=0)
    assigner = kernels.CandidateAssigner(X, None, labels, candidates, k, offset, 2, 1, 2, True)
    assigner.update(centers, np.full(k, 1e9), 0)  # at this weight, Hartigan's rule is Lloyd's
    costs = compute_observed_sq_distances(X, centers)
    min_costs = np.take_along_axis(costs, candidates, axis=1).min(axis=1)
    assert (costs[np.arange(len(X)), assigner.labels] <= min_costs * 1.001 + 1e-9).all()


@pytest.mark.parametrize("n_features", [3, 21, 64])
def test_labels_are_identical_on_every_instruction_set_and_thread_count(kernels, n_features):
    case = make_case(20_000, n_features, 8, True, "f8")
    first_kernels = import_module(f"_kmeans_fast.{cpu.get_instruction_sets()[0]}")
    expected = list(run_updates(first_kernels, *case, 0.7, 1))
    assert_array_equal(list(run_updates(kernels, *case, 0.7, 3)), expected)
