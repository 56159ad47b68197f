"""Streamed arrays give the same results as the same rows in memory."""

import errno
import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from helpers.storage import (
    SliceableArray,
    as_hdf5,
    as_memmap,
    as_zarr,
    assert_same_fit,
    limit_working_memory,
    make_grid_blobs,
)
from kmeans_fast import KMeans, kmeans_plusplus, sweep
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.opening import as_dataset, load_dataset
from kmeans_fast._datasets.streamed import StreamedDataset

modifies_mapped_file = pytest.mark.skipif(os.name == "nt", reason="Windows locks mapped files")


STORAGES = {
    "array": lambda X, directory: X,
    "memmap": as_memmap,
    "memmap view": lambda X, directory: as_memmap(np.vstack([X[:999], X]), directory)[999:],
    "memmap by column": lambda X, directory: as_memmap(np.asfortranarray(X), directory),
    "big-endian memmap": lambda X, directory: as_memmap(X.astype(">f8"), directory),
    "hdf5": as_hdf5,
    "zarr": as_zarr,
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_every_storage_matches_the_in_memory_fit(storage, fits_in_memory, tmp_path):
    X = make_grid_blobs(20_000)
    expected = KMeans(5, init=X[:5], max_iter=4).fit(X)
    distances, stored = expected.transform(X), STORAGES[storage](X, tmp_path)
    with limit_working_memory(100 if fits_in_memory else 1):
        assert type(as_dataset(stored)) is (DenseDataset if fits_in_memory else StreamedDataset)
        assert type(load_dataset(stored)) is DenseDataset
        actual = KMeans(5, init=X[:5], max_iter=4).fit(stored)
        assert_same_fit(actual, expected)
        assert_array_equal(actual.predict(stored), expected.labels_)
        assert actual.score(stored) == pytest.approx(-expected.inertia_, rel=1e-12)
        assert_allclose(actual.transform(stored), distances, atol=1e-9)


@settings(max_examples=40)
@given(
    n_samples=st.integers(150, 400),
    n_features=st.integers(1, 20),
    n_clusters=st.integers(1, 6),
    dtype=st.sampled_from([np.float64, np.float32]),
    init=st.sampled_from(["given", "k-means++", "random", "farthest"]),
    weighted=st.booleans(),
    megabytes=st.floats(0.004, 0.009),
)
def test_fit_is_independent_of_block_size(
    n_samples, n_features, n_clusters, dtype, init, weighted, megabytes
):
    X = make_grid_blobs(n_samples if init != "k-means++" else 70, n_features, dtype, n_samples)
    weights = np.sort(np.arange(len(X)) % 3) if weighted else None  # entire blocks have weight 0
    init = X[-n_clusters:] if init == "given" else init
    parameters = {"init": init, "n_init": 1, "max_iter": 3, "random_state": 0}
    expected = KMeans(n_clusters, **parameters).fit(X, sample_weight=weights)
    with limit_working_memory(megabytes):
        actual = KMeans(n_clusters, **parameters).fit(SliceableArray(X), sample_weight=weights)
    assert_same_fit(actual, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16])
def test_integer_and_float16_dtypes(dtype, tmp_path):
    X = (8 * make_grid_blobs(5000)).astype(dtype)
    result_dtype = np.float32 if dtype is np.float16 else np.float64
    expected = KMeans(4, init=X[:4]).fit(X.astype(result_dtype))
    with limit_working_memory(0.3):
        actual = KMeans(4, init=X[:4]).fit(as_memmap(X, tmp_path))
    assert_same_fit(actual, expected)
    assert actual.cluster_centers_.dtype == actual.transform(X).dtype == result_dtype
    assert_allclose(actual.transform(X), expected.transform(X.astype(result_dtype)), atol=1e-4)


@pytest.mark.parametrize("given_centers", [False, True])
def test_cosine_matches_the_in_memory_fit(given_centers):
    X = make_grid_blobs(3000) - 8
    X[:500] = 0  # entire blocks of zero rows
    parameters = {"metric": "cosine", "init": X[-4:] if given_centers else "k-means++"}
    expected = KMeans(4, random_state=0, **parameters).fit(X)
    with (
        limit_working_memory(0.1),
        mock.patch("kmeans_fast._algorithms.initialization.compute_sample_size", lambda *_: 3000),
    ):
        actual = KMeans(4, random_state=0, **parameters).fit(SliceableArray(X))
        assert_same_fit(actual, expected)
        assert_array_equal(actual.predict(SliceableArray(X)), actual.labels_)
        assert actual.score(SliceableArray(X)) == pytest.approx(-expected.inertia_)
        with pytest.raises(ValueError, match="not all zeros"):
            actual.fit(SliceableArray(0 * X))


def test_large_offset_keeps_precision():
    X = make_grid_blobs(3000) + 1.7e9
    expected = KMeans(4, init=X[:4]).fit(X)
    with limit_working_memory(0.1):
        actual = KMeans(4, init=X[:4]).fit(SliceableArray(X))
        assert actual.score(SliceableArray(X)) == pytest.approx(-actual.inertia_, rel=1e-12)
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, rtol=1e-15)


def test_empty_cluster_gets_the_farthest_row():
    X = make_grid_blobs(3000)
    init = np.vstack([X[:3], np.full(4, 999)])
    expected = KMeans(4, init=init).fit(X)
    with limit_working_memory(0.1):
        assert_same_fit(KMeans(4, init=init).fit(SliceableArray(X)), expected)


