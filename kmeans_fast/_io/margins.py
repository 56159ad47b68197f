"""Remove the empty rows and columns around a table that was read from a grid."""

from typing import Any

import pyarrow.compute as pc

from kmeans_fast._io.arrow_types import to_text
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.header import Layout
from kmeans_fast._io.table import Table
from kmeans_fast._io.text_rows import count_nonempty

_SEARCH_ROWS = 4096


def trim_empty_margins(table: Table, layout: Layout) -> None:
    """Remove trailing empty rows and outer unnamed empty columns in place; note the `layout`."""
    n_rows = table.n_rows
    if n_rows and not count_nonempty(table.format_row(n_rows - 1)):
        n_rows = max(map(_count_used_rows, table.columns))
    table.columns = [column[:n_rows] for column in table.columns]
    column_slice = slice(None)
    if table.header is not None:
        parser = ColumnParser(table)
        used = [i for i, name in enumerate(table.header) if name.strip() or _has_values(parser, i)]
        column_slice = slice(used[0], used[-1] + 1)
        table.header, table.columns = table.header[column_slice], table.columns[column_slice]
    if table.sheet_cells is not None:
        table.sheet_cells = table.sheet_cells[:n_rows, column_slice]

    if layout.header_index is None:
        table.notes.append("There is no header row, so columns are identified by position.")
    if layout.start_index:
        table.notes.append(f"The table starts on row {layout.start_index + 1}.")


def _count_used_rows(column: Any) -> int:
    """Return the number of rows up to the last nonempty cell."""
    for stop in range(len(column), 0, -_SEARCH_ROWS):
        start = max(0, stop - _SEARCH_ROWS)
        lengths = pc.binary_length(pc.utf8_trim_whitespace(to_text(column[start:stop])))
        if len(rows := pc.indices_nonzero(lengths)):
            return start + rows[-1].as_py() + 1
    return 0


def _has_values(parser: ColumnParser, column: int) -> bool:
    if parser.has_numeric_type(column):
        return parser.table.columns[column].null_count < parser.table.n_rows
    return bool(parser.sample_cells(column))
