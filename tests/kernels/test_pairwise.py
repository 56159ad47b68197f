"""Distance matrices and the silhouette's sums."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from helpers import reference
from helpers.instruction_sets import assert_same_on_all_instruction_sets
from helpers.kernels import dense_cases

parametrize_storage = pytest.mark.parametrize("convert", [np.float32, np.float64, sparse.csr_array])
# (n_samples, n_features, n_clusters), around the limits of the symmetric pass.
parametrize_shape = pytest.mark.parametrize(
    "shape", [(3, 1, 2), (90, 3, 4), (1100, 5, 3), (1031, 4, 40), (700, 70, 5), (300, 520, 2)]
)


def compute_distances(kernels, X, centers, n_threads=2, reproducible=True):
    distances = np.empty((len(X), len(centers)), X.dtype)
    kernels.compute_distances(X, centers, distances, n_threads, reproducible)
    return distances


def make_labeled_rows(n_samples, n_features, n_clusters):
    rng = np.random.default_rng(0)
    X = reference.make_mixture(rng, n_samples, n_features) * (
        rng.random((n_samples, n_features)) < 0.8
    )
    return X, np.sort(np.arange(n_samples, dtype=np.int32) % n_clusters)


def compute_cluster_distances(kernels, X, labels, n_queries=None, n_threads=2, reproducible=True):
    """Compare the first `n_queries` rows (default: all) with all rows; `labels` is sorted."""

    def view_rows(X):
        if not sparse.issparse(X):
            return X
        return kernels.SparseMatrix(X.data, X.indices, X.indptr, X.shape[1], None, n_threads)

    references = view_rows(X)
    queries = references if n_queries is None else view_rows(X[:n_queries])
    sizes = np.bincount(labels)
    runs = np.r_[0, sizes.cumsum()], np.arange(len(sizes)), np.array([0, len(sizes)])
    return kernels.compute_cluster_distances(
        queries, labels[None, :n_queries], references, *runs, sizes * 1.0, n_threads, reproducible
    )


@settings(max_examples=60)
@given(dense_cases(row_counts=[1, 2, 7, 63, 65, 300]), st.booleans())
def test_distances_match_the_reference(kernels, case, reproducible):
    X, centers, _ = case
    expected = np.sqrt(reference.compute_sq_distances(X, centers))
    actual = compute_distances(kernels, X, centers, reproducible=reproducible)
    assert_allclose(actual, expected, rtol=16 * np.finfo(X.dtype).eps)


@pytest.mark.parametrize("n_clusters", [1, 3, 8, 17, 33, 47, 64, 131])
@pytest.mark.parametrize("n_features", [1, 5, 131])
@pytest.mark.parametrize("reproducible", [False, True])
def test_float32_distances_match_the_reference(kernels, n_clusters, n_features, reproducible):
    X = reference.make_mixture(np.random.default_rng(0), 150, n_features).astype(np.float32)
    actual = compute_distances(kernels, X, X[:n_clusters], reproducible=reproducible)
    assert_allclose(actual, cdist(X, X[:n_clusters]), rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [2, 13, 150])
def test_distances_do_not_depend_on_the_instruction_set(n_features, dtype):
    X = reference.make_mixture(np.random.default_rng(0), 75, n_features).astype(dtype)
    assert_same_on_all_instruction_sets(lambda kernels: [compute_distances(kernels, X, X[:37])])


@parametrize_storage
@parametrize_shape
@pytest.mark.parametrize("n_queries", [None, 75])
@pytest.mark.parametrize("reproducible", [False, True])
def test_cluster_distances_match_the_reference(kernels, convert, shape, n_queries, reproducible):
    X, labels = make_labeled_rows(*shape)
    X = X.astype(np.float32).astype(np.float64)
    sums = cdist(X[:n_queries], X) @ np.eye(shape[2])[labels]
    own_cells = np.arange(len(sums)), labels[:n_queries]
    means = sums / np.bincount(labels)
    means[own_cells] = np.inf
    actual = compute_cluster_distances(kernels, convert(X), labels, n_queries, 2, reproducible)
    tolerance = 2e-6 if convert is np.float32 else 1e-10
    assert_allclose(actual, [[sums[own_cells]], [means.min(axis=1)]], rtol=tolerance)


@parametrize_storage
@parametrize_shape
@pytest.mark.parametrize("n_queries", [None, 75])
def test_cluster_distances_do_not_depend_on_the_instruction_set(convert, shape, n_queries):
    X, labels = make_labeled_rows(*shape)
    assert_same_on_all_instruction_sets(
        lambda kernels: compute_cluster_distances(kernels, convert(X), labels, n_queries)
    )


@parametrize_storage
def test_cluster_distances_do_not_depend_on_the_thread_count(kernels, convert):
    X, labels = make_labeled_rows(1100, 5, 3)
    expected = compute_cluster_distances(kernels, convert(X), labels, n_threads=1)
    actual = compute_cluster_distances(kernels, convert(X), labels, n_threads=3)
    assert_array_equal(actual, expected)


def test_queries_and_references_must_have_the_same_dtype(kernels):
    X, labels = np.zeros((2, 3)), np.zeros((1, 2), np.int32)
    runs = np.array([0, 2]), np.array([0]), np.array([0, 1])
    with pytest.raises(TypeError):
        kernels.compute_cluster_distances(X, labels, np.float32(X), *runs, np.array([2.0]), 1)


@pytest.mark.parametrize(("n_samples", "n_features"), [(515, 129), (261, 515), (1300, 130)])
@pytest.mark.parametrize("separation", [0, 3, 1e8])
def test_wide_rows_are_accurate_far_from_the_origin(kernels, n_samples, n_features, separation):
    rng, labels = np.random.default_rng(0), np.sort(np.arange(n_samples, dtype=np.int32) % 7)
    X = 1e6 + separation * rng.normal(size=(7, n_features))[labels]
    X += rng.normal(size=X.shape)
    X[labels == 2] = X[labels == 2][0]  # whose distances must be exactly 0
    X[n_samples // 8] = 1e12
    actual = compute_cluster_distances(kernels, X, labels, reproducible=False)
    assert_allclose(actual, compute_cluster_distances(kernels, X, labels), rtol=1e-12)
    assert_array_equal(
        actual, compute_cluster_distances(kernels, X, labels, n_threads=1, reproducible=False)
    )
