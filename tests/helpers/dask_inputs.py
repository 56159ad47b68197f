"""Dask collections whose chunk lengths or row order are unknown."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kmeans_fast import KMeans

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")


def hide_chunk_lengths(lazy):
    chunks = (np.nan,) * lazy.numblocks[0], *lazy.chunks[1:]
    return da.Array(lazy.dask, lazy.name, chunks, lazy.dtype)


def make_frame():
    """Rows at x = 0 and 10 have weight; the others would move the centers."""
    x = np.random.default_rng(0).choice([0.0, 1.0, 9.0, 10.0], 1200)
    table = pd.DataFrame({"id": range(1200), "x": x, "weight": 2.0 * (x % 10 == 0), "unused": 0})
    return dd.from_pandas(table, npartitions=6)


def merge_weights(frame, directory=None):
    return frame[["id", "x"]].merge(frame[["id", "weight"]].repartition(npartitions=5), on="id")


def read_back_parquet(frame, directory):
    """The optimizer fuses the files into fewer partitions if only some columns are read."""
    frame.to_parquet(directory, write_index=False)
    return dd.read_parquet(directory)


def filter_merged(frame, directory):
    merged = merge_weights(frame)
    return merged[merged.id % 3 > 0]


REORDERINGS = {
    "merge": merge_weights,
    "shuffle": lambda frame, _: frame.shuffle("id", ignore_index=True),
    "set_index": lambda frame, _: frame.assign(key=frame.id % 7).set_index("key"),
    "groupby": lambda frame, _: frame.groupby("id").max(split_out=3),
    "sample": lambda frame, _: merge_weights(frame).sample(frac=0.5),
    "filter": filter_merged,
    "parquet": read_back_parquet,
}


def assert_rows_stay_aligned(frame):
    X, weights = frame[["x"]], frame.weight
    model = KMeans(2, init=[[2], [8]])
    labels = model.fit_predict(X, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, [[0], [10]])
    assert model.inertia_ == model.score(X, sample_weight=weights) == 0
    joined = frame.assign(
        fitted=labels, predicted=model.predict(X), distance=model.transform(X)[0]
    ).compute()
    assert_array_equal(joined.fitted, joined.x > 5)
    assert_array_equal(joined.predicted, joined.x > 5)
    assert_allclose(joined.distance, joined.x)
    projected = frame.assign(cluster=labels)[["weight", "x", "cluster"]].compute()
    assert_array_equal(projected.cluster, projected.x > 5)
