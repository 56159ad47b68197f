"""KMeans(metric="cosine"): spherical k-means."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.estimators import (
    parametrize_containers,
)
from helpers.storage import limit_working_memory
from kmeans_fast import KMeans

pytestmark = pytest.mark.usefixtures("instruction_set")


@parametrize_containers
@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from([2, 5, 40]), st.sampled_from(["f4", "f8"]))
def test_centers_are_mean_directions_and_labels_maximize_the_cosine(container, seed, d, dtype):
    rng = np.random.default_rng(seed)
    X = (reference.make_mixture(rng, 400, d) * 10 ** rng.uniform(-9, 9, (400, 1))).astype(dtype)
    weights, tolerance = rng.random(400), 1e-5 if dtype == "f4" else 1e-11
    model = KMeans(6, metric="cosine", tol=0, random_state=seed)
    model.fit(container(X), sample_weight=weights)
    directions = reference.normalize_rows(X.astype(float))
    distances = 1 - directions @ model.cluster_centers_.T
    expected = reference.normalize_rows(
        reference.compute_means(directions, model.labels_, 6, weights)
    )
    assert_allclose(model.cluster_centers_, expected, atol=tolerance)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.labels_, model.predict(container(X)))
    assert_allclose(model.transform(container(X)), distances, atol=tolerance)
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1), abs=10 * tolerance)
    assert model.score(container(X), sample_weight=weights) == pytest.approx(-model.inertia_)


@parametrize_containers
def test_zero_row_gets_label_0_and_no_weight(container):
    X = reference.make_mixture(np.random.default_rng(0), 200, 5)
    padded = container(np.r_[X, np.zeros((50, 5))])
    plain, model = (KMeans(4, metric="cosine", random_state=0).fit(rows) for rows in (X, padded))
    assert_array_equal(model.labels_, np.r_[plain.labels_, np.zeros(50)])
    assert_array_equal(model.labels_, model.predict(padded))
    assert_allclose(model.cluster_centers_, plain.cluster_centers_)
    assert model.inertia_ == pytest.approx(plain.inertia_) == -model.score(padded)
    assert (model.transform(padded)[200:] == 1).all()
    with pytest.raises(ValueError, match="not all zeros"):
        model.fit(padded[200:])


@parametrize_containers
def test_extreme_norms_opposite_rows_and_nan(container):
    X = np.array([[1e-300, 0], [1e300, 0], [0, 1e-310], [0, 3]])
    model = KMeans(2, metric="cosine", random_state=0).fit(container(X))
    assert reference.is_same_partition(model.labels_, [0, 0, 1, 1])
    assert model.inertia_ == 0
    assert KMeans(1, metric="cosine").fit(container(np.array([[0, 1.0], [0, -1]]))).inertia_ == 2
    with pytest.raises(ValueError, match="NaN"):
        model.predict(container(np.array([[1, np.nan]])))


def test_stored_centers_need_not_have_unit_norm():
    model = KMeans.from_centers([[100.0, 0], [0, 1]], metric="cosine")
    assert model.predict([[2, 1], [1, 2]]).tolist() == [0, 1]


def test_normalized_copy_respects_the_working_memory():
    X = np.random.default_rng(0).integers(-99, 99, (70_000, 64), np.int8)
    X[5] = 0
    parameters = {"metric": "cosine", "init": X[:3], "max_iter": 2, "n_threads": 1}
    expected = KMeans(3, **parameters).fit(X)
    with limit_working_memory(30):  # enough for X and its quantized copy, but not for float64 rows
        tracemalloc.start()
        found = KMeans(3, **parameters).fit(X)
        labels, peak = found.predict(X), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 30e6
    assert_array_equal(labels, expected.labels_)
    assert_array_equal(found.labels_, expected.labels_)
    assert expected.score(X) == pytest.approx(-expected.inertia_)
