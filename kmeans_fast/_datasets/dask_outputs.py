"""Per-row outputs for Dask input, which stay aligned with their rows, and how they are pickled."""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from kmeans_fast._datasets.dask_checks import check_chunk, create_prototype_row, is_dataframe
from kmeans_fast._datasets.dask_chunks import Chunk, create_chunks
from kmeans_fast._datasets.dask_graph import (
    call_serialized,
    find_shuffles,
    is_distributed,
    map_chunks,
)
from kmeans_fast._runtime.memory import get_working_memory
from kmeans_fast._runtime.types import Data

type RowFunction = Callable[[np.ndarray], np.ndarray]

_MAX_BACKUP_BYTES = 1 << 26
_BACKUP_ATTRIBUTE = "_kmeans_fast_backup"


def map_rows(X: Data, function: RowFunction, row_shape: tuple[int, ...], dtype: Any) -> Any:
    """Lazily apply a picklable `function`, which returns `row_shape` values for each row of `X`.

    An array gives an array. A dataframe gives a series or dataframe that derives from its
    partitions, so Dask computes both together in `X.assign(...)`, even after a shuffle.
    """
    input_dtype = create_prototype_row(X).dtype
    empty = np.empty((0, *row_shape), dtype)
    apply = partial(_apply_to_chunk, function, empty)
    if not is_dataframe(X):
        return map_chunks(apply, create_chunks(X, input_dtype), dtype, row_shape)
    meta = _attach_index(empty, X._meta.index)
    return X.map_partitions(
        _apply_to_partition, pickle.dumps(apply, 4), input_dtype, meta=meta, enforce_metadata=False
    )


def _apply_to_chunk(function: RowFunction, empty: np.ndarray, chunk: Chunk) -> np.ndarray:
    return function(chunk.values) if len(chunk.values) else empty


def _apply_to_partition(partition: Any, pickled_function: bytes, dtype: Any) -> Any:
    result = call_serialized(pickled_function, Chunk(check_chunk(partition, dtype)))
    return _attach_index(result, partition.index)


def _attach_index(values: np.ndarray, index: Any) -> Any:
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index, name="cluster", copy=False)
    return pd.DataFrame(values, index, copy=False)


def persist_labels(labels: da.Array) -> da.Array:
    """Compute `labels` if they fit in memory, so that they no longer depend on the rows."""
    if not is_distributed():
        return labels.persist() if labels.nbytes <= get_working_memory() else labels
    labels = labels.persist()
    if labels.nbytes <= min(_MAX_BACKUP_BYTES, get_working_memory()):  # for a pickle after shutdown
        setattr(labels, _BACKUP_ATTRIBUTE, labels.compute())
    return labels


def detach_labels(labels: Any) -> Any:
    """Return picklable `labels` without futures or training data; None if that is impossible."""
    if (backup := vars(labels).get(_BACKUP_ATTRIBUTE)) is not None:
        return da.from_array(backup, labels.chunks, name=False)
    distributed = sys.modules.get("distributed")
    futures = [] if distributed is None else distributed.futures_of(labels)
    client = futures[0].client if futures else None
    if futures and (client is None or client.status != "running"):
        return None
    options = {"scheduler": client} if futures else {}
    try:
        lengths = _compute_lengths(labels, options)
        if sum(lengths) * labels.dtype.itemsize > get_working_memory():
            return None if futures else labels
        values = labels.compute(**options)
    except OSError:  # the rows' files no longer exist
        return None
    if is_dataframe(labels) and values.index.is_unique:
        import dask.dataframe as dd

        return dd.from_pandas(values, labels.npartitions, sort=False)
    values = np.asarray(values)
    # Nothing identifies the rows of a shuffle. Dask refuses to assign a NumPy array to them.
    return values if find_shuffles(labels) else da.from_array(values, (lengths,), name=False)


def _compute_lengths(labels: Any, options: dict[str, Any]) -> tuple[int, ...]:
    if is_dataframe(labels):
        return tuple(labels.map_partitions(len).compute(**options))
    if not np.isnan(labels.shape[0]):
        return labels.chunks[0]
    lengths = labels.map_blocks(lambda chunk: np.array([len(chunk)]), chunks=(1,), dtype=int)
    return tuple(lengths.compute(**options).tolist())
