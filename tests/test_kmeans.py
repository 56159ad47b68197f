"""KMeans against scikit-learn and the NumPy reference: seeding, convergence and errors."""

import tracemalloc

import numpy as np
import pytest
import sklearn
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.estimators import (
    SEEDS,
    SHAPES,
)
from kmeans_fast import KMeans, k_means, kmeans_plusplus

pytestmark = pytest.mark.usefixtures("instruction_set")


def select_random_rows(X, n_clusters, random_state):
    return X[random_state.permutation(len(X))[:n_clusters]]


@given(
    SHAPES,
    SEEDS,
    st.sampled_from(["k-means++", "random", "array", "far", select_random_rows]),
    st.booleans(),
)
def test_fit_equals_sklearn_without_the_drift_criterion(shape, seed, init, weighted):
    (n, d, k), rng = shape, np.random.default_rng(seed)
    X = reference.make_mixture(rng, n, d)
    options = {"init": init, "random_state": seed, "n_init": 2}
    if init in ("array", "far"):
        options = {"init": X[:k].copy(), "tol": 0 if weighted else 1e-4}
        options["init"][2 : 4 if init == "far" else 0] += 1e3  # these clusters start empty
    weights = rng.uniform(0.1, 3, n) if weighted else None
    actual = KMeans(k, drift_tol=0, **options).fit(X, sample_weight=weights)
    expected = sklearn.cluster.KMeans(k, **options).fit(X, sample_weight=weights)
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.n_iter_ == expected.n_iter_
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-10)
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=1e-10)


@given(SHAPES, SEEDS, st.sampled_from([None, 1, 60]))
def test_kmeans_plusplus_selects_the_same_rows_as_sklearn(shape, seed, n_local_trials):
    n, d, k = shape
    X = reference.make_mixture(np.random.default_rng(seed), n, d)
    options = {"random_state": seed, "n_local_trials": n_local_trials}
    centers, indices = kmeans_plusplus(X, min(k, 12), **options)
    expected = sklearn.cluster.kmeans_plusplus(X, min(k, 12), **options)[1]
    assert_array_equal(centers, X[indices])
    if (indices != expected).any():  # two mutually nearest candidates tie up to rounding
        stop = (indices != expected).argmax() + 1
        actual, expected = (
            reference.compute_inertia(X, X[rows[:stop]]) for rows in (indices, expected)
        )
        assert actual == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("seed", range(20))
def test_random_init_equals_sklearn_when_draws_collide(seed):
    X = np.arange(12.0)[:, None]
    actual, expected = (
        model(12, init="random", n_init=1, random_state=seed).fit(X)
        for model in (KMeans, sklearn.cluster.KMeans)
    )
    assert_array_equal(actual.labels_, expected.labels_)


@given(SHAPES, SEEDS)
def test_farthest_init_is_a_farthest_first_traversal(shape, seed):
    n, d, k = shape
    X = reference.make_mixture(np.random.default_rng(seed), n, d)
    seeds = [np.random.RandomState(seed).choice(n, p=np.full(n, 1 / n))]
    closest_dist_sq = np.full(n, np.inf)
    while len(seeds) < k:
        closest_dist_sq = np.minimum(
            closest_dist_sq, reference.compute_sq_distances(X, X[seeds[-1:]])[:, 0]
        )
        seeds.append(closest_dist_sq.argmax())
    actual = KMeans(k, init="farthest", max_iter=1, random_state=seed).fit(X)
    expected = KMeans(k, init=X[seeds], max_iter=1).fit(X)
    assert_array_equal(actual.cluster_centers_, expected.cluster_centers_)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@given(
    SHAPES, SEEDS, st.sampled_from(list(reference.DATA_GENERATORS)), st.sampled_from(["f4", "f8"])
)
def test_labels_and_inertia_match_the_reference(shape, seed, variant, dtype):
    n, d, k = shape
    X = reference.DATA_GENERATORS[variant](np.random.default_rng(seed), n, d).astype(dtype)
    X.flags.writeable = False
    model = KMeans(k, random_state=seed).fit(X)
    assert model.cluster_centers_.dtype == dtype
    assert_array_equal(model.labels_, reference.find_nearest(X, model.cluster_centers_))
    assert_array_equal(model.labels_, model.predict(X))
    assert model.inertia_ == pytest.approx(
        reference.compute_inertia(X, model.cluster_centers_), 1e-10, 0
    )
    assert model.inertia_ == pytest.approx(-model.score(X), 1e-10, 0)


