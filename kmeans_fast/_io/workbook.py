"""Read one sheet of an xlsx, xls, xlsb or ods workbook. calamine reads the values."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from kmeans_fast._io.arrow_types import DURATION_UNIT
from kmeans_fast._io.errors import InputError
from kmeans_fast._io.header import HEAD_ROWS, detect_header
from kmeans_fast._io.margins import trim_empty_margins
from kmeans_fast._io.names import find_name
from kmeans_fast._io.non_data_rows import detect_non_data_rows
from kmeans_fast._io.number_format import is_number
from kmeans_fast._io.options import ReadOptions
from kmeans_fast._io.sheet_markup import SheetMarkup, list_members, read_markup
from kmeans_fast._io.table import SHEET_CELL, Table

SHEET_PREVIEW_ROWS = 40  # that decide which sheet contains the table
MIN_NUMERIC_ROW_FRACTION = 0.5  # of the largest count of rows with a number in any sheet
_MAX_EXACT_INTEGER = 2**53  # in float64
# Quoted and escaped text, padding (_x), fill (*x) and [sections] do not affect the value.
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_READ_ERRORS = (
    *(calamine.CalamineError, zipfile.BadZipFile, zlib.error, ParseError, EOFError),
    *(LookupError, OverflowError, RuntimeError, StopIteration, ValueError),  # from invalid parts
)


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """Read `options.sheet`, or else the first visible sheet that contains a table of numbers."""
    content, source = path.read_bytes(), str(path)
    with _translate_errors(path):
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [s for s in workbook.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        is_ods = "content.xml" in list_members(content)
        selected = _select_sheet(
            workbook, sheets, options.sheet, source, load_merged_cells=not is_ods
        )
        markup = read_markup(content, selected.name)
        merged_ranges = markup.merged_ranges if is_ods else selected.merged_cell_ranges
        cells = _read_cells(selected, markup)

    for (top, left), (bottom, _) in merged_ranges:
        cells[top : bottom + 1, left : left + 1] = cells[top : top + 1, left : left + 1]
    head = [_format_cells(row) for row in cells[: HEAD_ROWS + (options.header or 0)]]
    layout = detect_header(head, options.header, source, options.expected_names)
    header_index, first_data_index = layout
    # Text that spans columns is a title or a label; only a number applies to each of them.
    for (top, left), (bottom, right) in merged_ranges:
        if top >= first_data_index and cells["is_number"][top : top + 1, left : left + 1].any():
            cells[top : bottom + 1, left : right + 1] = cells[top, left]

    cells = cells[first_data_index:]
    names = None if header_index is None else head[header_index]
    columns = [_convert_column(column) for column in cells.T]
    table = Table(source, names, columns, path, first_data_index + 1, decimal=options.decimal)
    table.sheet_cells = cells
    if options.sheet is None and len(sheets) > 1:
        table.notes.append(f"Read the sheet {selected.name!r}; the sheet option selects another.")
    _ignore_formula_rows(table, cells)
    trim_empty_margins(table, layout)
    detect_non_data_rows(table, options.summary_rows)
    return table


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # calamine panics on a date cell that is out of range. The class cannot be imported.
        if not isinstance(error, _READ_ERRORS) and type(error).__name__ != "PanicException":
            raise
        cause = str(error) or "a part is missing"
        if re.match("TimeDelta|days=", cause):
            cause = "a cell has a date or time format, but its number is out of range"
        raise InputError(f"{path}: this is not a readable workbook ({cause})") from None


def _select_sheet(
    workbook: Any, sheets: list[Any], key: str | int | None, source: str, load_merged_cells: bool
) -> Any:
    def load_sheet(name: str) -> Any:
        return workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)

    names = [sheet.name for sheet in sheets]
    if not names:
        raise InputError(f"{source}: the workbook has no worksheet")
    if key is not None:
        if key not in names and str(key).isdecimal() and 1 <= int(key) <= len(names):
            return load_sheet(names[int(key) - 1])
        return load_sheet(names[find_name(str(key), names, source, "sheet")])
    visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible] or names
    candidates = []
    for sheet in map(load_sheet, visible):
        rows = sheet.to_python(skip_empty_area=False, nrows=SHEET_PREVIEW_ROWS)
        count = sum(any(is_number(_format_value(value)) for value in row) for row in rows)
        candidates.append((sheet, count))
        if candidates[0][1] >= MIN_NUMERIC_ROW_FRACTION * SHEET_PREVIEW_ROWS:
            break  # no later sheet can change the result
    min_count = MIN_NUMERIC_ROW_FRACTION * max(count for _, count in candidates)
    return next(sheet for sheet, count in candidates if count >= min_count)


def _read_cells(sheet: Any, markup: SheetMarkup) -> np.ndarray:
    """Return a `SHEET_CELL` for each cell of the sheet, from A1."""
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    height, width = len(rows), max(map(len, rows), default=0)
    formulas = np.array(markup.uncalculated_formulas, np.intp).reshape(-1, 2)
    shape = np.maximum((height, width), formulas.max(axis=0, initial=-1) + 1)
    cells = np.zeros(shape, SHEET_CELL)
    values = cells["value"]
    values[:], cells["format"] = None, None
    if height and width:
        values[:height, :width] = rows
    values[*formulas.T], cells["is_uncalculated"][*formulas.T] = None, True
    for (row, column), integer in markup.long_integers.items():
        if type(values[row, column]) is float:
            values[row, column] = integer
    for code, (row_indices, column_indices) in markup.number_formats:
        is_inside = (row_indices < shape[0]) & (column_indices < shape[1])
        cells["format"][row_indices[is_inside], column_indices[is_inside]] = code
    for column_cells in cells.T:
        value_types = set(map(type, column_cells["value"]))
        if not value_types.isdisjoint(_CONVERTERS):
            column_cells["value"] = [
                _CONVERTERS.get(type(v), _keep_value)(v) for v in column_cells["value"]
            ]
        if not value_types.isdisjoint(_NUMBER_TYPES):
            column_cells["is_number"] = list(
                map(_NUMBER_TYPES.__contains__, map(type, column_cells["value"]))
            )
    return cells


def _keep_value(value: Any) -> Any:
    return value


_NUMBER_TYPES = {int, float, datetime.timedelta}
_CONVERTERS: dict[type, Any] = {
    calamine.CellError: lambda error: error.value,
    # calamine drops a time of 0:00. Stored models name such a category with its time.
    datetime.date: lambda date: datetime.datetime.combine(date, datetime.time()),
}


def _ignore_formula_rows(table: Table, cells: np.ndarray) -> None:
    """A row whose only numbers are uncalculated formulas, such as a total, is not an error."""
    has_number = cells["is_number"].any(axis=1)
    is_formula_row = cells["is_uncalculated"].any(axis=1) & ~has_number
    if has_number.any() and is_formula_row.any():
        cells["is_uncalculated"][is_formula_row] = False
        table.notes.append(
            f"Rows with uncalculated formulas and no numbers: {is_formula_row.sum():,}, "
            f"from row {table.get_row_number(int(is_formula_row.argmax()))}."
        )


def _convert_column(cells: np.ndarray) -> Any:
    """Return numbers if every nonempty cell stores a number that its format does not alter."""
    values = cells["value"].tolist()
    value_types = set(map(type, values)) - {type(None)}
    if value_types <= {str}:
        return pa.chunked_array([values], pa.string()).fill_null("")
    formats = set(cells["format"][cells["is_number"]].tolist()) - {None}
    is_plain = not any(_is_percentage(code) or _is_zero_padded(code) for code in formats)
    if is_plain and value_types <= {int, float}:
        try:
            return pa.chunked_array([_convert_numbers(values, value_types)])
        except OverflowError, pa.ArrowInvalid:  # an integer that the column's type would round
            pass
    return pa.chunked_array([_format_cells(cells)], pa.string())


def _convert_numbers(values: list[Any], value_types: set[type]) -> Any:
    """Return int64 if all values are integers: a workbook stores every number as a float."""
    if int in value_types:
        return pa.array([_downcast_float(value) for value in values])
    numbers = pa.array(values, pa.float64())
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def _downcast_float(value: Any) -> Any:
    is_integral = type(value) is float and value.is_integer() and abs(value) <= _MAX_EXACT_INTEGER
    return int(value) if is_integral else value


def _format_cells(cells: np.ndarray) -> list[str]:
    return list(map(_format_value, cells["value"].tolist(), cells["format"].tolist(), strict=True))


def _format_value(value: Any, number_format: str | None = None) -> str:
    """Format a value as a CSV export would, where `number_format` changes its meaning."""
    if type(value) is str:
        return value
    if type(value) is datetime.timedelta:
        return f"{value / datetime.timedelta(days=1)} {DURATION_UNIT}"
    value = _downcast_float(value)
    if number_format and type(value) in (int, float):
        if _is_percentage(number_format):
            return f"{value * 100:.15g}%"
        if type(value) is int and _is_zero_padded(number_format):
            return str(value).zfill(len(number_format))
    return "" if value is None else str(value)


@cache
def _is_percentage(number_format: str) -> bool:
    return "%" in _FORMAT_LITERAL.sub("", number_format)


def _is_zero_padded(number_format: str) -> bool:
    return len(number_format) > 1 and not number_format.strip("0")
