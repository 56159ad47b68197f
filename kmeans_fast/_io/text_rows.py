"""Predicates on rows of text cells, shared by the layout heuristics."""

from collections.abc import Sequence

from kmeans_fast._io.number_format import is_missing, is_number

type Row = Sequence[str]

COMMENT_PREFIXES = ("# ", "##", "```")
KEY_SUFFIXES = (":", "：")  # of the first cell in a metadata row such as "Author:,Al"
MIN_NUMERIC_FRACTION = 0.5  # of a numeric column's nonmissing cells
MAX_SAMPLED_CELLS = 1000
MIN_SAMPLED_ROWS = 8


def count_nonempty(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def select_cells(row: Row, columns: list[int]) -> list[str]:
    """Return the stripped cells in those of `columns` that the row has."""
    return [row[column].strip() for column in columns if column < len(row)]


def is_comment_row(row: Row) -> bool:
    is_key_value_pair = (
        row[0].endswith(KEY_SUFFIXES)
        and not is_missing(row[0])
        and count_nonempty(row) == 2
        and not row[1].endswith(KEY_SUFFIXES)
    )
    return is_key_value_pair or row[0].startswith(COMMENT_PREFIXES)


def find_numeric_columns(rows: Sequence[Row]) -> list[int]:
    """Return the columns that mostly hold numbers in the first `rows`."""
    columns, width = [], max(map(len, rows))
    rows = rows[: max(MIN_SAMPLED_ROWS, MAX_SAMPLED_CELLS // width)]
    for column in range(width):
        cells = [row[column] for row in rows if column < len(row) and not is_missing(row[column])]
        if cells and sum(map(is_number, cells)) >= MIN_NUMERIC_FRACTION * len(cells):
            columns.append(column)
    return columns
