"""`TrimmedKMeans`."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from helpers import reference
from helpers.estimators import (
    BLOBS,
    GROUPS,
    SEEDS,
    assert_same_fit,
    make_overlapping_blobs,
    make_sparse_rows,
)
from kmeans_fast import KMeans, TrimmedKMeans
from kmeans_fast._algorithms.trimmed_assigner import find_cutoff


def find_reference_cutoff(distances, weights, max_weight):
    order = np.argsort(-distances)
    return distances[order][np.argmax(weights[order].cumsum() > max_weight)]


def assign_trimmed(X, centers, weights, trim_fraction):
    distances = np.sqrt(reference.compute_sq_distances(X, centers))
    nearest = distances.min(axis=1)
    cutoff = find_reference_cutoff(nearest, weights, trim_fraction * weights.sum() + 1e-6)
    return np.where(nearest > cutoff, -1, distances.argmin(axis=1)), nearest, cutoff


def add_outliers(X, seed=0):
    """Append 5% of rows, in random directions at 3 to 10 times the radius of `X`."""
    rng, mean, count = np.random.default_rng(seed), X.mean(axis=0), len(X) // 20
    radii = np.linalg.norm(X - mean, axis=1).max() * rng.uniform(3, 10, (count, 1))
    return np.vstack([X, mean + radii * reference.normalize_rows(rng.normal(size=X[:count].shape))])


@given(
    st.sampled_from([1, 7, 5000, 40_000]), st.sampled_from([3, 10**6]), st.floats(0, 0.99), SEEDS
)
def test_cutoff_matches_sorting(size, n_values, fraction, seed):
    rng = np.random.default_rng(seed)
    distances = rng.integers(n_values, size=size).astype(float)
    weights = np.r_[1, rng.choice([0, 1, 2, 900], size - 1, p=[0.3, 0.6, 0.09, 0.01])].astype(float)
    max_weight = fraction * weights.sum()
    expected = find_reference_cutoff(distances, weights, max_weight)
    assert find_cutoff(distances, weights, max_weight) == expected
    expected = find_reference_cutoff(distances, np.ones(size), fraction * size)
    assert find_cutoff(distances, None, fraction * size) == expected


@settings(max_examples=25)
@given(
    shape=st.sampled_from([(100, 1, 2), (333, 5, 4), (6000, 2, 5), (4500, 12, 3)]),
    trim_fraction=st.sampled_from([0.001, 0.05, 0.29, 0.6]),
    is_weighted=st.booleans(),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
    seed=SEEDS,
)
def test_iterations_match_numpy(shape, trim_fraction, is_weighted, container, seed):
    (n, d, k), rng = shape, np.random.default_rng(seed)
    X = rng.standard_t(5, (n, d))
    weights = np.r_[np.ones(k), rng.integers(4, size=n - k)] if is_weighted else np.ones(n)
    model = TrimmedKMeans(k, trim_fraction=trim_fraction, init=X[:k], max_iter=25, tol=0)
    model.fit(container(X), sample_weight=weights)
    centers = X[:k]
    for _ in range(model.n_iter_):
        labels = assign_trimmed(X, centers, weights, trim_fraction)[0]
        centers = reference.compute_means(X, labels, k, weights * (labels >= 0))
    labels, distances, cutoff = assign_trimmed(X, centers, weights, trim_fraction)
    assert_allclose(model.cluster_centers_, centers, atol=1e-11)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(container(X)), labels)
    assert model.cutoff_ == pytest.approx(cutoff)
    inertia = pytest.approx(distances**2 @ (weights * (labels >= 0)))
    assert model.inertia_ == inertia
    assert -model.score(container(X), sample_weight=weights) == inertia


@pytest.mark.parametrize("init", ["k-means++", "farthest"])
@pytest.mark.parametrize("n_copies", [1, 40])
def test_outliers_get_no_center(init, n_copies):
    X, groups = add_outliers(np.tile(BLOBS, (n_copies, 1))), np.tile(GROUPS, n_copies)
    for seed in range(5):
        model = TrimmedKMeans(3, init=init, random_state=seed).fit(X)
        assert_array_equal(model.labels_[len(groups) :], -1)
        assert adjusted_rand_score(model.labels_[: len(groups)], groups) > 0.98
    assert_array_equal(model.predict([[100, 100], BLOBS[0]]), [-1, model.labels_[0]])


@pytest.mark.parametrize("n_copies", [1, 30])
def test_small_diffuse_clusters_are_not_mistaken_for_outliers(n_copies):
    rng, sizes = np.random.default_rng(0), n_copies * np.array([2000] * 3 + [100] * 5)
    groups = np.repeat(np.arange(8), sizes)
    means = np.array(
        [[0, 0], [12, 12], [24, 0], [120, 0], [160, 40], [200, 0], [160, -40], [160, 0]]
    )
    X = means[groups] + np.where(groups < 3, 1, 3)[:, None] * rng.normal(size=(len(groups), 2))
    for seed in range(4):
        labels = TrimmedKMeans(8, random_state=seed).fit_predict(add_outliers(X, seed))[: len(X)]
        assert reference.is_same_partition(labels[labels >= 0], groups[labels >= 0])
        assert np.mean(labels < 0) < 0.01


@pytest.mark.parametrize("is_weighted", [False, True])
def test_large_fit_agrees_with_numpy_on_any_thread_count(is_weighted):
    X = add_outliers(make_overlapping_blobs(60_000, 12)).astype(np.float32, order="F")
    weights = np.arange(len(X)) % 3.0 if is_weighted else np.ones(len(X))
    model, other = (
        TrimmedKMeans(12, random_state=0, n_threads=count).fit(X, sample_weight=weights)
        for count in (1, 3)
    )
    assert_same_fit(model, other)
    assert_array_equal(model.labels_, assign_trimmed(X, model.cluster_centers_, weights, 0.05)[0])


def test_repeated_sentinel_value_gets_no_center():
    X = np.vstack([BLOBS, np.full((15, 2), -9999)])
    labels = TrimmedKMeans(3, random_state=0).fit_predict(X)
    assert reference.is_same_partition(labels, np.r_[GROUPS, np.full(15, -1)])


@pytest.mark.parametrize("name", ["s1", "a1", "wine"])
def test_clusters_of_the_clean_data_are_found(name, request):
    if name == "wine":
        X, n_clusters = scale(load_wine().data), 3
    else:
        data = np.load(request.getfixturevalue("data_directory") / "known_k" / f"{name}.npz")
        X, n_clusters = data["X"].astype(float), len(np.unique(data["labels"]))
    expected = KMeans(n_clusters, refine=True, random_state=0).fit(X).labels_
    for seed in range(10):
        labels = TrimmedKMeans(n_clusters, random_state=seed).fit_predict(add_outliers(X, seed))
        assert_array_equal(labels[len(X) :], -1)
        assert adjusted_rand_score(labels[: len(X)], expected) > (0.9 if name == "wine" else 0.97)


def test_without_trimming_it_is_kmeans():
    X = make_overlapping_blobs(500, 3)
    model = TrimmedKMeans(5, trim_fraction=0, random_state=0).fit(X)
    assert_same_fit(model, KMeans(5, random_state=0).fit(X))
    assert model.predict([[1e9, 0, 0]]) >= 0


def test_rows_at_the_cutoff_are_kept():
    model = TrimmedKMeans(1, trim_fraction=0.25, init=[[0]]).fit([[0], [0], [-1], [1]])
    assert (model.cutoff_, model.labels_.tolist()) == (1, [0, 0, 0, 0])


def test_empty_cluster_is_not_relocated_to_an_outlier():
    model = TrimmedKMeans(2, trim_fraction=0.2, init=[[0], [-1e6]])
    assert_array_equal(model.fit_predict([[0], [1], [10], [11], [500]]), [0, 0, 1, 1, -1])


@pytest.mark.parametrize("seed", range(4))
def test_wide_sparse_rows_are_trimmed(seed):
    X = make_sparse_rows(5000, 10**6, 5)
    model = TrimmedKMeans(2, max_iter=4, random_state=seed).fit(X)
    assert np.count_nonzero(model.labels_ < 0) == 250
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("trim_fraction", [-0.1, 1, "half"])
def test_invalid_trim_fraction_is_rejected(trim_fraction):
    with pytest.raises(ValueError, match="'trim_fraction' parameter of TrimmedKMeans"):
        TrimmedKMeans(trim_fraction=trim_fraction).fit(BLOBS)
