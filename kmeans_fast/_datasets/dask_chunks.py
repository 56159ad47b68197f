"""A Dask collection and its weights as one sequence of row chunks.

Each chunk holds its rows together with their weights, so a shuffle cannot separate them.
"""

import mmap
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from kmeans_fast._datasets.dask_checks import (
    check_chunk,
    check_same_row_order,
    check_weight_chunk,
    create_prototype_row,
    is_column_of,
    is_dataframe,
    resolve_shape,
)
from kmeans_fast._datasets.dask_graph import create_name, find_shuffles, is_distributed, map_chunks
from kmeans_fast._runtime.mapped_files import copy_if_mapped
from kmeans_fast._runtime.memory import check_temporary_space
from kmeans_fast._runtime.types import Data, Floats
from kmeans_fast._validation.arrays import check_sample_weight

_OBJECTS = np.empty(0, object)


@dataclass(eq=False)
class Chunk:
    values: np.ndarray
    weights: Floats | None = None

    def __sizeof__(self) -> int:
        return self.values.nbytes + (0 if self.weights is None else self.weights.nbytes)


class ChunkedInput:
    """The chunks of `X`, of which this process can keep `max_rows` rows in memory.

    `lazy` is a 1-D Dask array with one `Chunk` per block, for a single pass.
    """

    def __init__(self, X: Data, sample_weight: Any, dtype: Any, max_rows: int) -> None:
        self._max_rows = max_rows
        self.weights: Any = None  # a NumPy or Dask array in the order of `loaded`; None for ones
        if is_column_of(sample_weight, X):
            self.lazy = create_chunks(X, dtype, sample_weight)
            self._check_lazy_weights()
            return
        self.lazy = create_chunks(X, dtype)
        if sample_weight is None:
            return
        check_same_row_order(self.lazy, sample_weight)
        if dask.is_dask_collection(sample_weight):
            # Rows that are already loaded would not come from the weights' computation.
            self._attach_weights(self.lazy, _as_weight_array(sample_weight, sum(self.lengths)))
            self._check_lazy_weights()
        elif (weights := check_sample_weight(sample_weight, sum(self.lengths))) is not None:
            self._attach_weights(self.loaded, da.from_array(weights, (self.lengths,), name=False))
            self.weights = weights

    def _attach_weights(self, chunks: da.Array, weights: da.Array) -> None:
        self.lazy = da.blockwise(
            *(_set_weights, "i", chunks, "i", weights.rechunk((self.lengths,)), "i"),
            meta=_OBJECTS,
            name=create_name("weighted"),
            align_arrays=False,
            adjust_chunks={"i": self.lengths},
        )
        vars(self).pop("loaded", None)

    def _check_lazy_weights(self) -> None:
        self.lazy = self.loaded
        weights = map_chunks(attrgetter("weights"), self.loaded, np.float64)
        if check_sample_weight(dask.compute(weights.min(), weights.max()), 2) is not None:
            self.weights = weights

    @cached_property
    def is_shuffled(self) -> bool:
        return bool(find_shuffles(self.lazy))

    @property
    def lengths(self) -> tuple[int, ...]:
        return (self.loaded if np.isnan(self.lazy.shape[0]) else self.lazy).chunks[0]

    @cached_property
    def loaded(self) -> da.Array:
        """`lazy` with known lengths and the same rows in every pass. Reads `X` at most once.

        A cluster persists the chunks. Otherwise they stay in memory if they fit; the rest are
        recomputed in every pass, or spilled to disk if a shuffle would reorder them.
        """
        chunks, row_count = self.lazy, self.lazy.shape[0]
        fits_in_memory = row_count <= self._max_rows and not is_distributed()
        if not (fits_in_memory or np.isnan(row_count) or self.is_shuffled):
            return chunks
        if is_distributed():
            chunks, max_rows, spill = chunks.persist(), -1, False
        elif fits_in_memory:
            max_rows, spill = row_count, False
        else:
            max_rows, spill = self._max_rows // chunks.npartitions, self.is_shuffled
        load = dask.delayed(_load_chunk)
        results = dask.compute(*(load(chunk, max_rows, spill) for chunk in chunks.to_delayed()))
        return _create_loaded_array(results, chunks)

    def gather(self) -> Chunk:
        """Concatenate all rows in this process. The chunks become views of the result."""
        chunks = _compute_chunks(self.loaded)
        values = np.concatenate([chunk.values for chunk in chunks])
        boundaries = np.cumsum(self.lengths[:-1], dtype=int)
        views = [Chunk(part) for part in np.split(values, boundaries)]
        if self.weights is not None:
            self.weights = np.concatenate([chunk.weights for chunk in chunks])
            for view, part in zip(views, np.split(self.weights, boundaries), strict=True):
                view.weights = part
        self.lazy = self.loaded = _create_loaded_array(views, self.loaded)
        return Chunk(values, self.weights)


