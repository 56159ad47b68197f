"""Fits of sparse matrices whose columns are mostly empty."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kmeans_fast import BisectingKMeans, KMeans
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._distance_metrics import COSINE

N_FEATURES = 20_000


def scatter_columns(values):
    rng = np.random.default_rng(1)
    columns = rng.choice(N_FEATURES - 1, values.shape[1], replace=False).astype(np.int32)
    X = sparse.coo_array(values)
    return sparse.csr_array((X.data, (X.row, columns[X.col])), shape=(len(values), N_FEATURES))


@pytest.mark.parametrize("tol", [0, 30])
@pytest.mark.parametrize("has_array_init", [False, True])
def test_fit_equals_sklearn(tol, has_array_init):
    rng = np.random.default_rng(0)
    X, weights = scatter_columns(rng.normal(size=(400, 6))), rng.random(400)
    init = "k-means++"
    if has_array_init:
        init = X[:4].toarray()
        init[0, -1] = 1  # in a column that is empty in X
    parameters = {"init": init, "n_init": 1, "tol": tol, "random_state": 0}
    actual = KMeans(4, drift_tol=0, **parameters).fit(X, sample_weight=weights)
    expected = sklearn.cluster.KMeans(4, **parameters).fit(X, sample_weight=weights)
    if not has_array_init:  # from given centers, `tol` is relative to the weighted variance
        assert actual.n_iter_ == expected.n_iter_
    if not (has_array_init and tol):
        assert_array_equal(actual.labels_, expected.labels_)
        assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_allclose(actual.inertia_, -actual.score(X, sample_weight=weights))


@pytest.mark.parametrize("Estimator", [KMeans, BisectingKMeans])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("seed", range(4))
def test_ties_are_decided_on_all_columns(Estimator, metric, seed):
    X = scatter_columns(0.1 * (np.random.default_rng(seed).random((40, 24)) < 0.15))
    model = Estimator(6, metric=metric, max_iter=1, random_state=seed).fit(X)
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.inertia_, -model.score(X))


def test_normalized_copy_of_many_rows_still_skips_the_empty_columns():
    X = sparse.csr_array(np.pad(np.ones((100, 10)), [(0, 0), (0, 30)]))
    dataset = as_dataset(X, transform=COSINE.transform_block)
    assert dataset.get_used_columns().tolist() == list(range(10))
