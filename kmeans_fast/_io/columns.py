"""Classify a table's columns, and parse them as numbers, vectors or categories."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from kmeans_fast._io import arrow_types
from kmeans_fast._io.arrow_types import to_float64, to_text
from kmeans_fast._io.errors import InputError, Message, Parameter
from kmeans_fast._io.names import to_single_line
from kmeans_fast._io.number_format import (
    MISSING_NUMBER_MARKERS,
    MISSING_TEXT_MARKERS,
    count_decimal_separators,
    is_missing,
    is_number,
)
from kmeans_fast._io.number_parsing import NumericColumn, mask_missing, parse_number_text
from kmeans_fast._io.table import Table
from kmeans_fast._validation.vectors import flatten_vectors, get_vector_lengths, is_numeric_type

__all__ = ["ColumnParser", "NumericColumn", "is_infinite"]

MAX_SAMPLE_SIZE = 400  # cells of a column
MIN_SAMPLE_SIZE = 40
MAX_SAMPLED_CELLS = 20_000  # of a table, so that a very wide one has smaller samples
SPARSE_SAMPLE_DIVISOR = 10  # with fewer than 1 in this many cells present, sample only those
MAX_NON_NUMERIC_FRACTION = 0.5  # of a numeric column's nonmissing cells
MAX_QUOTED_LENGTH = 40  # of a cell in an error message
MAX_MAGNITUDE = 1e300  # larger numbers stand for infinity or no data, and their sums overflow


def is_infinite(values: np.ndarray) -> np.ndarray:
    """Return where `values` exceed `MAX_MAGNITUDE`."""
    return (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)


class ColumnParser:
    """Parses the columns of one table.

    `default_decimal` resolves a number such as 1,234 if no other number in the table does.
    """

    def __init__(self, table: Table, default_decimal: str | None = None) -> None:
        self.table = table
        self._default_decimal = default_decimal
        cells_per_column = MAX_SAMPLED_CELLS // max(1, len(table.columns))
        self.sample_size = min(MAX_SAMPLE_SIZE, max(MIN_SAMPLE_SIZE, cells_per_column))
        self._samples: dict[int, list[str]] = {}
        self._decimal_counts: dict[int, Counter[str]] = {}

    def has_numeric_type(self, column: int) -> bool:
        """Return whether the source stores the column as numbers or durations, not as text."""
        cells = self.table.columns[column]
        if isinstance(cells, np.ndarray):
            return True
        return is_numeric_type(cells.type) or arrow_types.is_duration(cells)

    def is_nested(self, column: int) -> bool:
        """Return whether the cells are lists, structs or maps."""
        return not self.has_numeric_type(column) and self.table.columns[column].type.num_fields > 0

    def is_vector(self, column: int) -> bool:
        """Return whether the cells are lists of numbers."""
        return arrow_types.is_vector(self.table.columns[column])

    def is_text(self, column: int) -> bool:
        """Return whether most nonmissing cells are not numbers. That includes vector columns."""
        counts = self._count_decimal_separators(column)
        return counts[""] > MAX_NON_NUMERIC_FRACTION * counts.total()

    @cached_property
    def decimal(self) -> str | None:
        """The decimal separator that the user gave, or the only one that the numbers use."""
        if self.table.decimal or len(self._detected_decimals) != 1:
            return self.table.decimal
        return next(iter(self._detected_decimals))

    def sample_cells(self, column: int) -> list[str]:
        """Return evenly spaced nonmissing cells of a column that is stored as text."""
        if self.has_numeric_type(column):
            return []
        if self.is_nested(column):  # converting these to text is slow
            return ["[...]"]
        if column not in self._samples:
            self._samples[column] = _sample_nonmissing(self._get_text(column), self.sample_size)
        return self._samples[column]

    def parse_numbers(self, column: int, model_unit: str | None = None) -> NumericColumn:
        """Parse a column as numbers. Invalid cells and infinities are listed, not raised.

        `model_unit` is the column's unit in a stored model. Version 1 models hold durations in
        ticks with no unit, periods as ordinals, and cells formatted as 0.0_% as percentages.
        """
        table, cells = self.table, self.table.columns[column]
        if isinstance(cells, np.ndarray):
            result = NumericColumn(cells.astype(np.float64))
        elif arrow_types.is_duration(cells) and model_unit != "":
            result = NumericColumn(arrow_types.to_days(cells), unit=arrow_types.DURATION_UNIT)
        elif self.has_numeric_type(column) or arrow_types.is_period(cells):
            result = NumericColumn(to_float64(cells))
        else:
            result = self._parse_text(column)
        if table.sheet_cells is not None:
            sheet_cells = table.sheet_cells[:, column]
            uncalculated_rows = np.flatnonzero(sheet_cells["is_uncalculated"])
            uncalculated_rows = np.setdiff1d(uncalculated_rows, table.non_data_rows)
            result.invalid_rows = np.union1d(result.invalid_rows, uncalculated_rows)
            if model_unit == "%" and not result.unit:
                result.values[["_%" in (code or "") for code in sheet_cells["format"]]] *= 100
        result.values[table.non_data_rows] = np.nan
        result.infinite_rows = np.flatnonzero(is_infinite(result.values))
        result.values[result.infinite_rows] = np.nan
        return result

    def make_invalid_cell_error(
        self, column: int, numbers: NumericColumn, advice: Message = ""
    ) -> InputError:
        """Return the error for the first of `numbers.invalid_rows`, with `advice` appended."""
        table, row, count = self.table, int(numbers.invalid_rows[0]), len(numbers.invalid_rows)
        cell = to_single_line(table.format_cell(row, column), MAX_QUOTED_LENGTH)
        others = f" ({count - 1:,} more like it)" if count > 1 else ""
        if table.sheet_cells is not None and table.sheet_cells["is_uncalculated"][row, column]:
            cause = (
                f"the formula has no stored result ({count:,} such cells); "
                "recalculate and save the workbook in a spreadsheet application"
            )
        elif is_number(cell):
            cause = (
                f"{cell!r} has another unit or number format than the rest of the column{others}"
            )
        else:
            cause = f"{cell!r} is not a number{others}"
        return table.make_cell_error(row, column, t"{cause}{advice}")

    def parse_categories(self, column: int) -> tuple[list[str], np.ndarray]:
        """Return the sorted categories of a column, and each row's code; -1 if it is missing."""
        text = mask_missing(self._get_text(column), MISSING_TEXT_MARKERS)
        encoded = text.combine_chunks().dictionary_encode()
        dictionary = [to_single_line(cell) for cell in encoded.dictionary.to_pylist()]
        categories = sorted(set(dictionary))
        category_codes = {category: code for code, category in enumerate(categories)}
        codes = np.array([*(category_codes[cell] for cell in dictionary), -1])
        return categories, codes[encoded.indices.fill_null(-1).to_numpy()]

    def get_vector_length(self, column: int) -> int | None:
        """Return the length of a vector column's nonempty lists, or None if there is not one."""
        lengths = get_vector_lengths(self.table.columns[column])
        lengths = np.unique(lengths[lengths > 0])
        return int(lengths[0]) if len(lengths) == 1 else None

    def parse_vectors(self, column: int, length: int | None = None) -> list[np.ndarray]:
        """Return each component of a vector column. A vector with a missing one is all NaN."""
        table, lists = self.table, self.table.columns[column]
        if self.is_vector(column):
            lengths = get_vector_lengths(lists)
        elif to_text(lists).null_count == len(lists):
            lengths = np.zeros(len(lists), int)
        else:
            raise InputError(
                f"{table.source}: column {table.names[column]!r} must contain lists of numbers"
            )
        rows = np.flatnonzero(lengths > 0)
        if length is None and not len(rows):
            raise InputError(f"{table.source}: column {table.names[column]!r} is empty")
        length = length or int(lengths[rows[0]])
        if len(invalid_rows := rows[lengths[rows] != length]):
            row = int(invalid_rows[0])
            raise table.make_cell_error(
                row, column, f"expected {length} numbers, got {lengths[row]}"
            )
        components = np.full((length, len(lists)), np.nan)
        if len(rows):
            components[:, rows] = flatten_vectors(lists)[0].reshape(-1, length).T
        components[:, np.isnan(components).any(axis=0)] = np.nan
        return list(components)

    @cached_property
    def _detected_decimals(self) -> set[str]:
        numeric_columns = (i for i in range(len(self.table.columns)) if not self.is_text(i))
        decimals = (_get_modal_decimal(self._count_decimal_separators(i)) for i in numeric_columns)
        return set(filter(None, decimals))

    def _count_decimal_separators(self, column: int) -> Counter[str]:
        if column not in self._decimal_counts:
            sample = self.sample_cells(column)
            if sample and self._get_stored_number_mask(column).any():
                text = self._replace_stored_numbers(column, self._get_text(column))
                sample = _sample_nonmissing(text, self.sample_size)
            self._decimal_counts[column] = count_decimal_separators(sample)
        return self._decimal_counts[column]

    def _get_stored_number_mask(self, column: int) -> np.ndarray:
        cells = self.table.sheet_cells
        return np.zeros(0, bool) if cells is None else cells["is_number"][:, column].copy()

    def _replace_stored_numbers(self, column: int, text: Any) -> Any:
        """Replace a workbook's stored numbers by 0, which implies no decimal separator."""
        import pyarrow.compute as pc

        is_stored = self._get_stored_number_mask(column)
        return pc.if_else(is_stored, "0", text) if is_stored.any() else text

    def _get_text(self, column: int) -> Any:
        """Return the column as Arrow strings, with null in the non-data rows."""
        import pyarrow as pa
        import pyarrow.compute as pc

        text = to_text(self.table.columns[column])
        if self.table.non_data_rows:
            is_non_data = np.zeros(len(text), dtype=bool)
            is_non_data[self.table.non_data_rows] = True
            text = pc.if_else(is_non_data, pa.scalar(None, text.type), text)
        return text

    def _parse_text(self, column: int) -> NumericColumn:
        import pyarrow.compute as pc

        text = self._get_text(column)
        decimal = (
            self.table.decimal
            or _get_modal_decimal(self._count_decimal_separators(column))
            or self.decimal
            or self._resolve_decimal(column, self._replace_stored_numbers(column, text))
        )
        if decimal == "," and (is_stored := self._get_stored_number_mask(column)).any():
            text = pc.if_else(is_stored, pc.replace_substring(text, ".", ","), text)
        return parse_number_text(text, decimal)

    def _resolve_decimal(self, column: int, text: Any) -> str:
        """Return the decimal separator of a column whose sample is ambiguous, or raise an error."""
        import pyarrow.compute as pc

        has_separator = pc.match_substring_regex(text, "[0-9][.,][0-9]").fill_null(False)
        sample = _sample_evenly(text.filter(has_separator), MAX_SAMPLE_SIZE)
        if decimal := _get_modal_decimal(count_decimal_separators(sample)):
            return decimal
        if self._default_decimal and not self._detected_decimals:
            return self._default_decimal
        cell = next(filter(is_number, sample), None)
        # Files with decimal commas are separated by semicolons or tabs.
        separator = self.table.separator
        is_ambiguous = separator == ";" or (separator != "," and "," in (cell or ""))
        if cell is not None and (is_ambiguous or self._detected_decimals):
            cause = (
                t"{cell.strip()!r} has an ambiguous decimal separator; "
                t"pass {Parameter('decimal', '.')} or {Parameter('decimal', ',')}"
            )
            raise self.table.make_cell_error(pc.index(text, cell).as_py(), column, cause)
        return "."


def _get_modal_decimal(counts: Counter[str]) -> str | None:
    """Return the most common decimal separator among the unambiguous numbers."""
    return next((decimals for decimals, _ in counts.most_common() if len(decimals) == 1), None)


def _sample_nonmissing(text: Any, size: int) -> list[str]:
    cells = [cell for cell in _sample_evenly(text, size) if cell and not is_missing(cell)]
    if len(cells) < size // SPARSE_SAMPLE_DIVISOR:
        cells = _sample_evenly(mask_missing(text, MISSING_NUMBER_MARKERS).drop_null(), size)
    return cells


def _sample_evenly(text: Any, size: int) -> list[str]:
    if len(text) <= size:
        return text.to_pylist()
    is_sampled = np.zeros(len(text), dtype=bool)  # Arrow's take would concatenate all chunks
    is_sampled[np.arange(size) * (len(text) - 1) // (size - 1)] = True
    return text.filter(is_sampled).to_pylist()
