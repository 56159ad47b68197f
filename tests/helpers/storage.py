"""Arrays in each kind of storage, and the working memory limit that makes them stream."""

import os
import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def make_grid_blobs(n_samples, n_features=4, dtype=np.float64, seed=0):
    """Unit Gaussians centered on the grid {4, 8, 12} ** n_features."""
    rng = np.random.default_rng(seed)
    shape = n_samples, n_features
    return (rng.normal(size=shape) + 4 * rng.integers(1, 4, shape)).astype(dtype)


def assert_same_fit(actual, expected):
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.cluster_centers_.dtype == expected.cluster_centers_.dtype
    epsilon = np.finfo(actual.cluster_centers_.dtype).eps
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, epsilon, atol=1e-10)
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=1e-6)
    assert_allclose(actual.history_["drift"], expected.history_["drift"], atol=1e-12)


def limit_working_memory(megabytes):
    return mock.patch.dict(os.environ, {"KMEANS_FAST_MEMORY_MB": str(megabytes)})


class SliceableArray:
    """The minimal interface of a streamed array: `shape`, `dtype` and row slices."""

    def __init__(self, X):
        self._X, self.shape, self.dtype = X, X.shape, X.dtype

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return self._X[rows]


def as_memmap(X, directory, mode="r"):
    np.save(directory / "X.npy", X)
    return np.load(directory / "X.npy", mmap_mode=mode)


def as_hdf5(X, directory):
    reason = "h5py has no build for Python 3.15" if sys.version_info >= (3, 15) else None
    file = pytest.importorskip("h5py", reason=reason).File(directory / "X.h5", "w")
    return file.create_dataset("X", data=X, chunks=(700, 2))


def as_zarr(X, directory):
    zarr = pytest.importorskip("zarr")
    return zarr.create_array(directory / "X.zarr", data=X, chunks=(3000, 4))
