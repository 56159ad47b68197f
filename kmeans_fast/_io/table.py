"""A table in memory, or one batch of the rows of a larger one."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kmeans_fast._io.arrow_types import is_duration, is_period, to_text
from kmeans_fast._io.errors import InputError, Message
from kmeans_fast._io.names import deduplicate_names, find_name, to_single_line

# A workbook's cell: its stored value, its number format, and whether it stores a number or is a
# formula without a stored result.
SHEET_CELL = np.dtype(
    [("value", object), ("format", object), ("is_number", bool), ("is_uncalculated", bool)]
)


@dataclass(eq=False)
class Table:
    """Unparsed columns, and the layout that the reader detected.

    A column is a NumPy array of numbers or an Arrow chunked array of any type. Row indices start
    at 0; row numbers, which messages show, are those of a spreadsheet.
    """

    source: str
    header: list[str] | None
    columns: list[Any]
    path: Path | None = None
    first_row_number: int = 1
    separator: str | None = None
    decimal: str | None = None  # the decimal separator, if the user gave it
    non_data_rows: list[int] = field(default_factory=list)  # units, totals and footnotes
    summary_rows: list[int] = field(default_factory=list)  # the totals among those
    notes: list[str] = field(default_factory=list)
    n_index_columns: int = 0  # the last columns, which hold a data frame's index
    frame: Any = None  # the pandas data frame that the columns came from
    polars_frame: Any = None  # or the polars one
    sheet_cells: np.ndarray | None = None  # of SHEET_CELL, shape (n_rows, n_columns)
    pandas_metadata: dict[str, Any] | None = None  # of an Arrow table or a Parquet file
    row_numbers: np.ndarray | None = None  # if they are not consecutive
    start_index: int = 0  # of a batch's first row in its `TableSource`

    @property
    def n_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @cached_property
    def names(self) -> list[str]:
        """A distinct single-line name for each column."""
        header = self.header or [""] * len(self.columns)
        return deduplicate_names(
            to_single_line(text) or f"column {position}" for position, text in enumerate(header, 1)
        )

    def find_column(self, key: str | int) -> int:
        """Return the index of a column given by name, or else by position from 1."""
        key = str(key).strip()
        if key in self.names or not key.isdecimal():
            return find_name(key, self.names, self.source)
        if not 1 <= int(key) <= len(self.columns):
            raise InputError(
                f"{self.source}: no column {key}; positions run from 1 to {len(self.columns)}"
            )
        return int(key) - 1

    def format_cell(self, row: int, column: int) -> str:
        """Return one cell as a single line of text."""
        values, row = self.columns[column], int(row)
        if is_duration(values) or is_period(values):
            values, row = to_text(values[row : row + 1]), 0
        value = values[row]
        value = value.item() if isinstance(value, np.generic) else value.as_py()
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{value:.15g}"
        return "" if value is None else to_single_line(str(value))

    def format_row(self, row: int) -> list[str]:
        return [self.format_cell(row, column) for column in range(len(self.columns))]

    def get_row_number(self, row: int) -> int:
        if self.row_numbers is None:
            return self.first_row_number + row
        return int(self.row_numbers[row])

    def make_cell_error(self, row: int, column: int, cause: Message) -> InputError:
        location = f"row {self.get_row_number(row)}, column {self.names[column]!r}"
        return InputError(t"{self.source}: {location}: {cause}")

    def locate_rows(self, source_indices: np.ndarray) -> np.ndarray:
        """Return the indices in this batch of those ascending `source_indices` that it holds."""
        start, stop = source_indices.searchsorted(
            [self.start_index, self.start_index + self.n_rows]
        )
        return source_indices[start:stop] - self.start_index

    def take_rows(self, indices: np.ndarray) -> Table:
        """Return a copy of the rows at `indices`, which keep their row numbers."""
        numbers = self.row_numbers
        return replace(
            self,
            columns=[column.take(indices) for column in self.columns],
            non_data_rows=np.flatnonzero(np.isin(indices, self.non_data_rows)).tolist(),
            summary_rows=np.flatnonzero(np.isin(indices, self.summary_rows)).tolist(),
            frame=None if self.frame is None else self.frame.take(indices),
            polars_frame=None if self.polars_frame is None else self.polars_frame[indices],
            sheet_cells=None if self.sheet_cells is None else self.sheet_cells[indices],
            row_numbers=self.first_row_number + indices if numbers is None else numbers[indices],
            start_index=0,
        )


def concatenate_tables(parts: Sequence[Table]) -> Table:
    """Concatenate the results of `take_rows` on the batches of one source."""
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.columns for part in parts), strict=True)
    return replace(
        parts[0],
        columns=[_concatenate_columns(column) for column in columns],
        row_numbers=np.concatenate([np.asarray(part.row_numbers) for part in parts]),
    )


def _concatenate_columns(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import pyarrow as pa

    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
