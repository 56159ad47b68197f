"""Multilevel initialization, which default fits of all but small dense data use."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.estimators import assert_consistent, assert_same_fit, make_overlapping_blobs
from helpers.storage import limit_working_memory
from kmeans_fast import KMeans
from kmeans_fast._algorithms import multilevel
from kmeans_fast._algorithms.merging import merge_clusters
from kmeans_fast._algorithms.tree_seeding import select_tree_seeds
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.dense_assigner import DenseAssigner
from kmeans_fast._distance_metrics import EUCLIDEAN

SHAPES = [(300_000, 2, 3), (60_000, 9, 16), (12_000, 40, 70), (3000, 5, 900), (900, 2000, 6)]


def make_separated_blobs(sizes, n_features, rng):
    groups = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    means = 30 * rng.normal(size=(len(sizes), n_features))
    return means[groups] + rng.normal(size=(len(groups), n_features)), groups


@pytest.mark.parametrize(("n_samples", "n_features", "n_clusters"), SHAPES)
def test_fit_converges_with_no_more_inertia_than_sklearn(n_samples, n_features, n_clusters):
    X = make_overlapping_blobs(n_samples, n_features)
    assert multilevel.is_multilevel_faster(DenseDataset(X, None, 1), n_clusters)
    models = [KMeans(n_clusters, random_state=seed).fit(X) for seed in range(3)]
    expected = [KMeans(n_clusters, drift_tol=0, random_state=s).fit(X).inertia_ for s in range(3)]
    assert np.mean([model.inertia_ for model in models]) < 1.005 * np.mean(expected)
    assert all(model.converged_ and model.history_["drift"][-1] < 0.01 for model in models)
    assert_consistent(models[0], X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n_samples", "n_features", "n_clusters"), SHAPES[1:4])
def test_fit_is_identical_for_any_thread_count(
    n_samples, n_features, n_clusters, is_weighted, metric
):
    X = make_overlapping_blobs(n_samples, n_features).astype(np.float32)
    weights = np.arange(n_samples) % 4 if is_weighted else None
    first, second = (
        KMeans(n_clusters, metric=metric, random_state=0, n_threads=n).fit(X, sample_weight=weights)
        for n in (1, 3)
    )
    assert_same_fit(first, second)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=40)
@given(
    st.sampled_from(list(reference.DATA_GENERATORS)),
    st.sampled_from([(7000, 3, 5), (2500, 11, 70), (90, 20, 80)]),
    st.sampled_from(["f4", "f8"]),
    st.booleans(),
    st.integers(0, 2**32 - 1),
)
def test_fit_is_exact_on_hard_data(kind, shape, dtype, is_weighted, seed):
    (n_samples, n_features, n_clusters), rng = shape, np.random.default_rng(seed)
    X = reference.DATA_GENERATORS[kind](rng, n_samples, n_features).astype(dtype)
    weights = reference.make_random_weights(rng, n_samples) if is_weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(multilevel, "_MIN_WORK", 0)
        patch.setattr(multilevel, "_MIN_LEVEL_SIZE", 500)
        model = KMeans(n_clusters, random_state=seed).fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, reference.find_nearest(X, model.cluster_centers_))
    assert model.inertia_ == pytest.approx(
        reference.compute_inertia(X, model.cluster_centers_, weights)
    )


@pytest.mark.parametrize(("memory_mb", "offset"), [(1000, 0), (8, 300)])
@pytest.mark.parametrize("n_large_groups", [4, 80])
def test_distant_cluster_of_a_few_rows_is_found(n_large_groups, memory_mb, offset):
    sizes = [120_000 // n_large_groups] * n_large_groups + [12]
    X, groups = make_separated_blobs(sizes, 12, np.random.default_rng(0))
    X[groups == n_large_groups] += offset
    for seed in range(3):
        with limit_working_memory(memory_mb):
            labels = KMeans(len(sizes), random_state=seed).fit_predict(X)
        assert reference.is_same_partition(labels, groups)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 2.0**-70), (0, 2.0**70)])
def test_inertia_does_not_depend_on_origin_or_unit(offset, unit):
    X = make_overlapping_blobs(60_000, 9)
    expected = KMeans(12, random_state=0).fit(X).inertia_
    actual = KMeans(12, random_state=0).fit(X * unit + offset).inertia_
    assert actual / unit**2 == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fit_makes_one_pass_per_iteration(dtype, monkeypatch):
    X = make_overlapping_blobs(60_000, 9).astype(dtype)
    passes, update = [], DenseAssigner.update
    monkeypatch.setattr(DenseAssigner, "update", lambda *args: passes.append(update(*args)))
    model = KMeans(12, random_state=0).fit(X)
    assert len(passes) == model.n_iter_ >= 2
    assert_array_equal(model.labels_, reference.find_nearest(X, model.cluster_centers_))
    next_model = KMeans(12, init=model.cluster_centers_, max_iter=1).fit(X)
    assert next_model.inertia_ == pytest.approx(model.inertia_, rel=3e-4)


def test_cluster_scope_applies_to_every_cluster():
    X = np.random.default_rng(0).random((30_000, 12))
    model = KMeans(30, drift_scope="cluster", random_state=0).fit(X)
    assert model.history_["cluster_drift"][-1] < 0.01


def test_value_outside_the_samples_is_validated():
    X = make_overlapping_blobs(300_000, 4)
    X[123_456, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        KMeans(5).fit(X)


def test_tree_seeding_covers_groups_of_unequal_size():
    rng = np.random.default_rng(0)
    X, _ = make_separated_blobs(np.geomspace(3, 300, 150).astype(int), 10, rng)
    seeds = select_tree_seeds(DenseDataset(X, None, 1), EUCLIDEAN, 195, rng)
    assert reference.compute_sq_distances(X, seeds).min(axis=1).max() < 100


def test_merging_joins_the_pairs_that_add_least_inertia():
    means, weights = np.array([[0.0], [2], [10], [14], [30]]), np.array([100.0, 100, 1, 3, 1])
    merged, mapping = merge_clusters(means, weights, 4, 1)
    assert_allclose(merged.ravel(), [0, 2, 13, 30])
    assert mapping.tolist() == [0, 1, 2, 2, 3]
