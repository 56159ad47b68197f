"""BisectingKMeans."""

import pickle
import warnings

import numpy as np
import pytest
import sklearn
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances

from helpers.estimators import (
    BLOBS,
    assert_consistent,
    make_overlapping_blobs,
    parametrize_containers,
)
from kmeans_fast import BisectingKMeans

pytestmark = pytest.mark.usefixtures("instruction_set")

STRATEGIES = ["biggest_inertia", "largest_cluster"]


@parametrize_containers
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_tree_equals_sklearn_at_zero_tol(container, strategy, init):
    X, new = make_overlapping_blobs(3000, 6), make_overlapping_blobs(500, 6, seed=1)
    parameters = {"tol": 0, "init": init, "bisecting_strategy": strategy, "random_state": 0}
    actual = BisectingKMeans(13, **parameters).fit(container(X))
    expected = sklearn.cluster.BisectingKMeans(13, **parameters).fit(X)
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_array_equal(actual.predict(container(new)), expected.predict(new))


@given(
    arrays(np.int8, st.tuples(st.integers(8, 40), st.integers(1, 10)), elements=st.integers(-3, 3)),
    st.integers(1, 8),
    st.sampled_from(STRATEGIES),
    st.sampled_from(["f4", "f8", "i1"]),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    st.booleans(),
)
def test_no_leaf_is_empty_while_distinct_rows_remain(X, k, strategy, dtype, container, weighted):
    weights = np.arange(len(X)) % 3 if weighted else None
    has_weight = slice(None) if weights is None else weights > 0
    n_distinct = len(np.unique(X[has_weight], axis=0))
    model, X = BisectingKMeans(k, bisecting_strategy=strategy, random_state=0), X.astype(dtype)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(container(X), sample_weight=weights)
    assert len(caught) == (n_distinct < k)
    assert len(set(model.labels_[has_weight])) == min(k, n_distinct)
    assert_consistent(model, container(X), weights)


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_inertia_of_large_splits_matches_sklearn(heavy_tails):
    X = make_overlapping_blobs(30_000, 5)
    X = np.exp(X / 2) if heavy_tails else X
    actual, expected = (
        np.mean([Estimator(8, random_state=seed).fit(X).inertia_ for seed in range(4)])
        for Estimator in (BisectingKMeans, sklearn.cluster.BisectingKMeans)
    )
    assert actual < 1.01 * expected


def test_warm_start_subsample_with_only_zero_weights():
    X, weights = make_overlapping_blobs(13_000, 2), np.arange(13_000) % 13 > 0
    assert_consistent(BisectingKMeans(3, random_state=0).fit(X, sample_weight=weights), X, weights)


@parametrize_containers
def test_tree_of_depth_in_the_hundreds(container):
    X = 1.2 ** np.arange(-400.0, 400.0)[:, None]
    model = BisectingKMeans(
        700, init=lambda X, k, random_state: X[-2:], max_iter=1, tol=0, random_state=0
    )
    assert_array_equal(model.fit(container(X)).predict(container(X)), model.labels_)


def test_largest_cluster_strategy_uses_weights():
    X, weights = [[0], [1], [2], [100], [101]], [1, 1, 1, 5, 5]
    model = BisectingKMeans(3, bisecting_strategy="largest_cluster", random_state=0)
    assert sorted(model.fit(X, sample_weight=weights).cluster_centers_.ravel()) == [1, 100, 101]


def test_centers_that_do_not_match_the_tree_are_rejected():
    model = BisectingKMeans(3, random_state=0).fit(BLOBS)
    model.cluster_centers_ = model.cluster_centers_[:2]
    with pytest.raises(ValueError, match="each leaf"):
        model.score(BLOBS)


@parametrize_containers
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_cosine_splits_by_direction(container, dtype):
    X = make_overlapping_blobs(600, 6).astype(dtype)
    X[::50] = 0
    scales = 2.0 ** np.random.default_rng(0).integers(-9, 9, (len(X), 1)).astype(dtype)
    model = BisectingKMeans(7, metric="cosine", random_state=0).fit(container(X))
    scaled = BisectingKMeans(7, metric="cosine", random_state=0).fit(container(X * scales))
    assert_array_equal(scaled.labels_, model.labels_)
    assert_array_equal(model.predict(container(X)), model.labels_)
    assert_array_equal(model.labels_[::50], 0)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)
    distances = cosine_distances(X.astype(float), model.cluster_centers_)
    assert_allclose(model.transform(container(X)), distances, atol=1e-6)
    expected = distances[np.arange(len(X)), model.labels_][X.any(axis=1)].sum()
    assert_allclose([model.inertia_, -model.score(container(X))], expected, rtol=1e-5)


@given(
    arrays(np.int8, st.tuples(st.integers(8, 40), st.integers(2, 4)), elements=st.integers(-2, 2)),
    st.integers(1, 8),
    st.sampled_from(STRATEGIES),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_cosine_labels_equal_predict_despite_ties(X, k, strategy, dtype, container):
    X[0, 0] = 1
    nonzero = X[X.any(axis=1)]
    n_directions = len(np.unique(nonzero / abs(nonzero).max(axis=1, keepdims=True), axis=0))
    model = BisectingKMeans(k, bisecting_strategy=strategy, metric="cosine", random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(container(X.astype(dtype)))
    assert_array_equal(model.predict(container(X.astype(dtype))), model.labels_)
    assert len(set(model.labels_[X.any(axis=1)])) == min(k, n_directions)


def test_cosine_rejects_a_zero_matrix():
    with pytest.raises(ValueError, match="not all zeros"):
        BisectingKMeans(2, metric="cosine").fit(np.zeros((5, 2)))


def test_a_pickle_without_a_metric_is_euclidean():
    model = BisectingKMeans(3, random_state=0).fit(BLOBS)
    del model.metric
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.get_params()["metric"] == "euclidean"
    assert_array_equal(loaded.predict(BLOBS), model.labels_)
