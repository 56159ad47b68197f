"""Dense arrays that are mostly zeros, which a fit reads through a sparse copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans as SklearnKMeans

from helpers import reference
from kmeans_fast import KMeans
from kmeans_fast._datasets.mostly_zero import compress_if_mostly_zero


def make_mostly_zero(n_samples=3000, n_features=200):
    rng = np.random.default_rng(0)
    shape = n_samples, n_features
    return rng.uniform(1, 100, shape) * (rng.random(shape) < 0.015)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_sparse_copy_has_the_same_values(dtype, order):
    X = make_mostly_zero().astype(dtype, order=order)
    assert_array_equal(compress_if_mostly_zero(X, None, 1).take(np.arange(len(X))), X)


@pytest.mark.parametrize("dense_rows", [np.s_[:], np.s_[1:180]])
def test_array_with_many_nonzeros_is_not_copied(dense_rows):
    X = make_mostly_zero()
    X[dense_rows] = 1
    assert compress_if_mostly_zero(X, None, 1) is None


def test_one_hot_rows_get_exact_labels():
    X = np.eye(100)[np.random.default_rng(0).integers(100, size=500)]
    model = KMeans(12, random_state=0).fit(X)
    assert_array_equal(model.labels_, reference.find_nearest(X, model.cluster_centers_))


def test_fit_matches_scikit_learn():
    X = make_mostly_zero(500)
    model = KMeans(6, drift_tol=0, random_state=0).fit(X)
    expected = SklearnKMeans(6, random_state=0).fit(X)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.inertia_, expected.inertia_)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_value_is_rejected(value, message):
    X = make_mostly_zero(500)
    X[7, 7] = value
    with pytest.raises(ValueError, match=message):
        KMeans(3).fit(X)