@pytest.mark.parametrize(("scope", "field"), [("cluster", "cluster_drift"), ("overall", "drift")])
def test_fit_stops_only_below_one_percent_drift(scope, field):
    X = np.random.default_rng(0).random((5000, 6))
    model = KMeans(10, init=X[:10], drift_scope=scope).fit(X)
    assert model.converged_
    assert model.history_[field][-1] < 0.01
    if scope == "overall":
        assert (model.history_[field][:-1] >= 0.01).all()

    centers, before = X[:10], np.full(len(X), -1)
    for recorded in model.history_:
        labels = reference.find_nearest(X, centers)
        n_added, means = (
            np.bincount(labels, labels != before),
            reference.compute_means(X, labels, 10),
        )
        cluster_drift = (n_added / np.bincount(labels)).max()
        if before[0] >= 0:
            cluster_drift = max(
                cluster_drift, (np.bincount(before, labels != before) / np.bincount(before)).max()
            )
        assert_allclose(
            recorded.tolist(), (n_added.sum() / 5000, cluster_drift, ((means - centers) ** 2).sum())
        )
        centers, before = means, labels


def test_smaller_tol_disables_the_drift_criterion():
    X = np.random.default_rng(0).random((5000, 6))
    assert KMeans(10, init=X[:10], tol=0).fit(X).history_["drift"][-1] == 0
    assert KMeans(10, init=X[:10], tol=0, drift_tol=0.01).fit(X).history_["drift"][-1] > 0


def test_k_means_returns_the_fitted_attributes():
    X, _ = reference.make_blobs()
    model = KMeans(3, random_state=0).fit(X)
    centers, labels, inertia, n_iter = k_means(X, 3, random_state=0, return_n_iter=True)
    assert_array_equal(centers, model.cluster_centers_)
    assert_array_equal(labels, model.labels_)
    assert (inertia, n_iter) == (model.inertia_, model.n_iter_)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0.0], [np.nan], [1]], "contains NaN"),
        (np.array([[0.0], [np.nan], [1]], "f2"), "contains NaN"),
        (np.r_[np.ones((5000, 40)), np.full((1, 40), -np.inf)], "contains infinity"),
        (np.empty((0, 2)), "0 sample"),
        (np.empty((4, 0)), "0 feature"),
        (np.arange(5.0), "Expected 2D array"),
        (np.ones((1, 2)), "n_samples=1 should be >= n_clusters=2"),
        (np.ones((4, 2), complex), "Complex data"),
    ],
)
def test_invalid_input_error_names_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit(X)


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist])
def test_feature_count_mismatch_is_reported(container):
    with pytest.raises(ValueError, match="X has 3 features, but KMeans is expecting 2"):
        KMeans(2).fit(container(reference.make_blobs()[0])).predict(container(np.ones((4, 3))))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("d", "k", "dtype"),
    [(1, 9, "f4"), (2, 500, "f8"), (3, 200, "f4"), (8, 600, "f4"), (32, 300, "f4")],
)
def test_extra_memory_is_at_most_x_plus_64_bytes_per_row(d, k, dtype, order):
    X = np.random.default_rng(0).random((200_000, d)).astype(dtype, order=order)
    model = KMeans(k, max_iter=3, n_init=2, random_state=0, n_threads=2)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= X.nbytes + 64 * len(X) + 2 * (100 * k * d + 500_000)


@pytest.mark.parametrize(
    ("distribution", "parameters", "shape", "n_clusters"),
    [
        ("lognormal", (0, 2), (20_000, 1), 3),
        ("lognormal", (0, 1), (20_000, 2), 10),
        ("standard_t", (2,), (20_000, 4), 2),
        ("normal", (0, [1.2, 1]), (20_000, 2), 6),
    ],
)
def test_default_convergence_does_not_stop_on_a_plateau(
    distribution, parameters, shape, n_clusters
):
    X = getattr(np.random.default_rng(0), distribution)(*parameters, size=shape)
    actual, expected = (
        np.mean([KMeans(n_clusters, random_state=s, **options).fit(X).inertia_ for s in range(10)])
        for options in ({}, {"drift_tol": 0})
    )
    assert actual <= 1.005 * expected
