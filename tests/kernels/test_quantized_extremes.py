"""The quantized kernels on inputs at the limits of their precision, range and memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers import reference
from helpers.kernels import assigner_kinds, check_iterations, check_seeding, create_assigner

ENCODINGS = [None, "f32_direct", "f32_dot", "int16", "int8"]
encodings = st.sampled_from(ENCODINGS)
generators = st.integers(0, 2**32).map(np.random.default_rng)
feature_counts = st.sampled_from([1, 2, 5, 13, 33])
center_counts = st.sampled_from([1, 2, 3, 9, 211])


def check_single_pass(kernels, X, centers, encoding):
    matrix = kernels.QuantizedMatrix(X, None, 2, centers, encoding)
    assigner = kernels.QuantizedAssigner(matrix, len(centers))
    assigner.update(centers)
    assert_array_equal(assigner.labels, reference.find_nearest(X, centers))


@given(generators, feature_counts, center_counts, encodings, st.sampled_from([1e4, 1e9, 1e20]))
def test_rows_beside_and_within_column_gaps_get_exact_labels(kernels, rng, d, k, encoding, code):
    X = rng.normal(size=(2100, d))
    for column in rng.integers(d, size=rng.integers(1, 4)):
        X[rng.random(len(X)) < 0.4, column] += code * rng.choice([-1, 1, 2])
    centers = X[rng.integers(len(X), size=k)]
    # The kernel samples none of these rows, so they do not widen its margin.
    X[:50] += rng.normal(size=(50, d)) * 10 ** rng.uniform(0, 3, (50, 1))
    X[50:100] += rng.random((50, 1)) * (X[100:150] - X[50:100])
    check_single_pass(kernels, X, centers, encoding)


@given(generators, feature_counts, center_counts, encodings, st.sampled_from([1e4, 1e9, 1e13]))
def test_groups_of_far_rows_get_exact_labels(kernels, rng, d, k, encoding, code):
    X, centers = rng.normal(size=(300, d)), rng.normal(size=(k, d))
    X[:, 1:] *= 10 ** rng.uniform(0, 2, (300, 1))
    X[rng.random(300) < 0.6, 0] = code
    X[rng.random(300) < 0.2, -1] = -code
    centers[:, 0] *= min(1, 10 ** rng.uniform(-1, 5) / code)  # the other columns decide some rows
    check_single_pass(kernels, X, centers, encoding)


@given(generators, feature_counts, center_counts, encodings)
def test_far_rows_near_a_tie_get_exact_labels(kernels, rng, d, k, encoding):
    centers = rng.normal(size=(k, d))
    first, second = centers[rng.integers(k, size=(2, 300))]
    normals = (first - second) / (np.linalg.norm(first - second, axis=1, keepdims=True) + 1e-300)
    directions = rng.normal(size=(300, d))
    directions -= normals * (directions * normals).sum(axis=1, keepdims=True)
    X = (first + second) / 2 + directions * 10 ** rng.uniform(0, 18, (300, 1))
    X += normals * rng.normal(size=(300, 1)) * 10 ** rng.uniform(-3, 3, (300, 1))
    check_single_pass(kernels, X, centers, encoding)


@given(generators, feature_counts, center_counts, encodings, assigner_kinds)
def test_bounds_hold_as_centers_become_duplicates_or_outliers(kernels, rng, d, k, encoding, kind):
    X = rng.normal(size=(200, d))
    X[rng.integers(200, size=5), 0] = 10 ** rng.uniform(10, 40, 5)
    matrix = kernels.QuantizedMatrix(X, None, 2, encoding=encoding)
    initial_centers = rng.normal(size=(k, d))
    assigner = create_assigner(kernels, kind, matrix, initial_centers, len(X))
    for _ in range(3):
        centers = initial_centers[np.where(rng.random(k) < rng.random(), 0, np.arange(k))]
        centers[rng.random(k) < 0.3, 0] = 10 ** rng.uniform(10, 40)
        for _ in range(2):
            assigner.update(centers)
            assert_array_equal(assigner.labels, reference.find_nearest(X, centers))
            centers = centers + rng.normal(size=d) / 100


@pytest.mark.parametrize("d", [31, 96, 384, 385, 1000])
@pytest.mark.parametrize("k", [4, 60])
def test_int8_sums_of_maximal_codes_do_not_overflow(kernels, d, k):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (k // 2, d))
    centers = np.concatenate([signs, -signs])
    check_single_pass(kernels, np.tile(centers, (3, 1)), centers, "int8")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
def test_contraction_hides_no_invalid_value(kernels, value):
    X = np.random.default_rng(0).normal(size=(3000, 5))
    X[::2, 0] = 1e9
    centers = X[:20].copy()
    X[7, 0] = value
    matrix = kernels.QuantizedMatrix(X, None, 1, centers)
    kernels.QuantizedAssigner(matrix, 20).update(centers)
    assert not matrix.l1_deviation < 1e199


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("n", "d", "k"), [(300, 3, 5), (300, 70, 90), (2400, 900, 3)])
@pytest.mark.parametrize("kind", ["unsorted", "sorted"])
def test_one_byte_rows_are_exact_whether_stored_or_not(kernels, n, d, k, encoding, kind):
    rng = np.random.default_rng(0)
    X = rng.integers(256, size=(n, d), dtype=np.uint8)
    matrix = kernels.QuantizedMatrix(X, None, 2, encoding=encoding)
    check_seeding(kernels.QuantizedSeedingState(matrix, 5, 3, False), X * 1.0, None, 3, rng)
    assigner = create_assigner(kernels, kind, matrix, X[:k] * 1.0, n)
    sums = kernels.ClusterSums(X, None, k, 2)
    check_iterations(assigner, sums, X * 1.0, X[:k] * 1.0, None, rng)


def test_partly_stored_rows_keep_exact_labels_with_several_groups(kernels):
    rng = np.random.default_rng(0)
    X = rng.integers(256, size=(4500, 128), dtype=np.uint8)
    matrix = kernels.QuantizedMatrix(X, None, 2, encoding="f32_dot")
    assigner, centers = kernels.QuantizedAssigner(matrix, 180), X[:180] * 1.0
    for _ in range(3):
        assigner.update(centers)
        assert_array_equal(assigner.labels, reference.find_nearest(X * 1.0, centers))
        centers = centers + rng.normal(size=centers.shape)


@pytest.mark.parametrize("encoding", [None, "f32_direct"])
@pytest.mark.parametrize("d", [4, 11, 19, 32, 100, 200])
@pytest.mark.parametrize("kind", ["unsorted", "sorted"])
def test_one_byte_rows_take_their_own_size_plus_64_bytes(kernels, d, encoding, kind):
    X = np.random.default_rng(0).integers(256, size=(100_000, d), dtype=np.uint8)
    tracemalloc.start()
    matrix = kernels.QuantizedMatrix(X, None, 1, encoding=encoding, stores_rows=False)
    assigner = create_assigner(kernels, kind, matrix, X[:4] * 1.0, len(X))
    assigner.update(X[:4] * 1.0)
    kernels.ClusterSums(X, None, 4, 1).update(assigner.labels)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes <= X.nbytes + 64 * len(X)
