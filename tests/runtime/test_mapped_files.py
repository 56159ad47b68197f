"""A mapped file that is truncated during a call raises an OSError instead of SIGBUS."""

import mmap
import os
import signal
import subprocess
import sys
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import kmeans_fast
from helpers.storage import as_memmap, limit_working_memory, make_grid_blobs
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans
from kmeans_fast._datasets import opening
from kmeans_fast._runtime.mapped_files import guard_mapping

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows locks mapped files")

X = make_grid_blobs(4000)
LABELS = np.arange(len(X)) % 3
CALLS = {
    "fit": lambda data: KMeans(3).fit(data),
    "fit with a k-d tree": lambda data: KMeans(40).fit(data[:, :2]),
    "cosine": lambda data: KMeans(3, metric="cosine").fit(data),
    "minibatch": lambda data: MiniBatchKMeans(3).fit(data),
    "partial_fit": lambda data: MiniBatchKMeans(3).partial_fit(data),
    "bisecting": lambda data: BisectingKMeans(3).fit(data),
    "constrained": lambda data: kmeans_fast.ConstrainedKMeans(3, size_min=900).fit(data),
    "train_codebook": lambda data: kmeans_fast.train_codebook(data, 20),
    "predict": lambda data: KMeans.from_centers(X[:3]).predict(data),
    "transform": lambda data: KMeans.from_centers(X[:3]).transform(data),
    "kmeans_plusplus": lambda data: kmeans_fast.kmeans_plusplus(data, 3),
    "sample_weight": lambda data: KMeans(3).fit(X, sample_weight=data[:, 0]),
    "sweep": lambda data: kmeans_fast.sweep(data, [2, 3]),
    "silhouette": lambda data: kmeans_fast.silhouette_score(data, LABELS),
    "calinski_harabasz": lambda data: kmeans_fast.calinski_harabasz_score(data, LABELS),
    "davies_bouldin": lambda data: kmeans_fast.davies_bouldin_score(data, LABELS),
}


def truncate_after_opening(memmap):
    """Truncate the file when a call has opened the memmap, and has not read it yet."""
    check_sample_weight = opening.check_sample_weight

    def truncate_file(sample_weight, n_samples):
        if n_samples == len(X):
            os.truncate(memmap.filename, 10_000)
        return check_sample_weight(sample_weight, n_samples)

    return mock.patch.object(opening, "check_sample_weight", truncate_file)


def expect_truncation_error():
    return pytest.raises(OSError, match=r"X\.npy is truncated")


@pytest.mark.parametrize(("megabytes", "order"), [(100, "C"), (0.2, "F")])
@pytest.mark.parametrize("name", CALLS)
def test_truncation_during_a_call(name, megabytes, order, tmp_path):
    memmap = as_memmap(np.asarray(X, order=order), tmp_path)
    with limit_working_memory(megabytes), truncate_after_opening(memmap), expect_truncation_error():
        CALLS[name](memmap)


@pytest.mark.parametrize("mode", ["r+", "c"])
@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        lambda memmap: pd.DataFrame(memmap, copy=False),
        lambda m: csr_array((m.ravel(), np.arange(m.size) % 4, np.arange(0, m.size + 1, 4))),
    ],
)
def test_views_of_a_memmap_and_a_failed_refit(wrap, mode, tmp_path):
    model, memmap = KMeans(3).fit(X), as_memmap(X, tmp_path, mode)
    centers, view = model.cluster_centers_, wrap(memmap)
    with truncate_after_opening(memmap), expect_truncation_error():
        model.fit(view)
    assert model.cluster_centers_ is centers


def test_rewritten_file_must_be_opened_again(tmp_path):
    memmap = as_memmap(X, tmp_path)

    def read_while_rewriting():
        with guard_mapping(memmap):
            os.truncate(memmap.filename, 0)
            memmap.sum()
            np.save(memmap.filename, X)

    with expect_truncation_error():
        read_while_rewriting()
    model = KMeans(3).fit(X)
    with expect_truncation_error():
        model.predict(memmap)
    assert_array_equal(model.predict(np.load(memmap.filename, mmap_mode="r")), model.labels_)


def test_memmap_can_be_closed_after_a_call(tmp_path):
    memmap = as_memmap(X, tmp_path)
    mapping = memmap.base
    KMeans(3).fit(memmap)
    mapping.close()
    assert mapping.closed


@pytest.mark.parametrize("guard_is_active", [True, False])
def test_other_bus_errors_reach_the_previous_handler(guard_is_active, tmp_path):
    code = f"""if True:
        import os, resource, numpy as np
        from kmeans_fast._runtime.mapped_files import guard_mapping
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        guarded, other = (np.memmap(name, "u1", "w+", shape=1 << 20) for name in "ab")
        with guard_mapping(guarded):
            if {guard_is_active}:
                os.truncate("b", 0)
                other.sum()
        os.truncate("a", 0)
        guarded.sum()
    """
    command = [sys.executable, "-X", "faulthandler", "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=100)
    assert result.returncode == -signal.SIGBUS
    assert f"line {9 if guard_is_active else 11} in" in result.stderr


def map_arrow_file(table, path, max_chunksize=None):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


@pytest.mark.parametrize("max_chunksize", [None, 1000])
@pytest.mark.parametrize(
    "columns",
    [
        dict(zip("abcd", X.T, strict=True)),
        {"vector": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])},
        {"vector": X.tolist()},
    ],
    ids=["columns", "fixed-size lists", "lists"],
)
@pytest.mark.parametrize("call", [CALLS["fit"], CALLS["silhouette"], kmeans_fast.analyze])
def test_truncated_arrow_file(call, columns, max_chunksize, tmp_path):
    table = map_arrow_file(pa.table(columns), tmp_path / "X.arrow", max_chunksize)
    os.truncate(tmp_path / "X.arrow", 10_000)
    for _ in range(2):  # the second call finds zeros in place of the missing pages
        with pytest.raises(OSError, match="is truncated"):
            call(table)


@pytest.mark.parametrize("library", ["mmap", "pyarrow"])
def test_truncated_file_under_an_array_that_is_not_a_memmap(library, tmp_path):
    path = tmp_path / "X.bin"
    X.tofile(path)
    with path.open("r+b") as file:
        is_mmap = library == "mmap"
        buffer = mmap.mmap(file.fileno(), 0) if is_mmap else pa.memory_map(str(path)).read_buffer()
        array = np.frombuffer(buffer, X.dtype).reshape(X.shape)[3:]
        assert KMeans(3).fit(array).inertia_ > 0
        file.truncate(10_000)
    with pytest.raises(OSError, match="is truncated"):
        KMeans(3).fit(array)


@pytest.mark.parametrize("name", ["fit", "predict", "minibatch"])
def test_truncated_memmap_in_a_dask_graph(name, tmp_path):
    memmap = as_memmap(X, tmp_path)
    chunks = ((1000,) * 4, X.shape[1:])
    lazy = da.map_blocks(
        lambda block_id: memmap[1000 * block_id[0] :][:1000], chunks=chunks, meta=X[:0]
    )
    os.truncate(memmap.filename, 10_000)
    with expect_truncation_error():
        dask.compute(CALLS[name](lazy))


def test_study_outlives_the_truncation_of_its_file(tmp_path):
    memmap = as_memmap(X, tmp_path)
    studies = [kmeans_fast.analyze(data, k=3) for data in (memmap, memmap.filename)]
    os.truncate(memmap.filename, 10_000)
    for study in studies:
        assert_array_equal([study.table.columns[i] for i in range(X.shape[1])], X.T)
    with expect_truncation_error():
        kmeans_fast.analyze(memmap)
