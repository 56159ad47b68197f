"""One batch interface for tables in memory and for files that are too large for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from kmeans_fast._io.errors import InputError
from kmeans_fast._io.options import ReadOptions
from kmeans_fast._io.reading import BatchReader, load_table, open_batch_reader
from kmeans_fast._io.table import Table, concatenate_tables
from kmeans_fast._runtime.memory import get_working_memory

# A study's memory in addition to the table: the parsed, imputed, scaled and quantized values.
STUDY_BYTES_PER_CELL = 32
STUDY_BYTES_PER_ROW = 160
MAX_BATCH_BYTES = 64 << 20
BATCHES_PER_WORKING_MEMORY = 8
MIN_BATCH_ROWS = 64


class TableSource(ABC):
    """A table as consecutive batches of rows. It can be iterated any number of times."""

    is_streamed: bool
    path: Path | None
    n_rows: int
    bytes_per_row: int  # that a study needs for each row that it loads; 0 if all are loaded

    @abstractmethod
    def __iter__(self) -> Iterator[Table]: ...

    @property
    def first_batch(self) -> Table:
        return next(iter(self))

    def gather_rows(self, select_rows: Callable[[Table], np.ndarray]) -> Table:
        """Return the rows whose indices `select_rows` returns for each batch, in one pass."""
        return concatenate_tables([batch.take_rows(select_rows(batch)) for batch in self])

    def take_rows(self, indices: np.ndarray) -> Table:
        """Return the rows at the ascending `indices`."""
        return self.gather_rows(lambda batch: batch.locate_rows(indices))


class InMemorySource(TableSource):
    """A single batch: the table itself."""

    is_streamed = False
    bytes_per_row = 0

    def __init__(self, table: Table) -> None:
        self._table, self.path, self.n_rows = table, table.path, table.n_rows

    def __iter__(self) -> Iterator[Table]:
        yield self._table


class StreamedSource(TableSource):
    """The batches of a file, which each iteration reads again."""

    is_streamed = True

    def __init__(self, reader: BatchReader, decimal: str | None) -> None:
        self._reader, self._decimal = reader, decimal
        self.path, self.n_rows = reader.path, reader.n_rows
        self.bytes_per_row = _estimate_bytes_per_row(reader)
        self._file_versions = _get_file_versions(reader.path)

    def __iter__(self) -> Iterator[Table]:
        # Results of different passes are joined by row index.
        if _get_file_versions(self._reader.path) != self._file_versions:
            raise InputError(f"{self.path}: the file changed after it was opened for streaming")
        batch_bytes = min(MAX_BATCH_BYTES, get_working_memory() // BATCHES_PER_WORKING_MEMORY)
        batch_size = max(MIN_BATCH_ROWS, batch_bytes // self.bytes_per_row)
        start_index = 0
        for batch in self._reader.read_batches(batch_size):
            yield replace(
                batch,
                path=self.path,
                decimal=self._decimal,
                start_index=start_index,
                first_row_number=start_index + 1,
            )
            start_index += batch.n_rows


def open_table(data: Any, **options: Any) -> TableSource:
    """Stream a .npy or Parquet path if a study would exceed the working memory; else load `data`.

    `options` are the fields of `ReadOptions`.
    """
    read_options = ReadOptions(**options)
    reader = open_batch_reader(data, read_options)
    if reader and reader.n_rows * _estimate_bytes_per_row(reader) > get_working_memory():
        return StreamedSource(reader, read_options.decimal)
    return InMemorySource(load_table(data, read_options, reader))


def _get_file_versions(path: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and modification time of `path`, or of each file in that directory."""
    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files}


def _estimate_bytes_per_row(reader: BatchReader) -> int:
    table_bytes = reader.n_bytes // max(1, reader.n_rows)
    return table_bytes + STUDY_BYTES_PER_CELL * reader.n_columns + STUDY_BYTES_PER_ROW
