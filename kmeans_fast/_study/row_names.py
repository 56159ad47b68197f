"""Name rows in the report. The report is shared, so it shows identifiers only on request."""

import re
from collections.abc import Iterable

import numpy as np

from kmeans_fast._io import Table
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.names import to_single_line
from kmeans_fast._study import name_patterns

_MAX_NAME_LENGTH = 60
# Fractions of a name column's sampled cells.
_MIN_FILLED_FRACTION = 0.5
_MIN_DISTINCT_FRACTION = 0.7
_MAX_IDENTIFIER_FRACTION = 0.5
_IDENTIFIER_TEXT = re.compile(
    r"""
      \S@\S                      # an email address
    | ^[\W\d_]*$                 # no letter
    | (\d\D*){5}                 # five digits
    | ^(?=\S*$).*(\d\D*){4}      # one word with four digits
    | ^(?=\S*$).*(?<!\d)0\d\d    # one word with zero padding
    """,
    re.VERBOSE,
)


def find_name_column(parser: ColumnParser, column_indices: Iterable[int]) -> int | None:
    """Return the one of `column_indices` that best names the rows, or None."""
    names = parser.table.names
    return min(
        (index for index in column_indices if _holds_names(parser, index)),
        key=lambda index: not name_patterns.ROW_NAME.search(names[index].lower()),
        default=None,
    )


def format_row_name(
    table: Table, row_index: int, name_column: int | None, allow_identifiers: bool
) -> str:
    """Return the row's cell in `name_column`, or else its row number."""
    if name_column is not None:
        name = table.format_cell(row_index, name_column)
        if name and (allow_identifiers or not _IDENTIFIER_TEXT.search(name)):
            prefix = f"{table.names[name_column]} " if name.isdigit() else ""
            return to_single_line(prefix + name, _MAX_NAME_LENGTH)
    return f"row {table.get_row_number(row_index)}"


def _holds_names(parser: ColumnParser, index: int) -> bool:
    """Whether a column is short text that seldom repeats and is not an identifier."""
    words = name_patterns.split_words(parser.table.names[index])
    is_identifier = name_patterns.IDENTIFIER.search(words) or name_patterns.CREDENTIAL.search(words)
    if is_identifier or not parser.is_text(index):
        return False
    cells = parser.sample_cells(index)
    return bool(
        len(cells) >= _MIN_FILLED_FRACTION * min(parser.table.n_rows, parser.sample_size)
        and len(set(cells)) >= _MIN_DISTINCT_FRACTION * len(cells)
        and np.median([len(cell) for cell in cells]) <= _MAX_NAME_LENGTH
        and sum(bool(_IDENTIFIER_TEXT.search(to_single_line(cell))) for cell in cells)
        < _MAX_IDENTIFIER_FRACTION * len(cells)
    )
