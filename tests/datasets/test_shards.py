"""A list of shards gives the results of their concatenation, loaded or streamed."""

import os
import tempfile
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import kmeans_fast
from helpers import estimators
from helpers.storage import assert_same_fit, limit_working_memory, make_grid_blobs
from helpers.vectors import as_list_array, write_npy, write_parquet, write_shard, write_shards
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._datasets.shards import resolve_vectors

X = make_grid_blobs(3000, 4, np.float32)
KINDS = ["array", "npy", "npy by column", "memmap", "parquet", "wide parquet", "arrow", "polars"]


@pytest.mark.parametrize("kind", KINDS)
def test_loaded_and_streamed_shards_match_their_concatenation(kind, tmp_path):
    shards = write_shards(X, tmp_path, kind)
    estimators.assert_same_fit(*(KMeans(5, random_state=0).fit(data) for data in (shards, X)))
    expected = KMeans(5, init=X[:5], max_iter=3).fit(X)
    with limit_working_memory(0.2):
        assert not as_dataset(shards).is_in_memory
        assert_same_fit(KMeans(5, init=X[:5], max_iter=3).fit(shards), expected)
        assert_array_equal(expected.predict(shards), expected.labels_)


def test_streamed_fit_is_independent_of_the_shard_boundaries(tmp_path):
    inputs = write_shards(X, tmp_path, "parquet"), write_npy(tmp_path / "X.npy", X)
    with limit_working_memory(0.2):
        estimators.assert_same_fit(*(KMeans(5, random_state=0).fit(data) for data in inputs))


@pytest.mark.parametrize("megabytes", [0.2, 100])
@pytest.mark.parametrize("Estimator", [MiniBatchKMeans, BisectingKMeans])
def test_random_access_estimators(Estimator, megabytes, tmp_path):
    expected = Estimator(5, random_state=0).fit(X)
    with limit_working_memory(megabytes):
        actual = Estimator(5, random_state=0).fit(write_shards(X, tmp_path, "parquet"))
    estimators.assert_same_fit(actual, expected)


@pytest.mark.parametrize("megabytes", [0.2, 100])
@pytest.mark.parametrize("name", ["silhouette", "calinski_harabasz", "davies_bouldin"])
def test_scores(name, megabytes, tmp_path):
    score, labels = getattr(kmeans_fast, f"{name}_score"), X[:, 0] // 4
    expected = score(X, labels)
    with limit_working_memory(megabytes):
        assert score(write_shards(X, tmp_path, "npy"), labels) == expected
        assert score(as_list_array(X), labels) == expected


@given(st.lists(st.integers(0, 30), max_size=5), st.integers(0, 35), st.integers(0, 35))
def test_slices_span_shards(boundaries, start, stop):
    sharded = resolve_vectors(np.split(X[:30], sorted(boundaries)))
    assert_array_equal(sharded[start:stop], X[:30][start:stop], strict=True)


def test_mixed_formats_and_dtypes_are_promoted(tmp_path):
    parts = [X[:9].astype("u1"), X[9:20].astype("f2"), X[20:30]]
    kinds = ["npy", "parquet", "array"]
    shards = [write_shard(p, tmp_path / kind, kind) for p, kind in zip(parts, kinds, strict=True)]
    assert_array_equal(as_dataset(shards).X, np.concatenate(parts), strict=True)


def test_single_npy_file_is_mapped(tmp_path):
    assert isinstance(as_dataset(write_npy(tmp_path / "X.npy", X)).X, np.memmap)


@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_streaming_stays_within_the_working_memory(kind, tmp_path, monkeypatch):
    shards = write_shards(make_grid_blobs(100_000, 16, np.float32), tmp_path, kind)
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    KMeans(2).fit(shards[1])  # imports
    with limit_working_memory(3):
        tracemalloc.start()
        KMeans(4, random_state=0, max_iter=2).fit(shards)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 3e6
    assert not os.listdir(temporary_directory)


@pytest.mark.parametrize("kind", ["npy", "parquet", "array"])
def test_unequal_widths(kind, tmp_path):
    shards = [
        write_shard(X[:9], tmp_path / "a", kind),
        write_shard(X[:9, 1:], tmp_path / "b", kind),
    ]
    second, first = (r"X\[1\]", r"X\[0\]") if kind == "array" else (f"b.{kind}", f".*a.{kind}")
    with pytest.raises(ValueError, match=f"{second}: row 0 .* 3 values, expected 4 as in {first}"):
        KMeans(2).fit(shards)


@pytest.mark.parametrize("megabytes", [0.2, 100])
@pytest.mark.parametrize(
    ("cell", "problem"), [(None, "is null"), ([1], "has 1 values"), ([1, 2, 3, None], "has a null")]
)
def test_invalid_vector_error_names_the_file_and_row(cell, problem, megabytes, tmp_path):
    cells = X.tolist()
    cells[2500] = cell
    shards = [write_npy(tmp_path / "a.npy", X), write_parquet(tmp_path / "b.parquet", cells)]
    message = rf"b\.parquet: row 2500 \(counting from 0\) {problem}"
    with limit_working_memory(megabytes), pytest.raises(ValueError, match=message):
        KMeans(2).fit(shards)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [[1.0]], "b": [[2.0]]}, r"\['a', 'b'\] all contain vectors"),
        ({"id": [1], "x": [0.5]}, "only columns of one numeric type"),
        ({"y": [0.5], "x": [0.5]}, "column names or their order differ"),
    ],
)
def test_ambiguous_parquet_columns(columns, message, tmp_path):
    pq.write_table(pa.table({"x": [0.5], "y": [0.5]}), tmp_path / "a.parquet")
    pq.write_table(pa.table(columns), tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=rf"b\.parquet: .*{message}"):
        KMeans(1).fit([tmp_path / "a.parquet", tmp_path / "b.parquet"])


@pytest.mark.parametrize(
    ("kind", "message"), [("npy", "is truncated"), ("parquet", "not a readable Parquet")]
)
def test_truncated_shard(kind, message, tmp_path):
    shards = write_shards(X, tmp_path, kind)
    os.truncate(shards[-1], 1000)
    with pytest.raises(OSError, match=rf"part4\.{kind}.*{message}"):
        KMeans(2).fit(shards)


def test_inputs_that_are_not_shards(tmp_path):
    (tmp_path / "text.npy").write_text("1,2\n")
    for shard, message in [
        (tmp_path, "is a directory"),
        (tmp_path / "text.npy", "neither a .npy file nor a Parquet file"),
        (write_npy(tmp_path / "objects.npy", np.array([[None]])), "not a readable .npy"),
        (write_npy(tmp_path / "vector.npy", X[0]), r"vector.npy: expected a 2-D array"),
        (np.ma.masked_greater(X, 5), r"X\[1\] has masked values"),
    ]:
        with pytest.raises(ValueError, match=message):
            KMeans(1).fit([X, shard])
    with pytest.raises(FileNotFoundError):
        KMeans(1).fit([str(tmp_path / "missing.npy")])
