"""The k that `sweep` selects."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_wine
from sklearn.preprocessing import minmax_scale, scale

from helpers.mixtures import make_mixture
from kmeans_fast import KMeans, sweep
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._model_selection.separation import is_separated


@pytest.mark.parametrize("balance", [np.inf, 3])
@pytest.mark.parametrize("n_features", [1, 2, 5, 40])
@pytest.mark.parametrize("k", [2, 3, 7, 16])
def test_finds_generated_clusters(k, n_features, balance):
    X = make_mixture(k, n_features, 100 + 50 * k, seed=k + n_features, balance=balance)
    result = sweep(X, range(2, k + 8), random_state=0)
    assert (result.best_k, result.has_structure) == (k, True)


@pytest.mark.parametrize("name", ["s1", "s3", "a1", "a3", "unbalance", "r15"])
def test_finds_the_known_k(data_directory, name):
    data = np.load(data_directory / "known_k" / f"{name}.npz")
    k = len(np.unique(data["labels"]))
    for seed, ks in enumerate([range(2, k + 13), "auto"]):
        result = sweep(data["X"], ks, seed)
        assert (result.best_k, result.has_structure) == (k, True)
    assert sweep(scale(data["X"]), "auto", 2).best_k == k


@pytest.mark.parametrize("seed", range(5))
def test_wine(seed):
    result = sweep(scale(load_wine().data), range(2, 10), seed)
    assert (result.best_k, result.has_structure) == (3, True)
    np.testing.assert_allclose(result.inertia[:2], [1658.76, 1277.93], atol=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_elbow_overrides_silhouette_on_nba_players(data_directory, seed):
    table = pd.read_csv(data_directory / "tables" / "players.csv")
    X = minmax_scale(table[["得分", "罚球命中率", "命中率", "三分命中率"]])
    result = sweep(X, range(2, 16), seed)
    assert (result.best_k, result.silhouette_k) == (3, 2)


def test_auto_range_widens_only_for_distinct_clusters():
    assert sweep(make_mixture(4), "auto", 0).ks[-1] == 10
    assert sweep(np.random.default_rng(0).random((600, 5)), "auto", 0).ks[-1] == 10
    assert sweep(make_mixture(15, n_samples=120), "auto", 0).best_k == 15


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
def test_auto_range_finds_many_clusters(container, metric, weighted):
    X = make_mixture(23, 12, 1200, min_distance=12)
    weights = np.random.default_rng(0).lognormal(size=len(X)) if weighted else None
    result = sweep(container(X - X.mean(axis=0)), "auto", 0, sample_weight=weights, metric=metric)
    assert result.best_k == 23


@pytest.mark.parametrize("container", [np.asarray, csr_array, np.float32])
def test_small_clusters_beside_large_ones_are_found(container):
    centers = np.repeat([[0, 0], [30, 0], [0, 30], [9, 30], [30, 30]], [900, 900, 25, 25, 25], 0)
    X = centers + np.random.default_rng(0).normal(size=centers.shape)
    result = sweep(container(X), random_state=0)
    assert sorted(np.bincount(result.best_model.labels_)) == [25, 25, 25, 900, 900]
    assert "clear gap" in result.reason


@pytest.mark.parametrize("n_rows", [90, 1500])
@pytest.mark.parametrize("seed", range(3))
def test_values_of_a_count_are_not_clusters(n_rows, seed):
    rng = np.random.default_rng(seed)
    group = np.arange(n_rows) % 3
    spend, fraction = rng.normal([2500 * group, (group + 1) % 3], [[150], [0.07]])
    visits = 7 * group + rng.integers(0, 3, n_rows)
    assert sweep(scale(np.column_stack([spend, fraction, visits])), random_state=0).best_k == 3


@pytest.mark.parametrize("n_questions", [1, 2, 3])
def test_bimodal_ratings_are_two_clusters(n_questions):
    means = np.resize([1.4, 6.6], 3000)[:, None]
    X = np.random.default_rng(0).normal(means, 0.6, (3000, n_questions)).round().clip(1, 7)
    assert sweep(X, random_state=0).best_k == 2


def test_repeated_rows_are_one_cluster_each():
    X = np.random.default_rng(0).normal(size=(6, 2)).repeat(20, axis=0)
    assert sweep(X, random_state=0).best_k == 6


def test_the_zeros_of_a_column_are_not_a_cluster():
    rng = np.random.default_rng(0)
    is_usual = np.arange(60) % 3 == np.arange(3000)[:, None] % 3
    is_bought = rng.random(is_usual.shape) < np.where(is_usual, 0.6, 0.01)
    assert sweep(is_bought * rng.normal(20, 3, is_usual.shape), random_state=0).best_k == 3


@pytest.mark.parametrize("shape", [(40, 2), (40, 20), (100, 500), (60, 5000), (3000, 1)])
@pytest.mark.parametrize("kind", ["random", "standard_normal"])
@pytest.mark.parametrize("copies", [1, 6])
def test_partitions_of_one_distribution_are_not_separated(shape, kind, copies):
    rng = np.random.default_rng(0)
    X = getattr(rng, kind)(shape).repeat(copies, axis=0)
    for k in range(2, 11):
        model = KMeans(k, random_state=0).fit(X)
        assert not is_separated(DenseDataset(X, None, 1), model.cluster_centers_, model.labels_)


def test_reason_reports_a_boundary_of_the_range():
    X = make_mixture(5, min_distance=12)
    assert "upper end of the range" in sweep(X, range(2, 6), 0).reason
    assert "lower end of the range" in sweep(X, range(5, 9), 0).reason
    assert "end of the range" not in sweep(X, range(2, 9), 0).reason


@pytest.mark.parametrize("seed", range(4))
def test_a_loose_small_group_is_not_split_into_singletons(seed):
    rng = np.random.default_rng(seed)
    X = np.vstack(
        [rng.normal(10, 0.5, (14, 10)), rng.normal(100, 6, (5, 10)), [[10] * 7 + [99] * 3]]
    )
    assert sweep(X, random_state=0).best_k in (2, 3)


def test_reason_names_the_runner_up():
    result = sweep(make_mixture(5, min_distance=12), range(2, 9), 0)
    assert result.runner_up_k in set(result.ks) - {result.best_k}
    silhouette = result.silhouette[result.runner_up_k - 2]
    assert f"runner-up is k={result.runner_up_k} (silhouette {silhouette:.2f}" in result.reason
    assert sweep(make_mixture(5), [5], 0).runner_up_k is None
