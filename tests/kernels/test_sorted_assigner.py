"""The assigner with a bound per tile and center, on rows that are sorted as in a fit."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers import reference

ENCODINGS = ["f32_direct", "f32_dot", "int16", "int8"]


def create_sorted_assigner(kernels, matrix, centers):
    unsorted = kernels.QuantizedAssigner(matrix, len(centers))
    unsorted.update(centers)
    return kernels.SortedAssigner(matrix, centers, unsorted.labels, unsorted.bound_gaps)


def make_clusters(rng, n, d, k):
    centers = 3 * rng.normal(size=(k, d)) / np.arange(1, d + 1)
    return centers[rng.integers(k, size=n)] + rng.normal(size=(n, d)) / 4 / d, centers


@given(
    st.integers(0, 2**32).map(np.random.default_rng),
    st.sampled_from([1, 3, 7, 14, 33, 70, 130]),
    st.sampled_from([2, 3, 8, 9, 40]),
    st.sampled_from(ENCODINGS),
)
def test_margins_hold_as_single_centers_cross_other_clusters(kernels, rng, d, k, encoding):
    X, centers = make_clusters(rng, 600, d, k)
    matrix = kernels.QuantizedMatrix(X, None, 2, encoding=encoding)
    assigner = create_sorted_assigner(kernels, matrix, centers)
    velocities = (centers[rng.permutation(k)] - centers) * (rng.random((k, 1)) < 0.4)
    for _ in range(25):
        centers = centers + velocities * 10 ** rng.uniform(-3, -0.5)
        assigner.update(centers)
        assert_array_equal(assigner.labels, reference.find_nearest(X, centers))


@pytest.mark.parametrize(("n", "d", "k"), [(6000, 1, 301), (8000, 2, 500), (30_001, 5, 333)])
def test_margins_hold_for_groups_of_centers(kernels, n, d, k):
    rng = np.random.default_rng(0)
    X = rng.random((n, d), np.float32)
    centers, velocities = X[:k].astype(np.float64), rng.normal(size=(k, d))
    assigner = create_sorted_assigner(kernels, kernels.QuantizedMatrix(X, None, 2), centers)
    for _ in range(12):
        centers = centers + velocities * 10 ** rng.uniform(-5, -2)
        assigner.update(centers)
        assert_array_equal(assigner.labels[::9], reference.find_nearest(X[::9], centers))


def test_margins_survive_a_change_of_the_encoding(kernels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 130))
    X[::3] += 1e5 * rng.normal(size=130)
    matrix, centers = kernels.QuantizedMatrix(X, None, 2, stores_rows=False), X[:40].copy()
    assigner = kernels.SortedAssigner(
        matrix, centers, reference.find_nearest(X, centers).astype("i4")
    )
    assert matrix.encoding != "f32_direct"
    for _ in range(4):
        centers = centers + rng.normal(size=centers.shape) / 20
        assigner.update(centers)
        assert_array_equal(assigner.labels, reference.find_nearest(X, centers))
    assert matrix.encoding == "f32_direct"


def test_other_readers_of_the_matrix_keep_their_rows(kernels):
    X, centers = make_clusters(np.random.default_rng(0), 3000, 20, 30)
    matrix = kernels.QuantizedMatrix(X, None, 2)
    earlier = kernels.QuantizedAssigner(matrix, 30)
    earlier.update(centers)
    create_sorted_assigner(kernels, matrix, centers).update(centers)
    for assigner in (earlier, kernels.QuantizedAssigner(matrix, 30)):
        assigner.update(X[:30])
        assert_array_equal(assigner.labels, reference.find_nearest(X, X[:30]))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_first_pass_reveals_non_finite_values(kernels, value):
    X, centers = make_clusters(np.random.default_rng(0), 500, 20, 5)
    X[77, 3] = value
    matrix = kernels.QuantizedMatrix(X, None, 1, stores_rows=False)
    kernels.SortedAssigner(matrix, centers, np.zeros(500, np.int32)).update(centers)
    assert not np.isfinite(matrix.l1_deviation)


def test_unsorted_assigner_declines_only_passes_that_its_bounds_cannot_shorten(kernels):
    X, centers = make_clusters(np.random.default_rng(0), 20_000, 30, 200)
    assigner = kernels.QuantizedAssigner(kernels.QuantizedMatrix(X, None, 1), 200)
    assert assigner.try_update(centers)
    assert assigner.try_update(centers + 1e-9)
    expected = assigner.labels.copy()
    assert not assigner.try_update(centers[::-1].copy())
    assert_array_equal(assigner.labels, expected)


@pytest.mark.parametrize(("dtype", "d", "k"), [("f4", 4, 900), ("f4", 12, 600), ("u1", 64, 400)])
def test_memory_is_the_size_of_the_input_plus_64_bytes_a_row(kernels, dtype, d, k):
    X = np.random.default_rng(0).integers(256, size=(150_000, d)).astype(dtype)
    centers = X[:k].astype(np.float64)
    tracemalloc.start()
    matrix = kernels.QuantizedMatrix(X, None, 1, stores_rows=False)
    assigner = kernels.SortedAssigner(matrix, centers, np.zeros(len(X), np.int32))
    assigner.update(centers)
    kernels.ClusterSums(X, None, k, 1).update(assigner.labels)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes <= X.nbytes + 64 * len(X) + 150 * k * (d + 8)


def test_unsupported_sizes_raise(kernels):
    X = np.zeros((5, 2))
    assert not kernels.can_sort_rows(2**31, 2)
    with pytest.raises(ValueError, match="n_rows=5 and n_clusters=1"):
        kernels.SortedAssigner(kernels.QuantizedMatrix(X, None, 1), X[:1], np.zeros(5, np.int32))
