"""Columns whose cells are vectors: Arrow, polars and pandas lists, and arrays of objects."""

import sys
from typing import Any

import numpy as np

from kmeans_fast._runtime.types import Data

_NULL_LENGTH = -1
_VECTOR_CELL_TYPES = (np.ndarray, list, tuple)


class InvalidVectorError(ValueError):
    """A row of a column or file is not a vector of the expected length."""

    def __init__(self, source: str, row: int, problem: str) -> None:
        super().__init__(source, row, problem)

    def __str__(self) -> str:
        return "{}: row {} (counting from 0) {}.".format(*self.args)


def is_numeric_type(arrow_type: Any) -> bool:
    from pyarrow import types

    return any(test(arrow_type) for test in (types.is_integer, types.is_floating, types.is_decimal))


def is_vector_type(arrow_type: Any) -> bool:
    """Return whether `arrow_type` is a list of numbers, in any layout, or a tensor."""
    import pyarrow as pa

    arrow_type = getattr(arrow_type, "storage_type", arrow_type)
    list_types = pa.ListType | pa.LargeListType | pa.ListViewType | pa.LargeListViewType
    is_list = isinstance(arrow_type, list_types | pa.FixedSizeListType)
    return is_list and is_numeric_type(arrow_type.value_type)


def _is_instance(X: Data, library: str, *class_names: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(X, tuple(getattr(module, n) for n in class_names))


def find_vector_chunks(X: Data) -> list[Any] | None:
    """Return the chunks of `X` if it is a column of vectors, or a table of one such column."""
    if _is_instance(X, "pandas", "DataFrame"):
        return find_vector_chunks(X.iloc[:, 0]) if X.shape[1] == 1 else None
    if _is_instance(X, "polars", "DataFrame"):
        return find_vector_chunks(X.to_series()) if X.width == 1 else None
    if _is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return find_vector_chunks(X.column(0)) if X.num_columns == 1 else None
    if _is_instance(X, "pyarrow", "Array", "ChunkedArray"):
        return getattr(X, "chunks", [X]) if is_vector_type(X.type) else None
    if _is_instance(X, "polars", "Series"):
        is_vector = hasattr(X.dtype, "inner") and X.dtype.inner.is_numeric()
        return X.get_chunks() if is_vector else None
    if _is_instance(getattr(X, "dtype", None), "pandas", "ArrowDtype"):
        return find_vector_chunks((X.array if hasattr(X, "array") else X).__arrow_array__())
    is_array = isinstance(X, np.ndarray) or _is_instance(X, "pandas", "Series")
    if is_array and X.ndim == 1 and X.dtype == np.object_:
        cells = np.asarray(X)
        return [cells] if any(isinstance(cell, _VECTOR_CELL_TYPES) for cell in cells) else None
    return None


def stack_vectors(
    chunk: Any, source: str, first_row: int = 0, n_features: int | None = None
) -> np.ndarray:
    """Return a nonempty chunk as a matrix, which shares its memory if the layout allows.

    Errors name `source`, where the chunk starts at `first_row`. `n_features` defaults to the length
    of the first vector.
    """
    lengths = get_vector_lengths(chunk)
    n_features = n_features or int(lengths[0])
    if (is_invalid := (lengths != n_features) | (lengths <= 0)).any():
        row = int(is_invalid.argmax())
        problems = {_NULL_LENGTH: "is null or not a vector", 0: "is an empty vector"}
        problem = problems.get(lengths[row], f"has {lengths[row]} values, expected {n_features}")
        raise InvalidVectorError(source, first_row + row, problem)
    values, null_index = flatten_vectors(chunk)
    if null_index is not None:
        raise InvalidVectorError(source, first_row + null_index // n_features, "has a null value")
    if values.size != len(chunk) * n_features:
        raise ValueError(f"{source}: the vectors must contain numbers, not nested arrays.")
    if values.dtype.kind not in "fiub":  # such as decimals
        values = values.astype(np.float64)
    return values.reshape(len(chunk), n_features)


def get_vector_lengths(chunk: Any) -> np.ndarray:
    """Return the length of each vector, or -1 for a null."""
    if isinstance(chunk, np.ndarray):
        lengths = (len(c) if isinstance(c, _VECTOR_CELL_TYPES) else _NULL_LENGTH for c in chunk)
        return np.fromiter(lengths, np.int64, len(chunk))
    if _is_instance(chunk, "polars", "Series"):
        lists = chunk.arr if hasattr(chunk.dtype, "size") else chunk.list
        return lists.len().cast(int).fill_null(_NULL_LENGTH).to_numpy()
    import pyarrow.compute as pc

    arrow_lengths = pc.list_value_length(getattr(chunk, "storage", chunk))
    return _view_arrow_numbers(
        arrow_lengths.fill_null(_NULL_LENGTH) if chunk.null_count else arrow_lengths
    )


def flatten_vectors(chunk: Any) -> tuple[np.ndarray, int | None]:
    """Return the values of all vectors in one array, and the index of the first null value."""
    if isinstance(chunk, np.ndarray):
        values = np.array(chunk.tolist()).ravel()
        objects = values if values.dtype == object else ()
        return values, next((i for i, value in enumerate(objects) if value is None), None)
    if _is_instance(chunk, "polars", "Series"):
        series = chunk.explode(empty_as_null=False, keep_nulls=False)
        return series.to_numpy(), series.is_null().arg_max() if series.has_nulls() else None
    import pyarrow.compute as pc

    array = pc.list_flatten(getattr(chunk, "storage", chunk))
    null_index = array.is_null().index(True).as_py() if array.null_count else None
    return _view_arrow_numbers(array), null_index


def _view_arrow_numbers(array: Any) -> np.ndarray:
    """Nulls become NaN, in a copy."""
    import pyarrow as pa

    if pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    if array.null_count or isinstance(array, pa.ChunkedArray):
        return array.to_numpy(zero_copy_only=False)
    return np.from_dlpack(array)  # `to_numpy` imports pandas
