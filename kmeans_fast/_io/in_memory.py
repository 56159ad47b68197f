"""Convert data frames, arrays, dicts and lists to a `Table`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kmeans_fast._io.arrow_types import normalize_column
from kmeans_fast._io.errors import InputError
from kmeans_fast._io.table import Table
from kmeans_fast._runtime.extras import require_modules
from kmeans_fast._runtime.mapped_files import copy_if_mapped

_ARROW_TIME_UNITS = ("s", "ms", "us", "ns")
_MAX_EXACT_INTEGER = 2**53  # in float64


def convert_object(data: Any) -> Table:
    """Convert any supported in-memory object."""
    if hasattr(data, "__dask_graph__"):
        data = data.compute()
    if isinstance(data, Mapping) and any(map(_is_scalar, data.values())):
        data = [data]
    if isinstance(data, list | tuple) and data:
        if all(isinstance(row, Mapping) for row in data):
            names = dict.fromkeys(name for row in data for name in row)
            data = {name: [row.get(name) for row in data] for name in names}
        elif any(isinstance(row, np.ma.MaskedArray) for row in data):
            data = np.ma.stack(data)
    if isinstance(data, Mapping):
        return _convert_columns(data, "table")
    if not isinstance(data, np.ndarray | list | tuple) and (table := _convert_frame(data)):
        return table
    return convert_array(data if isinstance(data, np.ma.MaskedArray) else np.asarray(data), "array")


def convert_array(array: np.ndarray, source: str) -> Table:
    """Wrap the columns of an array. Only a mapped file is copied: a study reads it again later."""
    array = copy_if_mapped(array)
    if array.dtype.names and array.ndim == 1:
        return _convert_columns({name: array[name] for name in array.dtype.names}, source)
    if array.ndim not in (1, 2):
        raise InputError(f"{source}: a table has rows and columns, not the shape {array.shape}")
    columns = [array] if array.ndim == 1 else array.T
    return Table(source, None, [_convert_column(column) for column in columns])


def convert_arrow(arrow_table: Any, source: str) -> Table:
    """Wrap an Arrow table. The index columns that its pandas metadata names go last."""
    metadata = arrow_table.schema.pandas_metadata
    index_names = metadata.get("index_columns", []) if metadata else []
    names = arrow_table.column_names
    order = sorted(range(len(names)), key=lambda i: names[i] in index_names)
    return Table(
        source,
        [names[i] for i in order],
        [normalize_column(arrow_table.column(i)) for i in order],
        n_index_columns=sum(name in index_names for name in names),
        pandas_metadata=metadata,
    )


def _is_scalar(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
    return isinstance(value, str | bytes) or not is_sized


def _convert_frame(data: Any) -> Table | None:
    """Convert a data frame or a series, lazy or eager. Return None for any other object."""
    import narwhals as nw

    if nw.dependencies.is_pandas_like_series(data):
        return _convert_pandas(data.to_frame())
    if nw.dependencies.is_pandas_like_dataframe(data):  # narwhals rejects duplicate names
        return _convert_pandas(data)
    if not hasattr(data, "column_names"):  # an Arrow table may have duplicate names too
        frame = nw.from_native(data, allow_series=True, pass_through=True)
        if isinstance(frame, nw.Series):
            data = frame.to_frame().to_native()
        elif isinstance(frame, nw.LazyFrame):
            data = frame.collect().to_native()
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    require_modules("Reading a data frame", "pyarrow")
    import pyarrow as pa

    arrow_table = pa.table(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        columns = list(map(copy_if_mapped, arrow_table.columns))
        arrow_table = pa.Table.from_arrays(columns, schema=arrow_table.schema)
    table = convert_arrow(arrow_table, "data frame")
    if nw.dependencies.is_polars_dataframe(data):
        table.polars_frame = data.clone()
    return table


def _convert_columns(columns: Mapping[Any, Any], source: str) -> Table:
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{source}: the columns differ in length")
    header = [str(name) for name in columns]
    return Table(source, header, [_convert_column(column) for column in columns.values()])


def _convert_pandas(frame: Any) -> Table:
    header = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [_convert_column(column) for _, column in frame.items()]
    index = frame.index
    is_default_index = index.names == [None] and index.dtype.kind in "iu"
    n_index_columns = 0 if is_default_index else index.nlevels
    for level in range(n_index_columns):
        header.append(str(index.names[level] or "index"))
        columns.append(_convert_column(index.get_level_values(level)))
    return Table("data frame", header, columns, n_index_columns=n_index_columns, frame=frame)


def _convert_column(values: Any) -> Any:
    """Return a NumPy array for numbers, and an Arrow chunked array for any other type."""
    mask = None
    if isinstance(values, list | tuple | range):
        values = _convert_sequence(values)
    if isinstance(values, np.ma.MaskedArray):
        values, mask = _split_mask(values)
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype):
        if dtype.kind in "iuf" and np.ndim(values) == 1 and mask is None:
            return np.asarray(values, dtype=dtype.newbyteorder("="))
        if np.ndim(values) > 1:
            values = values.tolist()
        elif dtype.kind == "m" and np.datetime_data(dtype)[0] not in _ARROW_TIME_UNITS:
            values = values.astype("m8[us]")
    require_modules("Reading non-numeric columns", "pyarrow")
    import pyarrow as pa

    try:
        column = pa.array(values, mask=mask, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # such as numbers and text in one column
        column = pa.array([None if value is None else str(value) for value in values], mask=mask)
    return normalize_column(pa.chunked_array(column if hasattr(column, "chunks") else [column]))


def _convert_sequence(values: Any) -> Any:
    """Return an array if all `values` are numbers or NumPy durations, or else a list."""
    value_types = set(map(type, values))
    if all(issubclass(each, int | float | np.number) for each in value_types):
        array = np.asarray(values)
        if array.dtype.kind in "iufm":
            return array
    return [None if value is np.ma.masked else value for value in values]


def _split_mask(array: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the data and the mask. Masked numbers become NaN unless float64 would round them."""
    data, mask = np.asarray(array.data), np.ma.getmaskarray(array)
    if not mask.any():
        return data, None
    is_small_integer = data.dtype.kind in "iu" and np.all(abs(data[~mask]) <= _MAX_EXACT_INTEGER)
    if data.dtype.kind == "f" or is_small_integer:
        return np.where(mask, np.nan, data), None
    return data, mask
