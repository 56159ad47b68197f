"""A matrix whose rows are stored in parts: a list of files or arrays, or a column's chunks."""

import os
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate

import numpy as np

from kmeans_fast._datasets.shard_files import ArrayShard, ParquetShard, Shard, open_shard_file
from kmeans_fast._runtime.lazy_scipy import issparse
from kmeans_fast._runtime.mapped_files import guard_mappings_during_call
from kmeans_fast._runtime.memory import check_temporary_space, get_working_memory
from kmeans_fast._runtime.types import Data
from kmeans_fast._validation.vectors import InvalidVectorError, find_vector_chunks, stack_vectors

_SHARD_SUFFIXES = (".npy", ".parquet", ".pq")
_BATCH_BYTES = 4 << 20


class ShardedArray:
    """The concatenation of shards of equal width. It slices by rows unless `is_sequential`."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = [shard for shard in shards if shard.shape[0]]
        if not self.shards:
            raise ValueError(f"{shards[0].name if len(shards) == 1 else 'X'} has no rows.")
        for shard in self.shards:
            _check_same_features(shard, self.shards[0])
        self._starts = list(accumulate((shard.shape[0] for shard in self.shards), initial=0))
        self.shape = (self._starts[-1], self.shards[0].shape[1])
        self.dtype = np.result_type(*{shard.dtype.newbyteorder("=") for shard in self.shards})
        self.is_sequential = any(isinstance(shard, ParquetShard) for shard in self.shards)
        self._row_bytes = max(1, self.shape[1] * self.dtype.itemsize)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, step = rows.indices(self.shape[0])
        if step != 1:
            raise IndexError(f"Shards support only slices with step 1. Got {rows}.")
        block = np.empty((max(0, stop - start), self.shape[1]), self.dtype)
        index, row = bisect_right(self._starts, start) - 1, start
        while row < stop:
            shard, end = self.shards[index], min(stop, self._starts[index + 1])
            assert isinstance(shard, ArrayShard)
            shard.read_into(block[row - start : end - start], row - self._starts[index])
            index, row = index + 1, end
        return block

    def load(self, n_threads: int) -> np.ndarray:
        """Return all rows in a new array."""
        X = np.empty(self.shape, self.dtype)

        def copy_batch(batch: np.ndarray, start: int) -> None:
            X[start : start + len(batch)] = batch

        self._visit_batches(copy_batch, n_threads)
        return X

    def spill(self, n_threads: int) -> ArrayShard:
        """Decode all rows into an unlinked temporary file, which every later pass reads instead."""
        n_bytes = self.shape[0] * self._row_bytes
        with check_temporary_space(n_bytes):
            file = tempfile.TemporaryFile()  # noqa: SIM115 (the finalizer closes it)

        def open_array() -> np.ndarray:
            return np.memmap(file, self.dtype, "r", shape=self.shape)

        close_file, lock = weakref.finalize(open_array, file.close), threading.Lock()

        def write_batch(batch: np.ndarray, start: int) -> None:
            values = np.ascontiguousarray(batch, self.dtype)
            with lock, check_temporary_space(values.nbytes):
                file.seek(start * self._row_bytes)
                file.write(values)
                file.flush()

        try:
            self._visit_batches(write_batch, n_threads)
        except BaseException:
            close_file()  # a stored traceback must not hold the disk space
            raise
        return ArrayShard("X", open_array)

    def check_finite(self) -> None:
        """Raise an error that names the shard and the row of the first NaN or infinity."""
        for shard in self.shards:
            start = 0
            for batch in shard.iter_batches(self._compute_batch_size(1)):
                if not (is_finite := np.isfinite(batch).all(axis=1)).all():
                    row = start + int(is_finite.argmin())
                    raise InvalidVectorError(shard.name, row, "contains NaN or infinity")
                start += len(batch)

    def _compute_batch_size(self, n_threads: int) -> int:
        # Arrow's buffers take several times the size of the batch that it decodes.
        n_bytes = min(_BATCH_BYTES, get_working_memory() // (16 * n_threads))
        return max(1, n_bytes // self._row_bytes)

    def _visit_batches(self, visit: Callable[[np.ndarray, int], None], n_threads: int) -> None:
        """Call ``visit(batch, first_row)`` for all rows. One thread reads each shard."""
        batch_size, is_canceled = self._compute_batch_size(n_threads), threading.Event()

        def visit_shard(shard: Shard, start: int) -> None:
            for batch in shard.iter_batches(batch_size):
                if is_canceled.is_set():
                    return
                visit(batch, start)
                start += len(batch)

        with ThreadPoolExecutor(n_threads) as pool:
            try:
                list(pool.map(visit_shard, self.shards, self._starts))
            finally:
                is_canceled.set()


def _check_same_features(shard: Shard, first: Shard) -> None:
    if shard.shape[1] != first.shape[1]:
        problem = f"has {shard.shape[1]} values, expected {first.shape[1]} as in {first.name}"
        raise InvalidVectorError(shard.name, 0, problem)
    if shard.columns and first.columns and shard.columns != first.columns:
        raise ValueError(
            f"{shard.name}: the vectors' column names or their order differ from {first.name}."
        )


def resolve_vectors(X: Data) -> Data:
    """Return a `ShardedArray` for a column of vectors or a list of shards, and otherwise `X`."""
    if isinstance(X, list | tuple) and X and _is_shard(X[0]):
        parts = {f"X[{index}]": part for index, part in enumerate(X)}
    elif _is_path(X) or find_vector_chunks(X) is not None:
        parts = {"X": X}
    else:
        return X
    return ShardedArray([shard for name, part in parts.items() for shard in _open_part(part, name)])


def _is_path(X: Data) -> bool:
    if isinstance(X, str):  # other text is more likely data, for which the usual error is clearer
        return X.lower().endswith(_SHARD_SUFFIXES) or os.path.exists(X)
    return isinstance(X, os.PathLike)


def _is_shard(X: Data) -> bool:
    if type(X) is list:
        return False
    is_matrix = len(getattr(X, "shape", ())) == 2 and not issparse(X)
    return is_matrix or _is_path(X) or find_vector_chunks(X) is not None


def _open_part(part: Data, name: str) -> list[Shard]:
    if isinstance(part, str | os.PathLike):
        return [open_shard_file(part, None)]
    chunks = find_vector_chunks(part)
    if chunks is None:
        has_numpy_dtype = isinstance(getattr(part, "dtype", None), np.dtype)
        arrays = [part if has_numpy_dtype and not issparse(part) else np.asarray(part)]
    else:
        guard_mappings_during_call(*chunks)
        arrays, start = [], 0
        for chunk in filter(len, chunks):
            arrays.append(stack_vectors(chunk, name, start, arrays[0].shape[1] if arrays else None))
            start += len(chunk)
    return [ArrayShard(name, partial(_identity, array)) for array in arrays]


def _identity(array: Data) -> Data:
    return array
