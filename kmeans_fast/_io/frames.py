"""Return results as data frames: polars if the table came from polars, otherwise pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kmeans_fast._io.table import Table
from kmeans_fast._io.writing import AddedColumns, convert_added_column, rename_added_columns
from kmeans_fast._runtime.extras import require_modules


def to_frame(table: Table, added_columns: AddedColumns) -> Any:
    """Return `table` and `added_columns` as a data frame."""
    added_columns = rename_added_columns(table, added_columns)
    if table.polars_frame is not None:
        import polars as pl

        return table.polars_frame.with_columns(
            pl.Series(name, convert_added_column(values)) for name, values in added_columns.items()
        )
    require_modules("A data frame", "pandas")
    import pandas as pd

    if table.frame is not None:
        frame = table.frame.copy()
    else:
        columns = (c if isinstance(c, np.ndarray) else _to_series(c) for c in table.columns)
        frame = pd.DataFrame(dict(zip(table.names, columns, strict=True)))
    for name, values in added_columns.items():
        is_integer = values.dtype.kind == "i"
        frame[name] = pd.arrays.IntegerArray(values.copy(), values < 0) if is_integer else values
    return frame


def create_frame(columns: Mapping[str, Any], like: Table, index: str | None = None) -> Any:
    """Return `columns` in the library of `like`. In pandas, the column `index` is the index."""
    if like.polars_frame is not None:
        import polars as pl

        return pl.DataFrame(dict(columns))
    require_modules("A data frame", "pandas")
    import pandas as pd

    frame = pd.DataFrame(columns)
    return frame if index is None else frame.set_index(index)


def _to_series(column: Any) -> Any:
    """Convert to pandas, whose default for int64 with nulls is float64, which rounds."""
    import pandas as pd

    dtypes = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()} if column.null_count else {}
    return column.to_pandas(types_mapper=lambda arrow_type: dtypes.get(str(arrow_type)))
