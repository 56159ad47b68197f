"""KMeans on sparse input."""

import tracemalloc

import numpy as np
import pytest
import sklearn
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import normalize

from helpers import reference
from helpers.estimators import (
    make_sparse_rows,
    shuffle_row_entries,
)
from kmeans_fast import KMeans, kmeans_plusplus

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), [(3000, 40, 9), (1500, 3000, 25), (900, 50_000, 6)])
def test_fit_equals_sklearn(n, d, k, weighted):
    X = make_sparse_rows(n, d, 12)
    weights = np.random.default_rng(1).random(n) if weighted else None
    assert_array_equal(
        kmeans_plusplus(X, k, sample_weight=weights, random_state=3)[1],
        sklearn.cluster.kmeans_plusplus(X, k, sample_weight=weights, random_state=3)[1],
    )
    actual = KMeans(k, random_state=3, drift_tol=0).fit(X, sample_weight=weights)
    expected = sklearn.cluster.KMeans(k, random_state=3).fit(X, sample_weight=weights)
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.n_iter_ == expected.n_iter_
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-13)
    assert_array_equal(actual.cluster_centers_ == 0, expected.cluster_centers_ == 0)
    assert_array_equal(actual.predict(X), actual.labels_)
    assert_allclose([actual.inertia_, -actual.score(X, sample_weight=weights)], expected.inertia_)


def test_newsgroups_fit_equals_sklearn(data_directory):
    X = sparse.load_npz(data_directory / "speed/newsgroups_tfidf.npz")[:4000].astype(np.float64)
    actual = KMeans(12, random_state=0, drift_tol=0).fit(X)
    expected = sklearn.cluster.KMeans(12, random_state=0).fit(X)
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.n_iter_ == expected.n_iter_


@pytest.mark.parametrize("init_value", [0, 0.5])
@pytest.mark.parametrize("tol", [0, 1, 100])
def test_empty_columns_do_not_change_the_result(tol, init_value):
    dense = np.zeros((2000, 300))
    dense[:, ::50] = np.random.default_rng(0).random((2000, 6))
    init = dense[:8].copy()
    init[0, 1] = init_value
    actual, expected = (
        KMeans(8, init=init, tol=tol, drift_tol=0).fit(X) for X in (sparse.csr_array(dense), dense)
    )
    assert actual.n_iter_ == expected.n_iter_
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_)
    assert_allclose(actual.inertia_, expected.inertia_)


def test_labels_match_the_reference_where_rounding_breaks_ties():
    X = normalize(make_sparse_rows(200, 50_000, 20))
    weights = np.arange(200) < 10  # the other rows tie with ten centers of length 1
    model = KMeans(10, init=X[:10].toarray()).fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, reference.find_nearest(X.toarray(), model.cluster_centers_))


def test_center_of_duplicate_rows_equals_the_row():
    distinct = make_sparse_rows(3, 500, 30)
    model = KMeans(3, random_state=0).fit(distinct[np.arange(60) % 3], sample_weight=0.1)
    assert model.inertia_ == 0
    assert_array_equal(model.cluster_centers_[model.labels_[:3]], distinct.toarray())


def test_matrix_without_stored_values():
    model = KMeans(1).fit(sparse.csr_array((5, 300)))
    assert model.inertia_ == 0
    assert_array_equal(model.transform(sparse.csr_array((2, 300))), [[0], [0]])


def duplicate_entries(X):
    """The same matrix with every entry stored as two halves."""
    return sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)


def convert_to_int64_indices(X):
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def make_strided(X):
    X.data, X.indices = X.data.repeat(2)[::2], X.indices.repeat(2)[::2]
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "container", [sparse.csr_matrix, duplicate_entries, convert_to_int64_indices, make_strided]
)
def test_noncanonical_csr_is_read_and_not_modified(container, dtype):
    plain = make_sparse_rows(400, 200, 8).astype(dtype)
    expected = KMeans(5, random_state=0).fit(plain.toarray())
    X = container(shuffle_row_entries(plain, np.random.default_rng(0)))
    arrays = X.data, X.indices, X.indptr
    before = [array.copy() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    model = KMeans(5, random_state=0).fit(X)
    assert model.cluster_centers_.dtype == dtype
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.transform(X), expected.transform(plain.toarray()), rtol=1e-5)
    for array, copy in zip((X.data, X.indices, X.indptr), before, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("container", [sparse.csc_array, sparse.coo_matrix, sparse.lil_array])
def test_other_formats_and_integers_are_converted(container):
    counts = (make_sparse_rows(200, 50, 8) * 1000).astype(int)
    expected = KMeans(4, random_state=0).fit_predict(counts.toarray())
    assert_array_equal(KMeans(4, random_state=0).fit_predict(container(counts)), expected)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e160, "Rescale")]
)
@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score"])
def test_values_out_of_range_are_rejected(method, value, message):
    X = make_sparse_rows(100, 300, 5)
    model = KMeans(3, random_state=0).fit(X)
    X.data[-1] = value
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(X)


def test_values_that_underflow_are_rejected():
    with pytest.raises(ValueError, match="Rescale"):
        KMeans(3).fit(sparse.csr_array(reference.make_blobs()[0] * 1e-170))


@pytest.mark.parametrize(
    ("array", "value"), [("indices", 300), ("indices", -1), ("indptr", 10**6), ("indptr", -1)]
)
def test_malformed_csr_is_rejected(array, value):
    X = make_sparse_rows(100, 300, 5)
    getattr(X, array)[7] = value
    with pytest.raises(ValueError, match="not a valid CSR matrix"):
        KMeans(3).fit(X)


def test_int64_index_does_not_wrap_into_range():
    X = convert_to_int64_indices(make_sparse_rows(100, 300, 5))
    X.indices[7] += 2**32
    with pytest.raises(ValueError, match="not a valid CSR matrix"):
        KMeans(3).fit(X)


def test_too_many_features_are_rejected():
    with pytest.raises(ValueError, match="Drop the unused columns"):
        KMeans(2).fit(sparse.csr_array((3, 2**31)))


def test_rows_are_never_densified():
    X = make_sparse_rows(30_000, 100_000, 4)  # n * d exceeds 2^31
    tracemalloc.start()
    model = KMeans(4, max_iter=3, random_state=0).fit(X)
    distances = model.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    expected = reference.compute_sq_distances(X[-3:].toarray(), model.cluster_centers_)
    assert_allclose(distances[-3:] ** 2, expected)
