"""Detect the header and the first data row among the first rows of a grid of text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmeans_fast._io.errors import InputError, Parameter
from kmeans_fast._io.names import normalize_name
from kmeans_fast._io.number_format import is_missing, is_number
from kmeans_fast._io.text_rows import (
    Row,
    count_nonempty,
    find_numeric_columns,
    is_comment_row,
    select_cells,
)

HEAD_ROWS = 120  # that the readers pass to `detect_header`
MIN_FILL_FRACTION = 0.5  # of the table's width; a header or a data row has more nonempty cells
MIN_NUMBER_FRACTION = 0.5  # of its cells in numeric columns; a data row has more numbers
MAX_RECURRING_FRACTION = 0.5  # of a header's names that also occur in their own columns
MIN_SEQUENCE_LENGTH = 5  # of evenly spaced integers that are column names
SEQUENCE_SAMPLE_ROWS = 12
MIN_SEQUENCE_ROW_FRACTION = 0.25  # of the data rows; from there, a sequence implies no header
RANGE_INDEX_PREFIX = ["0", "1", "2"]  # the names that pandas gives an array's columns
_YEAR = re.compile(r"(18|19|20)\d\d")


class Layout(NamedTuple):
    """Row indices in the grid."""

    header_index: int | None
    first_data_index: int

    @property
    def start_index(self) -> int:
        return self.first_data_index if self.header_index is None else self.header_index


def detect_header(
    head: Sequence[Row], header: int | None, source: str, expected_names: list[str] | None = None
) -> Layout:
    """Return the layout of the rows `head`. `header` and `expected_names` are `ReadOptions`."""
    nonempty_rows = {i: row for i, row in enumerate(head) if count_nonempty(row)}
    if not nonempty_rows:
        raise InputError(f"{source}: the table is empty")
    if header:
        if header - 1 not in nonempty_rows:
            raise InputError(t"{source}: {Parameter('header', header)} selects an empty row")
        return Layout(header - 1, header)
    rows = {i: row for i, row in nonempty_rows.items() if not is_comment_row(row)} or nonempty_rows
    if header == 0:
        return Layout(None, min(rows))

    classifier = _RowClassifier(list(rows.values())[len(rows) // 2 :], expected_names)
    width = classifier.width
    full_rows = {
        i: row for i, row in rows.items() if count_nonempty(row) > MIN_FILL_FRACTION * width
    }
    first_data_index = next((i for i, row in full_rows.items() if classifier.is_data(row)), None)
    if first_data_index is None:
        top = min(full_rows)
        has_header = classifier.starts_with_header(list(full_rows.values()))
        return Layout(top, top + 1) if has_header else Layout(None, top)

    candidates = [
        i
        for i, row in nonempty_rows.items()
        if i < first_data_index
        and classifier.is_header_candidate(row)
        # NumPy writes its header as a comment.
        and (i in rows or (row[0][0] == "#" and count_nonempty(row) == width > 1))
    ]
    if not candidates:
        data_rows = (i for i in rows if i == first_data_index or not classifier.is_title(rows[i]))
        return Layout(None, min(data_rows))
    candidates = [i for i in candidates if i in rows] or candidates
    candidates = [
        i for i in candidates if all(j in nonempty_rows for j in range(i, candidates[-1]))
    ]
    # Group names above the header and units below it have duplicates or empty cells.
    header_index = max(
        reversed(candidates) if width == 1 else candidates,
        key=lambda i: len({cell for cell in nonempty_rows[i] if not is_missing(cell)}),
    )
    return Layout(header_index, header_index + 1)


class _RowClassifier:
    """Compares a row with `body`: rows from far enough down to be data."""

    def __init__(self, body: Sequence[Row], expected_names: list[str] | None) -> None:
        self._body, self._expected_names = body, expected_names
        self._expected_keys = set(map(normalize_name, expected_names or ()))
        self._expects_no_header = expected_names == []
        self._numeric_columns = find_numeric_columns(body)
        self.width = float(np.median([count_nonempty(row) for row in body]))

    def is_data(self, row: Row) -> bool:
        cells = [cell for cell in select_cells(row, self._numeric_columns) if not is_missing(cell)]
        numbers = list(filter(is_number, cells))
        if not numbers or 0 < self._count_expected_names(row) == len(self._expected_keys):
            return False
        is_mostly_numeric = len(numbers) > MIN_NUMBER_FRACTION * len(cells)
        if _is_name_sequence(numbers):
            return is_mostly_numeric and self._is_data_sequence(row, numbers)
        return is_mostly_numeric or (self._expects_no_header and len(row) > 1)

    def is_header_candidate(self, row: Row) -> bool:
        n_names = count_nonempty(row) + (0 if row[0] else 0.5)  # an index column has no name
        return (
            n_names > MIN_FILL_FRACTION * self.width
            and not self.is_data(row)
            and not all(map(is_missing, select_cells(row, self._numeric_columns)))
        )

    def is_title(self, row: Row) -> bool:
        """Return whether `row` has one nonempty cell, and is not data with missing values."""
        is_data = len(row) >= self.width and all(is_number(c) or is_missing(c) for c in row)
        return count_nonempty(row) == 1 and not is_data

    def starts_with_header(self, rows: Sequence[Row]) -> bool:
        """Decide for `rows` without numbers: a name does not recur in its column."""
        if self._count_expected_names(rows[0]):
            return True
        if self._expects_no_header and not self._numeric_columns:
            return False
        cells_below = {cell for row in rows[1:] for cell in enumerate(row)}
        n_recurring = len(cells_below.intersection(enumerate(rows[0])))
        return n_recurring <= MAX_RECURRING_FRACTION * len(rows[0])

    def _count_expected_names(self, row: Row) -> int:
        keys = self._expected_keys
        return len(keys.intersection(map(normalize_name, row))) if keys else 0

    def _is_data_sequence(self, row: Row, numbers: list[str]) -> bool:
        """Return whether `row` is data, although its `numbers` could be column names."""
        sample = [
            list(filter(is_number, select_cells(other, self._numeric_columns)))
            for other in self._body[:SEQUENCE_SAMPLE_ROWS]
            if other is not row
        ]
        if sum(map(_is_name_sequence, sample)) >= MIN_SEQUENCE_ROW_FRACTION * len(sample):
            return True
        has_only_integers = all(cell.lstrip("-").isdigit() for other in sample for cell in other)
        if self._expected_names is None or any(map(is_number, self._expected_names)):
            return len(row) == 1 and has_only_integers
        if self._count_expected_names(row):
            return False
        return has_only_integers or not _is_range_index(numbers)


def _is_range_index(numbers: list[str]) -> bool:
    return numbers[: len(RANGE_INDEX_PREFIX)] == RANGE_INDEX_PREFIX


def _is_name_sequence(numbers: list[str]) -> bool:
    """Return whether `numbers` are years, or evenly spaced integers such as wavelengths."""
    if not all(re.fullmatch(r"\d{1,9}", cell) for cell in numbers):
        return False
    steps = set(np.diff([int(cell) for cell in numbers]).tolist())
    if numbers and all(map(_YEAR.fullmatch, numbers)):
        return 0 not in steps
    is_long_enough = _is_range_index(numbers) or len(numbers) >= MIN_SEQUENCE_LENGTH
    return is_long_enough and len(steps) == 1 and 0 not in steps
