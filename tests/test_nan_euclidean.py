"""`KMeans(metric="nan_euclidean")`, with the silhouette and `sweep`."""

import pickle
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import nan_euclidean_distances

from helpers.estimators import BLOBS, GROUPS, assert_same_fit, make_overlapping_blobs
from helpers.missing_values import (
    compute_observed_means,
    compute_observed_sq_distances,
    find_observed_nearest,
    remove_values,
)
from helpers.storage import SliceableArray, limit_working_memory
from kmeans_fast import KMeans, silhouette_samples, silhouette_score, sweep

NanKMeans = partial(KMeans, metric="nan_euclidean", random_state=0)
STORAGES = {
    "dense": (np.asarray, 1000),
    "streamed": (SliceableArray, 0.05),
    "gathered": (lambda X: da.from_array(X, chunks=(len(X) // 3 + 1, -1)), 1000),
    "dask": (lambda X: da.from_array(X, chunks=(len(X) // 3 + 1, -1)), 0.01),
}


@pytest.fixture(params=STORAGES)
def container(request):
    convert, megabytes = STORAGES[request.param]
    with limit_working_memory(megabytes), dask.config.set(scheduler="synchronous"):
        yield convert


def make_incomplete_rows(n_samples=1500, n_features=4):
    """Return rows whose first half is complete, and whose last two have no value."""
    X = make_overlapping_blobs(n_samples, n_features)
    X[n_samples // 2 :] = remove_values(X[n_samples // 2 :], 0.3)
    X[-2:] = np.nan
    return X


def make_separated_rows(n_samples, n_features, n_clusters):
    rng, groups = np.random.default_rng(0), np.arange(n_samples) % n_clusters
    X = 6 * rng.normal(size=(n_clusters, n_features))[groups]
    return remove_values(X + rng.normal(size=X.shape), seed=1), groups


def test_iterations_match_numpy(container):
    X, weights = make_incomplete_rows(), np.arange(1500) % 4.0
    model = NanKMeans(5, init=X[:5], max_iter=4).fit(container(X), sample_weight=weights)
    centers = X[:5]
    for _ in range(4):
        centers = compute_observed_means(X, find_observed_nearest(X, centers), 5, weights)[0]
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert_array_equal(model.labels_, find_observed_nearest(X, centers))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options", [{}, {"init": "random", "n_init": 2}, {"init": "farthest"}, {"refine": True}]
)
def test_fitted_attributes_agree_with_queries(container, dtype, options):
    X = make_incomplete_rows().astype(dtype)
    model = NanKMeans(3, max_iter=3, **options).fit(container(X))
    centers = model.cluster_centers_
    assert_array_equal(model.labels_, find_observed_nearest(X, centers))
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.predict(container(X)), model.labels_)
    inertia = compute_observed_sq_distances(X, centers).min(axis=1).sum()
    assert [model.inertia_, -model.score(container(X))] == pytest.approx([inertia] * 2, rel=1e-9)
    distances = np.asarray(model.transform(container(X)))
    assert distances.dtype == centers.dtype == dtype
    expected = nan_euclidean_distances(X.astype(float), centers.astype(float))
    assert_allclose(distances, expected, atol=1e-5)
    nearest_distances, labels = map(np.asarray, model.find_nearest_centers(container(X), 2))
    assert_array_equal(labels[:, 0], model.labels_)
    assert_allclose(nearest_distances, np.sort(expected)[:, :2], atol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_complete_rows_give_the_euclidean_result(convert):
    X = convert(make_overlapping_blobs(20_000, 5))
    assert_same_fit(NanKMeans(9).fit(X), KMeans(9, random_state=0).fit(X))
    assert silhouette_score(BLOBS, GROUPS, metric="nan_euclidean") == silhouette_score(
        BLOBS, GROUPS
    )


def test_complete_column_gets_the_euclidean_optimum():
    X = make_overlapping_blobs(500, 1)
    assert_same_fit(NanKMeans(9, refine=True).fit(X), KMeans(9, refine=True).fit(X))


@pytest.mark.parametrize(("n_samples", "n_clusters"), [(600, 4), (100_000, 12)])
def test_groups_are_found(n_samples, n_clusters):
    X, groups = make_separated_rows(n_samples, 8, n_clusters)
    X[0] = np.nan
    assert adjusted_rand_score(NanKMeans(n_clusters).fit_predict(X), groups) > 0.99


@pytest.mark.parametrize(("n_samples", "n_clusters"), [(600, 12), (6000, 30)])
def test_groups_of_wide_rows_are_found(n_samples, n_clusters):
    X, groups = make_separated_rows(n_samples, 70, n_clusters)
    for seed in range(4):
        assert (
            adjusted_rand_score(NanKMeans(n_clusters, random_state=seed).fit_predict(X), groups)
            == 1
        )


@pytest.mark.parametrize(("n_samples", "n_features"), [(3000, 1), (3000, 3), (2000, 70)])
def test_many_clusters_with_empty_rows_get_nearest_labels(n_samples, n_features):
    X = remove_values(make_overlapping_blobs(n_samples, n_features).round(1))
    X[::500] = np.nan
    model = NanKMeans(64).fit(X)
    assert_array_equal(model.labels_, find_observed_nearest(X, model.cluster_centers_))
    assert_array_equal(model.predict(X), model.labels_)


def test_thread_count_origin_and_unit_do_not_change_the_result():
    X = make_incomplete_rows(40_000, 9)
    expected = NanKMeans(10, n_threads=1).fit(X)
    assert_same_fit(NanKMeans(10, n_threads=3).fit(X), expected)
    for moved in (X * 2.0**-200, X * 2.0**200, X + 1e6):
        assert_array_equal(NanKMeans(10).fit(moved).labels_, expected.labels_)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: np.ma.array(np.nan_to_num(X, nan=7), mask=np.isnan(X)),
        lambda X: np.ma.array(np.nan_to_num(X).astype(int), mask=np.isnan(X)),
        lambda X: da.from_array(np.ma.array(np.nan_to_num(X), mask=np.isnan(X)), asarray=False),
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pl.DataFrame(X).fill_nan(None),
    ],
    ids=["masked", "masked_int", "masked_dask", "pandas", "polars"],
)
def test_masked_and_null_values_are_missing(convert):
    X = (100 * make_incomplete_rows(300)).round()
    # Seeds depend on the storage: a Dask fit draws them from the rows that have a value.
    same_storage = da.from_array(X) if isinstance(convert(X), da.Array) else X
    actual, expected = NanKMeans(4).fit(convert(X)), NanKMeans(4).fit(same_storage)
    assert_same_fit(actual, expected)
    assert_array_equal(actual.predict(convert(X)), expected.labels_)


def test_feature_that_a_cluster_lacks_gets_the_column_mean(container):
    X = np.tile([[0, 1], [0, 3], [50, np.nan], [52, np.nan]], (500, 1))
    model = NanKMeans(2, init=[[0, 0], [50, 0]]).fit(container(X))
    assert_allclose(model.cluster_centers_, [[0, 2], [51, 2]])


def test_empty_cluster_is_relocated_to_an_incomplete_row(container):
    X = np.array([[0, 0], [1, 0], [np.nan, 30], [np.nan, np.nan]] * 300)
    model = NanKMeans(2, init=[[0, 0], [1e3, 1e3]]).fit(container(X))
    assert_array_equal(model.labels_, [0, 0, 1, -1] * 300)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[np.nan, np.nan]] * 3, "all missing"),
        ([[np.nan, 1], [np.inf, 2], [0, 3]], "infinity"),
        ([[np.nan, 1], [-np.inf, 2], [np.nan, 3]], "infinity"),
        ([[np.nan, 1], [1e200, 2], [0, 3]], "overflow"),
        (sparse.csr_array([[np.nan, 1], [1, 2], [0, 3]]), "NaN in a sparse matrix"),
    ],
)
def test_invalid_input_is_rejected(X, message):
    with pytest.raises(ValueError, match=message):
        NanKMeans(2).fit(X)


