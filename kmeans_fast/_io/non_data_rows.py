"""Detect the rows of a table that are not data: units, totals, subtotals and footnotes."""

import re
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kmeans_fast._io.arrow_types import is_text, to_text
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.number_format import is_missing, is_number
from kmeans_fast._io.table import Table
from kmeans_fast._io.text_rows import Row, count_nonempty, find_numeric_columns, select_cells

# Patterns of labels. Chinese has no word boundaries.
SUM_WORDS = ("(?:grand |sub-?)?totals?", "sum", "summe", "gesamt")
CHINESE_SUM_WORDS = ("合计", "总计", "小计", "合計", "總計", "小計", "汇总")
MEAN_WORDS = ("average", "mean", "overall")
CHINESE_MEAN_WORDS = ("平均值?",)

MIN_TABLE_ROWS = 3
TOP_SEARCH_ROWS = 2
BOTTOM_SEARCH_ROWS = 20
UNIT_SAMPLE_ROWS = 20  # that show which columns are numeric
MIN_FOOTNOTE_WIDTH = 3  # in a narrower table, a row with one text cell may be data
MIN_ROWS_ABOVE_UNLABELED_TOTAL = 8
MAX_CHECKED_COLUMNS = 30
RELATIVE_TOLERANCE = 1e-3  # between a cell and the sum or mean that it states
MIN_MEAN_VARIATION = 0.02  # std / mean; below it, as in a column of years, any row equals the mean
MAX_MEAN_OFFSET = 0.3  # standard deviations between a weighted mean and the plain one
MIN_MATCHING_FRACTION = 0.5  # of a total row's numbers; more must equal their sum or mean
MAX_SUBTOTAL_SEARCH_CELLS = 2_000_000
SUBTOTAL_SAMPLE_SIZE = 20
MIN_SUBTOTALS = 2
MIN_VERIFIED_SUBTOTAL_FRACTION = 2 / 3  # of the sample, rounded down
MAX_LISTED_ROWS = 10  # in a note

_SUM_LABEL = "|".join([rf"\b(?:{'|'.join(SUM_WORDS)})\b", *CHINESE_SUM_WORDS])
_MEAN_LABEL = "|".join([rf"\b(?:{'|'.join(MEAN_WORDS)})\b", *CHINESE_MEAN_WORDS])
_TOTAL_LABEL = re.compile(f"(?:{_SUM_LABEL}|{_MEAN_LABEL})[:：]?", re.IGNORECASE)
_QUALIFIED_LABEL = re.compile(rf"\S.*{_TOTAL_LABEL.pattern}", re.IGNORECASE)  # "League Average"


@np.errstate(over="ignore", invalid="ignore")  # an infinite sum or variance matches no cell
def detect_non_data_rows(table: Table, summary_rows: str, has_schema: bool = False) -> None:
    """Append to `table.non_data_rows`, and describe each kind in `table.notes`.

    A table that `has_schema`, such as a data frame, has totals but no units or footnotes.
    """
    if table.n_rows < MIN_TABLE_ROWS:
        return
    if not has_schema and _has_unit_row(table):
        _exclude_rows(table, [0], "units")

    def exclude_summaries(rows: list[int], content: str) -> None:
        if summary_rows == "exclude":
            table.summary_rows += rows
            _exclude_rows(table, rows, content)

    exclude_summaries(_find_subtotals(table), "subtotals")
    labeled_rows = []
    bottom_rows = range(table.n_rows - 1, max(1, table.n_rows - BOTTOM_SEARCH_ROWS), -1)
    for edge_rows in (range(TOP_SEARCH_ROWS), bottom_rows):
        for index in edge_rows:
            row = table.format_row(index)
            if not count_nonempty(row) or index in table.non_data_rows:
                continue
            if edge_rows is bottom_rows and _is_footnote(row):
                if not has_schema:
                    _exclude_rows(table, [index], "a footnote")
            elif any(map(_TOTAL_LABEL.search, row)):
                labeled_rows.append(index)
            elif index >= MIN_ROWS_ABOVE_UNLABELED_TOTAL and _is_sum_of_rows_above(table, index):
                exclude_summaries([index], "totals")
            else:
                break
    totals = [index for index in sorted(labeled_rows) if _is_total(table, index, labeled_rows)]
    exclude_summaries(totals, "totals")


def _exclude_rows(table: Table, rows: list[int], content: str) -> None:
    table.non_data_rows += rows
    numbers = ", ".join(str(table.get_row_number(row)) for row in rows[:MAX_LISTED_ROWS])
    if len(rows) > MAX_LISTED_ROWS:
        numbers += f" and {len(rows) - MAX_LISTED_ROWS:,} more"
    if len(rows) > 1:
        table.notes.append(f"Rows {numbers} hold {content} and are not clustered.")
    elif rows:
        table.notes.append(f"Row {numbers} holds {content} and is not clustered.")


def _has_unit_row(table: Table) -> bool:
    row = table.format_row(0)
    if table.header is None or any(map(is_number, row)):
        return False
    rows_below = [table.format_row(i) for i in range(1, min(table.n_rows, UNIT_SAMPLE_ROWS))]
    numeric_columns = find_numeric_columns(rows_below)
    n_units = sum(not is_missing(cell) for cell in select_cells(row, numeric_columns))
    n_cells = sum(not is_missing(cell) for cell in row)
    return len(numeric_columns) > 1 and (n_units > 1 or 0 < n_units == n_cells)


def _is_footnote(row: Row) -> bool:
    starts_with_text = not (is_missing(row[0]) or is_number(row[0]))
    return len(row) >= MIN_FOOTNOTE_WIDTH and count_nonempty(row) == 1 and starts_with_text


