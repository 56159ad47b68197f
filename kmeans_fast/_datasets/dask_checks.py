"""Validation of Dask collections and of their chunks."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from kmeans_fast._datasets.dask_graph import find_shuffles
from kmeans_fast._runtime.lazy_scipy import issparse
from kmeans_fast._runtime.mapped_files import copy_if_mapped
from kmeans_fast._runtime.types import Data, Floats
from kmeans_fast._validation.arrays import check_data, check_unmasked, get_result_dtype


def is_dataframe(collection: Any) -> bool:
    """Return whether `collection` is a Dask dataframe or series."""
    return hasattr(type(collection), "to_dask_array")


def has_positional_rows(X: Data) -> bool:
    """Return whether a position identifies the same row in every computation of `X`."""
    return not (is_dataframe(X) or find_shuffles(X))


def resolve_shape(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def create_prototype_row(X: Data) -> np.ndarray:
    """Return a validated row of zeros with the columns and the dtype of `X`."""
    if isinstance(X, da.Array):
        X = resolve_shape(X) if np.isnan(X.shape[1:]).any() else X
        return check_data(np.zeros((1, *X.shape[1:]), X.dtype))
    if not is_dataframe(X):
        raise TypeError(f"X must be a Dask array or dataframe, not a {type(X).__name__}.")
    if X.ndim == 1:
        return check_data(np.zeros(1))  # raises the error for 1-D input
    dtypes = set(X.dtypes)
    is_numpy = dtypes and all(
        isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes
    )
    dtype = get_result_dtype(np.result_type(*dtypes)) if is_numpy else np.float64
    return check_data(np.zeros((1, len(X.columns)), dtype))


def check_chunk(chunk: Data, dtype: Any) -> np.ndarray:
    """Return the values of an array chunk, or of a dataframe partition converted to `dtype`."""
    if issparse(chunk):
        raise TypeError("Dask arrays must have dense chunks. Compute X to get a sparse matrix.")
    if not len(chunk):
        return np.empty(chunk.shape, dtype)
    # Other tasks read the values, where a truncated memmap would not be detected.
    values = check_data(copy_if_mapped(chunk))
    return values if isinstance(chunk, np.ndarray) else values.astype(dtype, copy=False)


def check_weight_chunk(chunk: Any) -> Floats:
    check_unmasked(chunk, "sample_weight")
    return np.asarray(copy_if_mapped(chunk), np.float64)


def is_column_of(sample_weight: Any, X: Data) -> bool:
    """Return whether `sample_weight` is a Dask series derived from the partitions of `X`."""
    if not (is_dataframe(X) and is_dataframe(sample_weight) and sample_weight.ndim == 1):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(are_co_aligned(X.expr, sample_weight.expr))


def check_same_row_order(X: Data, sample_weight: Any) -> None:
    """Raise ValueError unless the rows of `X` can be paired with their weights by position."""
    if np.isscalar(sample_weight):
        return
    is_lazy = dask.is_dask_collection(sample_weight)
    if find_shuffles(X) != (find_shuffles(sample_weight) if is_lazy else set()):
        raise ValueError(
            "sample_weight cannot be paired with the rows of X: a Dask shuffle (merge, set_index, "
            "groupby, ...) orders the rows differently in each computation. Select both from one "
            "dataframe, as in fit(frame[columns], sample_weight=frame['weight']), or call "
            "frame.persist() before deriving them."
        )
