"""Distances and row gathering of a dense dataset."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from kmeans_fast import KMeans
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import RowBuffer

pytestmark = pytest.mark.usefixtures("instruction_set")


@given(
    n=st.sampled_from([1, 2, 7, 63, 65, 700]),
    d=st.sampled_from([1, 2, 3, 5, 16, 33, 515]),
    k=st.sampled_from([1, 2, 3, 8, 9, 17, 24, 33, 47, 64, 131]),
    variant=st.sampled_from(list(reference.DATA_GENERATORS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
    perturbed=st.booleans(),
)
def test_distances_match_the_reference(n, d, k, variant, dtype, order, perturbed):
    rng = np.random.default_rng([n, d, k])
    X = reference.DATA_GENERATORS[variant](rng, n, d).astype(dtype, order=order)
    centers = np.ascontiguousarray(X[rng.integers(n, size=k)], np.float64)
    if perturbed:  # not representable in float32
        centers *= 1 + 1e-9
    distances = DenseDataset(X, None, 2).compute_distances(centers)
    assert distances.dtype == dtype
    expected = np.sqrt(reference.compute_sq_distances(X, centers))
    assert_allclose(distances, expected, rtol=16 * np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "u8", "f2", "f4", "f8"])
def test_distances_accept_any_dtype_and_stride(dtype):
    X = np.random.default_rng(0).integers(9, size=(300, 12)).astype(dtype)[::-2, 1::2]
    centers = X[:5].astype(np.float64)
    expected = np.sqrt(reference.compute_sq_distances(X, centers))
    assert_allclose(DenseDataset(X, None, 1).compute_distances(centers), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thread_count_does_not_change_distances(dtype):
    X = reference.make_mixture(np.random.default_rng(0), 20_011, 7).astype(dtype)
    first, *rest = (
        DenseDataset(X, None, n_threads).compute_distances(X[:5].astype(float))
        for n_threads in (1, 2, 3, 7)
    )
    for other in rest:
        assert_array_equal(other, first)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_transform_rejects_non_finite_values(dtype, value, message):
    X = reference.make_blobs()[0].astype(dtype)
    model = KMeans(3, random_state=0).fit(X)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=message):
        model.transform(X)


@pytest.mark.parametrize("scale", [1e160, 1e-170])
def test_distances_reject_values_out_of_range(scale):
    X = reference.make_blobs()[0] * scale
    with pytest.raises(ValueError, match="Rescale X"):
        DenseDataset(X, None, 1).compute_distances(X[:3])


@given(
    st.sampled_from(["u1", "f2", "f4", "i8", "f8", "?"]),
    st.sampled_from([np.s_[:], np.s_[::-2], np.s_[:, ::3], np.s_[:, :1]]),
    st.sampled_from("CF"),
    st.lists(st.integers(0, 19), min_size=1, max_size=50),
)
def test_gather_rows_equals_fancy_indexing(dtype, view, order, indices):
    X = (np.arange(40 * 7).reshape(40, 7) % 251).astype(dtype, order=order)[view]
    subset = DenseDataset(X, np.arange(len(X), dtype=float), 2).gather_rows(
        np.array(indices), RowBuffer()
    )
    assert_array_equal(subset.X, X[indices], strict=True)
    assert_array_equal(subset.weights, indices)