def _parse_column(table: Table, column: int) -> np.ndarray:
    """Parse a column without reference to the others, so that no ambiguity raises an error."""
    single_column = Table(
        "",
        None,
        [table.columns[column]],
        decimal=table.decimal,
        non_data_rows=table.non_data_rows,
        sheet_cells=None if table.sheet_cells is None else table.sheet_cells[:, column, None],
    )
    return (
        ColumnParser(single_column, "," if table.separator == ";" else ".").parse_numbers(0).values
    )


def _find_number_cells(row: Row) -> list[int]:
    return [column for column, cell in enumerate(row) if is_number(cell)][:MAX_CHECKED_COLUMNS]


def _is_unique(cells: Any, index: int) -> bool:
    text = to_text(cells)
    return bool(pc.sum(pc.equal(text, text[index])).as_py() == 1)


def _is_close(value: float, expected: float) -> bool:
    return bool(abs(value - expected) < RELATIVE_TOLERANCE * abs(expected))


def _is_sum_of_rows_above(table: Table, index: int) -> bool:
    def matches_sum(column: int) -> bool:
        values = _parse_column(table, column)
        above = np.nan_to_num(values[:index])
        return int(np.count_nonzero(above)) > 1 and _is_close(values[index], above.sum())

    columns = _find_number_cells(table.format_row(index))
    return bool(columns) and all(map(matches_sum, columns))


def _is_total(table: Table, index: int, labeled_rows: list[int]) -> bool:
    """Return whether the numbers in row `index`, one of `labeled_rows`, confirm its label.

    If the label fills its cell, one matching sum suffices. So does one matching mean if the label
    is unique in its column; a category "Average" can equal a mean by chance. A partial label such
    as "Total Energies" requires most numbers to match. A mean may be weighted and then matches
    nothing, so a unique label that ends in the word also counts if the row omits a number that all
    data rows have, or if all its numbers are near the means.
    """

    def matches_aggregate(column: int, allow_mean: bool = True) -> bool:
        values = _parse_column(table, column)
        data = np.delete(values, labeled_rows)
        data = data[~np.isnan(data)]
        if np.count_nonzero(data) < 2:
            return False
        aggregates = [data.sum(), np.nansum(values) / 2]  # the other labeled rows may be data
        if allow_mean and data.std() > MIN_MEAN_VARIATION * abs(data.mean()):
            aggregates.append(data.mean())
        return any(_is_close(values[index], aggregate) for aggregate in aggregates)

    def is_omitted(column: int) -> bool:
        values = np.delete(_parse_column(table, column), labeled_rows + table.non_data_rows)
        return is_missing(row[column]) and not np.isnan(values).any()

    def is_near_mean(column: int) -> bool:
        values = _parse_column(table, column)
        data = np.delete(values, labeled_rows)
        data = data[~np.isnan(data)]
        return len(data) > 1 and abs(values[index] - data.mean()) <= MAX_MEAN_OFFSET * data.std()

    row = table.format_row(index)
    columns = _find_number_cells(row)
    if any(
        _QUALIFIED_LABEL.fullmatch(cell) and _is_unique(cells, index)
        for cell, cells in zip(row, table.columns, strict=True)
    ) and (
        any(map(is_omitted, range(min(len(row), MAX_CHECKED_COLUMNS))))
        or (len(columns) > 1 and all(map(is_near_mean, columns)))
    ):
        return True
    label_columns = [table.columns[i] for i, cell in enumerate(row) if _TOTAL_LABEL.fullmatch(cell)]
    is_unique = any(_is_unique(cells, index) for cells in label_columns)
    if label_columns and any(matches_aggregate(i, allow_mean=is_unique) for i in columns):
        return True
    return sum(map(matches_aggregate, columns)) > MIN_MATCHING_FRACTION * len(columns)


def _find_subtotals(table: Table) -> list[int]:
    """Return the rows with a sum label that equal the sum since the previous one, if most do."""
    parse_column = cache(partial(_parse_column, table))

    def matches_sum(row_pair: tuple[int, int]) -> bool:
        previous, index = row_pair
        columns = map(parse_column, _find_number_cells(table.format_row(index)))
        matches = [_is_close(c[index], np.nansum(c[previous + 1 : index])) for c in columns]
        return sum(matches) > MIN_MATCHING_FRACTION * len(matches)

    row_pairs = list(pairwise([-1, *_find_sum_labels(table)]))
    sample = row_pairs[:SUBTOTAL_SAMPLE_SIZE]
    min_matches = max(MIN_SUBTOTALS, int(MIN_VERIFIED_SUBTOTAL_FRACTION * len(sample)))
    if len(row_pairs) < MIN_SUBTOTALS or sum(map(matches_sum, sample)) < min_matches:
        return []
    return [index for _, index in filter(matches_sum, row_pairs)]


def _find_sum_labels(table: Table) -> list[int]:
    """Return the rows with a sum label in the first column or in a text column."""
    middle_row = table.format_row(table.n_rows // 2)
    columns = [
        column
        for column, cell in enumerate(middle_row)
        if (column == 0 or not is_number(cell)) and is_text(table.columns[column])
    ]
    rows: set[int] = set()
    for column in columns[: MAX_SUBTOTAL_SEARCH_CELLS // table.n_rows]:
        text = to_text(table.columns[column])
        matches = pc.match_substring_regex(text, _SUM_LABEL, ignore_case=True)
        rows.update(pc.indices_nonzero(matches).to_pylist())
    return sorted(rows)