def test_silhouette_matches_numpy():
    X = make_incomplete_rows(203, 3)
    labels = NanKMeans(4).fit_predict(X)
    distances = nan_euclidean_distances(X[labels >= 0])
    np.fill_diagonal(distances, np.nan)
    members = labels[labels >= 0] == np.arange(4)[:, None]
    means = np.array([np.nanmean(distances[:, mask], axis=1) for mask in members])
    intra, nearest = means.T[members.T], np.where(members, np.inf, means).min(axis=0)
    expected = np.full(len(X), np.nan)
    expected[labels >= 0] = (nearest - intra) / np.maximum(intra, nearest)
    assert_allclose(silhouette_samples(X, labels, metric="nan_euclidean"), expected, atol=1e-7)
    score = partial(silhouette_score, np.ma.masked_invalid(X), labels, metric="nan_euclidean")
    assert [score(), score(sample_size=500)] == pytest.approx([np.nanmean(expected)] * 2)


def test_row_that_is_comparable_with_no_other_cluster_has_silhouette_zero():
    X = [[0, np.nan], [1, np.nan], [np.nan, 5], [np.nan, 6]]
    assert_array_equal(silhouette_samples(X, [0, 0, 1, 1], metric="nan_euclidean"), 0)


def test_sweep_finds_the_groups(container):
    X, groups = make_separated_rows(600, 6, 4)
    X[0], groups[0] = np.nan, -1
    result = sweep(container(X), range(3, 6), 0, metric="nan_euclidean")
    assert (result.best_k, result.has_structure) == (4, True)
    assert adjusted_rand_score(np.asarray(result.best_model.labels_), groups) > 0.99
    expected = silhouette_score(X, groups, metric="nan_euclidean")
    assert result.silhouette[1] == pytest.approx(expected, abs=0.01)


def test_sweep_finds_no_structure_in_uniform_rows():
    X = remove_values(np.random.default_rng(1).random((400, 2)), 0.2)
    assert not sweep(X, "auto", 0, metric="nan_euclidean").has_structure
