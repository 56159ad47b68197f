"""The inputs, scores and result of `sweep`."""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from helpers import reference
from helpers.mixtures import make_mixture
from kmeans_fast import silhouette_score, sweep
from kmeans_fast._model_selection import curve

SCORES = ("inertia", "silhouette", "calinski_harabasz", "davies_bouldin")


def assert_same_scores(result, expected, rtol=1e-6):
    for name in SCORES:
        np.testing.assert_allclose(getattr(result, name), getattr(expected, name), rtol)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scores_are_those_of_the_best_model(container, metric):
    X = make_mixture(4, 6, min_distance=12)
    X -= X.mean(axis=0)
    result = sweep(container(X), random_state=0, metric=metric)
    model, index = result.best_model, list(result.ks).index(4)
    assert result.best_k == model.n_clusters == 4
    assert result.has_structure is True
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    labeled = normalize(X) if metric == "cosine" else X, model.labels_
    assert [getattr(result, name)[index] for name in SCORES] == pytest.approx(
        [
            -model.score(X),
            metrics.silhouette_score(*labeled, metric=metric),
            metrics.calinski_harabasz_score(*labeled),
            metrics.davies_bouldin_score(*labeled),
        ]
    )
    assert not result.silhouette_error.any()


@settings(max_examples=100)
@given(
    seed=st.integers(0, 10_000),
    n_samples=st.integers(1, 40),
    n_features=st.sampled_from([1, 2, 5, 70]),
    level_count=st.sampled_from([1, 2, 1000]),
    ks=st.sets(st.integers(1, 25), min_size=1, max_size=6) | st.just("auto"),
    dtype=st.sampled_from([np.float64, np.float32, np.uint16]),
    container=st.sampled_from([np.asarray, csr_array]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    weight_scale=st.sampled_from([None, 1, 0.37]),
)
def test_invariants_hold_for_small_inputs(
    seed, n_samples, n_features, level_count, ks, dtype, container, metric, weight_scale
):
    rng = np.random.default_rng(seed)
    n_samples = max(n_samples, 2 if ks == "auto" else min(ks))
    X = rng.integers(0, level_count, (n_samples, n_features)).astype(dtype)
    X[:, 0] += level_count == 1
    weights = rng.integers(0, 4, n_samples)
    X[0, 0] = weights[0] = 1
    weights = None if weight_scale is None else weights * weight_scale
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        result = sweep(container(X), ks, seed, sample_weight=weights, metric=metric)
    assert ks == "auto" or list(result.ks) == sorted(k for k in ks if k <= n_samples)
    assert (np.diff(result.inertia) <= 0).all()
    assert not (abs(result.silhouette) > 1 + 1e-9).any()
    assert {result.best_k, result.elbow_k, result.silhouette_k} <= set(result.ks)
    (inertia,) = result.inertia[result.ks == result.best_k]
    assert result.best_model.inertia_ == pytest.approx(inertia, abs=1e-9)
    assert result.reason in repr(result)


@pytest.mark.filterwarnings("error")
def test_cosine_splits_one_column_by_sign():
    X = np.array([-1.0, *range(1, 13)])[:, None]
    for seed in range(5):
        result = sweep(X, [1, 2], seed, metric="cosine")
        assert result.inertia[-1] == 0


def test_to_frame_without_pandas_names_the_extra(monkeypatch):
    result = sweep(np.eye(5), [2, 3], random_state=0)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"kmeans-fast\[tables\]"):
        result.to_frame()


def test_ks_are_sorted_and_deduplicated():
    X = make_mixture(5)
    result = sweep(X, np.array([20, 1, 5, 5, 2]), 0)
    assert (list(result.ks), result.best_k) == ([1, 2, 5, 20], 5)
    assert result.inertia[0] == pytest.approx(X.var(axis=0).sum() * len(X))
    assert np.isnan(result.silhouette[0])
    assert sweep(X, [1], 0).best_k == 1
    assert sweep(X, [7], 0).best_model.cluster_centers_.shape == (7, 2)


