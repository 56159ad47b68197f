"""Rows that are read block by block on every pass, because a quantized copy would not fit."""

import functools
import operator
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from kmeans_fast._datasets.base import BlockTransform, Dataset, MapFunction
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.readers import Reader, open_reader
from kmeans_fast._runtime.memory import allocate_result, get_working_memory
from kmeans_fast._runtime.types import Data, Floats
from kmeans_fast._validation.arrays import check_data, get_result_dtype

_BLOCK_BYTES = 8 << 20  # stays in the last-level cache from the read to the cluster sums
_SCRATCH_BYTES_PER_ROW = 32
_READ_AHEAD_BLOCKS = 2  # being read while every core computes


class StreamedDataset(Dataset):
    """Any array with a shape and a dtype that slices by rows. One thread processes each block."""

    def __init__(
        self,
        X: Data,
        weights: Floats | None,
        n_threads: int,
        transform: BlockTransform | None = None,
    ) -> None:
        self.X, self.weights, self.n_threads, self._transform = X, weights, n_threads, transform
        self.n_samples, self.n_features = X.shape
        self.dtype = get_result_dtype(np.dtype(X.dtype))
        memory = get_working_memory()
        row_bytes = self.n_features * np.dtype(X.dtype).itemsize + _SCRATCH_BYTES_PER_ROW
        # The blocks fix the order of summation, so their size must not depend on n_threads.
        self._block_size = max(1, min(_BLOCK_BYTES, memory // 16) // row_bytes)
        chunks = getattr(X, "chunks", None)  # Zarr and HDF5 decode whole chunks
        if chunks and isinstance(chunks[0], int):
            aligned_size = max(1, self._block_size // chunks[0]) * chunks[0]
            self._block_size = max(1, min(aligned_size, memory // 4 // row_bytes))
        max_blocks = max(2, memory // 4 // (self._block_size * row_bytes))
        self._n_workers = min(n_threads + _READ_AHEAD_BLOCKS, max_blocks)

    def map_reduce[T](self, function: MapFunction[T], merge: Callable[[T, T], T]) -> T:
        cores = threading.Semaphore(self.n_threads)

        def process_block(read: Reader, start: int) -> T:
            rows = slice(start, min(start + self._block_size, self.n_samples))
            values = read(rows)
            with cores:
                return function(self._create_block(values, rows), start)

        with open_reader(self.X) as read:
            pool = ThreadPoolExecutor(self._n_workers)
            try:
                starts = range(0, self.n_samples, self._block_size)
                task = functools.partial(process_block, read)
                results = pool.map(task, starts, buffersize=2 * self._n_workers)
                return functools.reduce(merge, results)
            finally:
                pool.shutdown(cancel_futures=True)

    def _create_block(self, values: np.ndarray, rows: slice) -> InMemoryDataset:
        if len(values) != rows.stop - rows.start:
            raise ValueError(f"X has fewer rows than the {self.n_samples} that its shape states.")
        weights = None if self.weights is None else self.weights[rows]
        block = DenseDataset(check_data(values), weights, 1)
        return block if self._transform is None else self._transform(block)

    def map_rows(
        self,
        function: Callable[[InMemoryDataset], np.ndarray],
        row_shape: tuple[int, ...],
        dtype: Any,
    ) -> np.ndarray:
        result = allocate_result((self.n_samples, *row_shape), dtype)
        # A block's result may be far wider than the block.
        step = max(1, min(_BLOCK_BYTES, get_working_memory() // 16) // result[0].nbytes)

        def write_block(block: InMemoryDataset, start: int) -> None:
            out = result[start : start + block.n_samples]
            for first in range(0, len(out), step):
                rows = slice(first, first + step)
                out[rows] = function(block.select_rows(rows) if step < len(out) else block)

        self.map_reduce(write_block, lambda first, second: None)
        return result

    def spill(self) -> InMemoryDataset:
        """Return the transformed rows for random access, in a temporary file if they are large."""
        X = allocate_result((self.n_samples, self.n_features), self.dtype)
        weights = np.ones(self.n_samples)

        def write_block(block: InMemoryDataset, start: int) -> list[np.ndarray]:
            rows = slice(start, start + block.n_samples)
            X[rows] = block.X
            if block.weights is not None:
                weights[rows] = block.weights
            return [] if block.excluded_rows is None else [start + block.excluded_rows]

        excluded_rows = self.map_reduce(write_block, operator.iadd)
        if not excluded_rows:
            return DenseDataset(X, self.weights, self.n_threads)
        dataset = DenseDataset(X, weights, self.n_threads)
        dataset.excluded_rows = np.concatenate(excluded_rows)
        return dataset
