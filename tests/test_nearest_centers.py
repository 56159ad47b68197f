"""`find_nearest_centers`, and prediction on batches with fewer rows than there are centers."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans

each_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine"])
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
STORAGES = {
    "dense": np.asarray,
    "fortran": np.asfortranarray,
    "sparse": sparse.csr_array,
    "streamed": np.asarray,
    "dask": lambda X: da.from_array(X, (700, -1)),
    "dask_frame": lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3),
}


def make_rows(n_samples, n_features, dtype=np.float64, density=0.7, seed=0):
    rng = np.random.default_rng(seed)
    shape = (n_samples, n_features)
    return (rng.normal(size=shape) * (rng.random(shape) < density)).astype(dtype)


@each_metric
@each_dtype
@pytest.mark.parametrize("storage", STORAGES)
def test_equals_smallest_of_all_distances_on_every_storage(storage, dtype, metric):
    X, centers = make_rows(2000, 40, dtype), make_rows(30, 40, dtype, seed=1)
    model = KMeans.from_centers(centers, metric=metric)
    with sklearn.config_context(working_memory=0.25 if storage == "streamed" else 1024):
        distances, labels = map(np.asarray, model.find_nearest_centers(STORAGES[storage](X), 5))
    expected = cdist(X, centers, metric)
    assert (distances.dtype, labels.dtype) == (dtype, np.int32)
    assert_array_equal(labels, expected.argsort(axis=1)[:, :5])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :5], rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("estimator_class", [KMeans, MiniBatchKMeans, BisectingKMeans])
@pytest.mark.parametrize("n_nearest", [1, 6])
def test_agrees_with_transform(estimator_class, n_nearest):
    X = make_rows(100, 4)
    model = estimator_class(6, random_state=0).fit(X)
    distances, labels = model.find_nearest_centers(X, n_nearest)
    assert_array_equal(labels, model.transform(X).argsort(axis=1)[:, :n_nearest])
    assert_allclose(distances, np.take_along_axis(model.transform(X), labels, axis=1))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_zero_row_has_cosine_distance_one_and_lowest_labels(convert):
    model = KMeans.from_centers(make_rows(5, 3, density=1), metric="cosine")
    distances, labels = model.find_nearest_centers(convert(np.zeros((1, 3))), 3)
    assert (distances.tolist(), labels.tolist()) == ([[1, 1, 1]], [[0, 1, 2]])


def test_memory_is_independent_of_the_center_count():
    X = make_rows(20_000, 4)
    model = KMeans.from_centers(X[:1000], n_threads=2)
    tracemalloc.start()
    try:
        model.find_nearest_centers(X, 2)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 4e6  # all distances would take 160 MB


@pytest.mark.parametrize("n_nearest", [0, -1, 1.5, None, 4])
def test_invalid_n_nearest_raises(n_nearest):
    with pytest.raises(ValueError, match="n_nearest"):
        KMeans.from_centers(np.eye(3)).find_nearest_centers(np.eye(3), n_nearest)


def test_unfitted_model_raises():
    with pytest.raises(NotFittedError):
        KMeans().find_nearest_centers(np.eye(3))


@each_metric
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [1, 9, 400])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_nonfinite_value_raises(value, message, batch_size, convert, metric):
    model, X = KMeans.from_centers(make_rows(600, 20), metric=metric), make_rows(batch_size, 20)
    X[-1, 3] = value
    for method in (model.predict, model.find_nearest_centers):
        with pytest.raises(ValueError, match=message):
            method(convert(X))


@each_metric
@each_dtype
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_labels_are_independent_of_the_batch_size(convert, dtype, metric):
    X, centers = make_rows(1200, 130, dtype, density=0.04), make_rows(300, 130, dtype, seed=1)
    centers[:, :20], X[1], X[2, 20:], X[2, 0] = 0, 0, 0, 1  # row 2 is orthogonal to all centers
    centers[200:] = 2 * centers[:100]
    model = KMeans.from_centers(centers, metric=metric)
    distances, labels = model.find_nearest_centers(convert(X), 2)
    for batch_size in (1, 2, 3, 8, 33, 128):
        batch = convert(X[:batch_size])
        assert_array_equal(model.predict(batch), labels[:batch_size, 0])
        batch_distances, batch_labels = model.find_nearest_centers(batch, 2)
        assert_array_equal(batch_labels, labels[:batch_size])
        assert_array_equal(batch_distances, distances[:batch_size])


@each_metric
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_predict_follows_edits_of_the_centers(convert, metric):
    model, row = KMeans.from_centers(make_rows(600, 20), metric=metric), make_rows(1, 20, seed=1)
    assert model.predict(convert(row)) != [7]
    model.cluster_centers_[7] = row
    assert model.predict(convert(row)) == [7]
    model.cluster_centers_ = model.cluster_centers_[1:]
    assert model.predict(convert(row)) == [6]


@each_metric
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [5, 100, 1500])
def test_thread_count_changes_no_bit(batch_size, convert, metric):
    X, centers = convert(make_rows(batch_size, 16).round()), make_rows(1000, 16, seed=1).round()
    expected, *results = (
        KMeans.from_centers(centers, metric=metric, n_threads=n_threads).find_nearest_centers(X, 4)
        for n_threads in (1, 2, 7)
    )
    for result in results:
        assert_array_equal(result, expected)


def test_cosine_adds_duplicate_sparse_entries_before_normalizing():
    X = sparse.csr_array(([2.0, 4.0, 1.0], [0, 1, 0], [0, 3]), shape=(1, 2))
    distances, labels = KMeans.from_centers(np.eye(2), metric="cosine").find_nearest_centers(X, 2)
    assert labels.tolist() == [[1, 0]]
    assert_allclose(distances, [[0.2, 0.4]])
