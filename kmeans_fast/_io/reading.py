"""Read a path or an in-memory object as one `Table`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from kmeans_fast._io.arrow_types import is_text
from kmeans_fast._io.errors import InputError, Parameter
from kmeans_fast._io.file_formats import (
    NPY_SUFFIX,
    UNSUPPORTED_SUFFIXES,
    WORKBOOK_SUFFIXES,
    is_parquet,
)
from kmeans_fast._io.in_memory import convert_object
from kmeans_fast._io.npy import NpyReader
from kmeans_fast._io.options import ReadOptions
from kmeans_fast._io.table import Table
from kmeans_fast._runtime.extras import require_modules


class BatchReader(Protocol):
    """A file whose size is known in advance, and whose rows can be read in batches."""

    path: Path
    n_rows: int
    n_columns: int  # a list column counts once per component
    n_bytes: int  # in memory, approximately

    def read_table(self) -> Table: ...

    def read_batches(self, batch_size: int) -> Iterator[Table]: ...


def read_table(data: Any, **options: Any) -> Table:
    """Read all rows into memory. `options` are the fields of `ReadOptions`."""
    read_options = ReadOptions(**options)
    return load_table(data, read_options, open_batch_reader(data, read_options))


def open_batch_reader(data: Any, options: ReadOptions) -> BatchReader | None:
    """Check a path against `options`. Return a reader if its format supports batches."""
    if not isinstance(data, str | os.PathLike):
        return None
    path = Path(data).expanduser()
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(t"{path}: {Parameter('sheet')} applies to workbooks only")
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path}: {suffix} files are not supported; use CSV, xlsx, Parquet or .npy"
        )
    if suffix == NPY_SUFFIX:
        return NpyReader(path)
    if not is_parquet(path):
        return None
    require_modules(f"Reading {path.name}", "pyarrow")
    from kmeans_fast._io.parquet import ParquetReader

    return ParquetReader(path)


def load_table(data: Any, options: ReadOptions, reader: BatchReader | None) -> Table:
    """Read all rows of `data`, given the result of `open_batch_reader`."""
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        table = reader.read_table() if reader else _read_grid_file(path, options)
        table.path = path
    else:
        table = data if isinstance(data, Table) else _read_object(data, options)
    table.decimal = options.decimal or table.decimal
    if not table.n_rows:
        raise InputError(f"{table.source}: the table has no rows of data")
    return table


def _read_object(data: Any, options: ReadOptions) -> Table:
    table = convert_object(data)
    if any(map(is_text, table.columns)):  # which can label a row as a total
        from kmeans_fast._io.non_data_rows import detect_non_data_rows

        table.decimal = options.decimal
        detect_non_data_rows(table, options.summary_rows, has_schema=True)
    return table


def _read_grid_file(path: Path, options: ReadOptions) -> Table:
    """Read a format that has no schema, so that the header must be detected."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        require_modules(
            f"Reading {path.name}", "python_calamine", "openpyxl", "pyarrow", extra="excel"
        )
        from kmeans_fast._io.workbook import read_workbook

        return read_workbook(path, options)
    require_modules(f"Reading {path.name}", "pyarrow")
    from kmeans_fast._io.delimited import read_delimited

    return read_delimited(path, options)
