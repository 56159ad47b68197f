"""Validates a user's input and selects its storage."""

from enum import Enum, auto
from typing import Any

import numpy as np

from kmeans_fast._datasets.base import BlockTransform, Dataset
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.shard_files import ArrayShard
from kmeans_fast._datasets.shards import ShardedArray, resolve_vectors
from kmeans_fast._datasets.sparse import SparseDataset
from kmeans_fast._datasets.streamed import StreamedDataset
from kmeans_fast._runtime.lazy_scipy import issparse
from kmeans_fast._runtime.mapped_files import guard_mappings_during_call
from kmeans_fast._runtime.memory import estimate_fit_bytes, get_working_memory
from kmeans_fast._runtime.threads import get_thread_count
from kmeans_fast._runtime.types import Data, Floats
from kmeans_fast._validation.arrays import (
    check_any_weight,
    check_data,
    check_sample_weight,
    check_unmasked,
    get_result_dtype,
)

_MAX_UNCHECKED_SIZE = 1 << 16  # for fewer values, querying the memory limit shows in the run time
_MAX_ALWAYS_COPIED_SIZE = 1 << 21


class Access(Enum):
    """How an algorithm reads the rows."""

    SINGLE_PASS = auto()
    MULTI_PASS = auto()
    RANDOM = auto()  # needs an InMemoryDataset: a memmap is used in place, other stores are loaded


def create_in_memory_dataset(X: Data, weights: Floats | None, n_threads: int) -> InMemoryDataset:
    """Wrap an array or CSR matrix that has passed `check_data`."""
    return (DenseDataset if isinstance(X, np.ndarray) else SparseDataset)(X, weights, n_threads)


def as_dataset(
    X: Data,
    sample_weight: Any = None,
    n_threads: int | None = None,
    access: Access = Access.MULTI_PASS,
    transform: BlockTransform | None = None,
) -> Dataset:
    """Validate `X` and `sample_weight`. Algorithms see each block after `transform`.

    Use the dataset within the same `share_cores` block, which detects a truncated memmap.
    """
    n_threads = get_thread_count(n_threads)
    if type(X) is not np.ndarray or X.ndim != 2:
        X = resolve_vectors(X)
        if isinstance(X, ShardedArray):
            X = _select_shard_storage(X, access, n_threads)
    guard_mappings_during_call(X, sample_weight)
    if type(X) is not np.ndarray or X.size > _MAX_UNCHECKED_SIZE:
        if issparse(X):
            guard_mappings_during_call(*vars(X).values())
        if is_dask_collection(X):
            from kmeans_fast._datasets.dask import DaskDataset
            from kmeans_fast._datasets.dask_chunks import compute_with_weights

            if access is not Access.RANDOM:
                return DaskDataset(X, sample_weight, n_threads, transform)
            X, sample_weight = compute_with_weights(X, sample_weight)
        if _is_sliceable_matrix(X):
            is_loaded = isinstance(X, np.ndarray)
            if access is not Access.RANDOM and not _fits_in_memory(X.shape, X.dtype, is_loaded):
                check_unmasked(X, "X")
                check_data(np.zeros((1, X.shape[1]), X.dtype))
                weights = check_sample_weight(sample_weight, X.shape[0])
                return StreamedDataset(X, weights, n_threads, transform)
            X = X if is_loaded else np.asanyarray(X[0 : X.shape[0]])
    if (values := check_data(X)) is not X:
        guard_mappings_during_call(X := values)  # a data frame may be a view of a memmap
    weights = check_sample_weight(sample_weight, X.shape[0])
    if transform is None:
        return create_in_memory_dataset(X, weights, n_threads)
    if _should_transform_by_block(X, access):
        streamed = StreamedDataset(X, weights, n_threads, transform)
        if access is not Access.RANDOM:
            return streamed
        dataset = streamed.spill()
    else:
        dataset = transform(create_in_memory_dataset(X, weights, n_threads))
    if access is not Access.SINGLE_PASS and dataset.weights is not None:
        check_any_weight(dataset.weights)
    return dataset


def load_dataset(
    X: Data,
    sample_weight: Any = None,
    n_threads: int | None = None,
    transform: BlockTransform | None = None,
) -> InMemoryDataset:
    """`as_dataset` with random access."""
    dataset = as_dataset(X, sample_weight, n_threads, Access.RANDOM, transform)
    assert isinstance(dataset, InMemoryDataset)
    return dataset


def is_dask_collection(X: Data) -> bool:
    return type(X).__module__.startswith("dask") and hasattr(X, "__dask_graph__")


def _select_shard_storage(X: ShardedArray, access: Access, n_threads: int) -> Data:
    """Return one shard in place, several loaded if they fit, or else an array to stream or map."""
    if len(X.shards) == 1 and isinstance(X.shards[0], ArrayShard):
        return X.shards[0].open_array()
    if _fits_in_memory(X.shape, X.dtype, is_loaded=False):
        return X.load(n_threads)
    if access is Access.RANDOM:
        return X.spill(n_threads).open_array()
    return ShardedArray([X.spill(n_threads)]) if X.is_sequential else X


def _fits_in_memory(shape: tuple[int, ...], dtype: np.dtype[Any], is_loaded: bool) -> bool:
    return estimate_fit_bytes(shape, dtype, is_loaded=is_loaded) <= get_working_memory()


def _should_transform_by_block(X: Data, access: Access) -> bool:
    """For a single pass, blocks that stay in cache are faster than a transformed copy of `X`."""
    if issparse(X) or X.size <= _MAX_ALWAYS_COPIED_SIZE:
        return False
    dtype = np.dtype(get_result_dtype(X.dtype))
    return access is Access.SINGLE_PASS or not _fits_in_memory(X.shape, dtype, is_loaded=False)


def _is_sliceable_matrix(X: Data) -> bool:
    """Return whether `X` is a dense numeric matrix. Data frames have no single dtype."""
    return (
        isinstance(getattr(X, "dtype", None), np.dtype)
        and X.dtype.kind in "fiub"
        and len(getattr(X, "shape", ())) == 2
        and hasattr(X, "__getitem__")
        and not (issparse(X) or isinstance(X, np.matrix))
    )