def test_fit_is_independent_of_thread_count():
    X = SliceableArray(make_grid_blobs(20_000))
    with limit_working_memory(1):
        one, many = (KMeans(6, random_state=0, n_threads=n).fit(X) for n in (1, 5))
    assert_array_equal(one.cluster_centers_, many.cluster_centers_)


def test_plusplus_draws_the_same_rows():
    X, weights = make_grid_blobs(2000), np.arange(2000) % 3
    expected = kmeans_plusplus(X, 6, sample_weight=weights, random_state=1)
    with limit_working_memory(0.1):
        actual = kmeans_plusplus(SliceableArray(X), 6, sample_weight=weights, random_state=1)
    assert_array_equal(actual[1], expected[1])
    assert_array_equal(actual[0], expected[0])


@pytest.mark.parametrize("wrap", [np.asarray, csr_array, SliceableArray])
def test_sampled_seeding_finds_rare_clusters_at_every_scale(wrap):
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    X[[5, 100_000, -1]] += [[1e9, 0], [0, 1e6], [-1e4, 0]]
    with limit_working_memory(2):
        model = KMeans(4, init="k-means||", random_state=0).fit(wrap(X))
    assert sorted(np.bincount(model.labels_)) == [1, 1, 1, len(X) - 3]


def test_sampled_seeding_is_as_good_as_plusplus():
    X = make_grid_blobs(100_000, 3)
    sampled, plusplus = (
        np.mean([KMeans(27, init=init, random_state=seed).fit(X).inertia_ for seed in range(6)])
        for init in ("k-means||", "k-means++")
    )
    assert sampled < 1.01 * plusplus


@pytest.mark.parametrize("heavy_row", [False, True])
def test_peak_memory_is_below_the_limit(heavy_row, tmp_path):
    X = as_memmap(make_grid_blobs(600_000, 8, np.float32), tmp_path)
    weights = np.r_[1e15, np.ones(len(X) - 1)] if heavy_row else None
    with limit_working_memory(4):
        tracemalloc.start()
        model = KMeans(8, random_state=0, max_iter=2).fit(X, sample_weight=weights)
        model.transform(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4e6
    assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, model.predict(X))


def test_sweep_matches_the_in_memory_sweep():
    X = make_grid_blobs(40_000, 1)
    with limit_working_memory(1):
        actual = sweep(SliceableArray(X), range(2, 6), random_state=0)
    assert actual.best_k == 3
    assert_array_equal(actual.best_model.labels_, actual.best_model.predict(X))
    assert_allclose(actual.inertia[1], sweep(X, [3], random_state=0).inertia, rtol=1e-3)


def test_nan_in_the_last_block():
    X = make_grid_blobs(3000)
    X[-1, 2] = np.nan
    with limit_working_memory(0.1), pytest.raises(ValueError, match="Input X contains NaN"):
        KMeans(3).fit(SliceableArray(X))


def test_wrong_number_of_columns():
    model = KMeans(3).fit(make_grid_blobs(100, 3))
    with limit_working_memory(0.1), pytest.raises(ValueError, match="X has 4 features"):
        model.predict(SliceableArray(make_grid_blobs(3000)))


@modifies_mapped_file
@pytest.mark.parametrize("megabytes", [0.3, 100])
@pytest.mark.parametrize("order", "CF")
def test_truncated_file(megabytes, order, tmp_path):
    X = as_memmap(np.asarray(make_grid_blobs(10_000), order=order), tmp_path)
    os.truncate(X.filename, 100_000)
    with limit_working_memory(megabytes), pytest.raises(OSError, match=r"X\.npy is truncated"):
        KMeans(3).fit(X)


@modifies_mapped_file
@pytest.mark.parametrize("order", "CF")
def test_file_truncated_during_a_fit(order, tmp_path):
    X = as_memmap(np.asarray(make_grid_blobs(10_000), order=order), tmp_path)

    def truncate(rows, n_clusters, random_state):
        os.truncate(X.filename, 100_000)
        return np.eye(n_clusters, 4)

    with limit_working_memory(0.3), pytest.raises(OSError, match=r"X\.npy is truncated"):
        KMeans(3, init=truncate).fit(X)


@modifies_mapped_file
def test_memmap_contents_take_precedence_over_its_path(tmp_path):
    X = make_grid_blobs(10_000)
    model = KMeans(4, random_state=0).fit(X)
    replaced = as_memmap(X, tmp_path)
    os.remove(replaced.filename)
    changed = as_memmap(-X, tmp_path, "c")
    changed *= -1
    with limit_working_memory(0.3):
        assert_array_equal(model.predict(replaced), model.labels_)
        assert_array_equal(model.predict(changed), model.labels_)


def test_spilled_labels_leave_no_file_and_report_a_full_disk(tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    X = SliceableArray(make_grid_blobs(10_000))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with limit_working_memory(0.15):
        assert not KMeans(3, max_iter=1).fit(X).labels_.flags.owndata
        monkeypatch.setattr(os, "posix_fallocate", raise_disk_full, raising=False)
        with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
            KMeans(3).fit(X)
    assert not list(tmp_path.iterdir())


def test_arrays_do_not_import_dask():
    code = "import sys, kmeans_fast as k; k.KMeans(1).fit([[0]]); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
