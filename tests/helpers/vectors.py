"""Matrices stored as columns of vectors and as lists of shards."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq


def as_fixed_size_list(X):
    return pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])


def as_list_array(X):
    return as_fixed_size_list(X).cast(pa.list_(pa.from_numpy_dtype(X.dtype)))


def write_parquet(path, vectors, **options):
    pq.write_table(pa.table({"id": np.arange(len(vectors)), "embedding": vectors}), path, **options)
    return path


def write_npy(path, X):
    np.save(path, X)
    return path


def write_shard(X, stem, kind):
    """Return the rows `X` as a shard of the given kind, stored at `stem` if it is a file."""
    npy_path, parquet_path = stem.with_suffix(".npy"), stem.with_suffix(".parquet")
    match kind:
        case "array":
            return X
        case "npy":
            return write_npy(npy_path, X)
        case "npy by column":
            return str(write_npy(npy_path, np.asfortranarray(X, X.dtype.newbyteorder(">"))))
        case "memmap":
            return np.load(write_npy(npy_path, X), mmap_mode="r")
        case "parquet":
            return write_parquet(parquet_path, as_list_array(X), row_group_size=97)
        case "wide parquet":
            pd.DataFrame(X, np.arange(len(X)) ** 2).rename(columns=str).to_parquet(parquet_path)
            return parquet_path
        case "arrow":
            return as_fixed_size_list(X)
        case "polars":
            return pl.Series(X)


def write_shards(X, directory, kind, boundaries=(1, 700, 700, 1900)):
    parts = np.split(X, boundaries)
    return [write_shard(part, directory / f"part{i}", kind) for i, part in enumerate(parts)]
