"""The top-n search, against a stable sort of the NumPy reference distances."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from helpers import reference
from helpers.kernels import dense_cases

encodings = st.sampled_from([None, "f32_direct", "f32_dot", "int16", "int8"])
nearest_counts = st.sampled_from([1, 2, 3, 4, 8, 13, 60])


def check_search(search, X, centers, n_nearest, rtol=0):
    """Check ``search(n_nearest, sq_distances)``, with and without `sq_distances`."""
    n_nearest = min(n_nearest, len(centers))
    all_sq_distances = reference.compute_sq_distances(X, centers)
    expected = all_sq_distances.argsort(axis=1, stable=True)[:, :n_nearest]
    sq_distances = np.empty(expected.shape)
    assert_array_equal(search(n_nearest, sq_distances), expected)
    assert_allclose(sq_distances, np.take_along_axis(all_sq_distances, expected, axis=1), rtol=rtol)
    assert (sq_distances[:, 1:] >= sq_distances[:, :-1]).all()
    expected[:, 1:].sort(axis=1)
    assert_array_equal(search(n_nearest, None), expected)


def check_dense_search(kernels, X, centers, n_nearest, encoding=None):
    """Check both dense kernels, and return the encodings that they end with."""
    rows = np.ascontiguousarray(X, np.float64)
    row_matrix = kernels.QuantizedMatrix(X, None, 2, centers, encoding)
    center_matrix = kernels.QuantizedMatrix(centers, None, 2, rows, encoding)
    check_search(partial(kernels.find_nearest_centers, row_matrix, centers), X, centers, n_nearest)
    check_search(partial(kernels.scan_centers, center_matrix, rows), X, centers, n_nearest)
    return row_matrix.encoding, center_matrix.encoding


@given(dense_cases() | dense_cases([2049, 8193], [1, 17, 65]), nearest_counts, encodings)
def test_finds_nearest_centers_in_order(kernels, case, n_nearest, encoding):
    X, centers, _ = case
    check_dense_search(kernels, X, centers, n_nearest, encoding)


@given(dense_cases(), nearest_counts, encodings)
def test_centers_one_ulp_from_a_tie_are_ranked_exactly(kernels, case, n_nearest, encoding):
    X, centers, rng = case
    centers = centers[rng.integers(len(centers), size=len(centers) + 20)]
    centers = np.nextafter(centers, centers * rng.choice([0, 1, 1, 2], centers.shape))
    check_dense_search(kernels, X, centers, n_nearest, encoding)


@pytest.mark.parametrize("n_features", [3, 20, 130])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_thousands_of_centers(kernels, n_features, is_sorted):
    rng = np.random.default_rng(0)
    X, centers = rng.normal(size=(70, n_features)), rng.normal(size=(2500, n_features))
    if is_sorted:  # each center is nearer than all before it, so that none is skipped
        centers *= np.linspace(50, 1, len(centers))[:, None]
    check_dense_search(kernels, X, centers, 8)


def test_too_coarse_encoding_is_replaced_during_the_search(kernels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 16)) + 1e7 * rng.choice([-1, 1], (1500, 1))
    assert check_dense_search(kernels, X, X[:100].copy(), 4)[0] == "f32_direct"
    assert check_dense_search(kernels, X[:100], X, 4)[1] == "f32_direct"


def test_rows_outside_the_range_of_the_filter_are_ranked_exactly(kernels):
    X = np.random.default_rng(0).normal(size=(200, 6))
    X[100, 2] = 1e20
    check_dense_search(kernels, X, X[:30].copy(), 5)
    check_dense_search(kernels, X[:30], X, 5)


@given(dense_cases(), nearest_counts, encodings, st.sampled_from([np.float32, np.float64]))
def test_scan_normalizes_centers_like_normalize_rows(kernels, case, n_nearest, encoding, dtype):
    X, _, rng = case
    rows = kernels.normalize_rows(X, False, 1)[0]
    scales = [0, 1, 1, 1, 1e-30, 1e30] + [1e-250, 1e250] * (dtype == np.float64)
    centers = (rng.normal(size=(70, X.shape[1])) * rng.choice(scales, (70, 1))).astype(dtype)
    normalized, sq_norms = kernels.normalize_rows(centers, False, 1)
    normalized[sq_norms == 0, 0] = 1
    matrix = kernels.QuantizedMatrix(centers, None, 2, rows, encoding)
    search = partial(kernels.scan_centers, matrix, rows, normalizes_centers=True)
    check_search(search, rows, normalized, n_nearest)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [2, 40])
def test_scan_normalizes_centers_of_almost_unit_norm(kernels, n_features, dtype):
    rng = np.random.default_rng(0)
    rows = kernels.normalize_rows(1 + 1e-6 * rng.normal(size=(300, n_features)), False, 1)[0]
    rows, centers = rows[:20], (rows[20:] * (1 + rng.uniform(-4e-7, 4e-7, (280, 1)))).astype(dtype)
    matrix = kernels.QuantizedMatrix(centers, None, 2, rows)
    search = partial(kernels.scan_centers, matrix, rows, normalizes_centers=True)
    check_search(search, rows, kernels.normalize_rows(centers, False, 1)[0], 3)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e-30), (np.float64, 1e300)])
def test_sparse_rows_are_normalized_in_place(kernels, dtype, scale):
    values = np.array([3 * scale, -4 * scale, 0, 2], dtype)
    magnitudes = kernels.normalize_sparse_rows(values, np.array([0, 2, 2, 3, 4]))
    assert_allclose(values, [0.6, -0.8, 0, 1], rtol=1e-6)
    assert_allclose(magnitudes, [7 * scale, 0, 0, 2], rtol=1e-6)
    with pytest.raises(ValueError, match="indptr is invalid at row 1"):
        kernels.normalize_sparse_rows(values, np.array([0, 2, 5]))


def test_normalized_sparse_row_is_independent_of_the_order_of_its_values(kernels):
    values = np.random.default_rng(0).lognormal(size=1000)
    forward, backward, indptr = values.copy(), values[::-1].copy(), np.array([0, len(values)])
    kernels.normalize_sparse_rows(forward, indptr)
    kernels.normalize_sparse_rows(backward, indptr)
    assert_array_equal(forward, backward[::-1])
    assert_allclose(forward, values / np.linalg.norm(values), rtol=1e-15)


@given(dense_cases(), nearest_counts, st.sampled_from([0.05, 0.5]))
def test_sparse_search_equals_dense_search(kernels, case, n_nearest, density):
    X, centers, rng = case
    X = X.astype(np.float64) * (rng.random(X.shape) < density)
    centers = np.concatenate([centers, X[:9], X[:3]])
    csr = sparse.csr_array(X)
    matrix = kernels.SparseMatrix(csr.data, csr.indices, csr.indptr, X.shape[1], None, 2)
    search = partial(kernels.find_sparse_nearest_centers, matrix, centers)
    check_search(lambda *arguments: search(*arguments)[0], X, centers, n_nearest, rtol=1e-11)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nonfinite_value_is_reported_in_the_deviation(kernels, value):
    X, centers = np.ones((70, 5)), np.eye(5)
    X[69, 0] = value
    matrix = kernels.QuantizedMatrix(X, None, 1, centers)
    kernels.find_nearest_centers(matrix, centers, 3)
    assert not np.isfinite(matrix.l1_deviation)
    matrix = kernels.QuantizedMatrix(centers, None, 1, X)
    kernels.scan_centers(matrix, X, 3)
    assert not np.isfinite(matrix.l1_deviation)


@pytest.mark.parametrize("n_nearest", [0, 4])
def test_n_nearest_out_of_range_raises(kernels, n_nearest):
    centers = np.eye(3)
    matrix = kernels.QuantizedMatrix(centers, None, 1, centers)
    with pytest.raises(ValueError, match=f"n_nearest={n_nearest} must be between 1 and"):
        kernels.find_nearest_centers(matrix, centers, n_nearest)
