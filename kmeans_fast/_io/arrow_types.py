"""Classify Arrow column types, and convert columns to text, numbers and supported types."""

from typing import Any

import numpy as np

from kmeans_fast._validation.vectors import is_vector_type

DURATION_UNIT = "days"
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def is_duration(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return False
    from pyarrow import types

    return types.is_duration(column.type)


def is_period(column: Any) -> bool:
    return getattr(getattr(column, "type", None), "extension_name", None) == "pandas.period"


def is_text(column: Any) -> bool:
    """Return whether the cells of `column` are strings, dictionary-encoded or not."""
    if isinstance(column, np.ndarray):
        return False
    from pyarrow import types

    value_type = column.type.value_type if types.is_dictionary(column.type) else column.type
    return types.is_string(value_type) or types.is_large_string(value_type)


def is_vector(column: Any) -> bool:
    """Return whether the cells of `column` are lists of numbers."""
    return not isinstance(column, np.ndarray) and is_vector_type(column.type)


def normalize_column(column: Any) -> Any:
    """Cast `column` to a type that Arrow's selection and string kernels support."""
    import pyarrow as pa

    if isinstance(column.type, pa.FixedShapeTensorType):
        return pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    if pa.types.is_list_view(column.type) or pa.types.is_large_list_view(column.type):
        column = pa.chunked_array([column.to_pylist()], pa.large_list(column.type.value_type))
    target_type = _normalize_type(column.type)
    return column if target_type == column.type else column.cast(target_type)


def _normalize_type(arrow_type: Any) -> Any:
    import pyarrow as pa

    def normalize_field(field: Any) -> Any:
        return field.with_type(_normalize_type(field.type))

    if pa.types.is_string_view(arrow_type):
        return pa.large_string()
    if pa.types.is_binary_view(arrow_type):
        return pa.large_binary()
    if pa.types.is_dictionary(arrow_type):
        value_type = _normalize_type(arrow_type.value_type)
        if pa.types.is_duration(value_type):
            return value_type
        return pa.dictionary(arrow_type.index_type, value_type, arrow_type.ordered)
    if pa.types.is_struct(arrow_type):
        return pa.struct(map(normalize_field, arrow_type))
    if pa.types.is_list(arrow_type):
        return pa.list_(normalize_field(arrow_type.value_field))
    if pa.types.is_large_list(arrow_type):
        return pa.large_list(normalize_field(arrow_type.value_field))
    if pa.types.is_fixed_size_list(arrow_type):
        return pa.list_(normalize_field(arrow_type.value_field), arrow_type.list_size)
    return arrow_type


def to_float64(column: Any) -> np.ndarray:
    """Return a writable array with NaN for nulls. Durations and periods give their ticks."""
    if is_duration(column) or is_period(column):
        column = column.cast("int64")
    return np.require(column.cast("float64", safe=False).to_numpy(), requirements="W")


def to_days(durations: Any) -> np.ndarray:
    return to_float64(durations) / _TICKS_PER_DAY[durations.type.unit]


def to_text(column: Any) -> Any:
    """Convert a column of any type to Arrow strings."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(column, np.ndarray):
        column = pa.chunked_array([pa.array(column, from_pandas=True)])
    if is_duration(column):
        return pc.binary_join_element_wise(to_text(to_days(column)), DURATION_UNIT, " ")
    if is_period(column):
        periods = column.type.to_pandas_dtype().__from_arrow__(column)
        labels = np.asarray(periods.astype(str), object)
        return pa.chunked_array([pa.array(labels, pa.string(), mask=periods.isna())])
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # lists, structs, bytes
        texts = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.chunked_array([texts], pa.string())
