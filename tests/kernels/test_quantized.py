"""The low-precision filter kernels, against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers import reference
from helpers.kernels import (
    assigner_kinds,
    check_iterations,
    check_seeding,
    create_assigner,
    dense_cases,
)

encodings = st.sampled_from([None, "f32_direct", "f32_dot", "int16", "int8"])


@given(dense_cases() | dense_cases([2049, 8193, 70_001], [1, 17, 65]), encodings)
def test_single_pass_finds_nearest_center_and_sq_distance(kernels, case, encoding):
    X, centers, _ = case
    matrix = kernels.QuantizedMatrix(X, None, 2, centers, encoding)
    assigner = kernels.QuantizedAssigner(matrix, len(centers))
    sq_distances = np.empty(len(X))
    assigner.update(centers, sq_distances)
    expected = reference.compute_sq_distances(X, centers)
    assert_array_equal(assigner.labels, expected.argmin(axis=1))
    assert_array_equal(sq_distances, expected.min(axis=1))
    assert assigner.compute_inertia(centers) == pytest.approx(sq_distances.sum(), 1e-12, 0)


@given(dense_cases(), encodings, st.booleans(), assigner_kinds)
def test_every_iteration_has_exact_labels_and_accurate_sums(
    kernels, case, encoding, weighted, kind
):
    X, centers, rng = case
    weights = reference.make_random_weights(rng, len(X)) if weighted else None
    matrix = kernels.QuantizedMatrix(X, None, 2, encoding=encoding)
    assigner = create_assigner(kernels, kind, matrix, centers, len(X))
    sums = kernels.ClusterSums(X, weights, len(centers), 2)
    check_iterations(assigner, sums, X, centers, weights, rng)


@given(dense_cases(), encodings, assigner_kinds)
def test_rows_one_ulp_from_a_tie_get_exact_labels(kernels, case, encoding, kind):
    X, centers, rng = case
    pairs = rng.integers(len(centers), size=(2, len(X)))
    X = ((centers[pairs[0]] + centers[pairs[1]]) / 2).astype(X.dtype)
    X = np.nextafter(X, X + rng.choice([-1, 0, 1], X.shape).astype(X.dtype) * np.abs(X))
    matrix = kernels.QuantizedMatrix(X, None, 2, encoding=encoding)
    assigner = create_assigner(kernels, kind, matrix, centers, len(X))
    for _ in range(3):
        assigner.update(centers)
        assert_array_equal(assigner.labels, reference.find_nearest(X, centers))
        centers = np.nextafter(centers, centers * rng.choice([0, 1, 2], centers.shape))


@pytest.mark.parametrize(
    ("d", "k", "encoding"), [(1, 5, None), (6, 150, "f32_dot"), (14, 99, "int16"), (20, 90, "int8")]
)
def test_bounds_hold_over_hundreds_of_small_shifts(kernels, d, k, encoding):
    rng = np.random.default_rng(0)
    X = rng.random((200, d))
    centers, directions = X[:k].copy(), rng.normal(size=(k, d))
    assigner = kernels.QuantizedAssigner(kernels.QuantizedMatrix(X, None, 1, encoding=encoding), k)
    for _ in range(400):
        centers = centers + directions * 10 ** rng.uniform(-9, -2)
        assigner.update(centers)
        assert_array_equal(assigner.labels, reference.find_nearest(X, centers))


@given(dense_cases(), encodings, st.sampled_from([1, 2, 7, 50]), st.booleans())
def test_seeding_samples_by_distance_and_adds_best_candidate(
    kernels, case, encoding, n_candidates, weighted
):
    X, _, rng = case
    weights = reference.make_random_weights(rng, len(X)) if weighted else None
    matrix = kernels.QuantizedMatrix(X, weights, 2, encoding=encoding)
    state = kernels.QuantizedSeedingState(matrix, 5, n_candidates, False)
    check_seeding(state, X, weights, n_candidates, rng)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
)
@pytest.mark.parametrize(
    "view", [np.s_[:], np.s_[::-2], np.s_[:, ::-3], np.s_[:, 2:9], np.s_[:, :1]]
)
def test_every_dtype_and_stride_is_read_in_place(kernels, dtype, view):
    low = 0 if dtype[0] == "u" else -100
    X = np.random.default_rng(0).uniform(low, 100, (150, 40)).astype(dtype)[view]
    centers = np.ascontiguousarray(X[:5], dtype=np.float64)
    expected = reference.compute_sq_distances(X, centers)
    for calibration_centers in (None, centers):
        matrix = kernels.QuantizedMatrix(X, None, 1, calibration_centers)
        assigner, sq_distances = kernels.QuantizedAssigner(matrix, 5), np.empty(len(X))
        assigner.update(centers, sq_distances)
        assert_array_equal(assigner.labels, expected.argmin(axis=1))
        assert_array_equal(sq_distances, expected.min(axis=1))
    sq_distances = kernels.compute_assigned_sq_distances(X, centers, assigner.labels, 1)
    assert_array_equal(sq_distances, expected.min(axis=1))


def test_encoding_that_excludes_too_few_centers_is_replaced(kernels):
    rng = np.random.default_rng(0)
    X, final_encodings = rng.normal(size=(10_000, 130)), []
    for separation in (0, 1e5):
        X[::3] += separation * rng.normal(size=130)
        matrix = kernels.QuantizedMatrix(X, None, 1)
        assigner = kernels.QuantizedAssigner(matrix, 100)
        assigner.update(X[:100])
        assert_array_equal(assigner.labels[-900:], reference.find_nearest(X[-900:], X[:100]))
        final_encodings.append(matrix.encoding)
    assert final_encodings[0] != final_encodings[1] == "f32_direct"


def test_assigner_and_seeding_state_survive_reencoding_of_their_matrix(kernels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40))
    X[::3] += 1e5 * rng.normal(size=40)
    matrix = kernels.QuantizedMatrix(X, None, 2)
    assigner = kernels.QuantizedAssigner(matrix, 2)
    assigner.update(X[:2])
    state = kernels.QuantizedSeedingState(matrix, 2, 1, True)
    state.add_best_candidate([0])
    assert matrix.encoding != "f32_direct"

    other_assigner = kernels.QuantizedAssigner(matrix, 100)
    for _ in range(2):  # each pass changes the encoding by at least one step
        other_assigner.update(X[:100])
    assert matrix.encoding == "f32_direct"

    assigner.update(X[1:3])
    assert_array_equal(assigner.labels, reference.find_nearest(X, X[1:3]))
    state.add_best_candidate([1])
    assert state.find_farthest() == reference.compute_sq_distances(X, X[:2]).min(axis=1).argmax()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("stores_rows", [True, False])
def test_l1_deviation_reveals_non_finite_values(kernels, value, stores_rows):
    X = np.random.default_rng(0).normal(size=(100, 7))
    centers = X[:3].copy()
    X[50, 2] = value
    matrix = kernels.QuantizedMatrix(X, None, 1, None if stores_rows else centers)
    kernels.QuantizedAssigner(matrix, 3).update(centers)
    assert not np.isfinite(matrix.l1_deviation)


def test_invalid_arguments_are_named(kernels):
    X = np.eye(3)
    with pytest.raises(ValueError, match="encoding='int4'"):
        kernels.QuantizedMatrix(X, None, 1, encoding="int4")
    with pytest.raises(TypeError, match="created with `centers`"):
        kernels.QuantizedAssigner(kernels.QuantizedMatrix(X, None, 1), 3).compute_inertia(X)
    with pytest.raises(TypeError, match="centers=None"):
        kernels.QuantizedSeedingState(kernels.QuantizedMatrix(X, None, 1, X), 2, 1, False)
