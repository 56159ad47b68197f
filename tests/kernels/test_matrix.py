"""Kernels that read dense rows: conversion, gathering, normalization and direct distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.kernels import dense_cases

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
VIEWS = [np.s_[:], np.s_[::-2], np.s_[:, ::-3], np.s_[:, 2:9], np.s_[:, :1]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_stride_is_read_in_place(kernels, dtype):
    rng = np.random.default_rng(0)
    values = rng.uniform(0 if dtype[0] == "u" else -100, 100, (150, 40)).astype(dtype)
    for X in [array[view] for array in (values, np.asfortranarray(values)) for view in VIEWS]:
        centers = np.ascontiguousarray(X[:5], dtype=np.float64)
        labels, _ = kernels.find_nearest_brute_force(X, centers, None)
        assert_array_equal(labels, reference.find_nearest(X, centers))
        assert_array_equal(
            kernels.compute_assigned_sq_distances(X, centers, labels, 1),
            reference.compute_sq_distances(X, centers).min(axis=1),
        )
        indices, out = rng.integers(len(X), size=9), np.empty((9, X.shape[1]), dtype)
        kernels.take_rows(X, indices, out, 1)
        assert_array_equal(out, X[indices])


@pytest.mark.parametrize(
    "X", [np.ones(3), np.ones((0, 3)), np.ones((2, 3), complex), np.ones((2, 3), ">f8")]
)
def test_an_unsupported_matrix_is_rejected(kernels, X):
    with pytest.raises(TypeError, match="Expected"):
        kernels.normalize_rows(X, False, 1)


@pytest.mark.parametrize("labels", [None, np.zeros(4, "i8"), np.zeros(3, "i4")])
def test_labels_of_the_wrong_dtype_or_length_are_rejected(kernels, labels):
    with pytest.raises(TypeError, match="Expected 4 contiguous int32 values"):
        kernels.compute_assigned_sq_distances(np.ones((4, 2)), np.ones((1, 2)), labels, 1)


@given(dense_cases())
def test_direct_distances_are_bit_identical_to_numpy(kernels, case):
    X, centers, _ = case
    centers, sq_distances = centers[:7], np.empty(len(X))
    expected = reference.compute_sq_distances(X, centers)
    labels, inertia = kernels.find_nearest_brute_force(X, centers, sq_distances)
    assert_array_equal(labels, expected.argmin(axis=1))
    assert_array_equal(sq_distances, expected.min(axis=1))
    assert inertia == pytest.approx(sq_distances.sum(), 1e-12, 0)
    assert_array_equal(kernels.compute_assigned_sq_distances(X, centers, labels, 2), sq_distances)


@given(dense_cases(), st.sampled_from([np.float32, np.float64]), st.booleans())
def test_gather_rows_converts_and_centers_the_selected_rows(kernels, case, dtype, subtract_origin):
    X, centers, rng = case
    indices = rng.integers(len(X), size=len(X) + 3)
    rows, l1_deviation = kernels.gather_rows(
        X, indices, centers[0], dtype is np.float32, subtract_origin, 2
    )
    diffs = X[indices] - centers[0]
    assert_array_equal(rows, (diffs if subtract_origin else X[indices]).astype(dtype), strict=True)
    assert l1_deviation == pytest.approx(np.abs(diffs).sum(), 1e-10, 0)


@given(dense_cases(), st.sampled_from([1e-150, 1, 1e150]), st.booleans())
def test_normalize_rows_is_accurate_at_any_scale(kernels, case, scale, to_float32):
    X = case[0].astype(np.float64)
    X[-1] = 0
    norms = np.linalg.norm(X, axis=1, keepdims=True)
    rows, sq_norms = kernels.normalize_rows(X * scale, to_float32, 2)
    assert rows.dtype == (np.float32 if to_float32 else np.float64)
    assert_allclose(rows, X / np.where(norms, norms, 1), 0, 1e-7 if to_float32 else 1e-14)
    assert_array_equal(sq_norms > 0, X.any(axis=1))
    assert np.isfinite(sq_norms).all()
