"""Render cells as sheet XML, in which numbers are numbers and text is never a formula.

Each function returns the part of the element that follows ``<c r="A1"``. Columns of one type are
rendered by Arrow, without a Python call per cell.
"""

import datetime
import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.utils.datetime import to_excel

from kmeans_fast._io.arrow_types import is_period, to_text
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.errors import InputError
from kmeans_fast._io.xlsx_styles import Style, StyleTable

MAX_DIGITS = 15  # the precision of a spreadsheet's numbers
MIN_YEAR = 1900
_MAX_TEXT_LENGTH = 32_767
# Digits that a number cannot reproduce: leading zeros, a telephone prefix, too many digits.
_IDENTIFIER = rf"^\s*(?:0[0-9]+|\+[0-9 ]{{7,}}|-?[0-9]{{{MAX_DIGITS + 1},}})\s*$"
_ILLEGAL_CHARACTER = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_TEMPORAL_FORMATS = {  # a datetime is also a date, so it is first
    datetime.datetime: "yyyy-mm-dd h:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "h:mm:ss",
    datetime.timedelta: "[hh]:mm:ss",
}
_ADDED_FLOAT_STYLE = Style("0.000")


def render_column(parser: ColumnParser, index: int, column: Any, styles: StyleTable) -> Any:
    """Render a column of `parser.table`, or an added one, with null for an empty cell."""
    table = parser.table
    if index >= len(table.columns):
        if pa.types.is_floating(column.type):
            return _render_numbers(column, styles.format_attribute(_ADDED_FLOAT_STYLE))
    elif table.sheet_cells is not None:
        cells = table.sheet_cells[:, index]
        formats = cells["format"].tolist()
        style_by_format = {code: Style(code) for code in dict.fromkeys(formats)}
        cell_styles = list(map(style_by_format.__getitem__, formats))
        return render_values(cells["value"].tolist(), cell_styles, styles)
    elif table.separator and not parser.is_text(index):
        with suppress(InputError):  # an ambiguous decimal separator leaves the column as text
            return _render_numeric_text(parser, index, styles)
    if pa.types.is_string(column.type) or is_period(column):
        return _render_text(to_text(column), "")
    if pa.types.is_integer(column.type) or pa.types.is_float64(column.type):
        return _render_numbers(column, "")
    return render_values(column.to_pylist(), [Style()] * len(column), styles)


def render_values(values: list[Any], cell_styles: list[Style], styles: StyleTable) -> Any:
    """Render Python objects of any types, each with its style."""
    value_types = set(map(type, values)) - {type(None)}
    attribute_by_style = {
        each: styles.format_attribute(each) for each in dict.fromkeys(cell_styles)
    }
    attributes = pa.array(list(map(attribute_by_style.__getitem__, cell_styles)), pa.string())
    if value_types <= {float}:
        return _render_numbers(pa.array(values, pa.float64()), attributes)
    if value_types <= {str}:
        return _render_text(pa.array(values, pa.string()), attributes)
    texts, typed_cells = [], []
    for value, style in zip(values, cell_styles, strict=True):
        is_empty = value is None or value != value
        is_typed = not is_empty and _is_representable(value)
        texts.append(None if is_empty or is_typed else str(value))
        typed_cells.append(_render_typed_value(value, style, styles) if is_typed else None)
    text_cells = _render_text(pa.array(texts, pa.string()), attributes)
    return pc.coalesce(pa.array(typed_cells, pa.string()), text_cells)


def concatenate_strings(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def _render_numbers(numbers: Any, attributes: Any) -> Any:
    text = numbers.cast(pa.string())
    cells = concatenate_strings(attributes, "><v>", text, "</v></c>")
    limit = math.inf if pa.types.is_floating(numbers.type) else float(10**MAX_DIGITS)
    magnitudes = pc.abs(numbers.cast(pa.float64(), safe=False))
    if pc.any(is_text := pc.greater_equal(magnitudes, limit)).as_py():
        cells = pc.if_else(is_text, _render_text(text, attributes), cells)
    return pc.if_else(pc.is_nan(magnitudes), None, cells)


def _render_text(text: Any, attributes: Any) -> Any:
    text = pc.utf8_slice_codeunits(text, 0, _MAX_TEXT_LENGTH)
    text = pc.replace_substring_regex(text, _ILLEGAL_CHARACTER, "")
    # A spreadsheet decodes _x0041_ as a character code.
    text = pc.replace_substring_regex(text, "_(x[0-9A-Fa-f]{4}_)", r"_x005F_\1")
    for character, entity in _ENTITIES.items():
        text = pc.replace_substring(text, character, entity)
    text = pc.if_else(pc.equal(text, ""), None, text)
    start_tags = ' t="inlineStr"><is><t xml:space="preserve">'
    return concatenate_strings(attributes, start_tags, text, "</t></is></c>")


def _render_numeric_text(parser: ColumnParser, index: int, styles: StyleTable) -> Any:
    """Render a column of delimited text as numbers, keeping its unit in the number format."""
    text = to_text(parser.table.columns[index])
    if pc.any(pc.match_substring_regex(text, _IDENTIFIER)).as_py():
        return _render_text(text, "")
    numbers = parser.parse_numbers(index)
    values, number_format = numbers.values, None
    if numbers.unit == "%":
        values, number_format = values / 100, "0.00%"
    elif numbers.unit:
        number_format = f'General" {numbers.unit}"'
    else:
        values[pc.match_substring_regex(text, r" [a-z]+\s*$").to_numpy()] = np.nan  # keep a flag
    cells = _render_numbers(pa.array(values), styles.format_attribute(Style(number_format)))
    return pc.coalesce(cells, _render_text(text, "")) if cells.null_count else cells


def _render_typed_value(value: Any, style: Style, styles: StyleTable) -> str:
    if isinstance(value, bool):
        return f'{styles.format_attribute(style)} t="b"><v>{value:d}</v></c>'
    for temporal_type, default_format in _TEMPORAL_FORMATS.items():
        if isinstance(value, temporal_type):
            value = to_excel(value)
            style = style if style.number_format else style._replace(number_format=default_format)
            break
    return f"{styles.format_attribute(style)}><v>{value}</v></c>"


def _is_representable(value: Any) -> bool:
    """Return whether a spreadsheet has a type other than text that holds `value` without loss."""
    match value:
        case float():
            return math.isfinite(value)
        case int():
            return abs(value) < 10**MAX_DIGITS
        case Decimal():
            return Decimal(f"{value:.{MAX_DIGITS}g}") == value and abs(value) < 10**MAX_DIGITS
        case datetime.date() | datetime.time():
            is_naive = getattr(value, "tzinfo", None) is None
            return is_naive and getattr(value, "year", MIN_YEAR) >= MIN_YEAR
    return isinstance(value, datetime.timedelta)
