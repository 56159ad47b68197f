"""KMeans(refine=True): local search."""

import csv
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

from helpers.estimators import (
    parametrize_containers,
)
from helpers.reference import is_same_partition
from kmeans_fast import KMeans

pytestmark = pytest.mark.usefixtures("instruction_set")


def make_separated_groups(n_groups, size, n_features=2, seed=0):
    """Well-separated groups of unit noise, and their labels."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_groups * size) % n_groups
    X = rng.normal(size=(len(labels), n_features))
    X[:, 21:] /= 4
    X[:, :2] += 12 * np.column_stack(np.divmod(labels, 6))
    return X, labels


@given(
    seed=st.integers(0, 10_000),
    n_samples=st.integers(2, 150),
    n_features=st.integers(1, 20) | st.sampled_from([48, 200]),
    n_clusters=st.integers(1, 40),
    max_value=st.sampled_from([2, 1000]),
    dtype=st.sampled_from([np.float64, np.float32, np.int16]),
    container=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    weighted=st.booleans(),
)
def test_refined_fit_is_consistent_and_never_worse(
    seed, n_samples, n_features, n_clusters, max_value, dtype, container, metric, weighted
):
    rng = np.random.default_rng(seed)
    X = rng.integers(-max_value, max_value, (n_samples, n_features)).astype(dtype)
    weights = rng.lognormal(0, 4, n_samples) * (rng.random(n_samples) < 0.8)
    X[0, 0] = weights[0] = 1
    X, weights = container(X), weights if weighted else None
    options = {"n_clusters": min(n_clusters, n_samples), "random_state": seed, "metric": metric}
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        plain = KMeans(**options).fit(X, sample_weight=weights)
        model = KMeans(**options, refine=True).fit(X, sample_weight=weights)
    assert model.inertia_ <= plain.inertia_
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    assert -model.score(X, sample_weight=weights) == pytest.approx(model.inertia_, 1e-6, 1e-6)


@parametrize_containers
@pytest.mark.parametrize(
    ("size", "n_features"), [(30, 2), (30, 21), (1500, 3), (30, 150), (90, 150)]
)
def test_refine_escapes_a_local_optimum(container, size, n_features):
    X, labels = make_separated_groups(30, size, n_features)
    options = {"n_clusters": 30, "init": "random", "n_init": 1, "random_state": 0}
    assert not is_same_partition(KMeans(**options).fit(X).labels_, labels)
    assert is_same_partition(KMeans(**options, refine=True).fit(container(X)).labels_, labels)


@parametrize_containers
@pytest.mark.parametrize("n_features", [20, 100])
def test_refine_escapes_a_local_optimum_with_cosine(container, n_features):
    rng = np.random.default_rng(0)
    labels = np.arange(800) % 20
    X = np.eye(n_features)[labels] + rng.normal(0, 0.05, (800, n_features))
    X *= rng.lognormal(size=(800, 1))
    model = KMeans(20, init="random", n_init=1, metric="cosine", random_state=0)
    assert not is_same_partition(model.fit(X).labels_, labels)
    assert is_same_partition(model.set_params(refine=True).fit(container(X)).labels_, labels)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


parametrize_n_features = pytest.mark.parametrize("n_features", [2, 150])


@parametrize_n_features
@pytest.mark.parametrize(("scale", "shift"), [(1e135, 0), (1e-135, 0), (1, 1.7e9)])
def test_refine_escapes_a_local_optimum_at_any_origin_and_unit(scale, shift, n_features):
    X, labels = make_separated_groups(30, 30, n_features)
    model = KMeans(30, init="random", n_init=1, refine=True, random_state=0)
    assert is_same_partition(model.fit(X * scale + shift).labels_, labels)


@parametrize_n_features
@parametrize_containers
def test_refine_tolerates_an_extreme_outlier(container, n_features):
    X, labels = make_separated_groups(30, 30, n_features)
    X[0], labels[0] = 1e15, 30
    model = KMeans(31, init="random", n_init=1, refine=True, random_state=0)
    assert is_same_partition(model.fit(container(X)).labels_, labels)


def test_zero_weight_rows_do_not_affect_the_sketch():
    X, labels = make_separated_groups(30, 30, 150)
    noise = np.random.default_rng(0).normal(0, 1e4, (300, 150))
    weights = np.repeat([1, 0], [len(X), len(noise)])
    model = KMeans(30, init="random", n_init=1, refine=True, random_state=0)
    assert is_same_partition(
        model.fit(np.vstack([X, noise]), sample_weight=weights).predict(X), labels
    )


def test_sketch_restores_the_blas_thread_count():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        KMeans(3, refine=True, random_state=0).fit(make_separated_groups(3, 30, 150)[0])
        assert threadpool_info() == before


def test_coreset_keeps_a_rare_isolated_cluster():
    X, labels = make_separated_groups(5, 40_000)
    X[:3] += 3000
    labels[:3] = 5
    model = KMeans(6, init="random", n_init=1, refine=True, random_state=0)
    assert is_same_partition(model.fit(X).labels_, labels)


def test_result_is_a_hartigan_optimum():
    X = np.random.default_rng(0).normal(size=(120, 8))
    model = KMeans(12, refine=True, random_state=0).fit(X)
    sizes = np.bincount(model.labels_)
    sq_distances = cdist(X, model.cluster_centers_, "sqeuclidean")
    assigned = np.arange(len(X)), model.labels_
    removal_gains = (sq_distances * sizes / np.maximum(sizes - 1, 1))[assigned]
    insertion_costs = sq_distances * sizes / (sizes + 1)
    insertion_costs[assigned] = np.inf
    assert (removal_gains <= insertion_costs.min(axis=1) + 1e-4 * model.inertia_).all()


def test_weights_decide_the_optimum():
    X = np.array([[0.0], [1], [10], [13]])
    model = KMeans(3, init=[[0.5], [10], [13]], refine=True, random_state=0)
    assert model.fit(X).inertia_ == 0.5
    assert model.fit(X, sample_weight=[100, 100, 1, 1]).inertia_ == 4.5


def test_refine_on_streamed_data(monkeypatch):
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", "1")
    X, labels = make_separated_groups(12, 8000)
    model = KMeans(12, init=X[labels == 0][:12], refine=True, random_state=0)
    assert is_same_partition(model.fit(X).labels_, labels)


def test_inertia_is_close_to_the_best_known(data_directory):
    directory = data_directory / "best_known"
    relative_gaps = []
    for case in csv.DictReader((directory / "best_known.csv").read_text().splitlines()):
        X = np.load(directory / f"{case['dataset']}.npy")
        for seed in range(3):
            model = KMeans(int(case["k"]), refine=True, random_state=seed).fit(X)
            relative_gaps.append(model.inertia_ / float(case["best_sse"]) - 1)
    assert len(relative_gaps) == 90
    assert np.maximum(relative_gaps, 0).mean() <= 0.001
    assert max(relative_gaps) <= 0.015