def create_chunks(X: Data, dtype: Any, weight_column: Any = None) -> da.Array:
    """Return a lazy 1-D array with one `Chunk` for each row chunk or partition of `X`."""
    if is_dataframe(X):
        # One expression: Dask would optimize two into separate shuffles or partitionings.
        return X.map_partitions(_convert_partition, weight_column, dtype, meta=_OBJECTS)
    name = create_name("chunk")
    return da.blockwise(_join_columns, "i", X, "ij", meta=_OBJECTS, name=name, value_dtype=dtype)


def compute_with_weights(X: Data, sample_weight: Any) -> tuple[Data, Any]:
    """Compute a Dask array or dataframe and its weights in the same row order."""
    if is_column_of(sample_weight, X):
        dtype = create_prototype_row(X).dtype
        chunks = _compute_chunks(create_chunks(X, dtype, sample_weight))
        values = np.concatenate([chunk.values for chunk in chunks])
        weights = np.concatenate([chunk.weights for chunk in chunks])
        return values, weights
    if sample_weight is not None:
        check_same_row_order(X, sample_weight)
    if isinstance(X, da.Array):
        X = X.map_blocks(copy_if_mapped, meta=X._meta)
        if isinstance(sample_weight, da.Array):
            return dask.compute(X, sample_weight)
    is_lazy = dask.is_dask_collection(sample_weight)
    return X.compute(), sample_weight.compute() if is_lazy else sample_weight


def _as_weight_array(sample_weight: Any, n_samples: int) -> da.Array:
    if is_dataframe(sample_weight):
        meta = np.empty((0,) * sample_weight.ndim)
        sample_weight = sample_weight.map_partitions(check_weight_chunk, meta=meta)
    weights = resolve_shape(sample_weight)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_samples,)}!")
    return weights


def _compute_chunks(chunks: da.Array) -> list[Any]:
    graph: Any = chunks.__dask_graph__()
    keys = chunks.__dask_keys__()
    if all(isinstance(graph[key], DataNode) for key in keys):  # saves a millisecond of scheduling
        return [graph[key].value for key in keys]
    return list(dask.compute(*chunks.to_delayed()))


def _create_loaded_array(results: Any, source: da.Array) -> da.Array:
    """Wrap the results of `_load_chunk`. A length refers to that chunk of `source`."""
    name = create_name("loaded")
    layer: dict[Any, Any] = {
        (name, index): Task((name, index), _check_length, TaskRef((source.name, index)), result)
        if isinstance(result, int)
        else DataNode((name, index), result)
        for index, result in enumerate(results)
    }
    lengths = tuple(item if isinstance(item, int) else len(item.values) for item in results)
    dependencies = [source] if any(isinstance(item, int) for item in results) else []
    graph = HighLevelGraph.from_collections(name, layer, dependencies)
    return da.Array(graph, name, (lengths,), meta=_OBJECTS)


def _convert_partition(partition: Data, weights: Any, dtype: Any) -> Chunk:
    chunk = Chunk(check_chunk(partition, dtype))
    return chunk if weights is None else _set_weights(chunk, weights)


def _join_columns(column_chunks: list[Data], value_dtype: Any) -> Chunk:
    parts = [check_chunk(part, value_dtype) for part in column_chunks]
    return Chunk(parts[0] if len(parts) == 1 else np.hstack(parts))


def _set_weights(chunk: Chunk, weights: Any) -> Chunk:
    if len(weights) != len(chunk.values):
        raise ValueError(
            f"A chunk of X has {len(chunk.values)} rows, but its chunk of sample_weight has "
            f"{len(weights)}. Apply the same filters to both."
        )
    return Chunk(chunk.values, check_weight_chunk(weights))


def _check_length(chunk: Chunk, expected_length: int) -> Chunk:
    if len(chunk.values) != expected_length:
        raise ValueError(
            f"A chunk of X had {expected_length} rows, but {len(chunk.values)} when it was "
            "recomputed. X must be deterministic: persist it, or write it to disk first."
        )
    return chunk


def _load_chunk(chunk: Chunk, max_rows: int, spill: bool) -> Chunk | int:
    """Return `chunk` if it has at most `max_rows` rows, or else a copy on disk or its length."""
    if len(chunk.values) <= max_rows:
        return chunk
    if not spill:
        return len(chunk.values)
    return Chunk(
        _spill_array(chunk.values), None if chunk.weights is None else _spill_array(chunk.weights)
    )


def _spill_array(array: np.ndarray) -> np.ndarray:
    """Return a copy in an unnamed temporary file, which is deleted with it."""
    # A file descriptor for each chunk could exceed the limit on open files.
    options: dict[str, Any] = {} if os.name == "nt" else {"trackfd": False}
    with check_temporary_space(array.nbytes), tempfile.TemporaryFile() as file:
        file.write(np.ascontiguousarray(array).data)
        file.flush()
        mapping = mmap.mmap(file.fileno(), array.nbytes, **options)
    return np.frombuffer(mapping, array.dtype).reshape(array.shape)
