"""The kernels for CSR matrices, against the NumPy reference on the dense rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.kernels import check_iterations, check_seeding
from helpers.reference import make_random_weights

SHAPES = [(1, 1), (2, 300), (17, 5), (15, 4099), (65, 255), (130, 1031), (1025, 129), (2311, 17)]


def make_csr_arrays(X):
    """Return (values, indices, indptr), with each row's entries in random order."""
    rows, columns = X.nonzero()
    columns = columns[np.lexsort((np.random.default_rng(0).random(len(rows)), rows))]
    return X[rows, columns], columns.astype(np.int32), rows.searchsorted(np.arange(len(X) + 1))


def make_matrix(kernels, X, weights=None):
    values, indices, indptr = make_csr_arrays(X)
    indptr = indptr.astype(np.int32 if len(values) % 2 else np.int64)
    return kernels.SparseMatrix(values, indices, indptr, X.shape[1], weights, 2)


def assign_labels(kernels, matrix, centers, sq_distances=None):
    assigner = kernels.SparseAssigner(matrix, len(centers), False)
    assigner.update(centers, sq_distances)
    return assigner.labels


@st.composite
def sparse_cases(draw):
    """Generate (X, centers, rng), where X is a dense array with zeros."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.sampled_from(SHAPES))
    k = draw(st.sampled_from([1, 2, 3, 7, 17, 33, 49, 70]))
    X = reference.DATA_GENERATORS[draw(st.sampled_from(list(reference.DATA_GENERATORS)))](rng, n, d)
    X[rng.random((n, d)) >= draw(st.sampled_from([0.003, 0.05, 0.5, 1]))] = 0
    if draw(st.booleans()):
        X[:, rng.random(d) < 0.7] = 0
    if draw(st.booleans()):  # orthogonal rows are then equidistant up to rounding
        norms = np.linalg.norm(X, axis=1, keepdims=True)
        X /= np.where(norms, norms, 1)
    X = X.astype(draw(st.sampled_from([np.float32, np.float64])))
    return X, X[rng.integers(n, size=k)].astype(np.float64), rng


@given(sparse_cases(), st.sampled_from([0, 1e-16, 1e-8, 0.1]))
def test_one_pass_gives_exact_labels_and_accurate_distances(kernels, case, noise):
    X, centers, rng = case
    centers += noise * np.abs(centers).max() * rng.normal(size=centers.shape)
    matrix, sq_distances = make_matrix(kernels, X), np.empty(len(X))
    expected = reference.compute_sq_distances(X, centers)
    labels = assign_labels(kernels, matrix, centers, sq_distances)
    assert_array_equal(labels, expected.argmin(axis=1))
    assert_allclose(sq_distances, expected.min(axis=1), rtol=1e-11)
    assert_array_equal(
        kernels.compute_sparse_assigned_sq_distances(matrix, centers, labels), sq_distances
    )
    distances, _ = kernels.compute_sparse_distances(matrix, centers)
    assert distances.dtype == X.dtype
    rtol = 2e-7 if X.dtype == np.float32 else 1e-11
    assert_allclose(distances, np.sqrt(expected), rtol=rtol, atol=np.finfo(X.dtype).tiny)
    assert_array_equal(matrix.take(np.array([len(X) - 1, 0])), X[[-1, 0]])


@given(sparse_cases(), st.sampled_from([0, 1e-16, 1e-8, 0.1]), st.booleans())
def test_filter_resolves_every_label_but_near_ties(kernels, case, noise, normalizes):
    X, centers, rng = case
    centers += noise * np.abs(centers).max() * rng.normal(size=centers.shape)
    centers = exact_centers = centers.astype(X.dtype)
    has_zero_center = normalizes and not centers.any(axis=1).all()
    if normalizes:
        X = kernels.normalize_rows(X, X.dtype == np.float32, 1)[0]
        exact_centers = kernels.normalize_rows(centers, False, 1)[0]
    assigner = kernels.SparseAssigner(make_matrix(kernels, X), len(centers), False)
    assigner.filter_centers(centers, normalizes)
    expected = reference.compute_sq_distances(X, exact_centers.astype(np.float64))
    is_resolved = assigner.labels >= 0
    assert_array_equal(assigner.labels[is_resolved], expected.argmin(axis=1)[is_resolved])
    sq_norms = np.square(np.vstack([X, exact_centers]), dtype=float).sum(axis=1)
    limits = expected.min(axis=1, keepdims=True) + 1e-9 * sq_norms.max() + 1e-290
    assert has_zero_center or is_resolved[(expected <= limits).sum(axis=1) == 1].all()


@given(sparse_cases(), st.sampled_from([0, 1e-16, 1e-8, 0.1]))
def test_split_takes_the_nearer_of_two_centers(kernels, case, noise):
    X, centers, rng = case
    centers = np.resize(centers, (2, X.shape[1]))
    centers += noise * np.abs(centers).max() * rng.normal(size=centers.shape)
    rows = rng.integers(len(X), size=len(X))
    sides = kernels.split_sparse_rows(make_matrix(kernels, X), rows, centers)
    assert_array_equal(sides, reference.compute_sq_distances(X[rows], centers).argmin(axis=1))


@given(sparse_cases())
def test_gathered_rows_keep_their_entries(kernels, case):
    X, _, rng = case
    rows = rng.integers(len(X), size=2 * len(X))
    values, indices, indptr = make_matrix(kernels, X).gather_rows(rows)
    matrix = kernels.SparseMatrix(values, indices, indptr, X.shape[1], None, 2, False)
    assert values.dtype == X.dtype
    assert_array_equal(matrix.take(np.arange(len(rows))), X[rows])
    with pytest.raises(IndexError, match="out of range"):
        matrix.gather_rows(np.array([len(rows)]))


@given(sparse_cases(), st.booleans())
def test_every_iteration_has_exact_labels_and_accurate_sums(kernels, case, weighted):
    X, centers, rng = case
    weights = make_random_weights(rng, len(X)) if weighted else None
    matrix, k = make_matrix(kernels, X, weights), len(centers)
    assigner, sums = kernels.SparseAssigner(matrix, k, True), kernels.SparseClusterSums(matrix, k)
    check_iterations(assigner, sums, X, centers, weights, rng, rounding=1e-14)


@given(sparse_cases())
def test_rows_one_ulp_from_a_tie(kernels, case):
    X, centers, rng = case
    pairs = rng.integers(len(centers), size=(2, len(X)))
    X = ((centers[pairs[0]] + centers[pairs[1]]) / 2).astype(X.dtype)
    X = np.nextafter(X, X * rng.choice([0, 1, 2], X.shape).astype(X.dtype))
    assigner = kernels.SparseAssigner(make_matrix(kernels, X), len(centers), True)
    for _ in range(2):
        assigner.update(centers)
        assert_array_equal(assigner.labels, reference.find_nearest(X, centers))
        centers = np.nextafter(centers, centers * rng.choice([0, 1, 2], centers.shape))


@pytest.mark.parametrize("max_count", [1, 3, 700, 3000, 10**6])
def test_ties_of_integer_data_go_to_the_lowest_index(kernels, max_count):
    rng = np.random.default_rng(0)
    X = rng.choice([0, 0, 0, 1, -1, max_count, max_count + 1], (3000, 12)).astype(float)
    centers = rng.choice([0, 1, min(max_count, 700)], (40, 12)).astype(float)
    labels = assign_labels(kernels, make_matrix(kernels, X), centers)
    assert_array_equal(labels, reference.find_nearest(X, centers))


@given(sparse_cases())
def test_float32_centers_are_read_in_place(kernels, case):
    matrix, centers = make_matrix(kernels, case[0]), case[1].astype(np.float32)
    upcast = centers.astype(np.float64)
    assert_array_equal(
        assign_labels(kernels, matrix, centers), assign_labels(kernels, matrix, upcast)
    )
    assert_array_equal(
        kernels.compute_sparse_distances(matrix, centers)[0],
        kernels.compute_sparse_distances(matrix, upcast)[0],
    )


@given(sparse_cases(), st.sampled_from([1, 2, 7]), st.booleans())
def test_seeding_adds_the_best_candidate_and_samples_by_distance(
    kernels, case, n_candidates, weighted
):
    X, _, rng = case
    weights = make_random_weights(rng, len(X)) if weighted else None
    state = kernels.SparseSeedingState(make_matrix(kernels, X, weights), n_candidates, False)
    check_seeding(state, X, weights, n_candidates, rng, potential_tolerance=1e-11)


def test_find_farthest_skips_rows_without_weight(kernels):
    matrix = make_matrix(kernels, np.array([[1.0], [9], [5], [5]]), np.array([1.0, 0, 1, 7]))
    state = kernels.SparseSeedingState(matrix, 1, True)
    state.add_best_candidate([0])
    assert state.find_farthest() == 2


@pytest.mark.parametrize(
    ("rows", "error"), [([], ValueError), ([0] * 3, ValueError), ([3], IndexError)]
)
def test_invalid_candidates_are_rejected(kernels, rows, error):
    state = kernels.SparseSeedingState(make_matrix(kernels, np.eye(3)), 2, False)
    with pytest.raises(error, match=r"1 to 2 candidate rows|Row index 3 is out of range"):
        state.add_best_candidate(rows)


def test_used_columns_are_listed_only_if_at_least_half_are_empty(kernels):
    assert_array_equal(make_matrix(kernels, np.eye(4)[[3, 1]]).get_used_columns(), [1, 3])
    assert make_matrix(kernels, np.eye(4)[:3]).get_used_columns() is None


def test_a_matrix_with_duplicates_is_rejected(kernels):
    matrix = kernels.SparseMatrix(np.ones(2), np.zeros(2, "i4"), np.array([0, 2]), 1, None, 1)
    assert matrix.has_duplicates
    with pytest.raises(TypeError, match="duplicate"):
        kernels.SparseClusterSums(matrix, 1)


@pytest.mark.parametrize(("array_index", "value"), [(1, 20), (1, -1), (2, 10**6), (2, -1)])
def test_out_of_range_indices_and_indptr_are_rejected(kernels, array_index, value):
    arrays = make_csr_arrays(np.eye(20))
    arrays[array_index][7] = value
    with pytest.raises(ValueError, match="not a valid CSR matrix"):
        kernels.SparseMatrix(*arrays, 20, None, 1)


@given(
    sparse_cases(),
    st.sampled_from([1e4, 1.7e9, 1e30]),
    st.sampled_from([1e-9, 1e-2]),
    st.sampled_from([0, 0.3]),
)
def test_offset_columns_give_exact_labels(kernels, case, offset, spread, missing_fraction):
    X, centers, rng = case
    columns = rng.choice(X.shape[1], min(2, X.shape[1]), replace=False)
    values = offset * (1 + spread * rng.random((len(X), len(columns))))
    X[:, columns] = values * (rng.random(values.shape) >= missing_fraction)
    assigner = kernels.SparseAssigner(make_matrix(kernels, X), len(centers), True)
    for _ in range(2):
        centers[:, columns] = X[rng.integers(len(X), size=len(centers))][:, columns]
        assigner.update(centers)
        assert_array_equal(
            assigner.labels, reference.compute_sq_distances(X, centers).argmin(axis=1)
        )
