"""train_codebook."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from helpers import reference
from helpers.estimators import make_overlapping_blobs
from helpers.storage import as_memmap, limit_working_memory
from kmeans_fast import KMeans, train_codebook

EFFORTS = ["low", "medium", "high"]


def test_inertia_falls_with_effort():
    X = make_overlapping_blobs(12_000, 16).astype(np.float32)
    baseline = KMeans(150, init=X[:150], max_iter=10, tol=0).fit(X).inertia_
    low, medium, high = (
        reference.compute_inertia(X, train_codebook(X, 150, effort=effort, random_state=0))
        / baseline
        for effort in EFFORTS
    )
    assert high < medium < 1.002 < low < 1.07


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=60)
@given(
    st.sampled_from(list(reference.DATA_GENERATORS)),
    st.sampled_from([(30, 1, 30), (200, 3, 1), (500, 2, 7), (900, 20, 130)]),
    st.sampled_from(EFFORTS),
    st.sampled_from(["f4", "f8"]),
    st.booleans(),
    st.integers(0, 2**32 - 1),
)
def test_no_cluster_is_empty(kind, shape, effort, dtype, is_weighted, seed):
    (n_samples, n_features, n_clusters), rng = shape, np.random.default_rng(seed)
    X = reference.DATA_GENERATORS[kind](rng, n_samples, n_features).astype(dtype)
    weights = reference.make_random_weights(rng, n_samples) if is_weighted else None
    centers = train_codebook(X, n_clusters, effort=effort, sample_weight=weights, random_state=seed)
    assert (centers.shape, centers.dtype) == ((n_clusters, n_features), dtype)
    rows = X if weights is None else X[weights > 0]
    expected_count = min(n_clusters, len(np.unique(rows, axis=0)))
    assert len(np.unique(reference.find_nearest(rows, centers))) == expected_count


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"n_subspaces": 4}])
def test_centers_are_identical_for_any_thread_count(effort, options):
    X = make_overlapping_blobs(12_000, 16).astype(np.float16)
    first, second = (
        train_codebook(X, 40, effort=effort, random_state=0, n_threads=n_threads, **options)
        for n_threads in (1, 3)
    )
    assert first.dtype == np.float32
    assert_array_equal(first, second)


def test_cosine_centers_ignore_row_lengths():
    X = make_overlapping_blobs(3000, 8)
    X[5] = 0
    scales = 2.0 ** np.random.default_rng(0).integers(-9, 9, (3000, 1))
    centers = train_codebook(X, 30, metric="cosine", random_state=0)
    assert_allclose(np.linalg.norm(centers, axis=1), 1)
    assert_allclose(train_codebook(X * scales, 30, metric="cosine", random_state=0), centers)


def test_each_subspace_gets_its_own_codebook():
    levels = np.random.default_rng(0).integers(5, size=(2000, 3))
    X = (levels + 10 * np.arange(3)).repeat(2, axis=1)
    centers = train_codebook(X, 5, n_subspaces=3, random_state=0)
    expected = (np.arange(5) + 10 * np.arange(3)[:, None])[..., None].repeat(2, axis=2)
    assert_array_equal(np.sort(centers, axis=1), expected)


def test_weights_attract_centers():
    X = np.random.default_rng(0).random((30_000, 2))
    weights = np.where(X[:, 0] < 0.5, 50.0, 1.0)
    centers = train_codebook(X, 30, sample_weight=weights, random_state=0)
    assert (centers[:, 0] < 0.5).sum() > 22


@pytest.mark.parametrize("storage", ["memmap", "dask"])
def test_out_of_core_rows_are_sampled(storage, tmp_path):
    X = make_overlapping_blobs(60_000, 8)
    expected = reference.compute_inertia(X, train_codebook(X, 20, random_state=0))
    stored = as_memmap(X, tmp_path) if storage == "memmap" else da.from_array(X, (20_000, 8))
    with limit_working_memory(2):
        assert (
            reference.compute_inertia(X, train_codebook(stored, 20, random_state=0))
            < 1.03 * expected
        )


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(6), {"n_subspaces": 4}, "n_subspaces=4 does not divide n_features=6"),
        (np.eye(6), {"effort": "max"}, "'effort' parameter"),
        (np.eye(2), {}, "n_samples=2 should be >= n_clusters=3"),
        (sparse.eye_array(6), {}, "dense"),
        (np.diag([1, 2, 3, np.nan]), {}, "NaN"),
        (np.zeros((6, 2)), {"metric": "cosine"}, "not all zeros"),
    ],
)
def test_invalid_input_is_rejected(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train_codebook(X, 3, **options)


@pytest.mark.parametrize("seed", range(10))
def test_as_many_clusters_as_distinct_rows_gives_those_rows(seed):
    X = np.random.default_rng(seed).integers(5, size=(2000, 1)).repeat(2, axis=1)
    assert_array_equal(np.sort(train_codebook(X, 5, random_state=seed), axis=0)[:, 0], range(5))


def test_merging_thousands_of_clusters_lowers_the_inertia():
    X = make_overlapping_blobs(20_000, 8)
    low, medium = (
        -KMeans.from_centers(train_codebook(X, 2500, effort=effort, random_state=0)).score(X)
        for effort in ("low", "medium")
    )
    assert medium < 0.9 * low


@pytest.mark.parametrize("effort", EFFORTS)
def test_centers_do_not_depend_on_a_power_of_two_unit(effort):
    X = make_overlapping_blobs(3000, 20)
    expected = train_codebook(X, 50, effort=effort, random_state=0)
    for unit in (2.0**-300, 2.0**300):
        assert_allclose(
            train_codebook(X * unit, 50, effort=effort, random_state=0) / unit, expected
        )
