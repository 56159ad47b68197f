"""A Dask array or dataframe as a `Dataset`, on Dask's active scheduler."""

import functools
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from kmeans_fast._datasets.base import BlockTransform, Dataset, MapFunction
from kmeans_fast._datasets.dask_checks import create_prototype_row, has_positional_rows
from kmeans_fast._datasets.dask_chunks import Chunk, ChunkedInput
from kmeans_fast._datasets.dask_graph import (
    call_serialized,
    create_name,
    is_distributed,
    map_chunks,
    serialize_function,
)
from kmeans_fast._datasets.dask_outputs import map_rows, persist_labels
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.memory import estimate_fit_bytes, get_working_memory
from kmeans_fast._runtime.types import Data, Floats
from kmeans_fast._validation.arrays import get_result_dtype

type BlockFunction[T] = Callable[[InMemoryDataset], T]

_FAN_IN = 16  # partial results that one task merges


class Block:
    """A chunk as a task's argument. Its `dataset`, with the cache, is never serialized."""

    def __init__(
        self,
        values: np.ndarray,
        weights: Floats | None,
        transform: BlockTransform | None,
        n_threads: int = 1,
    ) -> None:
        # Arrays that arrive over the network may be unaligned.
        self.values = np.require(values, requirements=["A"])
        self._weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
        self._transform, self._n_threads = transform, n_threads

    @cached_property
    def dataset(self) -> InMemoryDataset:
        dataset = DenseDataset(self.values, self._weights, self._n_threads)
        return dataset if self._transform is None else self._transform(dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.values, self._weights, self._transform, self._n_threads)

    def __sizeof__(self) -> int:
        return estimate_fit_bytes(self.values.shape, self.values.dtype, is_loaded=False)


class DaskDataset(Dataset):
    """Computes nothing until a method needs it. Per-row results are Dask collections.

    For repeated passes a cluster persists the blocks. Without a cluster, rows that fit the working
    memory are gathered into one block, and others are read again in every pass.
    """

    def __init__(
        self, X: Data, sample_weight: Any, n_threads: int, transform: BlockTransform | None = None
    ) -> None:
        self.X, self.n_threads, self._transform = X, n_threads, transform
        prototype = create_prototype_row(X)
        self.n_features, self.dtype = prototype.shape[1], get_result_dtype(prototype.dtype)
        block_dtype = prototype.dtype if transform is None else np.dtype(self.dtype)
        row_bytes = estimate_fit_bytes(prototype.shape, block_dtype, is_loaded=False)
        self._max_gathered_rows = get_working_memory() // row_bytes
        self._input = ChunkedInput(X, sample_weight, prototype.dtype, self._max_gathered_rows)

    @property
    def weights(self) -> Any:  # type: ignore[override]
        return self._input.weights

    @cached_property
    def n_samples(self) -> int:  # type: ignore[override]
        return sum(self._input.lengths)

    @cached_property
    def gathered_block(self) -> InMemoryDataset | None:
        """All rows in this process, if they fit: a pass then has no scheduling overhead."""
        if self.n_samples > self._max_gathered_rows or is_distributed():
            return None
        chunk = self._input.gather()
        return Block(chunk.values, chunk.weights, self._transform, self.n_threads).dataset

    def _create_blocks(self, chunks: da.Array, order: str | None = None) -> da.Array:
        function = partial(_create_block, self.weights is not None, self._transform, order)
        return map_chunks(function, chunks, object)

    @cached_property
    def _blocks(self) -> da.Array:
        if is_distributed():  # a block in any other order would also keep a C-ordered copy
            return self._create_blocks(self._input.loaded, "C").persist()
        return self._create_blocks(self._input.loaded)

    @cached_property
    def _blocks_by_start(self) -> dict[int, Delayed]:
        """The nonempty blocks, by the index of their first row."""
        starts = np.cumsum([0, *self._input.lengths]).tolist()
        # An empty block has the same start as the next block, which overwrites it.
        blocks = dict(zip(starts, self._blocks.to_delayed(), strict=False))
        blocks.pop(self.n_samples, None)
        return blocks

    def map_reduce[T](self, function: MapFunction[T], merge: Callable[[T, T], T]) -> T:
        if self.gathered_block is not None:
            return function(self.gathered_block, 0)
        # Each pass is its own task group. The scheduler treats a group that is much larger than
        # its dependencies as root tasks, which it assigns without regard to data locality.
        group = create_name("pass")
        serialized = serialize_function(partial(_call_with_start, function))
        results = [
            delayed(call_serialized)(serialized, block, start, dask_key_name=(group, start))
            for start, block in self._blocks_by_start.items()
        ]
        while len(results) > _FAN_IN:
            results = [
                delayed(_merge_results)(merge, *results[first : first + _FAN_IN])
                for first in range(0, len(results), _FAN_IN)
            ]
        return _merge_results(merge, *dask.compute(*results, optimize_graph=False))

    def map_sum(self, function: BlockFunction[float]) -> float:
        # A single pass needs no chunk lengths, and gains nothing from persisted blocks.
        blocks = self._create_blocks(self._input.lazy)
        terms = map_chunks(partial(_compute_term, function), blocks, float, adjust_chunks={"i": 1})
        return float(terms.compute().sum())

    def map_rows(
        self, function: BlockFunction[np.ndarray], row_shape: tuple[int, ...], dtype: Any
    ) -> Any:
        return map_rows(
            self.X, partial(_call_on_values, function, self._transform), row_shape, dtype
        )

    def persist_labels(
        self, function: BlockFunction[np.ndarray], labels: np.ndarray | None = None
    ) -> Any:
        """Like `map_rows`, but computed now from the cached blocks, if positions identify rows.

        `labels` is the result of `function` on `gathered_block`, if that is known.
        """
        if not has_positional_rows(self.X):
            return self.map_rows(function, (), np.int32)
        if labels is not None:
            return da.from_array(labels, (self._input.lengths,), name=False)
        return persist_labels(map_chunks(partial(_label_block, function), self._blocks, np.int32))


def _create_block(
    is_weighted: bool, transform: BlockTransform | None, order: Any, chunk: Chunk
) -> Block:
    values = np.asarray(chunk.values, order=order)
    return Block(values, chunk.weights if is_weighted else None, transform)


def _call_with_start[T](function: MapFunction[T], block: Block, start: int) -> T:
    return function(block.dataset, start)


def _call_on_values[T](
    function: BlockFunction[T], transform: BlockTransform | None, values: np.ndarray
) -> T:
    return function(Block(values, None, transform).dataset)


def _compute_term(function: BlockFunction[float], block: Block) -> Floats:
    return np.array([function(block.dataset) if len(block.values) else 0.0])


def _label_block(function: BlockFunction[np.ndarray], block: Block) -> np.ndarray:
    return function(block.dataset) if len(block.values) else np.empty(0, np.int32)


def _merge_results[T](merge: Callable[[T, T], T], *results: T) -> T:
    return functools.reduce(merge, results)
