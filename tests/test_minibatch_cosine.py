"""MiniBatchKMeans(metric="cosine")."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.estimators import assert_same_fit, parametrize_containers
from helpers.storage import limit_working_memory
from kmeans_fast import KMeans, MiniBatchKMeans

X = reference.make_mixture(np.random.default_rng(0), 600, 5)


def create_model(n_clusters=4, **parameters):
    return MiniBatchKMeans(n_clusters, metric="cosine", random_state=0, **parameters)


@parametrize_containers
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_results_are_in_cosine_units_and_ignore_row_lengths(container, method, dtype):
    scales = 2.0 ** np.random.default_rng(0).integers(-9, 9, (600, 1))
    model, unscaled = (
        getattr(create_model(batch_size=64, tol=1e-6), method)(container(rows.astype(dtype)))
        for rows in (X * scales, X)
    )
    assert_same_fit(model, unscaled)
    distances = 1 - reference.normalize_rows(X) @ model.cluster_centers_.T
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.labels_, model.predict(container(X)))
    assert_allclose(model.transform(container(X)), distances, atol=1e-5)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum(), rel=1e-4)
    assert model.score(container(X)) == pytest.approx(-model.inertia_, rel=1e-4)


def test_inertia_is_near_that_of_a_full_fit():
    model = create_model(batch_size=128, n_init=3).fit(X)
    converged = KMeans(4, metric="cosine", init=model.cluster_centers_).fit(X)
    assert converged.inertia_ <= model.inertia_ < 1.05 * converged.inertia_


@settings(max_examples=20)
@given(st.lists(st.integers(1, 599), unique=True, max_size=4), st.sampled_from(["f4", "f8"]))
def test_stream_gives_the_mean_direction_of_all_batches(boundaries, dtype):
    model = create_model(1)
    for batch in np.split(X.astype(dtype), sorted(boundaries)):
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
    expected = reference.normalize_rows(reference.normalize_rows(X).mean(axis=0, keepdims=True))
    assert_allclose(model.cluster_centers_, expected, atol=1e-6 if dtype == "f4" else 1e-12)


def test_stream_continues_from_assigned_centers_of_any_length():
    model = create_model(1).partial_fit([[0, 2]])
    model.cluster_centers_ = np.array([[9.0, 0]])
    assert_allclose(model.partial_fit([[0, 5]]).cluster_centers_, [[0.5**0.5] * 2])


@parametrize_containers
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_zero_rows(container, method):
    padded = container(np.r_[X, np.zeros((50, 5))])
    model = getattr(create_model(), method)(padded)
    assert not model.labels_[600:].any()
    assert model.inertia_ == pytest.approx(-model.score(X))
    for estimator in (model, create_model()):
        with pytest.raises(ValueError, match="not all zeros"):
            getattr(estimator, method)(padded[600:])


def test_normalized_rows_that_do_not_fit_are_in_a_file():
    rows = np.random.default_rng(0).integers(-99, 99, (35_000, 64), np.int8)
    rows[[5, -1]] = 0
    expected = create_model(max_iter=1).fit(rows)
    with limit_working_memory(10):
        tracemalloc.start()
        actual = create_model(max_iter=1, n_threads=1).fit(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 * rows.size
    assert_same_fit(actual, expected)


def test_conversion_to_sklearn_and_unknown_metrics_are_refused():
    with pytest.raises(ValueError, match="does not support metric='cosine'"):
        create_model().fit(X).to_sklearn()
    with pytest.raises(ValueError, match="'metric' parameter"):
        MiniBatchKMeans(metric="manhattan").partial_fit(X)
