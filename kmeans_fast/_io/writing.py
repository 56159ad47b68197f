"""Write a table with added columns, batch by batch."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from kmeans_fast._io.arrow_types import to_text
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.file_formats import WORKBOOK_SUFFIXES, is_parquet
from kmeans_fast._io.names import deduplicate_names
from kmeans_fast._io.table import Table
from kmeans_fast._runtime.extras import require_modules

if TYPE_CHECKING:
    from kmeans_fast._io.xlsx_writer import Sheet

OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_CSV_CHUNK_ROWS = 1 << 16

type AddedColumns = Mapping[str, np.ndarray]  # NaN, None and negative integers become empty cells
type OutputBatch = tuple[Table, AddedColumns]


def get_output_suffix(table: Table) -> str:
    """Return the suffix of the output format that corresponds to the input's; CSV by default."""
    if table.path and table.path.suffix.lower() in WORKBOOK_SUFFIXES:
        return ".xlsx"
    if table.path and is_parquet(table.path):
        return ".parquet"
    return ".tsv" if table.separator == "\t" else ".csv"


def write_table(
    path: Path, batches: Iterable[OutputBatch], extra_sheets: Sequence[Sheet] = ()
) -> None:
    """Write `batches` as one file, in the format that the suffix of `path` denotes."""
    require_modules(f"Writing {path.name}", "pyarrow")
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        require_modules(f"Writing {path.name}", "openpyxl")
        from kmeans_fast._io.xlsx_writer import write_workbook

        tables = ((table, _to_arrow(table, added)) for table, added in batches)
        write_workbook(path, tables, extra_sheets)
    elif suffix == ".parquet":
        _write_parquet(path, batches)
    else:
        with path.open("wb") as file:
            write_delimited(file, batches, "\t" if suffix == ".tsv" else None, allow_bom=True)


def write_delimited(
    file: IO[bytes],
    batches: Iterable[OutputBatch],
    separator: str | None = None,
    allow_bom: bool = False,
) -> None:
    """Write UTF-8 text. The default `separator` is a semicolon if the input's was, else a comma.

    With `allow_bom`, non-ASCII text gets a byte-order mark, without which Excel misreads it.
    """
    require_modules("Writing a table", "pyarrow")
    import pyarrow as pa
    import pyarrow.compute as pc

    from kmeans_fast._io.formulas import get_string_buffers

    n_formulas = 0
    for batch_index, (table, added_columns) in enumerate(batches):
        arrow_table = _to_arrow(table, added_columns)
        separator = separator or (";" if table.separator == ";" else ",")
        columns = [to_text(column) for column in arrow_table.columns]
        if separator != "," and table.separator and ColumnParser(table).decimal == ",":
            added = slice(len(table.columns), None)
            columns[added] = [pc.replace_substring(column, ".", ",") for column in columns[added]]
        if batch_index == 0:
            header = [pa.chunked_array([[name]]) for name in arrow_table.column_names]
            buffers = (buffer for text in header + columns for buffer in get_string_buffers(text))
            if allow_bom and not all(buffer.isascii() for buffer in buffers):
                file.write("\ufeff".encode())
            n_formulas += _write_rows(file, header, separator)
        n_formulas += _write_rows(file, columns, separator)
    if n_formulas:
        warnings.warn(
            f"cells that a spreadsheet would run as formulas got a leading ' ({n_formulas:,})",
            stacklevel=2,
        )


def rename_added_columns(table: Table, added_columns: AddedColumns) -> AddedColumns:
    """Append a number to each added name that the table already has."""
    names = deduplicate_names([*table.names, *added_columns])[len(table.names) :]
    return dict(zip(names, added_columns.values(), strict=True))


def convert_added_column(values: np.ndarray) -> Any:
    """Return an Arrow array with null for each empty cell."""
    import pyarrow as pa

    if values.dtype == object:
        return pa.array(values, pa.string())
    return pa.array(values, mask=np.isnan(values) if values.dtype.kind == "f" else values < 0)


def _to_arrow(table: Table, added_columns: AddedColumns) -> Any:
    import pyarrow as pa

    added_columns = rename_added_columns(table, added_columns)
    columns = [
        pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
        for column in table.columns
    ] + list(map(convert_added_column, added_columns.values()))
    return pa.table(columns, names=[*(table.header or table.names), *added_columns])


def _write_parquet(path: Path, batches: Iterable[OutputBatch]) -> None:
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for table, added_columns in batches:
            arrow_table = _to_arrow(table, added_columns)
            arrow_table = arrow_table.rename_columns(deduplicate_names(arrow_table.column_names))
            if table.pandas_metadata:  # so that pandas restores the index and the dtypes
                metadata = {"pandas": json.dumps(table.pandas_metadata)}
                arrow_table = arrow_table.replace_schema_metadata(metadata)
            writer = writer or stack.enter_context(pq.ParquetWriter(path, arrow_table.schema))
            writer.write_table(arrow_table)


def _write_rows(file: IO[bytes], columns: list[Any], separator: str) -> int:
    """Write columns of strings, and return the number of escaped formulas."""
    import pyarrow as pa
    import pyarrow.csv

    from kmeans_fast._io.formulas import escape_formulas

    escaped, counts = zip(*map(escape_formulas, columns), strict=True)
    for chunk in pa.table(list(escaped), names=[""] * len(escaped)).to_batches(_CSV_CHUNK_ROWS):
        # Arrow quotes all strings or none, and "none" fails if a cell requires quotes.
        for quoting_style in ("none", "needed"):
            sink = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style=quoting_style
            )
            try:
                pyarrow.csv.write_csv(chunk, sink, options)
            except pa.ArrowInvalid:
                continue
            break
        file.write(sink.getvalue())
    return sum(counts)