@pytest.mark.parametrize(
    ("shape", "container"),
    [
        ((200, 3), np.asarray),
        ((200, 3), csr_array),
        ((150, 120), np.asarray),
        ((17_000, 2), np.float32),
    ],
)
@pytest.mark.parametrize("ks", ["auto", [3, 6, 14], [13, 15]])
def test_clustering_for_a_k_does_not_depend_on_the_other_ks(shape, container, ks):
    X = container(np.random.default_rng(0).random(shape))  # no clusters, hence many local optima
    result = sweep(X, ks, 1)
    expected = sweep(X, [result.best_k], 1).best_model
    np.testing.assert_array_equal(result.best_model.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(result.best_model.labels_, expected.labels_)
    assert result.inertia[-1] == sweep(X, result.ks[-1:], 1).inertia[0]


@pytest.mark.filterwarnings("error")
def test_fewer_distinct_rows_than_k():
    result = sweep(np.tile([[0, 0], [5, 0], [0, 9]], (20, 1)), random_state=0)
    assert (result.best_k, result.has_structure) == (3, True)
    assert not result.inertia[1:].any()


def test_a_weight_counts_as_copies():
    X = make_mixture(4, n_samples=80)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = sweep(X, range(2, 5), 0, sample_weight=weights)
    assert_same_scores(weighted, sweep(X.repeat(weights, axis=0), range(2, 5), 0))
    assert len(weighted.best_model.labels_) == len(X)


def test_large_data_is_scored_on_a_sample_within_its_error():
    X = make_mixture(4, 3, 50_000, min_distance=5)
    result = sweep(X, range(3, 6), 0)
    assert result.best_k == 4
    assert 0 < result.silhouette_error[1] < 0.003
    exact = silhouette_score(X, result.best_model.labels_)
    assert abs(result.silhouette[1] - exact) < 4 * result.silhouette_error[1]
    assert "silhouette_error" in repr(result)


@pytest.mark.parametrize("source", ["streamed", "dask"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
def test_out_of_core_sweep_matches_the_in_memory_sweep(monkeypatch, source, metric, weighted):
    X = make_mixture(3, 4, 24_000, min_distance=12)
    X -= X.mean(axis=0)
    weights = 1 + np.arange(len(X)) % 3 if weighted else None
    expected = sweep(X, [2, 3], 0, sample_weight=weights, metric=metric)
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", "1")
    if source == "dask":
        X = pytest.importorskip("dask.array").from_array(X, (7000, 4))
    result = sweep(X, [2, 3], 0, sample_weight=weights, metric=metric)
    assert (result.best_k, result.has_structure) == (3, True)
    assert result.inertia[1] == pytest.approx(expected.inertia[1])
    assert_same_scores(result, expected, rtol=0.06)
    actual = np.asarray(result.best_model.labels_)
    assert metrics.adjusted_rand_score(actual, expected.best_model.labels_) == 1


def test_scores_are_independent_of_thread_count():
    X = make_mixture(6, 5, 25_000, min_distance=3)
    first, second = (sweep(X, range(4, 8), 1, n_threads=count) for count in (1, 3))
    assert_same_scores(first, second, rtol=0)


@pytest.mark.parametrize("init", ["random", "farthest", lambda X, k, random_state: X[:k]])
def test_every_init_finds_the_clusters(init):
    assert sweep(make_mixture(6), random_state=0, init=init).best_k == 6


def test_result_representations():
    frame = pd.DataFrame(make_mixture(3), columns=["height", "weight"])
    result = pickle.loads(pickle.dumps(sweep(frame, range(1, 6), 0)))
    assert list(result.best_model.feature_names_in_) == ["height", "weight"]
    table = result.to_frame()
    assert table["silhouette"].idxmax() == 3
    np.testing.assert_array_equal(table["inertia"], result.inertia)
    (chosen,) = (line for line in repr(result).splitlines() if "chosen" in line)
    assert chosen.startswith("3 ")
    assert result._repr_html_().count("<tr") == 6


def test_progress_bar(capsys):
    sweep(make_mixture(3), random_state=0)
    assert capsys.readouterr() == ("", "")
    sweep(make_mixture(3), random_state=0, verbose=True)
    assert "sweep: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"ks": ks}, "ks must be") for ks in (5, [], [0, 2], [2.5], "all", None)),
        ({"ks": [400]}, "n_samples=300"),
        ({"init": np.zeros((2, 2))}, "'init' parameter of sweep"),
        ({"metric": "manhattan"}, "'metric' parameter of sweep"),
        ({"sample_weight": -np.ones(300)}, "sample_weight"),
    ],
)
def test_invalid_parameters_are_rejected(options, cause):
    with pytest.raises(ValueError, match=cause):
        sweep(make_mixture(3), **options)


@pytest.mark.parametrize("n_samples", [300, 100_000])
def test_nan_is_rejected(n_samples):
    X = make_mixture(3, n_samples=n_samples)
    X[17, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        sweep(X, random_state=0)


def test_empty_sparse_columns_do_not_change_the_sweep():
    X = csr_array(reference.make_blobs()[0])
    hashed = csr_array((X.data, X.indices * 5000 + 7, X.indptr), shape=(300, 20_000))
    actual, expected = (sweep(data, range(2, 6), random_state=0) for data in (hashed, X))
    np.testing.assert_allclose(actual.inertia, expected.inertia)
    assert actual.best_model.cluster_centers_.shape == (3, 20_000)
    np.testing.assert_array_equal(actual.best_model.predict(hashed), actual.best_model.labels_)


def test_large_data_is_refined_on_a_sample_and_keeps_a_rare_cluster(monkeypatch):
    X = np.random.default_rng(0).normal(size=(80_000, 9))
    X[::2, 0] += 6
    X[:3] += 3000
    level_sizes, refine_centers = [], curve.refine_centers

    def record_level(level, *arguments):
        level_sizes.append(level.n_samples)
        return refine_centers(level, *arguments)

    monkeypatch.setattr(curve, "refine_centers", record_level)
    labels = sweep(X, [3], random_state=0).best_model.labels_
    assert level_sizes == [pytest.approx(20_000, rel=0.1)]
    assert np.sort(np.bincount(labels)).tolist() == pytest.approx([3, 40_000, 40_000], rel=0.01)
