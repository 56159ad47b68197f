"""`refine=True` and `sweep` on one column."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from helpers.estimators import assert_consistent
from helpers.storage import SliceableArray
from helpers.univariate import compute_optimal_inertias
from kmeans_fast import KMeans, sweep

VALUES = np.random.default_rng(0).lognormal(size=400).round(2) * (np.arange(400) % 9 > 0)
COLUMN = VALUES[:, None]


@pytest.mark.parametrize("weights", [None, np.arange(400) % 4 / 2], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, SliceableArray, lambda X: da.from_array(X, 150)]
)
def test_refined_fit_is_optimal(container, weights, monkeypatch):
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", "0.02")
    model = KMeans(23, refine=True).fit(container(COLUMN), sample_weight=weights)
    assert_allclose(model.inertia_, compute_optimal_inertias(VALUES, weights, 23)[-1], rtol=1e-12)
    assert_consistent(model, COLUMN, weights)
    assert model.converged_
    assert (np.diff(model.cluster_centers_[:, 0]) > 0).all()


@pytest.mark.parametrize("weights", [None, np.arange(400) % 4 / 2], ids=["unweighted", "weighted"])
def test_sweep_is_optimal_for_every_k(weights):
    result = sweep(COLUMN, range(2, 21), sample_weight=weights, random_state=0)
    assert_allclose(result.inertia, compute_optimal_inertias(VALUES, weights, 20)[1:], rtol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, SliceableArray, lambda X: da.from_array(X, 150)])
def test_missing_values_are_left_out_of_the_optimum(container, monkeypatch):
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", "0.02")
    is_missing = (np.arange(400) % 7 == 0) & (np.arange(400) > 200)
    X = container(np.where(is_missing[:, None], np.nan, COLUMN))
    expected = compute_optimal_inertias(VALUES[~is_missing], None, 23)
    model = KMeans(23, refine=True, metric="nan_euclidean").fit(X)
    assert_allclose(model.inertia_, expected[-1], rtol=1e-12)
    assert_array_equal(np.asarray(model.labels_) < 0, is_missing)
    assert_allclose(sweep(X, range(2, 6), metric="nan_euclidean").inertia, expected[1:5])
    with pytest.raises(ValueError, match="all missing"):
        model.fit(container(np.full_like(COLUMN, np.nan)))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_initial_centers_determine_the_numbering(dtype):
    X = np.array([[0], [2], [10], [12], [20], [22]], dtype)
    model = KMeans(3, init=[[5], [6], [4]], refine=True).fit(X)
    assert_array_equal(model.cluster_centers_, [[11], [21], [1]])


def test_too_few_distinct_values_give_a_warning():
    with pytest.warns(ConvergenceWarning, match="distinct clusters \\(2\\)"):
        assert KMeans(3, refine=True).fit([[1.0], [1.0], [4.0], [4.0]]).inertia_ == 0


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "Rescale X")]
)
def test_values_out_of_range_are_rejected(value, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2, refine=True).fit([[0.0], [value], [1.0]])
